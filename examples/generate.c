/* Continues a text greedily, with a decoder whose cache is a state. It takes and prints the ids of tokens.
 *
 *     apply-best decoder.onnx --state 'past_key_values.*=present.*' --last logits -o model.so
 *     cc -I. examples/generate.c model.so -Wl,-rpath,'$ORIGIN' -o generate
 *     ./generate COUNT END_TOKEN TOKEN...
 *
 * The inputs are input_ids and, in a file from ONNX Runtime GenAI's model builder, attention_mask. */
#include "model.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_TOKEN_ARGUMENT = 3, MAX_COUNT = 1 << 20 };

typedef struct {
    int64_t *tokens, *mask; /* with room for the whole answer */
    int64_t length;
    int64_t cached; /* how many of the tokens the session has read */
} Text;

static bool read_number(const char *word, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(word, &end, 10);
    return errno == 0 && end != word && *end == '\0' && *number >= 0;
}

static int64_t likeliest_token(model_session *session) {
    const tuned_tensor_info *output = model_output(session, 0);
    int64_t vocabulary = output->shape[output->rank - 1], best = 0;
    const float *logits = model_output_data(session, 0);
    const float *last_row = logits + (output->bytes / sizeof *logits) - vocabulary;
    for (int64_t token = 1; token < vocabulary; token++) {
        if (last_row[token] > last_row[best])
            best = token;
    }
    return best;
}

/* Runs the tokens that the cache lacks, and appends the next. Returns the library's code. */
static int extend(model_session *session, Text *text) {
    const int64_t new_shape[] = {1, text->length - text->cached}, mask_shape[] = {1, text->length};
    int code = model_set_shapes(session, (const int64_t *[]){new_shape, mask_shape});
    if (code == 0)
        code =
            model_run(session, (const void *[]){text->tokens + text->cached, text->mask}, (void *[]){NULL});
    if (code != 0)
        return code;

    text->cached = text->length;
    text->tokens[text->length++] = likeliest_token(session);
    return 0;
}

/* Returns why it failed, or NULL. */
static const char *generate(Text *text, int64_t count, int64_t end_token) {
    if (model_input_count() > 2 || model_output_count() != 1)
        return "the cache must be a state: see --state";
    model_session *session = model_create(0);
    if (!session)
        return "this machine cannot run the model";

    int code = 0;
    for (int64_t i = 0; i < count && (code = extend(session, text)) == 0; i++) {
        int64_t token = text->tokens[text->length - 1];
        printf("%" PRId64 "\n", token);
        (void)fflush(stdout);
        if (token == end_token)
            break;
    }
    model_destroy(session);
    return code ? model_strerror(code) : NULL;
}

static const char *read_prompt(Text *text, char **words, int64_t count) {
    text->tokens = calloc(text->length + count, sizeof *text->tokens);
    text->mask = calloc(text->length + count, sizeof *text->mask);
    if (!text->tokens || !text->mask)
        return "out of memory";

    for (int64_t i = 0; i < text->length + count; i++)
        text->mask[i] = 1;
    for (int64_t i = 0; i < text->length; i++) {
        if (!read_number(words[i], &text->tokens[i]))
            return "a token must be a whole number, from 0 on";
    }
    return NULL;
}

int main(int argc, char **argv) {
    int64_t count, end_token;
    if (argc <= FIRST_TOKEN_ARGUMENT || !read_number(argv[1], &count) || count > MAX_COUNT ||
        !read_number(argv[2], &end_token)) {
        (void)fputs("usage: generate COUNT END_TOKEN TOKEN...\n", stderr);
        return 2;
    }

    Text text = {.length = argc - FIRST_TOKEN_ARGUMENT};
    const char *failure = read_prompt(&text, argv + FIRST_TOKEN_ARGUMENT, count);
    if (!failure)
        failure = generate(&text, count, end_token);
    if (failure)
        (void)fprintf(stderr, "%s\n", failure);
    free(text.tokens);
    free(text.mask);
    return failure != NULL;
}

/* Usage: read_text TENSOR CHARACTERS
 *
 * Prints the text that a recogniser finds in an image. TENSOR is a .npy, .pb or raw file of the input's
 * floats, which all three keep at their end. The image may have any width. Line N of CHARACTERS is class N;
 * class 0 is a blank, and the last a space. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_HEADER = 1024, LONGEST_LINE = 64, CHANNELS = 3, HEIGHT = 48 };

static int read_floats(const char *path, float *values, size_t bytes) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return 0;
    int is_read = fseek(file, -(long)bytes, SEEK_END) == 0 && ftell(file) <= LONGEST_HEADER &&
                  fread(values, 1, bytes, file) == bytes;
    return fclose(file) == 0 && is_read;
}

static void print_class(FILE *characters, int64_t number) {
    char line[LONGEST_LINE] = "";
    int is_listed = fseek(characters, 0, SEEK_SET) == 0;
    while (is_listed && number-- > 0)
        is_listed = fgets(line, sizeof line, characters) != NULL;
    printf("%.*s", is_listed ? (int)strcspn(line, "\r\n") : 1, is_listed ? line : " ");
}

/* The best class of each step, without repeats and blanks. */
static void print_text(const tuned_tensor_info *output, const float *scores, FILE *characters) {
    int64_t classes = output->shape[output->rank - 1], previous = 0;
    for (const float *step = scores; step < scores + output->bytes / sizeof *scores; step += classes) {
        int64_t best = 0;
        for (int64_t c = 1; c < classes; c++)
            best = step[c] > step[best] ? c : best;
        if (best != 0 && best != previous)
            print_class(characters, best);
        previous = best;
    }
    printf("\n");
}

/* A file's header is shorter than one column of the image. */
static int set_width(model_session *session, size_t file_bytes) {
    int64_t width = (int64_t)(file_bytes / (sizeof(float) * CHANNELS * HEIGHT));
    return model_set_shapes(session, (const int64_t *[]){(int64_t[]){1, CHANNELS, HEIGHT, width}});
}

/* Returns what went wrong, or null. */
static const char *read_text(model_session *session, const char *path, FILE *characters) {
    struct stat file;
    if (stat(path, &file) != 0)
        return "cannot find the tensor";
    int code = model_input(session, 0)->bytes == 0 ? set_width(session, (size_t)file.st_size) : 0;
    if (code)
        return model_strerror(code);

    const tuned_tensor_info *input = model_input(session, 0), *output = model_output(session, 0);
    float *image = malloc(input->bytes), *scores = malloc(output->bytes);
    const char *fault = "cannot read the tensor, or it has another size than the model's input";
    if (image && scores && read_floats(path, image, input->bytes)) {
        code = model_run(session, (const void *[]){image}, (void *[]){scores});
        fault = code ? model_strerror(code) : NULL;
        if (!code)
            print_text(output, scores, characters);
    }
    free(image);
    free(scores);
    return fault;
}

int main(int argc, char **argv) {
    FILE *characters = argc == 3 ? fopen(argv[2], "r") : NULL;
    if (!characters) {
        (void)fputs("usage: read_text TENSOR CHARACTERS, where both files exist\n", stderr);
        return 2;
    }
    model_session *session = model_create(0);
    const char *fault =
        session ? read_text(session, argv[1], characters) : "this machine cannot run the model";
    if (fault)
        (void)fprintf(stderr, "error: %s\n", fault);
    model_destroy(session);
    (void)fclose(characters);
    return fault != NULL;
}

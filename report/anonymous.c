/* A model goes by its file's name, and a runner by a number. Messages are free text, partly from other
 * programs, and nothing tells where a path in them ends. So a message is cut off where its first path, URL or
 * host name starts. */
#include "report/anonymous.h"

#include "db/runner_names.h"

#include <string.h>

static const char *text_of(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return text ? text : "";
}

static void set_text(cJSON *object, const char *key, const char *text) {
    if (cJSON_IsString(cJSON_GetObjectItemCaseSensitive(object, key)))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, cJSON_CreateString(text));
}

static bool is_local(const char *runner) {
    return g_str_equal(runner, RUNNER_LOCAL) || g_str_equal(runner, RUNNER_LOCAL RUNNER_EMULATED_MARK);
}

/* Where to cut the text. For an absolute path that is the start of its word. A relative path may have spaces
 * before its first slash, so there it is the start of the clause. */
static size_t find_path(const char *text) {
    const char *slash = strchr(text, '/');
    if (!slash)
        return strlen(text);
    if (slash == text || strchr(" \n\"'`(", slash[-1]))
        return (size_t)(slash - text);
    const char *clause = g_strrstr_len(text, slash - text, ": ");
    return clause ? (size_t)(clause - text) + strlen(": ") : 0;
}

/* Of "lab-3.example.org (emulated)", this looks for the word "lab-3". */
static size_t find_host(const char *text, const char *runner) {
    g_autofree char *host = g_strndup(runner, strcspn(runner, ". "));
    for (const char *at = text; *host && (at = strcasestr(at, host)); at++)
        if ((at == text || !g_ascii_isalnum(at[-1])) && !g_ascii_isalnum(at[strlen(host)]))
            return (size_t)(at - text);
    return strlen(text);
}

static void cut_message(cJSON *object, const char *key, const char *const runners[]) {
    const char *text = text_of(object, key);
    size_t length = MIN(find_path(text), find_host(text, g_get_host_name()));
    for (const char *const *runner = runners; *runner; runner++)
        if (!is_local(*runner))
            length = MIN(length, find_host(text, *runner));

    g_autofree char *cut = g_strdup_printf("%.*s%s", (int)length, text, text[length] ? "…" : "");
    set_text(object, key, cut);
}

static void number_runner(cJSON *failure, const char *const runners[]) {
    const char *name = text_of(failure, "runner");
    if (is_local(name))
        return;

    int number = 1;
    for (const char *const *runner = runners; *runner && !g_str_equal(*runner, name); runner++)
        number += !is_local(*runner);
    g_autofree char *alias = g_strdup_printf("runner %d%s", number,
                                             strstr(name, RUNNER_EMULATED_MARK) ? RUNNER_EMULATED_MARK : "");
    set_text(failure, "runner", alias);
}

/* The job's message often starts with the model's path, and would otherwise be cut off there. */
static void shorten_model(cJSON *job) {
    const char *path = text_of(job, "model"), *slash = strrchr(path, '/');
    if (!slash)
        return;

    g_autoptr(GString) message = g_string_new(text_of(job, "message"));
    g_string_replace(message, path, slash + 1, 0);
    set_text(job, "message", message->str);
    set_text(job, "model", slash + 1);
}

void anonymize_job(cJSON *job, const char *const runners[]) {
    shorten_model(job);
    cut_message(job, "message", runners);

    const cJSON *report = cJSON_GetObjectItemCaseSensitive(job, "report");
    cJSON *failure = NULL;
    cJSON_ArrayForEach(failure, cJSON_GetObjectItemCaseSensitive(report, "failures")) {
        number_runner(failure, runners);
        cut_message(failure, "example", runners);
    }
}

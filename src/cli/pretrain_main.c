/* tuned-pretrain: a tool for developers, which scripts/pretrain and bench/search/ranking.py run. */
#include "base/destination.h"
#include "base/file.h"
#include "cli/shared/output.h"
#include "costmodel/corpus.h"

static bool is_table_of_numbers(const char *path, GBytes *contents) {
    (void)path;
    gsize size = 0;
    const char *data = g_bytes_get_data(contents, &size);
    g_autofree char *text = g_strndup(data, size);
    return strspn(text, "0123456789+-.e \n") == size;
}

static tn_status run(int argc, char **argv, Error *err) {
    static const FileKind TABLE_FILE = {"a table of numbers", is_table_of_numbers};
    bool is_forced = argc == 5 && g_str_equal(argv[4], "--force");
    if (argc - is_forced != 4 || (!g_str_equal(argv[1], "train") && !g_str_equal(argv[1], "predict")))
        return error_usage(err, "usage: tuned-pretrain train|predict CORPUS.jsonl OUT.txt [--force]");
    const Overwriting overwriting = {(const char *[]){argv[2], NULL}, is_forced};
    TRY(destination_check(argv[3], &TABLE_FILE, "OUT.txt", &overwriting, err));

    g_autoptr(GBytes) bytes = NULL;
    g_autoptr(Corpus) corpus = NULL;
    g_autoptr(GString) result = g_string_new("");
    TRY(file_read(argv[2], &bytes, err));
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    if (corpus_parse(text ? text : "", &corpus, err) != TN_OK)
        return error_context(err, "%s", argv[2]);
    if (g_str_equal(argv[1], "train"))
        TRY(corpus_train(corpus, result, err));
    else
        corpus_predict(corpus, result);
    return file_write(argv[3], result->str, result->len, err);
}

int main(int argc, char **argv) {
    Error err = {0};
    return report_status(run(argc, argv, &err), &err);
}

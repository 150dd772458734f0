/* tuned-pretrain: a tool for developers, which scripts/pretrain and bench/ranking.py run. */
#include "base/file.h"
#include "cli/output.h"
#include "costmodel/corpus.h"

static tn_status run(int argc, char **argv, Error *err) {
    if (argc != 4 || (!g_str_equal(argv[1], "train") && !g_str_equal(argv[1], "predict")))
        return error_usage(err, "usage: tuned-pretrain train|predict CORPUS.jsonl OUT.txt");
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

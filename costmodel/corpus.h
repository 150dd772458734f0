/* Trials of many tasks and devices, from which the pretrained trees are made and on which they are judged.
 *
 * The text has a JSON object on each line, for one task in one setting:
 *   {"task": TEXT, "target": NAME, "threads": N, "device": KEY, "trials": [[SCHEDULE, MILLISECONDS]...]}
 * A task with open sizes has a line for each set of them, which also has "sizes": "n0=1,n1=24". */
#pragma once

#include "base/arena.h"

typedef struct Corpus Corpus;

MUST_USE tn_status corpus_parse(const char *text, Corpus **corpus, Error *err);
void corpus_free(Corpus *corpus);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Corpus, corpus_free)

/* Appends the contents of a pretrained.txt. */
MUST_USE tn_status corpus_train(const Corpus *corpus, GString *table, Error *err);

/* Appends a line for each trial, of four numbers: its line of the corpus counted from 0, its latency, the
 * estimate, and the estimate as the product's pretrained trees correct it. */
void corpus_predict(const Corpus *corpus, GString *lines);

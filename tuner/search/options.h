/* How hard the search works for each batch: a preset from configs/search/. Plain data. */
#pragma once

#include "base/json.h"

/* Parts that can be left out, to see what they bring. */
typedef enum {
    PART_EVOLUTION = 1 << 0, /* without it, candidates are drawn at random and not ranked */
    PART_LEARNING = 1 << 1,
    PART_PRETRAINING = 1 << 2,
    PART_TRANSFER = 1 << 3,
    PART_DESCENT = 1 << 4,
    PART_SCHEDULER = 1 << 5, /* without it, the tasks take turns */
    PART_SELECTION = 1 << 6,
    PART_RESTARTS = 1 << 7,
    PART_FAST_PRODUCTS = 1 << 8,
} SearchPart;

typedef struct {
    int batch;           /* candidates that one task gets measured at a time */
    int population;      /* schedules in a generation */
    int generations;     /* for each batch */
    int explore_percent; /* of each batch, picked without regard to the cost model; at least one */
    unsigned without;    /* SearchParts */
} SearchOptions;

/* `text` is a preset's name ("default" for one), or the path of a JSON file like theirs. */
MUST_USE tn_status search_options_resolve(const char *text, SearchOptions *options, Error *err);

cJSON *search_options_to_json(const SearchOptions *options);
MUST_USE tn_status search_options_from_json(const cJSON *object, SearchOptions *options, Error *err);

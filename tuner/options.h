/* How hard the search works for each batch: a preset from configs/search/. Plain data. */
#pragma once

#include "base/json.h"

typedef struct {
    int batch;           /* candidates that one task gets measured at a time */
    int population;      /* schedules in a generation */
    int generations;     /* for each batch */
    int explore_percent; /* of each batch, picked without regard to the cost model; at least one */
} SearchOptions;

/* `text` is a preset's name ("default" for one), or the path of a JSON file like theirs. */
MUST_USE tn_status search_options_resolve(const char *text, SearchOptions *options, Error *err);

cJSON *search_options_to_json(const SearchOptions *options);
MUST_USE tn_status search_options_from_json(const cJSON *object, SearchOptions *options, Error *err);

/* Finds the files of a folder of samples. */
#pragma once

#include "quantize/request/config.h"

typedef struct {
    SampleKind kind;
    const char **paths; /* sorted */
    int count;
    int other_count; /* files that are no samples */
} SampleFiles;

bool sample_file_is_text(const char *path);

/* The images or the .npy files in the folder and below it, without hidden ones. Text files count only if the
 * config asks for tensors and there is no .npy file. Fails if there are none. */
MUST_USE tn_status sample_files_list(Arena *arena, const QuantizeConfig *config, SampleFiles *files,
                                     Error *err);

/* The folders that hold those files, each once. */
void sample_files_group(Arena *arena, SampleFiles *files);

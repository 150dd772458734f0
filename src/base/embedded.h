/* Text files that scripts/embed compiles into the programs. */
#pragma once

/* A table of these ends with a null name. */
typedef struct {
    const char *name; /* without its folder */
    const char *text;
} EmbeddedFile;

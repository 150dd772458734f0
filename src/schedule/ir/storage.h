/* The buffers that a kernel loads from and stores to. loop_tree_build lays them out, and instructions of the
 * loop IR name them by their index. */
#pragma once

#include "base/size.h"

typedef enum {
    MEMORY_ARGUMENT,  /* a tensor that the caller passes */
    MEMORY_TABLE,     /* constants that are compiled into the code */
    MEMORY_PREPARED,  /* written once by the `prepare` function, and read by the kernel */
    MEMORY_SHARED,    /* the kernel's scratch memory, shared by all threads */
    MEMORY_THREAD,    /* the kernel's scratch memory, one copy for each thread */
    MEMORY_PREPARING, /* the scratch memory of the `prepare` function */
} MemoryKind;

typedef struct {
    MemoryKind kind;
    const char *name;
    DType type;
    Size elements;
    union {
        struct {
            int position;   /* among the arguments */
            bool is_output; /* whether the kernel may write it */
        } argument;         /* MEMORY_ARGUMENT */
        const void *table;  /* MEMORY_TABLE: its elements */
        Size offset;        /* the other kinds: in bytes, from the start of the memory of that kind */
    };
    /* Whether padding follows it, so that a 32-bit word may be loaded starting at any of its elements. */
    bool has_spare_word;
} Storage;

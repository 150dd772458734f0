/* A pool of worker processes for the compiler, since LLVM can abort. One thread uses a Builder at a time, and
 * its calls block. They return TN_INTERRUPTED when they are cancelled. */
#pragma once

#include "measure/bundle/bundle.h"
#include "measure/process/worker.h"
#include "schedule/ir/kernel_info.h"
#include "schedule/target/target.h"
#include "te/size_values.h"

#define BUILDER_ROLE "--build-worker"

typedef struct Builder Builder;

enum { SYMBOL_BYTES = 32 };

typedef struct {
    char *schedule; /* given, as is the kernel's symbol */
    /* Items with the same `prepare` function, as most neighbours have, get the same symbol for it. */
    char kernel[SYMBOL_BYTES], prepare[SYMBOL_BYTES];
    GBytes *object, *prepare_object; /* the caller unrefs them; the first is null if it did not compile */
    KernelInfo info;                 /* its scratch sizes are fixed; see BuildTask */
    Error error;
} BuildItem;

typedef struct {
    const char *text;
    /* At which its kernels will run. Each is said to need the most scratch memory that it needs at any. */
    const SizeValues *sizes;
    int size_count; /* at least 1 */
} BuildTask;

/* Borrows the schedule. The items of one library need different numbers. */
BuildItem build_item_new(char *schedule, int number);

/* Equal for compiled items whose kernels differ only in their symbols, and never 0. */
uint64_t build_item_digest(const BuildItem *item);

/* How a bundle names a compiled item's functions. The names live in `arena`. */
BundleKernel build_item_kernel(Arena *arena, const BuildItem *item);

Builder *builder_new(const WorkerOptions *options, int workers);
void builder_free(Builder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Builder, builder_free)

/* Compiles the kernels that have no object yet, on all workers at once. An item's failure is its own. */
MUST_USE tn_status builder_compile(Builder *builder, const BuildTask *task, const Target *target,
                                   BuildItem items[], int count, Error *err);

/* After builder_compile: compiles each distinct `prepare` function once. If one fails, so do its items. */
MUST_USE tn_status builder_compile_prepares(Builder *builder, const BuildTask *task, const Target *target,
                                            BuildItem items[], int count, Error *err);

/* Links the items that compiled, and sets the bundle's library to a copy in `arena`. */
MUST_USE tn_status builder_link(Builder *builder, Arena *arena, const BuildItem items[], int count,
                                Bundle *bundle, Error *err);

/* spot_check and spot_check_add_probes, where they can be cancelled and their memory is given back. */
MUST_USE tn_status builder_spot_check(Builder *builder, Arena *arena, const char *task_text, Bundle *bundle,
                                      Error *err);

/* The main function of a process that was started with BUILDER_ROLE. */
MUST_USE tn_status builder_serve(Error *err);

/* The slow steps of a build, through the request's cache if it has one. Each gives what the function that it
 * is named after gives, to the byte. Any thread may call them. */
#pragma once

#include "apply/apply.h"
#include "codegen/compile.h"
#include "tuner/search/by_size.h"

const char *cached_default_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task);
const char *cached_default_direct_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task);
const char *cached_adapted_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task,
                                    const char *schedule);
const char *cached_sibling_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task,
                                    const TeProgram *sibling, const char *schedule);
const char *cached_sibling_adapted_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task,
                                            const char *own, const TeProgram *sibling, const char *schedule);
BySizeChoice cached_choose_by_size(Arena *arena, const ApplyRequest *request, const BySizeRequest *wanted);

/* An object with either a kernel or a `prepare` function. */
MUST_USE tn_status cached_compile(const ApplyRequest *request, const CompileRequest *wanted, GBytes **code,
                                  KernelInfo *info, Error *err);

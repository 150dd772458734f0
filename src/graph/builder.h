/* Puts a Model together. Everything that it is given is copied. */
#pragma once

#include "graph/model.h"

typedef struct ModelBuilder ModelBuilder;

ModelBuilder *model_builder_new(void);
/* Frees the builder. */
Model *model_builder_finish(ModelBuilder *builder);

/* Returns the buffer's index. The model's inputs and outputs are in the order added. It keeps a reference to
 * a constant's `values`, which may be null. */
int model_add_buffer(ModelBuilder *builder, Buffer buffer, GBytes *values);
/* The same for a constant, unless one was added so with the same type and bytes. A task sees a buffer under
 * its own shape. */
int model_share_constant(ModelBuilder *builder, const Buffer *buffer, GBytes *values);

/* Its input and its output must be among the last that are added, in the order of these calls. */
void model_add_state(ModelBuilder *builder, ModelState state);

/* For a model with open sizes. Its conditions must not include those of its tasks, which each call adds. */
void model_set_open_sizes(ModelBuilder *builder, const OpenSizes *open);

/* Calls a verified program, as a new task or as the earlier one with its key. buffers[N] is the buffer of the
 * program's tensor N, if that is an argument. */
void model_add_call(ModelBuilder *builder, const TeProgram *program, const int buffers[], const char *name,
                    const char *nodes, const char *operator_type);

/* What is added from now on belongs to this region. */
void model_set_region(ModelBuilder *builder, ControlRegion region);
/* It is checked as soon as its sizes are known, and the region is entered. */
void model_add_condition(ModelBuilder *builder, SizeCondition condition);

/* Both return the control's index. The second adds an update, at which these sizes take effect. */
int model_add_control(ModelBuilder *builder, Control control);
int model_add_update(ModelBuilder *builder, const DynamicSize sizes[], int count);
int model_control_count(const ModelBuilder *builder);
/* Valid until another is added. */
Control *model_control(ModelBuilder *builder, int index);

/* Adds `model`, which has one variant, as the next. A builder takes either these or calls. Equal tasks and
 * equal constants become one. Fails unless it has the inputs and outputs of the first, shapes aside. Its
 * dynamic sizes must differ from theirs. */
MUST_USE tn_status model_add_variant(ModelBuilder *builder, const Model *model, Error *err);

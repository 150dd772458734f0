/* ONNX files from a few lines of text, for tests. Lines end with ";".
 *
 *     opset 11;                     (if not given, 17 or the first that has all of the operators)
 *     input x 1x3xHx?;              f32; a dimension is a number, a name or ?
 *     weight w 4x3x3x3;             seeded values in [-1, 1)
 *     positive v 4;                 seeded values in [0.5, 1.5)
 *     floats f 2x1 0.5,2;           given values; the shape of a scalar is "-"
 *     ints s 2 1,-1;
 *     bools c - 1;
 *     given f s;                    those become inputs, and onnx_text_evaluate passes their values; * is all
 *     open f;                       the same, with every dimension open
 *     external e 2x2 file.bin;
 *     y,z = Split x _ axis=1 pads=[0,1] alpha=0.5 mode=edge;      _ is an omitted input
 *     g = com.microsoft.Gelu x;     an operator of another domain
 *     output y z;
 *     graph g a b; ...; end;        a graph with the inputs a and b, for a later attribute such as body=@g
 */
#pragma once

#include "onnx/load.h"
#include "tensor/tensor.h"

/* A path in a folder that lasts for the test. */
const char *onnx_text_path(Arena *arena, const char *name);
/* The checked fixture behind onnx_text_path. */
void onnx_text_set_up(void);
void onnx_text_tear_down(void);

/* The file's contents. This needs no running test. */
GBytes *onnx_text_bytes(const char *text);
/* Returns the file's path. */
const char *onnx_text_write(Arena *arena, const char *text, int seed);
/* Fails the test if the model does not load. */
Model *onnx_text_load(const char *text, int seed);

/* The values of a weight with this name. */
float *onnx_text_values(Arena *arena, const char *name, int64_t count, int seed);
/* Runs the model with each input as if it were a weight. */
void **onnx_text_run(Arena *arena, const Model *model, int seed);
/* Loads the model, runs it in the evaluator, and sets `*outputs` to an array in `arena`. It may have
 * controls. */
MUST_USE tn_status onnx_text_evaluate(Arena *arena, const char *text, Tensor **outputs, Error *err);
/* Each call's task name, with spaces between. */
const char *onnx_text_calls(Arena *arena, const Model *model);
/* Fails the test unless the open model, at the shapes of the fixed one's inputs, computes what that does. */
void onnx_text_check_against_fixed(const Model *open, const Model *fixed, const char *text);
/* Fails the test unless the model computes the same as with constant inputs, which are folded node by node
 * before any pass runs. */
void onnx_text_check_against_folding(const char *text, int seed);

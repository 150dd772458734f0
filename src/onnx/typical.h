/* --typical: the sizes that a model is tuned for. */
#pragma once

#include "graph/size_facts.h"
#include "onnx/bindings.h"

/* Sets the model's typical sizes to those of `texts`. If that is null, fits its guessed ones to its
 * conditions. `facts` may be null; it says what has become of the symbols that the model no longer has. */
MUST_USE tn_status typical_choose(Model *model, const SizeFacts *facts, char **texts, Error *err);

/* For a model of several variants, with their bindings: each of `texts` gives its share to those that have
 * its sizes. */
MUST_USE tn_status typical_share_variants(Model *model, const ParsedBindings variants[], char **texts,
                                          Error *err);

/* The part of typical_choose that a model of several variants needs. */
void typical_guess_dynamic(Model *model);

/* Before a provider sees the graph, the host rewrites a MatMul and an Add of fixed sizes as a Gemm between
 * two Reshapes. Fusion would end at those, and the model's records would not apply. */
#pragma once

#include "provider/part_file.h"

/* Restores the two nodes in the messages of a part that is its whole graph. */
void dense_layers_restore(const Part *part);

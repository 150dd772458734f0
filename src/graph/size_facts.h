/* What a model's operators require of its open sizes.
 *
 * A requirement that cannot be proved becomes a condition, which is checked before each run. But passes
 * compare sizes by their form, so it is better still to make required sizes the same:
 *
 *     m == n + 1              m is replaced, and is no symbol any longer
 *     n <= 512                n is replaced by a symbol with a narrower range
 *     h == 2 * (h / 2)        the condition stays, and a dimension of h is written as 2 * (h / 2)
 *
 * That is learning. It comes too late for the nodes that are built already, so the importer builds the graph
 * again until nothing more is learned.
 *
 * A dynamic size is learned of in the same way, but nothing is ever written in terms of a size that a run
 * defines later. */
#pragma once

#include "graph/call_graph.h"

typedef struct {
    GArray *symbols; /* of Size: those that are still open; the earlier are kept by preference */
    GArray *replaced, *replacements; /* of Size: each former symbol, and what it is now */
    GArray *rewrites;
    GArray *conditions; /* of SizeCondition */
    bool is_learning;
    bool has_replaced, has_rewritten; /* since size_facts_restart */

    int scope;               /* of the symbols that it defines, and in a body of those that it narrows */
    bool is_inner;           /* it is a body's */
    int serial;              /* for their names */
    GHashTable *definitions; /* by origin */
    GHashTable *pending;     /* the names of those that an earlier building defined, and this one not yet */
    GHashTable *reasons;     /* by a symbol's name: why it was last replaced */
    const char *reason;      /* of the requirement at hand */
} SizeFacts;

SizeFacts size_facts_start(void);
void size_facts_clear(SizeFacts *facts);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SizeFacts, size_facts_clear)

/* Before each building of the graph. Forgets what that will find again. */
void size_facts_restart(SizeFacts *facts, bool is_learning);

/* After each building. Whether it has learned something, so that the graph must be built again. */
bool size_facts_have_changed(SizeFacts *facts);

/* The next dynamic size of this origin, which is the same in each building. Its name is that of `wanted`,
 * with a number. Only its `symbol`, `form` and `reason` are set. */
DynamicSize size_facts_define(SizeFacts *facts, const char *origin, SizeSymbol wanted);
/* Why the symbol was last replaced, or null. */
const char *size_facts_reason(const SizeFacts *facts, Size symbol);

/* Both return false if the requirement can never be met. `reason` is borrowed. */
bool size_facts_require_equal(SizeFacts *facts, Size a, Size b, const char *reason);
bool size_facts_require_at_most(SizeFacts *facts, Size a, Size b, const char *reason);
/* Changes the typical value of the symbol at this position. */
void size_facts_set_typical(SizeFacts *facts, int position, int64_t typical);

/* In the symbols that are still open. */
Size size_facts_substitute(const SizeFacts *facts, Size size);
/* The same, in the form that nodes have. Its value is the same wherever the conditions hold. */
Size size_facts_simplify(const SizeFacts *facts, Size size);
SymShape size_facts_simplify_shape(const SizeFacts *facts, const SymShape *shape);

/* What the inputs' shapes give. It borrows the symbols, and has no typical sizes. Its conditions, which are
 * those without a dynamic size, live in `arena`. */
OpenSizes size_facts_open(Arena *arena, const SizeFacts *facts);

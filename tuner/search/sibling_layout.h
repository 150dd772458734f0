/* The layout of weights, compared and carried over between siblings: tasks that are one layer under different
 * shapes. Their axes need not correspond by number, since a task has none of extent 1, and so a single row
 * has none for its rows. Private to this folder. */
#pragma once

#include "tuner/sketch/space.h"

/* Equal for siblings' loop trees whose weights end up as the same bytes. It lives in the tree's arena. */
const char *sibling_layout_text(const LoopTree *tree);

/* `own`, with each reduction over weights in the loops of its counterpart in `foreign`. Null if they do not
 * correspond, or if the result is illegal. */
LoopTree *sibling_layout_adopt(const Space *space, Arena *arena, const LoopTree *own,
                               const LoopTree *foreign);

/* Packed weights are padded to what the loops cover, and completing a schedule trims its loops. This is `own`
 * with those over weights as long as the foreign ones again, where they can be. */
LoopTree *sibling_layout_pad(Arena *arena, LoopTree *own, const LoopTree *foreign);

/* A size in a form that another process can read. */
#pragma once

#include "base/size.h"

/* `symbols` holds all symbols of the size, which are stored by their positions there. The result is floating.
 */
GVariant *size_to_variant(Size size, const Size symbols[]);
Size size_from_variant(GVariant *variant, const Size symbols[]);

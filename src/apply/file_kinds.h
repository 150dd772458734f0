/* Tells the files that apply-best wrote from users' own. */
#pragma once

#include "base/destination.h"

extern const FileKind LIBRARY_FILE, HEADER_FILE;

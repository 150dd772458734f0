/* Tells the files that db_export made from full databases, and from users' own files. */
#pragma once

#include "base/destination.h"

extern const FileKind EXPORTED_DATABASE_FILE, EXPORTED_LINES_FILE;

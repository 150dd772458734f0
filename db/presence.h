/* Private to db/: whether a writer's files are still those that its path names. */
#pragma once

#include "db/database.h"

#include <sys/types.h>

/* Byte 18 of a database file says how it is journalled. */
enum { HEADER_WRITE_VERSION_OFFSET = 18, HEADER_WRITE_VERSION_WAL = 2 };

/* Zeros for a file that does not exist. */
typedef struct {
    dev_t device;
    ino_t inode;
} FileId;

typedef struct {
    FileId database, log, log_index;
} Presence;

/* Notes the files of a writer whose log is open, for db_check_presence. */
void presence_note(Database *db);

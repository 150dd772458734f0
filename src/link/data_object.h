/* A relocatable ELF object of data, which is filled like ordinary C structures.
 *
 * Its blocks are copied byte for byte, so a structure with padding is filled member by member: assigning a
 * whole one could put stray bytes there. A pointer in a block is set only by the functions below. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct DataObject DataObject;

DataObject *data_object_new(const char *architecture);
void data_object_free(DataObject *object);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DataObject, data_object_free)

/* A zeroed block among the data that is read only once it is relocated. It lives as long as the object. */
void *data_alloc(DataObject *object, size_t bytes);
#define DATA_NEW(object, type, count) ((type *)data_alloc(object, (size_t)(count) * sizeof(type)))
void *data_copy(DataObject *object, const void *data, size_t bytes);

/* A zeroed block that is a section by itself, with these SHF_ flags. */
void *data_alloc_section(DataObject *object, const char *name, uint64_t flags, size_t alignment,
                         size_t bytes);

/* `field` is the address of a pointer in a block. It will point to a place in a block, to a copy of a text,
 * or to a symbol of any object. A null `target` leaves it null. */
void data_point(DataObject *object, const void *field, const void *target);
void data_point_to_text(DataObject *object, const void *field, const char *text);
void data_point_to_symbol(DataObject *object, const void *field, const char *symbol, uint64_t offset);

/* Makes a place in a block a global symbol, which a shared library does not export. */
void data_define(DataObject *object, const char *symbol, const void *target);

/* The caller unrefs the result. The object takes no more calls. */
GBytes *data_object_finish(DataObject *object);

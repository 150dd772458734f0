/* Changes to 64-bit ELF files that a compiler or a linker has just written. Each leaves its input as it is.
 */
#pragma once

#include "link/spliced_file.h"

#include <stdbool.h>

/* EM_X86_64 or EM_AARCH64. */
int elf_machine(const char *architecture);

/* Whether it is a relocatable object for the architecture. The functions below trust their input. */
bool elf_is_object_for(GBytes *file, const char *architecture);

typedef struct {
    const char *name;
    bool is_global, is_defined;
} ElfSymbol;

/* Those with a name, in the order of the table. They live in `arena`, and end with a null name. */
const ElfSymbol *elf_list_symbols(Arena *arena, GBytes *object);

/* Gives a symbol's new name, or null to keep it. */
typedef const char *SymbolRenamer(Arena *arena, ElfSymbol symbol, const char *argument);

GBytes *elf_rename_symbols(GBytes *object, SymbolRenamer *rename, const char *argument);

/* Makes a section longer by a gap at its start, where its symbols stay. `bytes` is a multiple of every
 * alignment in the file but a page's. In a shared library, the section must have the highest address. */
SplicedFile elf_grow_section(GBytes *original, const char *name, uint64_t bytes);

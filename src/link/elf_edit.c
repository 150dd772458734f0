#include "link/elf_edit.h"

#include <elf.h>
#include <string.h>

int elf_machine(const char *architecture) {
    return g_str_equal(architecture, "x86_64") ? EM_X86_64 : EM_AARCH64;
}

bool elf_is_object_for(GBytes *file, const char *architecture) {
    const Elf64_Ehdr *header = g_bytes_get_region(file, sizeof *header, 0, 1);
    return header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_type == ET_REL &&
           header->e_machine == elf_machine(architecture) &&
           g_bytes_get_region(file, sizeof(Elf64_Shdr), header->e_shoff, header->e_shnum);
}

/* A copy that may be changed, and in which the tables are aligned. */
static GByteArray *copy_of(GBytes *file) {
    return g_bytes_unref_to_array(g_bytes_ref(file));
}

static void *at(const GByteArray *file, uint64_t offset) {
    return file->data + offset;
}

static Elf64_Ehdr *header_of(const GByteArray *file) {
    return at(file, 0);
}

static Elf64_Shdr *sections_of(const GByteArray *file) {
    return at(file, header_of(file)->e_shoff);
}

typedef struct {
    Elf64_Sym *items;
    size_t count;
    Elf64_Shdr *names;
} SymbolTable;

static SymbolTable symbols_of(const GByteArray *file) {
    Elf64_Shdr *sections = sections_of(file), *table = sections;
    while (table->sh_type != SHT_SYMTAB)
        table++;
    return (SymbolTable){at(file, table->sh_offset), table->sh_size / sizeof(Elf64_Sym),
                         &sections[table->sh_link]};
}

static ElfSymbol describe(const GByteArray *file, SymbolTable table, size_t index) {
    const Elf64_Sym *symbol = &table.items[index];
    return (ElfSymbol){at(file, table.names->sh_offset + symbol->st_name),
                       ELF64_ST_BIND(symbol->st_info) != STB_LOCAL, symbol->st_shndx != SHN_UNDEF};
}

const ElfSymbol *elf_list_symbols(Arena *arena, GBytes *object) {
    g_autoptr(GByteArray) file = copy_of(object);
    SymbolTable table = symbols_of(file);
    ElfSymbol *list = ARENA_NEW(arena, ElfSymbol, table.count + 1), *next = list;
    for (size_t s = 0; s < table.count; s++) {
        ElfSymbol symbol = describe(file, table, s);
        symbol.name = arena_printf(arena, "%s", symbol.name);
        if (*symbol.name)
            *next++ = symbol;
    }
    return list;
}

/* The new table of names goes to the file's end. It starts with the old one, which may name sections too. */
GBytes *elf_rename_symbols(GBytes *object, SymbolRenamer *rename, const char *argument) {
    g_autoptr(Arena) arena = arena_new();
    GByteArray *file = copy_of(object);
    SymbolTable table = symbols_of(file);
    g_autoptr(GString) names =
        g_string_new_len(at(file, table.names->sh_offset), (gssize)table.names->sh_size);
    for (size_t s = 0; s < table.count; s++) {
        const char *name = rename(arena, describe(file, table, s), argument);
        if (!name)
            continue;
        table.items[s].st_name = (Elf64_Word)names->len;
        g_string_append_c(g_string_append(names, name), '\0');
    }

    table.names->sh_offset = file->len;
    table.names->sh_size = names->len;
    return g_byte_array_free_to_bytes(g_byte_array_append(file, (void *)names->str, (guint)names->len));
}

static Elf64_Shdr *find_section(const GByteArray *file, const char *name) {
    Elf64_Shdr *sections = sections_of(file), *section = sections;
    const char *names = at(file, sections[header_of(file)->e_shstrndx].sh_offset);
    while (!g_str_equal(names + section->sh_name, name))
        section++;
    return section;
}

static void grow_segment(const GByteArray *file, const Elf64_Shdr *section, uint64_t bytes) {
    Elf64_Phdr *segments = at(file, header_of(file)->e_phoff);
    for (Elf64_Phdr *segment = segments; segment < segments + header_of(file)->e_phnum; segment++) {
        g_assert(segment->p_vaddr <= section->sh_addr);
        if (segment->p_type == PT_LOAD && segment->p_vaddr + segment->p_memsz > section->sh_addr) {
            segment->p_filesz += bytes;
            segment->p_memsz += bytes;
        }
    }
}

SplicedFile elf_grow_section(GBytes *original, const char *name, uint64_t bytes) {
    GByteArray *file = copy_of(original);
    Elf64_Shdr *sections = sections_of(file), *grown = find_section(file, name);
    uint64_t start = grown->sh_offset;
    grown->sh_size += bytes;
    grow_segment(file, grown, bytes);

    for (Elf64_Shdr *section = sections; section < sections + header_of(file)->e_shnum; section++)
        if (section->sh_offset > start)
            section->sh_offset += bytes;
    if (header_of(file)->e_shoff > start)
        header_of(file)->e_shoff += bytes;
    return (SplicedFile){g_byte_array_free_to_bytes(file), start, bytes};
}

#include "link/data_object.h"

#include "base/integer.h"
#include "link/elf_edit.h"

#include <elf.h>
#include <string.h>

enum { WORD_BYTES = 8, MAX_DATA_SECTIONS = 3 };

typedef struct {
    const char *name;
    uint64_t flags, alignment, bytes;
    GArray *relocations; /* of Elf64_Rela */
} Section;

/* A section's number is also that of its header, and of its symbol. */
typedef struct {
    int section;
    uint64_t offset, bytes;
} Place;

struct DataObject {
    Arena *arena;
    int machine;
    Section sections[1 + MAX_DATA_SECTIONS];
    int section_end;
    GTree *blocks;       /* a block's address, to its Place */
    GArray *symbols;     /* of Elf64_Sym, the global ones */
    GHashTable *numbers; /* a global symbol's name, to its position among them */
    GString *names;      /* of symbols and sections */
};

/* The symbols of the sections come before, whether or not each is used. */
enum { TABLE_SECTION = 1, FIRST_GLOBAL_SYMBOL = 1 + MAX_DATA_SECTIONS };

static int later_first(const void *left, const void *right) {
    return ((uintptr_t)left < (uintptr_t)right) - ((uintptr_t)left > (uintptr_t)right);
}

static int add_section(DataObject *object, const char *name, uint64_t flags, size_t alignment) {
    g_assert(object->section_end <= MAX_DATA_SECTIONS);
    object->sections[object->section_end] =
        (Section){arena_printf(object->arena, "%s", name), flags, alignment, 0,
                  g_array_new(false, false, sizeof(Elf64_Rela))};
    return object->section_end++;
}

DataObject *data_object_new(const char *architecture) {
    Arena *arena = arena_new();
    DataObject *object = ARENA_NEW(arena, DataObject, 1);
    *object = (DataObject){.arena = arena,
                           .machine = elf_machine(architecture),
                           .section_end = TABLE_SECTION,
                           .blocks = g_tree_new(later_first),
                           .symbols = g_array_new(false, false, sizeof(Elf64_Sym)),
                           .numbers = g_hash_table_new(g_str_hash, g_str_equal),
                           .names = g_string_new_len("", 1)};
    add_section(object, ".data.rel.ro", SHF_ALLOC | SHF_WRITE, WORD_BYTES);
    return object;
}

void data_object_free(DataObject *object) {
    for (int s = TABLE_SECTION; s < object->section_end; s++)
        g_array_unref(object->sections[s].relocations);
    g_tree_unref(object->blocks);
    g_array_unref(object->symbols);
    g_hash_table_unref(object->numbers);
    g_string_free(object->names, true);
    arena_free(object->arena);
}

static void *add_block(DataObject *object, int section, size_t bytes) {
    Place *place = ARENA_NEW(object->arena, Place, 1);
    *place = (Place){section, object->sections[section].bytes, bytes};
    object->sections[section].bytes += (uint64_t)round_up((int64_t)bytes, WORD_BYTES);

    void *block = arena_alloc(object->arena, bytes + 1, 1); /* so that its end is in no other block */
    g_tree_insert(object->blocks, block, place);
    return block;
}

void *data_alloc(DataObject *object, size_t bytes) {
    return add_block(object, TABLE_SECTION, bytes);
}

void *data_copy(DataObject *object, const void *data, size_t bytes) {
    void *block = data_alloc(object, bytes);
    return bytes ? memcpy(block, data, bytes) : block;
}

void *data_alloc_section(DataObject *object, const char *name, uint64_t flags, size_t alignment,
                         size_t bytes) {
    return add_block(object, add_section(object, name, flags, alignment), bytes);
}

static Place place_of(const DataObject *object, const void *address) {
    GTreeNode *node = g_tree_lower_bound(object->blocks, address);
    Place place = *(const Place *)g_tree_node_value(node);
    uint64_t inside = (uintptr_t)address - (uintptr_t)g_tree_node_key(node);
    g_assert(inside <= place.bytes);
    place.offset += inside;
    return place;
}

static Elf64_Word add_name(DataObject *object, const char *name) {
    size_t start = object->names->len;
    g_string_append_c(g_string_append(object->names, name), '\0');
    return (Elf64_Word)start;
}

/* A new one is undefined. */
static guint find_symbol(DataObject *object, const char *name) {
    if (!g_hash_table_contains(object->numbers, name)) {
        g_hash_table_insert(object->numbers, arena_printf(object->arena, "%s", name),
                            GUINT_TO_POINTER(object->symbols->len));
        Elf64_Sym symbol = {.st_name = add_name(object, name),
                            .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE),
                            .st_other = STV_HIDDEN};
        g_array_append_val(object->symbols, symbol);
    }
    return GPOINTER_TO_UINT(g_hash_table_lookup(object->numbers, name));
}

static void relocate(DataObject *object, const void *field, uint64_t symbol, uint64_t offset) {
    Place place = place_of(object, field);
    Elf64_Rela relocation = {
        place.offset, ELF64_R_INFO(symbol, object->machine == EM_X86_64 ? R_X86_64_64 : R_AARCH64_ABS64),
        (Elf64_Sxword)offset};
    g_array_append_val(object->sections[place.section].relocations, relocation);
}

void data_point(DataObject *object, const void *field, const void *target) {
    if (!target)
        return;
    Place place = place_of(object, target);
    relocate(object, field, (uint64_t)place.section, place.offset);
}

void data_point_to_text(DataObject *object, const void *field, const char *text) {
    data_point(object, field, data_copy(object, text, strlen(text) + 1));
}

void data_point_to_symbol(DataObject *object, const void *field, const char *symbol, uint64_t offset) {
    relocate(object, field, FIRST_GLOBAL_SYMBOL + find_symbol(object, symbol), offset);
}

void data_define(DataObject *object, const char *symbol, const void *target) {
    guint number = find_symbol(object, symbol);
    Elf64_Sym *own = &g_array_index(object->symbols, Elf64_Sym, number);
    Place place = place_of(object, target);
    own->st_shndx = (Elf64_Section)place.section;
    own->st_value = place.offset;
}

/* Writing the file. */

typedef struct {
    DataObject *object;
    GByteArray *bytes;
    GArray *headers; /* of Elf64_Shdr */
} Writer;

/* Returns where the data starts. Null data stands for zeros. */
static uint64_t append_aligned(GByteArray *file, const void *data, size_t bytes, uint64_t alignment) {
    size_t end = file->len, start = (size_t)round_up((int64_t)end, (int64_t)alignment);
    g_byte_array_set_size(file, (guint)(start + bytes));
    memset(file->data + end, 0, file->len - end);
    if (data && bytes)
        memcpy(file->data + start, data, bytes);
    return start;
}

static void write_section(Writer *writer, const char *name, Elf64_Shdr header, const void *data) {
    header.sh_name = add_name(writer->object, name);
    header.sh_offset = append_aligned(writer->bytes, data, header.sh_size, header.sh_addralign);
    g_array_append_val(writer->headers, header);
}

static gboolean copy_block(void *block, void *value, void *context) {
    const Writer *writer = context;
    const Place *place = value;
    uint64_t start = g_array_index(writer->headers, Elf64_Shdr, place->section).sh_offset;
    memcpy(writer->bytes->data + start + place->offset, block, place->bytes);
    return false;
}

static void write_data(Writer *writer) {
    const DataObject *object = writer->object;
    for (const Section *own = &object->sections[TABLE_SECTION]; own < &object->sections[object->section_end];
         own++)
        write_section(writer, own->name,
                      (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                   .sh_flags = own->flags,
                                   .sh_size = own->bytes,
                                   .sh_addralign = own->alignment},
                      NULL);
    g_tree_foreach(object->blocks, copy_block, writer);
}

/* They say that the object needs no executable stack, and that it is fit for CET, as any without code is. */
static void write_notes(Writer *writer) {
    static const uint32_t CET_NOTE[] = {sizeof ELF_NOTE_GNU,
                                        4 * sizeof(uint32_t),
                                        5 /* NT_GNU_PROPERTY_TYPE_0 */,
                                        'G' | 'N' << 8 | 'U' << 16,
                                        0xc0000002 /* X86_FEATURE_1_AND */,
                                        sizeof(uint32_t),
                                        3 /* IBT and SHSTK */,
                                        0};
    write_section(writer, ".note.GNU-stack", (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = 1}, NULL);
    if (writer->object->machine == EM_X86_64)
        write_section(writer, ".note.gnu.property",
                      (Elf64_Shdr){.sh_type = SHT_NOTE,
                                   .sh_flags = SHF_ALLOC,
                                   .sh_size = sizeof CET_NOTE,
                                   .sh_addralign = WORD_BYTES},
                      CET_NOTE);
}

static void write_table(Writer *writer, const char *name, Elf64_Shdr header, GArray *rows) {
    header.sh_entsize = g_array_get_element_size(rows);
    header.sh_size = rows->len * header.sh_entsize;
    header.sh_addralign = WORD_BYTES;
    write_section(writer, name, header, rows->data);
}

/* The names come right after the symbols. */
static void write_symbols(Writer *writer) {
    DataObject *object = writer->object;
    Elf64_Word symbols = writer->headers->len + (Elf64_Word)(object->section_end - TABLE_SECTION);
    for (int s = TABLE_SECTION; s < object->section_end; s++)
        write_table(
            writer, arena_printf(object->arena, ".rela%s", object->sections[s].name),
            (Elf64_Shdr){
                .sh_type = SHT_RELA, .sh_flags = SHF_INFO_LINK, .sh_link = symbols, .sh_info = (Elf64_Word)s},
            object->sections[s].relocations);

    Elf64_Sym locals[FIRST_GLOBAL_SYMBOL] = {{0}};
    for (int s = TABLE_SECTION; s < FIRST_GLOBAL_SYMBOL; s++)
        locals[s] = (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION),
                                .st_shndx = (Elf64_Section)MIN(s, object->section_end - 1)};
    write_table(writer, ".symtab",
                (Elf64_Shdr){.sh_type = SHT_SYMTAB, .sh_link = symbols + 1, .sh_info = FIRST_GLOBAL_SYMBOL},
                g_array_prepend_vals(object->symbols, locals, FIRST_GLOBAL_SYMBOL));

    Elf64_Shdr names = {.sh_name = add_name(object, ".strtab"), .sh_type = SHT_STRTAB, .sh_addralign = 1};
    names.sh_size = object->names->len;
    names.sh_offset = append_aligned(writer->bytes, object->names->str, names.sh_size, 1);
    g_array_append_val(writer->headers, names);
}

GBytes *data_object_finish(DataObject *object) {
    g_autoptr(GArray) headers = g_array_set_size(g_array_new(false, true, sizeof(Elf64_Shdr)), 1);
    Writer writer = {object, g_byte_array_new(), headers};
    append_aligned(writer.bytes, NULL, sizeof(Elf64_Ehdr), 1);
    write_data(&writer);
    write_notes(&writer);
    write_symbols(&writer);

    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = (Elf64_Half)object->machine,
        .e_version = EV_CURRENT,
        .e_shoff = append_aligned(writer.bytes, headers->data, headers->len * sizeof(Elf64_Shdr), WORD_BYTES),
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = (Elf64_Half)headers->len,
        .e_shstrndx = (Elf64_Half)(headers->len - 1)};
    memcpy(writer.bytes->data, &header, sizeof header);
    return g_byte_array_free_to_bytes(writer.bytes);
}

#include "loader/elf_file.h"

#include "base/cpu.h"
#include "runtime/inspector.h"

#include <elf.h>
#include <string.h>

static bool read_at(GBytes *file, uint64_t offset, void *into, size_t bytes) {
    const void *region = g_bytes_get_region(file, bytes, offset, 1);
    return region && memcpy(into, region, bytes);
}

static bool read_section(GBytes *file, const Elf64_Ehdr *header, uint64_t index, Elf64_Shdr *section) {
    return read_at(file, header->e_shoff + index * sizeof *section, section, sizeof *section);
}

static void add_functions(GBytes *file, const Elf64_Shdr *symbols, const Elf64_Shdr *strings,
                          GPtrArray *list) {
    const char *names = g_bytes_get_region(file, 1, strings->sh_offset, strings->sh_size);
    Elf64_Sym symbol;
    for (uint64_t at = 0;
         names && at < symbols->sh_size && read_at(file, symbols->sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC ||
            symbol.st_name >= strings->sh_size)
            continue;
        const char *name = names + symbol.st_name;
        g_ptr_array_add(list, g_strndup(name, strnlen(name, strings->sh_size - symbol.st_name)));
    }
}

static GPtrArray *exported_functions(GBytes *file) {
    GPtrArray *list = g_ptr_array_new_with_free_func(g_free);
    Elf64_Ehdr header = {0};
    Elf64_Shdr section, strings;
    read_at(file, 0, &header, sizeof header);
    for (int s = 0; s < header.e_shnum && read_section(file, &header, s, &section); s++)
        if (section.sh_type == SHT_DYNSYM && read_section(file, &header, section.sh_link, &strings))
            add_functions(file, &section, &strings, list);
    return list;
}

static bool find_model_section(GBytes *file, const Elf64_Ehdr *header, ModelSection *model) {
    Elf64_Shdr section, strings;
    if (!read_section(file, header, header->e_shstrndx, &strings) || strings.sh_size == 0)
        return false;
    const char *names = g_bytes_get_region(file, 1, strings.sh_offset, strings.sh_size);
    if (!names || names[strings.sh_size - 1] != '\0')
        return false;

    for (int s = 0; s < header->e_shnum && read_section(file, header, s, &section); s++) {
        if (section.sh_name < strings.sh_size &&
            g_str_has_prefix(names + section.sh_name, TUNED_SECTION_PREFIX)) {
            *model = (ModelSection){names + section.sh_name + strlen(TUNED_SECTION_PREFIX), section.sh_addr};
            return true;
        }
    }
    return false;
}

tn_status elf_find_model(GBytes *file, ModelSection *model, Error *err) {
    Elf64_Ehdr header = {0};
    Elf64_Shdr section;
    const char *fault = "it is not a library that apply-best wrote";
    if (!read_at(file, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_type != ET_DYN)
        fault = "it is not a shared library";
    else if (!read_section(file, &header, header.e_shnum - 1U, &section)) /* the last bytes of the file */
        fault = "it is cut short or damaged";
    else if (find_model_section(file, &header, model))
        return TN_OK;

    error_format(err, "%s", fault);
    return error_hint(err, "make one with: apply-best MODEL -o model.so");
}

/* Some toolchains add exports of their own, such as _init. A name that starts with _Z is a user's C++. */
bool elf_exports_only_a_model(GBytes *file) {
    ModelSection model;
    if (elf_find_model(file, &model, &(Error){0}) != TN_OK)
        return false;

    g_autoptr(GPtrArray) functions = exported_functions(file);
    for (guint f = 0; f < functions->len; f++) {
        const char *name = functions->pdata[f];
        if (!g_str_has_prefix(name, model.prefix) && (name[0] != '_' || name[1] == 'Z'))
            return false;
    }
    return true;
}

tn_status elf_check_architecture(GBytes *file, Error *err) {
    Elf64_Ehdr header = {0};
    read_at(file, 0, &header, sizeof header);
    const char *architecture = header.e_machine == EM_AARCH64  ? "aarch64"
                               : header.e_machine == EM_X86_64 ? "x86_64"
                                                               : "another architecture";
    if (g_str_equal(architecture, CPU_ARCHITECTURE))
        return TN_OK;
    error_format(err, "it is a library for %s, and this machine is " CPU_ARCHITECTURE, architecture);
    return error_hint(
        err, "`tuned-runner run` or `bench` on a machine of that kind, or apply-best with --target native");
}

/* A key holds every argument of its step, and the identity of this program. An entry is a GVariant. */
#include "apply/cached.h"

#include "base/size_variant.h"
#include "link/elf_edit.h"
#include "te/text.h"
#include "tuner/search/default.h"

#include <string.h>

static void add_program(CacheKey *key, const TeProgram *program) {
    g_autoptr(Arena) arena = arena_new();
    cache_key_add_text(key, te_print(arena, program));
    TeSymbols symbols = te_symbols(program);
    for (int s = 0; s < symbols.count; s++) {
        const SizeSymbol *symbol = size_as_symbol(symbols.items[s]);
        cache_key_add(key, (int64_t[]){symbol->min, symbol->max, symbol->typical, symbol->scope},
                      4 * sizeof(int64_t));
    }
}

static void add_target(CacheKey *key, const Target *target) {
    cache_key_add_text(key, target->name);
    cache_key_add_text(key, target->triple);
    cache_key_add_text(key, target->tune);
    cache_key_add_text(key, target->features);
    cache_key_add(key, &target->vector_bytes, sizeof *target - offsetof(Target, vector_bytes)); /* all ints */
}

static CacheKey *start_key(const ApplyRequest *request, const char *step, const TeProgram *task,
                           const Target *target) {
    CacheKey *key = request->cache ? cache_key_copy(request->cache->program) : cache_key_new("");
    cache_key_add_text(key, step);
    add_program(key, task);
    add_target(key, target);
    return key;
}

static GVariant *load(const ApplyRequest *request, const CacheKey *key, const char *type) {
    g_autoptr(GBytes) entry = request->cache ? cache_get(request->cache->entries, key) : NULL;
    if (!entry)
        return NULL;
    /* A copy, since each mapping of a file counts against a limit. */
    g_autoptr(GBytes) copy = g_bytes_new(g_bytes_get_data(entry, NULL), g_bytes_get_size(entry));
    return g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(type), copy, false));
}

/* Takes a floating value, and returns a reference to it. */
static GVariant *store(const ApplyRequest *request, const CacheKey *key, GVariant *value) {
    g_autoptr(GBytes) entry = g_variant_get_data_as_bytes(g_variant_ref_sink(value));
    if (request->cache)
        cache_put(request->cache->entries, key, entry);
    return value;
}

/* Schedules. No schedule is empty, so "" stands for null. */

static GVariant *pack_schedule(const char *text) {
    return g_variant_new_bytestring(text ? text : "");
}

static const char *unpack_schedule(Arena *arena, GVariant *value) {
    const char *text = g_variant_get_bytestring(value);
    return *text ? arena_printf(arena, "%s", text) : NULL;
}

typedef enum { DEFAULT, DEFAULT_DIRECT, ADAPTED, SIBLING, SIBLING_ADAPTED } SearchKind;

typedef struct {
    SearchKind kind;
    const TeProgram *task, *sibling;
    const char *schedule, *own;
} ScheduleSearch;

static const char *search(Arena *arena, const ScheduleSearch *wanted, const Target *target, int threads) {
    const TeProgram *task = wanted->task;
    switch (wanted->kind) {
    case DEFAULT: return default_schedule(arena, task, target, threads, NULL);
    case DEFAULT_DIRECT: return default_direct_schedule(arena, task, target, threads);
    case ADAPTED: return adapted_schedule(arena, task, wanted->schedule, target, threads);
    case SIBLING:
        return sibling_schedule(arena, task, wanted->sibling, wanted->schedule, target, threads, NULL);
    default:
        return sibling_adapted_schedule(arena, task, wanted->own, wanted->sibling, wanted->schedule, target,
                                        threads);
    }
}

static const char *cached_search(Arena *arena, const ApplyRequest *request, ScheduleSearch wanted) {
    g_autoptr(CacheKey) key = start_key(request, "schedule", wanted.task, &request->target);
    cache_key_add_number(key, request->setting.threads);
    cache_key_add_number(key, wanted.kind);
    cache_key_add_text(key, wanted.schedule);
    cache_key_add_text(key, wanted.own);
    if (wanted.sibling)
        add_program(key, wanted.sibling);

    g_autoptr(GVariant) value = load(request, key, "ay");
    if (!value)
        value = store(request, key,
                      pack_schedule(search(arena, &wanted, &request->target, request->setting.threads)));
    return unpack_schedule(arena, value);
}

const char *cached_default_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task) {
    return cached_search(arena, request, (ScheduleSearch){DEFAULT, .task = task});
}

const char *cached_default_direct_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task) {
    return cached_search(arena, request, (ScheduleSearch){DEFAULT_DIRECT, .task = task});
}

const char *cached_adapted_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task,
                                    const char *schedule) {
    return cached_search(arena, request, (ScheduleSearch){ADAPTED, task, .schedule = schedule});
}

const char *cached_sibling_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task,
                                    const TeProgram *sibling, const char *schedule) {
    return cached_search(arena, request, (ScheduleSearch){SIBLING, task, sibling, schedule, NULL});
}

const char *cached_sibling_adapted_schedule(Arena *arena, const ApplyRequest *request, const TeProgram *task,
                                            const char *own, const TeProgram *sibling, const char *schedule) {
    return cached_search(arena, request, (ScheduleSearch){SIBLING_ADAPTED, task, sibling, schedule, own});
}

/* Schedules by size. */

static void add_sizes(CacheKey *key, const SizeValues *sizes) {
    cache_key_add(key, sizes->items, (size_t)sizes->count * sizeof *sizes->items);
}

static CacheKey *by_size_key(const ApplyRequest *request, const BySizeRequest *wanted) {
    CacheKey *key = start_key(request, "schedules by size", wanted->task, wanted->target);
    cache_key_add(
        key, (int[]){wanted->threads, wanted->must_be_direct, wanted->wanted_count, wanted->record_count},
        4 * sizeof(int));
    add_sizes(key, &wanted->least);
    add_sizes(key, &wanted->most);
    for (const WantedSizes *own = wanted->wanted; own < wanted->wanted + wanted->wanted_count; own++) {
        add_sizes(key, &own->sizes);
        cache_key_add(key, &own->weight, sizeof own->weight);
    }
    for (int r = 0; r < wanted->record_count; r++) {
        const RecordAtSizes *record = &wanted->records[r];
        cache_key_add_text(key, record->schedule);
        add_sizes(key, &record->sizes);
        cache_key_add(key, &record->ms, sizeof record->ms);
    }
    for (const char *const *faulty = wanted->faulty; faulty && *faulty; faulty++)
        cache_key_add_text(key, *faulty);
    return key;
}

static GVariant *pack_choice(const BySizeChoice *choice, const TeSymbols *symbols) {
    GVariantBuilder alternatives;
    g_variant_builder_init(&alternatives, G_VARIANT_TYPE("a(ayv)"));
    for (int a = 0; a < choice->alternative_count; a++)
        g_variant_builder_add(&alternatives, "(@ayv)", pack_schedule(choice->alternatives[a].schedule),
                              size_to_variant(choice->alternatives[a].slack, symbols->items));
    return g_variant_new("(@ay@ay@aya(ayv))", pack_schedule(choice->schedule), pack_schedule(choice->direct),
                         pack_schedule(choice->for_any_size), &alternatives);
}

static BySizeChoice unpack_choice(Arena *arena, GVariant *value, const TeSymbols *symbols) {
    g_autoptr(GVariant) schedule = NULL, direct = NULL, for_any_size = NULL, alternatives = NULL;
    g_variant_get(value, "(@ay@ay@ay@a(ayv))", &schedule, &direct, &for_any_size, &alternatives);
    BySizeChoice choice = {.schedule = unpack_schedule(arena, schedule),
                           .direct = unpack_schedule(arena, direct),
                           .alternative_count = (int)g_variant_n_children(alternatives),
                           .for_any_size = unpack_schedule(arena, for_any_size)};
    for (int a = 0; a < choice.alternative_count; a++) {
        g_autoptr(GVariant) own = NULL, slack = NULL;
        g_variant_get_child(alternatives, (size_t)a, "(@ayv)", &own, &slack);
        choice.alternatives[a] =
            (ScheduleForSizes){unpack_schedule(arena, own), size_from_variant(slack, symbols->items)};
    }
    return choice;
}

BySizeChoice cached_choose_by_size(Arena *arena, const ApplyRequest *request, const BySizeRequest *wanted) {
    TeSymbols symbols = te_symbols(wanted->task);
    g_autoptr(CacheKey) key = by_size_key(request, wanted);
    g_autoptr(GVariant) value = load(request, key, "(ayayaya(ayv))");
    if (!value) {
        BySizeChoice choice = choose_by_size(arena, wanted);
        value = store(request, key, pack_choice(&choice, &symbols));
    }
    return unpack_choice(arena, value, &symbols);
}

/* Objects. They are compiled under one name, so that an entry serves any model and any prefix. */

static const char STORED_SYMBOL[] = "tuned_function";

static CacheKey *object_key(const ApplyRequest *request, const CompileRequest *wanted) {
    g_autoptr(Arena) arena = arena_new();
    CacheKey *key =
        start_key(request, wanted->kernel_symbol ? "kernel" : "prepare", wanted->task, wanted->target);
    cache_key_add(key, (bool[]){wanted->has_nonfinite_constants, wanted->hidden}, 2 * sizeof(bool));
    cache_key_add_text(key, wanted->schedule);
    cache_key_add_text(key, wanted->direct_schedule);
    for (int a = 0; a < wanted->alternative_count; a++) {
        cache_key_add_text(key, wanted->alternatives[a].schedule);
        cache_key_add_text(key, size_text(arena, wanted->alternatives[a].slack));
    }
    return key;
}

static tn_status compile(const CompileRequest *wanted, const TeSymbols *symbols, GVariant **value,
                         Error *err) {
    CompileRequest own = *wanted;
    *(own.kernel_symbol ? &own.kernel_symbol : &own.prepare_symbol) = STORED_SYMBOL;
    g_autoptr(GBytes) object = NULL;
    KernelInfo info;
    TRY(codegen_compile(&own, &object, &info, err));

    GVariant *shared = size_to_variant(info.shared_scratch_bytes, symbols->items),
             *of_thread = size_to_variant(info.thread_scratch_bytes, symbols->items);
    info.shared_scratch_bytes = info.thread_scratch_bytes = size_of(0);
    *value = g_variant_new("(@ay@ayvv)", g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, object, true),
                           g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, &info, sizeof info, 1), shared,
                           of_thread);
    return TN_OK;
}

/* A kernel's parts have names that start with its own. */
static const char *rename_function(Arena *arena, ElfSymbol symbol, const char *name) {
    return g_str_has_prefix(symbol.name, STORED_SYMBOL)
               ? arena_printf(arena, "%s%s", name, symbol.name + strlen(STORED_SYMBOL))
               : NULL;
}

tn_status cached_compile(const ApplyRequest *request, const CompileRequest *wanted, GBytes **code,
                         KernelInfo *info, Error *err) {
    TeSymbols symbols = te_symbols(wanted->task);
    g_autoptr(CacheKey) key = object_key(request, wanted);
    g_autoptr(GVariant) value = load(request, key, "(ayayvv)");
    if (!value) {
        GVariant *compiled = NULL;
        TRY(compile(wanted, &symbols, &compiled, err));
        value = store(request, key, compiled);
    }

    g_autoptr(GVariant) object = NULL, numbers = NULL, shared = NULL, of_thread = NULL;
    g_variant_get(value, "(@ay@ayvv)", &object, &numbers, &shared, &of_thread);
    memcpy(info, g_variant_get_data(numbers), sizeof *info);
    info->shared_scratch_bytes = size_from_variant(shared, symbols.items);
    info->thread_scratch_bytes = size_from_variant(of_thread, symbols.items);

    g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(object);
    *code = elf_rename_symbols(bytes, rename_function,
                               wanted->kernel_symbol ? wanted->kernel_symbol : wanted->prepare_symbol);
    return TN_OK;
}

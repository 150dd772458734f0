/* tuned-cache: looks after the cache, and finds a model's library there. It loads no LLVM, so that a model
 * which is in the cache starts in milliseconds. */
#include "cache/limit.h"
#include "cli/commands/cache/library.h"
#include "cli/shared/options.h"
#include "cli/shared/output.h"

#include <inttypes.h>

static tn_status show_use(const CommandLine *command, CacheUse (*find)(const CacheSettings *), int argc,
                          char **argv, Error *err) {
    g_auto(Options) options = {0};
    TRY(options_parse(command, argc, argv, &options, err));
    if (options.operand_count > 0)
        return options_refuse("expected `clear`, `library`, or no operand", err);

    g_autoptr(Arena) arena = arena_new();
    CacheSettings settings;
    TRY(cache_read_settings(arena, &settings, err));
    CacheUse use = find(&settings);
    g_autofree char *used = g_format_size(use.bytes), *limit = g_format_size(settings.limit_bytes);
    output_line("%s: %" PRIu64 " entries take %s of %s", settings.folder, use.count, used, limit);
    return TN_OK;
}

static tn_status dispatch(int argc, char **argv, Error *err) {
    static const CommandLine SHOW = {
        .usage = "tuned-cache",
        .summary =
            "Shows where the cache is, and how full. TUNED_CACHE_DIR and TUNED_CACHE_SIZE set both.\n\n"
            "Other commands:\n"
            "  tuned-cache clear      empty the cache\n"
            "  tuned-cache library    find a model's library there, or compile it",
        .examples = "tuned-cache\nTUNED_CACHE_DIR=/opt/models/cache tuned-cache"};
    static const CommandLine CLEAR = {.usage = "tuned-cache clear",
                                      .summary = "Empties the cache. Programs that are running go on.",
                                      .examples = "tuned-cache clear"};

    const char *first = argc > 1 ? argv[1] : "";
    if (g_str_equal(first, "library"))
        return command_cached_library(argc - 1, argv + 1, err);
    if (g_str_equal(first, "clear"))
        return show_use(&CLEAR, cache_clear, argc - 1, argv + 1, err);
    return show_use(&SHOW, cache_measure, argc, argv, err);
}

int main(int argc, char **argv) {
    Error err = {0};
    g_set_application_name("tuned-cache");
    return report_status(dispatch(argc, argv, &err), &err);
}

#include "measure/bundle/lineups.h"

#include <math.h>
#include <stdint.h>

#define MAX_AREA_BYTES (UINT64_C(1) << 40)

GVariant *contest_encode(const Contest *contest) {
    GVariantBuilder stops;
    g_variant_builder_init(&stops, G_VARIANT_TYPE("a(ita(ut))"));
    for (int s = 0; s < contest->lineup_count * contest->stop_count; s++) {
        const Stop *stop = &contest->stops[s];
        GVariantBuilder places;
        g_variant_builder_init(&places, G_VARIANT_TYPE("a(ut)"));
        for (int a = 0; a < stop->place_count; a++)
            g_variant_builder_add(&places, "(ut)", stop->places[a].area, stop->places[a].offset);
        g_variant_builder_add(&stops, "(ita(ut))", stop->candidate, stop->scratch_offset, &places);
    }
    return g_variant_new(CONTEST_TYPE, contest->lineup_count, contest->rounds, contest->expected_ms,
                         contest->area_bytes[AREA_MEMORY], contest->area_bytes[AREA_FILLER],
                         contest->area_bytes[AREA_ZEROS], &stops);
}

static bool decode_stop(Arena *arena, GVariant *stops, int index, const Contest *contest, Stop *stop) {
    g_autoptr(GVariant) list = NULL;
    g_variant_get_child(stops, (size_t)index, "(it@a(ut))", &stop->candidate, &stop->scratch_offset, &list);
    stop->place_count = (int)g_variant_n_children(list);
    Place *places = ARENA_NEW(arena, Place, stop->place_count);
    stop->places = places;
    for (int a = 0; a < stop->place_count; a++) {
        uint32_t area = 0;
        g_variant_get_child(list, (size_t)a, "(ut)", &area, &places[a].offset);
        if (area >= AREA_COUNT || places[a].offset > contest->area_bytes[area])
            return false;
        places[a].area = area;
    }
    return stop->scratch_offset <= contest->area_bytes[AREA_MEMORY];
}

bool contest_decode(Arena *arena, GVariant *encoded, int candidate_count, Contest *contest) {
    g_autoptr(GVariant) list = NULL;
    *contest = (Contest){0};
    size_t *bytes = contest->area_bytes;
    g_variant_get(encoded, "(iidttt@a(ita(ut)))", &contest->lineup_count, &contest->rounds,
                  &contest->expected_ms, &bytes[AREA_MEMORY], &bytes[AREA_FILLER], &bytes[AREA_ZEROS], &list);
    int lineups = contest->lineup_count, count = (int)g_variant_n_children(list);
    if (lineups == 0)
        return true;
    if (lineups < 0 || lineups > CONTEST_MAX_LINEUPS || count == 0 || count % lineups ||
        candidate_count == 0 || candidate_count % lineups || contest->rounds < 1 ||
        contest->rounds > CONTEST_MAX_ROUNDS || !isfinite(contest->expected_ms) ||
        contest->expected_ms <= 0 ||
        (bytes[AREA_MEMORY] | bytes[AREA_FILLER] | bytes[AREA_ZEROS]) >= MAX_AREA_BYTES)
        return false;
    Stop *stops = ARENA_NEW(arena, Stop, count);
    contest->stops = stops;
    contest->stop_count = count / lineups;
    for (int s = 0; s < count; s++)
        if (!decode_stop(arena, list, s, contest, &stops[s]) || stops[s].candidate < 0 ||
            stops[s].candidate / (candidate_count / lineups) != s / contest->stop_count)
            return false;
    return true;
}

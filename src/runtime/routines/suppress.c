/* Non-maximum suppression. For each batch and class, boxes are visited by falling score and then rising
 * position, and one is kept unless it overlaps too much with one that was kept before.
 *
 *     args     boxes: f32[batches, length, 4];  scores: f32[batches, classes, length];  limit: i64;
 *              max_overlap, min_score: f32
 *              ->  kept: i64[batches * classes * room, 3], of which `count` rows are written;  count: i64
 *     sizes    batches, classes, length, room, is_centred, has_min_score, thread_bytes
 *     scratch  for each thread, thread_bytes: length * TUNED_SORT_BYTES, and TUNED_KEPT_BOX_BYTES for each of
 *              `room` boxes, rounded up to whole groups
 *
 * A class keeps at most `limit` boxes, and at most `room`. The call fails unless max_overlap is from 0 to 1.
 * The overlap is rounded step by step as ONNX Runtime's is, so that the same boxes are kept. */
#include "sorting.h"

typedef float BoxLanes __attribute__((vector_size(16)));
typedef int32_t BoxMask __attribute__((vector_size(16)));

enum { BOX_LANES = 4, BOX_VECTORS = TUNED_BOX_GROUP / BOX_LANES };

typedef struct {
    BoxLanes low[2], high[2], area;
} BoxVector;

_Static_assert(sizeof(BoxVector) / BOX_LANES == TUNED_KEPT_BOX_BYTES, "the caller reserves this");

typedef struct {
    int64_t length, limit;
    float max_overlap, min_score;
    bool is_centred, has_min_score;
    tuned_entry *candidates; /* and as many spares */
    BoxVector *kept;         /* unused lanes are zero, which overlaps nothing */
} Suppression;

/* The box in every lane. */
static BoxVector box_read(const tuned_f32 box[], bool is_centred) {
    BoxVector read;
    for (int d = 0; d < 2; d++) {
        float a = box[d], b = box[d + 2], half = b / 2;
        float low = is_centred ? a - half : a < b ? a : b, high = is_centred ? a + half : a < b ? b : a;
        read.low[d] = (BoxLanes){low, low, low, low};
        read.high[d] = (BoxLanes){high, high, high, high};
    }
    read.area = (read.high[0] - read.low[0]) * (read.high[1] - read.low[1]);
    return read;
}

static inline bool box_any(BoxMask mask) {
    uint64_t halves[2];
    memcpy(halves, &mask, sizeof halves);
    return halves[0] | halves[1];
}

static inline BoxLanes box_choose(BoxMask mask, BoxLanes yes, BoxLanes no) {
    return (BoxLanes)((mask & (BoxMask)yes) | (~mask & (BoxMask)no));
}

static inline BoxLanes box_shared_side(const BoxVector *a, const BoxVector *b, int d) {
    return box_choose(a->high[d] < b->high[d], a->high[d], b->high[d]) -
           box_choose(a->low[d] > b->low[d], a->low[d], b->low[d]);
}

/* Most groups have no box that even touches this one, which takes only comparisons to see. */
static inline bool box_group_suppresses(const BoxVector group[], const BoxVector *box, float max_overlap) {
    BoxMask touches = {0}, suppresses = {0};
#pragma GCC unroll 4
    for (int v = 0; v < BOX_VECTORS; v++)
        touches |= (group[v].low[0] < box->high[0]) & (box->low[0] < group[v].high[0]) &
                   (group[v].low[1] < box->high[1]) & (box->low[1] < group[v].high[1]);
    if (!box_any(touches))
        return false;

    for (int v = 0; v < BOX_VECTORS; v++) {
        BoxLanes height = box_shared_side(&group[v], box, 0), width = box_shared_side(&group[v], box, 1);
        BoxLanes shared = height * width;
        BoxLanes overlap = shared / (group[v].area + box->area - shared);
        suppresses |= (height > 0) & (width > 0) & (overlap > max_overlap);
    }
    return box_any(suppresses);
}

/* Adds the box to the `count` that are kept, unless one of them suppresses it. */
static bool box_try_to_keep(const Suppression *job, int64_t count, const tuned_f32 corners[]) {
    BoxVector box = box_read(corners, job->is_centred);
    for (int64_t first = 0; first < count; first += TUNED_BOX_GROUP)
        if (box_group_suppresses(job->kept + first / BOX_LANES, &box, job->max_overlap))
            return false;

    BoxVector *place = job->kept + count / BOX_LANES;
    int64_t lane = count % BOX_LANES;
    if (count % TUNED_BOX_GROUP == 0)
        memset(place, 0, BOX_VECTORS * sizeof *place);
    for (int d = 0; d < 2; d++) {
        place->low[d][lane] = box.low[d][0];
        place->high[d][lane] = box.high[d][0];
    }
    place->area[lane] = box.area[0];
    return true;
}

/* It falls as the score rises. As in TopK, NaN is above every number. */
static inline uint32_t box_key(float score) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return score != score ? 0 : score < 0 ? bits : ~bits & INT32_MAX;
}

static int64_t box_list_candidates(const Suppression *job, const tuned_f32 scores[]) {
    const Suppression own = *job; /* which the stores below cannot change */
    int64_t count = 0;
    for (int64_t i = 0; i < own.length; i++)
        if (!own.has_min_score || scores[i] > own.min_score)
            own.candidates[count++] = (tuned_entry){box_key(scores[i]), i};
    return count;
}

/* Sets the last column of `rows`, and returns how many it set. The limit is often reached long before the
 * last candidate, so they are sorted in portions that grow. */
static int64_t box_suppress_class(const Suppression *job, const tuned_f32 boxes[], const tuned_f32 scores[],
                                  tuned_i64 rows[]) {
    enum { MIN_PORTION = 256, GROWTH = 8 };
    tuned_entry *spare = job->candidates + job->length;
    int64_t kept = 0, visited = 0, count = job->length;
    for (int64_t end = MIN_PORTION + 2 * job->limit; visited < count && kept < job->limit; end *= GROWTH) {
        count = box_list_candidates(job, scores);
        end = tuned_least(end, count);
        if (end < count)
            tuned_select(job->candidates, count, end, spare);
        tuned_sort(job->candidates, end, spare);

        for (; visited < end && kept < job->limit; visited++) {
            int64_t index = job->candidates[visited].index;
            if (box_try_to_keep(job, kept, boxes + 4 * index))
                rows[3 * kept++ + 2] = index;
        }
    }
    return kept;
}

/* Each class has left its boxes in its own `room` rows, and their number in the first column of the first. */
static int64_t box_close_gaps(tuned_i64 rows[], int64_t lists, int64_t classes, int64_t room) {
    int64_t total = 0;
    for (int64_t list = 0; list < lists; list++) {
        const tuned_i64 *own = rows + 3 * list * room;
        for (int64_t i = 0, count = own[0]; i < count; i++, total++) {
            rows[3 * total] = list / classes;
            rows[3 * total + 1] = list % classes;
            rows[3 * total + 2] = own[3 * i + 2];
        }
    }
    return total;
}

int tuned_routine_suppress(void *const args[], void *scratch, int thread, int nthreads,
                           tuned_barrier *barrier, const int64_t sizes[]) {
    int64_t classes = sizes[1], length = sizes[2], room = sizes[3];
    Suppression job = {.length = length,
                       .limit = tuned_least(*(const tuned_i64 *)args[2], room),
                       .max_overlap = *(const tuned_f32 *)args[3],
                       .min_score = *(const tuned_f32 *)args[4],
                       .is_centred = sizes[4],
                       .has_min_score = sizes[5]};
    if (!(job.max_overlap >= 0 && job.max_overlap <= 1))
        return TUNED_KERNEL_INDEX_OUT_OF_RANGE;

    /* Classes are dealt out in turn, since the busy ones are often neighbours. */
    int64_t lists = job.limit > 0 ? sizes[0] * classes : 0;
    int workers = lists > 1 ? tuned_workers((double)(lists * length), nthreads) : 1;
    tuned_i64 *rows = args[5];
    for (int64_t list = thread; thread < workers && list < lists; list += workers) {
        job.candidates = (tuned_entry *)((char *)scratch + thread * sizes[6]);
        job.kept = (BoxVector *)(job.candidates + 2 * length);
        tuned_i64 *own = rows + 3 * list * room;
        own[0] = box_suppress_class(&job, (const tuned_f32 *)args[0] + list / classes * length * 4,
                                    (const tuned_f32 *)args[1] + list * length, own);
    }

    if (workers > 1)
        barrier->wait(barrier);
    if (thread == 0)
        *(tuned_i64 *)args[6] = box_close_gaps(rows, lists, classes, room);
    return TUNED_KERNEL_OK;
}

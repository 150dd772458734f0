/* A tile whose accumulators are matrices. Its sums leave their registers through the buffer of partial
 * results, from which a loop over the rows takes them to the epilogues.
 *
 * Without the instruction, the sums stay in that buffer, and loops of dot products read each factor from
 * where its register would have been loaded. */
#include "base/integer.h"
#include "schedule/lower/tile.h"

/* The registers that hold one factor, each reloaded in turn. */
typedef struct {
    int first, count, loads;
} Ring;

typedef struct {
    Tile tile; /* first */
    Dot dot;
    bool has_instruction;
    DType types[2]; /* of the rows and of the columns */
    Ring rings[2];
    Affine sums;                           /* their start in the buffer */
    IrAddress sources[MATRIX_REGISTERS];   /* `stride` is from row to row */
    IrAddress originals[MATRIX_REGISTERS]; /* the same, unless the source is a copy */
} Matrices;

/* Divides the registers that hold no sums between the two factors, in proportion to how many matrices of each
 * one step reads. */
static void share_registers(Matrices *m) {
    const Nest *nest = m->tile.nest;
    uint32_t dimensions = (1U << m->tile.rank) - 1;
    int spare = MATRIX_REGISTERS - nest->tile.accumulators;
    int rows = nest_unrolled_instances(nest, nest_row_factor(nest, m->dot)->axes & dimensions);
    int all = rows + nest_unrolled_instances(nest, nest_column_factor(nest, m->dot)->axes & dimensions);
    int share = CLAMP((spare * rows + all / 2) / all, 1, spare - 1);
    m->rings[0] = (Ring){nest->tile.accumulators, share, 0};
    m->rings[1] = (Ring){nest->tile.accumulators + share, spare - share, 0};
}

/* Setting the shapes is slow, so it is done only when another nest has set them last. */
static void shape_registers(const Matrices *m) {
    IrBuilder *ir = m->tile.lowering->ir;
    MatrixShape shapes[MATRIX_REGISTERS];
    for (int r = 0; r < MATRIX_REGISTERS; r++) {
        bool holds_columns = r >= m->rings[1].first, holds_rows = !holds_columns && r >= m->rings[0].first;
        shapes[r] = (MatrixShape){(uint8_t)(holds_columns ? m->dot.depth : m->dot.rows),
                                  (uint8_t)(holds_rows ? m->dot.depth : m->tile.nest->tile.lanes)};
    }

    IrValue owner = m->tile.lowering->matrix_owner, own = ir_index(ir, m->tile.nest->host);
    ir_if(ir, ir_binary(ir, TE_NE, ir_read(ir, owner), own));
    ir_matrix_shapes(ir, shapes);
    ir_write(ir, owner, own);
    ir_end(ir);
}

/* How many of a matrix's first rows belong to the one before it. */
static int overlap(const Matrices *m, const Cursor *outer, const Cursor *cursor) {
    int axis = m->dot.row_axis;
    int64_t left = outer->tile[axis] - (cursor->offsets[axis].constant - outer->offsets[axis].constant);
    return (int)MAX(m->dot.rows - left, 0);
}

static IrAddress sums_address(const Matrices *m, const Cursor *cursor, int slot) {
    const Nest *nest = m->tile.nest;
    Affine first = affine_offset(m->sums, (int64_t)slot * m->dot.rows * nest->tile.lanes);
    IrAddress address =
        lower_address(m->tile.lowering, cursor, nest->buffers.partial_storage, first, IR_NONE);
    address.stride = nest->tile.lanes;
    return address;
}

static IrAddress row_address(IrBuilder *ir, IrAddress matrix, IrValue row, int lanes, int terms) {
    IrValue index =
        ir_binary(ir, TE_ADD, matrix.index, ir_binary(ir, TE_MUL, row, ir_index(ir, matrix.stride)));
    return (IrAddress){matrix.storage, index, matrix.offset, lanes > 1 ? terms : 0, lanes, lanes, terms};
}

static IrAddress rows_address(const Matrices *m, const Cursor *cursor, int early) {
    const TeExpr *load = nest_row_factor(m->tile.nest, m->dot);
    Cursor first = *cursor, second = *cursor;
    first.offsets[m->dot.row_axis] = affine_offset(cursor->offsets[m->dot.row_axis], -early);
    second.offsets[m->dot.row_axis] = affine_offset(cursor->offsets[m->dot.row_axis], 1 - early);
    IrAddress address = lower_load_address(m->tile.lowering, &first, load);
    address.stride = lower_load_address(m->tile.lowering, &second, load).offset - address.offset;
    return address;
}

static IrAddress columns_address(const Matrices *m, const Cursor *cursor) {
    const Nest *nest = m->tile.nest;
    const PackLayout *layout = nest_pack_of(nest, nest_column_factor(nest, m->dot));
    IrAddress address = lower_pack_address(m->tile.lowering, cursor, layout);
    address.stride = (int64_t)nest->tile.lanes * layout->terms;
    int bytes = dtype_info(m->types[1])->bytes, ahead = layout->pack->prefetch_bytes / bytes;
    for (int64_t e = 0; ahead > 0 && e < m->dot.depth * address.stride; e += CACHE_LINE_BYTES / bytes)
        ir_prefetch(m->tile.lowering->ir,
                    (IrAddress){address.storage, address.index, address.offset + e + ahead, 0, 1, 1, 1});
    return address;
}

/* Copies the rows that exist of a matrix that passes the end of its axis. The others keep what they held,
 * since their sums are dropped. */
static IrAddress copy_last_rows(const Matrices *m, const Cursor *cursor, IrAddress rows, int number) {
    Lowering *lowering = m->tile.lowering;
    IrBuilder *ir = lowering->ir;
    int axis = m->dot.row_axis, length = m->dot.depth * m->dot.size;
    IrAddress copy = {m->tile.nest->buffers.last_rows_storage,
                      ir_index(ir, 0),
                      (int64_t)number * m->dot.rows * length,
                      length,
                      1,
                      1,
                      1};
    Affine last = affine_add(lowering->symbols, cursor->last_offsets[axis], cursor->offsets[axis], -1);
    IrValue end = lower_affine(lowering, cursor, affine_offset(last, 1)),
            row = ir_loop(ir, ir_index(ir, 0), end);

    int lanes = (int)round_up_to_power_of_two(m->dot.depth);
    IrAddress from = row_address(ir, rows, row, lanes, m->dot.size),
              to = row_address(ir, copy, row, lanes, m->dot.size);
    from.active = to.active = m->dot.depth;
    ir_store(ir, to, ir_load(ir, from, IR_NONE));
    ir_end(ir);
    return copy;
}

/* Returns the register that holds it. */
static int fetch(Matrices *m, const Cursor *cursor, Ring *ring, IrAddress address) {
    for (int r = ring->first; r < ring->first + MIN(ring->loads, ring->count); r++)
        if (m->originals[r].index == address.index && m->originals[r].offset == address.offset)
            return r;

    int r = ring->first + ring->loads++ % ring->count;
    bool is_short = ring == &m->rings[0] && (cursor->masked_axes >> m->dot.row_axis & 1);
    m->originals[r] = address;
    m->sources[r] = is_short ? copy_last_rows(m, cursor, address, r) : address;
    if (m->has_instruction)
        ir_matrix_transfer(m->tile.lowering->ir, IR_MATRIX_LOAD, r, m->sources[r]);
    return r;
}

static void multiply_in_loops(const Matrices *m, const int registers[3]) {
    IrBuilder *ir = m->tile.lowering->ir;
    int lanes = m->tile.nest->tile.lanes, size = m->dot.size;
    IrValue row = ir_loop(ir, ir_index(ir, 0), ir_index(ir, m->dot.rows));
    IrAddress sums = row_address(ir, m->sources[registers[0]], row, lanes, 1);
    IrAddress terms = row_address(ir, m->sources[registers[1]], row, 1, size);
    terms.stride = size;
    IrValue word = ir_loop(ir, ir_index(ir, 0), ir_index(ir, m->dot.depth));
    IrValue words[] = {ir_load(ir, row_address(ir, terms, word, 1, size), IR_NONE),
                       ir_load(ir, row_address(ir, m->sources[registers[2]], word, lanes, size), IR_NONE)};
    ir_store(ir, sums,
             ir_dot(ir, ir_load(ir, sums, IR_NONE), words, dot_of_types(m->types[0], m->types[1]), size));
    ir_end(ir);
    ir_end(ir);
}

static void multiply(Tile *tile, const Cursor *outer) {
    Matrices *m = (Matrices *)tile;
    m->rings[0].loads = m->rings[1].loads = 0;
    for (int point = 0; point < tile->nest->tile.unrolled_points; point++) {
        Cursor cursor = *outer;
        int registers[3] = {tile_enter_point(tile, &cursor, point, true)};
        if (registers[0] < 0)
            continue;
        registers[1] = fetch(m, &cursor, &m->rings[0], rows_address(m, &cursor, overlap(m, outer, &cursor)));
        registers[2] = fetch(m, &cursor, &m->rings[1], columns_address(m, &cursor));
        if (m->has_instruction)
            ir_matrix_dot(tile->lowering->ir, registers, m->types);
        else
            multiply_in_loops(m, registers);
    }
}

static void clear_in_loop(const Matrices *m, int slot) {
    IrBuilder *ir = m->tile.lowering->ir;
    IrValue row = ir_loop(ir, ir_index(ir, 0), ir_index(ir, m->dot.rows));
    ir_store(ir, row_address(ir, m->sources[slot], row, m->tile.nest->tile.lanes, 1),
             ir_constant(ir, m->tile.nest->tensor->type, (Scalar){0}));
    ir_end(ir);
}

/* IR_MATRIX_ZERO, IR_MATRIX_LOAD or IR_MATRIX_STORE. */
static void move_sums(const Matrices *m, const Cursor *outer, IrOp op) {
    for (int slot = 0; slot < m->tile.nest->tile.accumulators; slot++) {
        Cursor cursor = *outer;
        if (tile_enter_point(&m->tile, &cursor, slot, false) < 0)
            continue;
        if (m->has_instruction)
            ir_matrix_transfer(m->tile.lowering->ir, op, slot, m->sources[slot]);
        else if (op == IR_MATRIX_ZERO)
            clear_in_loop(m, slot);
    }
}

/* One loop serves all the matrices that overlap their neighbours by `early` rows. */
static void finish_rows(const Matrices *m, const Cursor *outer, int early) {
    Lowering *lowering = m->tile.lowering;
    IrBuilder *ir = lowering->ir;
    Symbol *row = NULL;
    for (int slot = 0; slot < m->tile.nest->tile.accumulators; slot++) {
        Cursor cursor = *outer;
        if (tile_enter_point(&m->tile, &cursor, slot, false) < 0 || overlap(m, outer, &cursor) != early)
            continue;
        if (!row) {
            row = symbol_new_counter(lowering->symbols, (AffineRange){early, m->dot.rows - 1},
                                     m->tile.nest->counters.row->depth);
            row->value = ir_loop(ir, ir_index(ir, early), ir_index(ir, m->dot.rows));
        }
        Affine *offset = &cursor.offsets[m->dot.row_axis];
        *offset = affine_add(lowering->symbols, affine_offset(*offset, -early),
                             affine_symbol(lowering->symbols, row), 1);
        tile_finish_point(
            &m->tile, &cursor,
            ir_load(ir, row_address(ir, m->sources[slot], row->value, cursor.lanes, 1), IR_NONE));
    }
    if (row)
        ir_end(ir);
}

void compute_matrix_tile(Tile *tile, const Cursor *cursor) {
    IrBuilder *ir = tile->lowering->ir;
    const Nest *nest = tile->nest;
    Dot dot = nest->stage->dot;
    Matrices m = {.tile = *tile,
                  .dot = dot,
                  .types = {nest_row_factor(nest, dot)->type, nest_column_factor(nest, dot)->type},
                  .sums = tile_partial_start(tile, cursor)};
    m.has_instruction = nest_matrix_kind(nest, tile->lowering->target) != DOT_KIND_COUNT;
    share_registers(&m);
    for (int slot = 0; slot < nest->tile.accumulators; slot++)
        m.sources[slot] = sums_address(&m, cursor, slot);
    if (m.has_instruction)
        shape_registers(&m);
    bool is_partial = nest->tile.first_outer_reduction >= 0;
    if (is_partial) {
        ir_if(ir, ir_unary(ir, TE_NOT, tile_reduction_is_at(tile, cursor, false)));
        move_sums(&m, cursor, IR_MATRIX_LOAD);
        ir_else(ir);
    }
    move_sums(&m, cursor, IR_MATRIX_ZERO);
    if (is_partial)
        ir_end(ir);
    tile_reduce(&m.tile, cursor, multiply);
    move_sums(&m, cursor, IR_MATRIX_STORE);
    if (is_partial)
        ir_if(ir, tile_reduction_is_at(tile, cursor, true));
    for (int early = 0; early < dot.rows; early++)
        finish_rows(&m, cursor, early);
    if (is_partial)
        ir_end(ir);
}

// The cost model for kernels/conv_hopper.cu. It follows the busiest SM, in cycles.
#include "cuda/hopper.h"

#include <math.h>

#include "base/number.h"

// Fitted to the tuner's timings of detectors, classifiers and a transformer on Hopper. `hone build --verbose`
// prints each timing beside its estimate.
static const struct {
    double cycles_a_microsecond;
    double handover;         // from one kernel's last store to the next one's first product
    double sm_bytes;         // a cycle, into one SM
    double l2_bytes;         // a cycle, into all of them
    double dram_bytes;       // a cycle, for images that do not fit in L2
    double row;              // the copy engine's time for one pixel
    double gathered_row;     // and for one that it gathers, or takes with a stride
    double short_row;        // what is added when the pixel ends within its last chunk
    double straddling;       // the share added when chunks start within sectors and lines
    double paired_weights;   // the share of their loads' cost that is left
    double paired_stage;     // a pair's cost for waiting on each other
    double pair;             // and its fixed cost
    double latency;          // of a load, which a shallow ring does not hide
    double held;             // the share of the products' time for which they keep a slot from being filled
    double transfer;         // likewise of the loads'
    double lag;              // slots that are given back late
    double paired_ring;      // what waiting for the other block adds to a slot's round
    double ragged;           // the share added to memory's time when tiles of channels end within its lines
    double short_chunk;      // and when chunks do
    double crowding;         // the share added to the products by each further block on the SM
    double stage;            // a warpgroup's waits and releases
    double lone_stage;       // the least time for one, which only another block can hide
    double sparse_stage;     // what 2:4 weights add to that
    double narrow_product;   // the least time for a product, beside what its columns take
    double sparse_product;   // likewise with 2:4 weights
    double operand_bytes;    // the power that a product's bytes from shared memory cost, as time
    double filling;          // the time that a byte written to shared memory takes from the products
    double store[2][2];      // [staged][weights first]: the time for one sum of each thread of a warpgroup
    double narrow_store;     // what is added when a warp stores only 16 bytes of each pixel
    double straddling_store; // or when threads store to pixels that start within sectors
    double special;          // what each special function adds
    double term;             // and each other term of the epilogue
    double codes[2];         // [weights first]: and scaling from codes, or to them
    double operand[2];       // [staged]: and each residual
    double borders;          // and border classes
    double pooled_sum;       // what a pool adds to each sum, of which it leaves a quarter
    double lone_epilogue;    // the share added when one warpgroup has nobody to hide its latencies
    double tile[2];          // [staged]: a tile's fixed work
    double residual_latency; // of a staged residual, less the products that hide it
    double staged_tail;      // from the last staging to the end of its store
    double contention;       // the share of loads or products that the other does not hide
    double dram_contention;  // likewise for memory
    double exposed;          // likewise for the epilogue, when blocks share an SM
    double exposed_in_turns;
    double early_weights;       // the share of resident weights that arrives late
    double late_weights;        // likewise when the kernel has started early
    double gather;              // a cluster's fixed cost
    double gather_sum;          // and its cost for one sum
    double crowded_cluster;     // the share added when clusters compete for SMs
    double no_room_for_next;    // when the next kernel cannot start beside this one
    double no_room_for_weights; // and what that adds where weights are most of what a layer reads
} model = {
    .cycles_a_microsecond = 1750,
    .handover = 1740,
    .sm_bytes = 87.5,
    .l2_bytes = 7790,
    .dram_bytes = 2490,
    .row = 1.45,
    .gathered_row = 1.41,
    .short_row = 1.84,
    .straddling = 0.192,
    .paired_weights = 1.04,
    .paired_stage = 8.47,
    .pair = 783,
    .latency = 1870,
    .held = 0.37,
    .transfer = 0.181,
    .lag = 0.389,
    .paired_ring = 0.063,
    .ragged = 0.148,
    .short_chunk = 0.0293,
    .crowding = 0.0869,
    .stage = 69.3,
    .lone_stage = 200,
    .sparse_stage = 52.2,
    .narrow_product = 21.6,
    .sparse_product = 18.6,
    .operand_bytes = 8.33e-05,
    .filling = 0.000344,
    .store = {{9.4, 12.7}, {7.17, 7.3}},
    .narrow_store = 14.7,
    .straddling_store = 2.7,
    .special = 4.88,
    .term = 0.901,
    .codes = {3.73, 1.48},
    .operand = {13, 5.81},
    .borders = 15,
    .pooled_sum = 6,
    .lone_epilogue = 0.117,
    .tile = {304, 425},
    .residual_latency = 1890,
    .staged_tail = 264,
    .contention = 0.0156,
    .dram_contention = 0.254,
    .exposed = 0.498,
    .exposed_in_turns = 0.193,
    .early_weights = 0.153,
    .late_weights = 0.1,
    .gather = 223,
    .gather_sum = 52.1,
    .crowded_cluster = 0.11,
    .no_room_for_next = 805,
    .no_room_for_weights = 1200,
};

enum {
    HALF_AN_SM_BYTES = 114 * 1024
};

// How the work falls on the busiest SM.
typedef struct load {
    const hone_step *step;
    const hone_tiling *tiling;
    const hone_hopper_layout *layout;
    double rounds;   // tiles, one after another
    double together; // blocks at once
    double team;     // warpgroups that share a tile
    double chunks;   // these three for one tile
    double steps;    // a tap
    double stages;
    double rate; // bytes a cycle from L2
} load;

// Two things that mostly overlap.
static double overlapped(double a, double b, double exposed) {
    return fmax(a, b) + exposed * fmin(a, b);
}

static double stored_bytes(const hone_result *result) {
    double bytes = 0;
    for (int i = 0; i < result->store_count; i++)
        bytes += result->stores[i].unwritten ? 0 : hone_image_bytes(&result->stores[i].target);
    return bytes;
}

static double dram_cycles(const hone_cuda_device *device, const hone_step *step) {
    const hone_result *result = &step->result;
    const hone_window *window = &step->conv.window;
    double bytes =
        hone_image_bytes(&step->conv.input) *
        fmin(1, (double)window->kernel[0] * window->kernel[1] / window->stride[0] / window->stride[1]);
    bytes += stored_bytes(result) + (step->sequel ? stored_bytes(&step->sequel->result) : 0);
    for (int i = 0; i < result->operand_count; i++)
        bytes += result->operands[i].per_channel ? 0 : hone_image_bytes(&result->operands[i].image);
    return bytes * fmin(1, bytes / (double)device->l2_bytes) / model.dram_bytes;
}

static double input_rows(const load *on) {
    const hone_hopper_layout *layout = on->layout;
    return layout->patch ? layout->planes * layout->patch_width * layout->patch_height
                         : layout->taps * on->tiling->pixels;
}

// How many of 32, 64 and 128 do not divide the bytes.
static int raggedness(size_t bytes) {
    return (bytes % 32 != 0) + (bytes % 64 != 0) + (bytes % 128 != 0);
}

static double dram_waste(const load *on) {
    const size_t bytes =
        on->tiling->channels * hone_type_size(on->step->result.stores[0].target.buffer->type);
    return 1 + (on->layout->channel_tiles > 1) * raggedness(bytes) * model.ragged +
           (on->layout->chunks > 1 && on->tiling->chunk < 128) * model.short_chunk;
}

static double input_cycles(const load *on) {
    const hone_tiling *tiling = on->tiling;
    if (tiling->chunk == HONE_HOPPER_THIN)
        return input_rows(on) * HONE_HOPPER_THIN / on->rate;
    const hone_image *input = &on->step->conv.input;
    const size_t element_bytes = (size_t)on->layout->format->element_bytes;
    const bool gathered = tiling->kind == HONE_TILING_IM2COL || on->layout->planes > 1;
    const double straddling =
        model.straddling * (raggedness(input->pitch * element_bytes) - raggedness((size_t)tiling->chunk));
    const double short_row = input->channels * element_bytes % tiling->chunk != 0 ? model.short_row : 0;
    return input_rows(on) * (1 + fmax(straddling, 0)) *
           fmax(on->chunks * (gathered ? model.gathered_row : model.row) + short_row,
                on->steps * on->layout->step_bytes / on->rate);
}

static double weight_bytes(const load *on) {
    return on->steps * on->layout->taps * on->tiling->channels * on->layout->weight_row_bytes;
}

// A product reads both operands from shared memory, which limits the narrow ones.
static double one_product(const load *on) {
    const int columns = on->layout->columns;
    return on->tiling->sparse ? model.sparse_product + columns / 2.0
                              : fmax(columns / 2.0, model.narrow_product + columns / 4.0);
}

static double product_cycles(const load *on) {
    const hone_hopper_layout *layout = on->layout;
    const double product = one_product(on);
    const double read = 64 * 32 + layout->columns * layout->step_bytes;
    const double written =
        input_rows(on) * on->steps * layout->step_bytes + (layout->resident ? 0 : weight_bytes(on));
    const double stage = model.stage + on->tiling->sparse * model.sparse_stage;
    return (product * (1 + (on->together - 1) * model.crowding) + read * model.operand_bytes) * on->team *
               layout->repeats * layout->taps * on->steps +
           written * model.filling +
           on->stages * (stage / (on->together * on->team) + on->tiling->paired * model.paired_stage);
}

// A slot is filled, waits, and is held for its products, all before it can be filled again.
static double ring_cycles(const load *on, double loads, int slots, double transfer) {
    return (loads * model.latency / on->together + product_cycles(on) * model.held +
            transfer * model.transfer) /
           (slots - model.lag);
}

static double loop_cycles(const load *on) {
    const hone_hopper_layout *layout = on->layout;
    const double weights =
        layout->resident ? 0 : weight_bytes(on) / on->rate * (on->tiling->paired ? model.paired_weights : 1);
    const double loads = input_cycles(on) + weights;
    const double input_ring = layout->reuse_inputs ? ring_cycles(on, layout->patch ? on->chunks : on->stages,
                                                                 layout->input_slots, loads)
                                                   : 0;
    const double weight_ring = layout->resident ? 0
                                                : ring_cycles(on, on->stages, layout->weight_slots, loads) *
                                                      (1 + on->tiling->paired * model.paired_ring);
    const double products = fmax(product_cycles(on), on->stages * model.lone_stage / on->together);
    return overlapped(products, fmax(loads, fmax(input_ring, weight_ring)), model.contention);
}

static double formula_cycles(const hone_formula *formula) {
    double cycles = 0;
    for (int i = 0; i < formula->count; i++) {
        const hone_term_op op = formula->terms[i].op;
        if (op == HONE_TERM_SILU || op == HONE_TERM_SIGMOID || op == HONE_TERM_TANH || op == HONE_TERM_ERF ||
            op == HONE_TERM_EXP || op == HONE_TERM_LOG)
            cycles += model.special;
        else if (op != HONE_TERM_CONSTANT && op != HONE_TERM_OPERAND)
            cycles += model.term;
    }
    return cycles;
}

static double epilogue_cycles(const load *on) {
    const hone_result *result = &on->step->result;
    const hone_tiling *tiling = on->tiling;
    const bool to_codes = result->stores[0].target.scales != NULL;
    double sum = model.store[tiling->staged][tiling->weights_first] + formula_cycles(&result->epilogue) +
                 model.codes[tiling->weights_first] * (to_codes + (on->step->conv.input.scales != NULL)) +
                 model.operand[tiling->staged] * result->operand_count;
    if (to_codes && tiling->weights_first && !tiling->staged)
        sum += model.narrow_store / on->layout->repeats;
    if (!tiling->staged &&
        result->stores[0].target.pitch * hone_type_size(result->stores[0].target.buffer->type) % 32 != 0)
        sum += model.straddling_store;
    if (tiling->weights_first && hone_conv_border_classes(&on->step->conv) > 1)
        sum += model.borders;
    if (on->layout->pooled_rows)
        sum = sum / 4 + model.pooled_sum;
    return sum * on->team * on->layout->repeats * on->layout->columns / 2.0;
}

// A sequel's products and epilogue, for one tile.
static void add_sequel(const load *on, double *loop, double *epilogue) {
    const hone_tiling tiling = hone_hopper_sequel_tiling(on->step, on->tiling);
    hone_hopper_layout layout;
    hone_hopper_lay_out_sequel(on->step, on->tiling, on->layout, &layout);
    const load own = {.step = on->step->sequel, .tiling = &tiling, .layout = &layout, .team = on->team};
    *loop += one_product(&own) * on->team * layout.repeats * layout.steps;
    *epilogue += epilogue_cycles(&own);
}

// All of an SM's tiles. The teams on it hide each other's waits, and partly each other's work.
static double tile_cycles(const load *on) {
    const hone_tiling *tiling = on->tiling;
    double loop = loop_cycles(on);
    double epilogue = epilogue_cycles(on);
    double waits = model.tile[tiling->staged];
    if (on->step->sequel) {
        add_sequel(on, &loop, &epilogue);
        waits += model.tile[0];
    }
    waits += epilogue * model.lone_epilogue / on->team;
    if (tiling->staged && hone_hopper_residual(&on->step->result))
        waits += fmax(0, model.residual_latency - loop);
    const double alone = loop + epilogue + waits;
    const double shared = overlapped(loop, epilogue, tiling->turns ? model.exposed_in_turns : model.exposed);
    return alone + (on->rounds - 1) * fmax(shared, alone / (on->together * on->layout->teams));
}

// From 0, when the images are at least as large as the weights, to 1. Such a layer's neighbours tend to be
// like it, and gain most from fetching their weights while it runs.
static double weight_surplus(const load *on) {
    const double weights = weight_bytes(on) * on->tiling->split * on->layout->channel_tiles;
    const double images =
        hone_image_bytes(&on->step->conv.input) + hone_image_bytes(&on->step->result.stores[0].target);
    return fmax(0, (weights - images) / (weights + images));
}

double hone_hopper_cost(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling,
                        const hone_hopper_layout *layout) {
    const double blocks = (double)layout->tiles * tiling->split;
    load on = {.step = step, .tiling = tiling, .layout = layout};

    // Clusters of four do not fill every group of SMs.
    on.rounds = ceil(blocks / (tiling->split > 2 ? device->sm_count * 10 / 11.0 : device->sm_count));
    on.together = fmin(on.rounds, tiling->blocks);
    if (step->conv.pooling.window.kernel[1] == 3) // each team computes a tile only for its last column
        on.rounds += on.together * layout->teams;
    on.team = (double)tiling->groups / layout->teams;
    on.chunks = (double)hone_divide_up(layout->chunks, tiling->split);
    on.steps = on.chunks / layout->chunks * layout->steps;
    on.stages = on.chunks * layout->taps / layout->stage_taps;
    on.rate = fmin(model.sm_bytes, model.l2_bytes / fmin(blocks, device->sm_count));

    double work = tile_cycles(&on);
    if (tiling->split > 1) {
        work += model.gather + tiling->groups * layout->repeats * layout->columns / 2.0 * model.gather_sum;
        work *= on.rounds > 1 ? 1 + model.crowded_cluster : 1;
    }
    double cycles = model.handover + input_cycles(&on) / (layout->patch ? on.chunks : on.stages) +
                    overlapped(work, dram_cycles(device, step) * dram_waste(&on), model.dram_contention) +
                    tiling->staged * model.staged_tail + tiling->paired * model.pair;
    const bool crowded = layout->shared_bytes * on.together > HALF_AN_SM_BYTES;
    cycles += crowded * (model.no_room_for_next + model.no_room_for_weights * weight_surplus(&on));
    if (layout->resident)
        cycles +=
            weight_bytes(&on) / on.rate * on.together * (crowded ? model.early_weights : model.late_weights);
    return cycles / model.cycles_a_microsecond;
}

// Works out a tiling's sizes and shares out an SM's memory between its rings.
#include "cuda/hopper.h"

#include "base/number.h"

enum {
    SM_SHARED_BYTES = 228 * 1024,
    RESERVED_BYTES = 1024, // by the driver, for each block
    BARRIER_ROOM = 1024,
    MAX_SLOTS = 30, // a ring; both together keep within the room for barriers
    MAX_BOX = 256,
    MAX_CORNER = 127,
    MAX_PATCH_TAPS = 81,
    MAX_SUMS = 128,
    KERNEL_REGISTERS = 32, // what a multiplying thread needs beside its sums
    SWIZZLE_PERIOD = 1024,
};

static int64_t reach(const hone_window *window, int axis) {
    return (int64_t)(window->kernel[axis] - 1) * window->dilation[axis];
}

bool hone_hopper_can_gather(const hone_step *step) {
    const hone_window *window = &step->conv.window;
    for (int axis = 0; axis < 2; axis++) {
        if (window->pad_before[axis] > MAX_CORNER || window->pad_after[axis] > MAX_CORNER ||
            window->stride[axis] > 8 || reach(window, axis) > 255 ||
            reach(window, axis) + window->stride[axis] - window->pad_after[axis] > MAX_CORNER)
            return false;
    }
    return true;
}

// 2:4 weights must be operand A, and an instruction then takes twice as many input channels.
static bool shape_steps(const hone_tiling *tiling, hone_hopper_layout *layout) {
    const int element_bytes = layout->format->element_bytes;
    layout->step_bytes = tiling->sparse ? 64 : 32;
    layout->weight_row_bytes = 32 + (tiling->sparse ? 8 / element_bytes : 0);
    return !tiling->sparse || (tiling->weights_first && element_bytes <= 2 && tiling->chunk >= 64);
}

bool hone_hopper_shape_products(const hone_tiling *tiling, hone_hopper_layout *layout) {
    const int rows = tiling->weights_first ? tiling->channels : tiling->pixels;
    const int team_rows = tiling->turns ? 64 : 64 * tiling->groups;
    layout->columns = tiling->weights_first ? tiling->pixels : tiling->channels;
    const int column_step = hone_hopper_sums_integers(layout->format) && layout->columns > 32 ? 16 : 8;
    if (tiling->weights_first > 1 || tiling->groups < 1 + tiling->turns || tiling->groups > 3 ||
        rows % team_rows != 0 || layout->columns < 8 || layout->columns > MAX_BOX ||
        layout->columns % column_step != 0 || tiling->blocks < 1 || tiling->blocks > 4)
        return false;
    layout->teams = tiling->turns ? tiling->groups : 1;
    layout->repeats = rows / team_rows;

    // An SM's registers are in four banks, and each warp takes its own from one of them.
    const int sums = layout->repeats * layout->columns / 2;
    const int warps_a_bank = (int)hone_divide_up((int64_t)tiling->blocks * (tiling->groups * 4 + 2), 4);
    layout->spare_registers = (int)hone_min(512 / warps_a_bank / 8 * 8, 255) - sums - KERNEL_REGISTERS;
    return layout->repeats >= 1 && layout->repeats <= (tiling->weights_first ? 2 : 4) && sums <= MAX_SUMS &&
           layout->spare_registers >= 0;
}

static bool shape_patch(const hone_step *step, const hone_tiling *tiling, hone_hopper_layout *layout) {
    const hone_window *window = &step->conv.window;
    for (int axis = 0; axis < 2; axis++) {
        // Each plane must be of use to some tap.
        if (window->stride[axis] > 2 || window->kernel[axis] < window->stride[axis] ||
            (window->stride[axis] > 1 && window->dilation[axis] > 1))
            return false;
    }
    const int halo_y = (int)reach(window, 0) / window->stride[0];
    const int halo_x = (int)reach(window, 1) / window->stride[1];
    if (tiling->kind == HONE_TILING_STRIP) {
        layout->tile_width = 8;
        layout->tile_height = tiling->pixels / 8;
    } else {
        const int64_t width = hone_divide_up(step->result.width->typical, hone_max(tiling->across, 1));
        layout->tile_width = (int)hone_max(1, hone_min(width, MAX_BOX + 1));
        const int rows = (tiling->pixels + halo_x) / (layout->tile_width + halo_x);
        layout->tile_height = (int)hone_min(rows, step->result.height->upper);
    }
    layout->patch_width = layout->tile_width + halo_x;
    layout->patch_height = layout->tile_height + halo_y;
    layout->planes = window->stride[0] * window->stride[1];

    // Rows that compute nothing of use still read, so the plane has room for all of them.
    int room = layout->patch_width * layout->patch_height;
    if (tiling->kind == HONE_TILING_ROWS)
        room = (int)hone_max(room, tiling->pixels + halo_y * layout->patch_width + halo_x);
    layout->plane_bytes = (int)hone_round_up((int64_t)room * tiling->chunk, SWIZZLE_PERIOD);
    return layout->taps > 1 && layout->taps <= MAX_PATCH_TAPS && layout->tile_height >= 1 &&
           layout->patch_width * window->stride[1] <= MAX_BOX &&
           layout->patch_height * window->stride[0] <= MAX_BOX;
}

// Pixels of 16 bytes fill half of a step, so each product takes two taps. The copy engine is slow with rows
// so short, and is given whole rows of the patch.
static bool shape_thin_patch(const hone_step *step, const hone_tiling *tiling, hone_hopper_layout *layout) {
    const hone_image *input = &step->conv.input;
    if (!layout->patch || input->pitch * layout->format->element_bytes != HONE_HOPPER_THIN ||
        !shape_patch(step, tiling, layout))
        return false;
    layout->taps = (int)hone_divide_up(layout->taps, 2);
    layout->row_taps = layout->taps;
    return layout->planes == 1 && layout->patch_width * input->pitch <= MAX_BOX;
}

static bool shape_loads(const hone_step *step, const hone_tiling *tiling, hone_hopper_layout *layout) {
    if (tiling->chunk != HONE_HOPPER_THIN && tiling->chunk != 32 && tiling->chunk != 64 &&
        tiling->chunk != 128)
        return false;
    const hone_hopper_format *format = layout->format;
    const int64_t span_bytes = (int64_t)hone_tiling_span(step, tiling->channels) * format->element_bytes;
    layout->taps = step->conv.window.kernel[0] * step->conv.window.kernel[1];
    layout->steps = (int)hone_divide_up(span_bytes, layout->step_bytes);
    layout->chunks = (int)hone_divide_up(span_bytes, tiling->chunk);
    layout->channel_tiles = (int)hone_divide_up(step->result.channels, tiling->channels);
    if ((int64_t)layout->taps * layout->steps * tiling->channels * layout->weight_row_bytes > INT32_MAX)
        return false;
    layout->patch = tiling->kind == HONE_TILING_STRIP || tiling->kind == HONE_TILING_ROWS;
    layout->row_taps = step->conv.window.kernel[1];
    if (tiling->chunk == HONE_HOPPER_THIN)
        return shape_thin_patch(step, tiling, layout);
    if (layout->patch)
        return shape_patch(step, tiling, layout);
    layout->tile_width = layout->tile_height = layout->patch_width = layout->patch_height = layout->planes =
        1;
    layout->plane_bytes = (int)hone_round_up((int64_t)tiling->pixels * tiling->chunk, SWIZZLE_PERIOD);
    return tiling->pixels <= MAX_BOX && (tiling->kind == HONE_TILING_FLAT) == hone_conv_is_pointwise(step);
}

int hone_hopper_pool_shift(const hone_pooling *pooling) {
    return pooling->window.kernel[1] == 3 && pooling->window.pad_before[1] == 0;
}

// Only this kind of tile gives a thread whole columns. One that is carried to the next tile takes registers.
static bool shape_pooling(const hone_step *step, const hone_tiling *tiling, hone_hopper_layout *layout) {
    const hone_window *window = &step->conv.pooling.window;
    layout->pooled_rows = (layout->tile_height + 2 - window->kernel[0]) / 2;
    layout->spare_registers -= (window->kernel[1] - 2) * layout->pooled_rows * layout->repeats * 2;
    return tiling->kind == HONE_TILING_STRIP && tiling->weights_first && !tiling->staged && !tiling->paired &&
           tiling->split == 1 && layout->pooled_rows >= 1 && layout->spare_registers >= 0;
}

static bool shape_sequel(const hone_step *step, const hone_tiling *tiling, hone_hopper_layout *layout) {
    hone_hopper_layout own;
    if (!hone_hopper_lay_out_sequel(step, tiling, layout, &own))
        return false;
    const hone_tiling own_tiling = hone_hopper_sequel_tiling(step, tiling);
    layout->sequel_bytes = (int)hone_hopper_tile_bytes(&own_tiling, &own);
    return true;
}

static int64_t count_tiles(const hone_step *step, const hone_tiling *tiling, const hone_hopper_layout *layout,
                           int64_t batch, int64_t height, int64_t width) {
    if (layout->pooled_rows)
        return batch * hone_divide_up(height, layout->pooled_rows) * layout->channel_tiles *
               hone_divide_up(width + hone_hopper_pool_shift(&step->conv.pooling),
                              HONE_HOPPER_POOLED_COLUMNS);
    const int64_t places = layout->patch ? batch * hone_divide_up(height, layout->tile_height) *
                                               hone_divide_up(width, layout->tile_width)
                                         : hone_divide_up(batch * height * width, tiling->pixels);
    return hone_round_up(places, 1 + tiling->paired) * layout->channel_tiles;
}

// What a block has to bring through its rings.
typedef struct demand {
    int room;
    int input_bytes; // a slot
    int tap_bytes;   // of weights, for one chunk
    int chunks;
    int64_t input_loads; // over all its tiles
    int most_taps;       // in a stage
} demand;

static bool keep_weights(const demand *needs, hone_hopper_layout *layout) {
    const int64_t left = needs->room - (int64_t)needs->chunks * layout->taps * needs->tap_bytes;
    if (left < hone_min(needs->input_loads, layout->patch ? 2 : 3) * needs->input_bytes)
        return false;

    // Few large stages save waits, but the first product should not wait for a great deal.
    const int row_taps = layout->row_taps;
    layout->stage_taps = row_taps <= needs->most_taps ? row_taps : 1;
    if (layout->taps <= needs->most_taps && layout->taps * needs->tap_bytes <= 40 * 1024)
        layout->stage_taps = layout->taps;
    layout->weight_slots = needs->chunks * layout->taps / layout->stage_taps;

    // More than this in flight hides no more latency, and would keep the next kernel off the SM.
    const int64_t useful = hone_max(4, (layout->one_tile ? 96 : 64) * 1024 / needs->input_bytes);
    layout->input_slots =
        (int)hone_min(hone_min(needs->input_loads, left / needs->input_bytes), hone_min(useful, MAX_SLOTS));
    return layout->weight_slots + layout->input_slots <= 2 * MAX_SLOTS;
}

static bool stream_weights(const demand *needs, hone_hopper_layout *layout) {
    layout->stage_taps = 1;
    if (!layout->patch) {
        layout->weight_slots =
            (int)hone_min(needs->room / (needs->input_bytes + needs->tap_bytes), MAX_SLOTS);
        layout->input_slots = (int)hone_min(layout->weight_slots, needs->input_loads);
        return layout->weight_slots >= 2;
    }
    layout->input_slots = (int)hone_min(needs->input_loads, needs->input_bytes * 8 <= needs->room ? 3 : 2);
    const int left = needs->room - layout->input_slots * needs->input_bytes;
    const int row_taps = layout->row_taps;
    if (row_taps <= needs->most_taps && left >= (int64_t)4 * row_taps * needs->tap_bytes)
        layout->stage_taps = row_taps;
    layout->weight_slots = (int)hone_min(left / (layout->stage_taps * needs->tap_bytes), MAX_SLOTS);
    return layout->weight_slots >= 2;
}

// Each product of a stage of 2:4 weights holds a register.
static int most_stage_taps(const hone_tiling *tiling, const hone_hopper_layout *layout, int chunk_steps) {
    if (!layout->patch)
        return 1;
    return tiling->sparse ? (layout->spare_registers + 4) / (chunk_steps * layout->repeats) : MAX_PATCH_TAPS;
}

bool hone_hopper_lay_out(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling,
                         hone_hopper_layout *layout) {
    *layout = (hone_hopper_layout){.format = hone_hopper_format_of(step)};
    if (!shape_steps(tiling, layout) || !hone_hopper_shape_products(tiling, layout) ||
        !shape_loads(step, tiling, layout))
        return false;
    const int split = tiling->split;
    if ((split != 1 && split != 2 && split != 4) || split > layout->chunks ||
        (split > 1 && (tiling->turns || tiling->paired)))
        return false;
    const hone_result *result = &step->result;
    const bool pools = hone_conv_pools(&step->conv);
    if (pools && !shape_pooling(step, tiling, layout))
        return false;
    if (tiling->staged && !hone_hopper_shape_staging(result, tiling, layout))
        return false;

    if (step->sequel && !shape_sequel(step, tiling, layout))
        return false;

    const int64_t most_tiles =
        count_tiles(step, tiling, layout, result->batch->upper, result->height->upper, result->width->upper);
    layout->tiles = count_tiles(step, tiling, layout, result->batch->typical, result->height->typical,
                                result->width->typical);
    layout->max_blocks = device->sm_count * tiling->blocks;
    layout->max_blocks -= layout->max_blocks % (1 + tiling->paired);
    layout->one_tile = split > 1 || (most_tiles <= layout->max_blocks && !tiling->turns && !pools);
    if (most_tiles * split > INT32_MAX / 2 || layout->max_blocks == 0)
        return false;

    const int gather_bytes =
        tiling->groups * 4 / split * (split - 1) * layout->repeats * layout->columns * 64;
    const int chunk_steps = (int)hone_min(layout->steps, hone_divide_up(tiling->chunk, layout->step_bytes));
    const int fixed_bytes = gather_bytes + layout->teams * layout->staging_bytes + layout->sequel_bytes;
    demand needs = {
        .room = SM_SHARED_BYTES / tiling->blocks - RESERVED_BYTES - BARRIER_ROOM - fixed_bytes,
        .input_bytes = layout->planes * layout->plane_bytes,
        .tap_bytes = chunk_steps * tiling->channels * layout->weight_row_bytes,
        .chunks = (int)hone_divide_up(layout->chunks, split),
        .most_taps = most_stage_taps(tiling, layout, chunk_steps),
    };
    needs.input_loads =
        layout->one_tile ? (int64_t)needs.chunks * (layout->patch ? 1 : layout->taps) : INT32_MAX;

    // To keep its weights a block must meet the same channels in each of its tiles.
    layout->resident = !tiling->paired &&
                       (layout->one_tile || layout->channel_tiles * 4 <= layout->max_blocks) &&
                       keep_weights(&needs, layout);
    if ((layout->resident && !layout->one_tile) || pools)
        layout->max_blocks -= layout->max_blocks % layout->channel_tiles;
    if (layout->max_blocks == 0 || (!layout->resident && !stream_weights(&needs, layout)))
        return false;
    layout->reuse_inputs = needs.input_loads > layout->input_slots;
    layout->shared_bytes = layout->input_slots * needs.input_bytes +
                           layout->weight_slots * layout->stage_taps * needs.tap_bytes + fixed_bytes +
                           (layout->input_slots + layout->weight_slots + layout->teams) * 16 + 16;
    return true;
}

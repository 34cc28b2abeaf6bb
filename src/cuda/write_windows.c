// The generated part of the kernels for depthwise convolution and pooling, and the choice between them.
#include "cuda/writer.h"

#include <math.h>

#include "base/number.h"

enum {
    THREADS = 128,
    MAX_TILE_SIDE = 8,
    USUAL_REGISTERS = 80, // for a depthwise tile's weights and sums
    MAX_REGISTERS = 128,
    FEWEST_SUMS = 32,
    OTHER_REGISTERS = 40,
    LINE_BYTES = 128,
    WIDE_POOL_TILE_X = 32,
    WIDE_POOL_TILE_Y = 4,
    STATIC_SHARED_BYTES = 48 * 1024,
};

typedef struct thread_tile {
    int height;
    int width;
    int channels;
} thread_tile;

// Returns the number of tiles.
static const hone_expr *write_tiles(hone_writer *writer, const hone_image *input, const hone_window *window,
                                    thread_tile tile) {
    const hone_result *result = &writer->step->result;
    hone_write_result(writer);
    hone_write_window(writer, input, window);
    hone_define_as(writer, "INPUT_GRID", hone_code_grid(writer, input, false));
    hone_define(writer, "TILE_Y", tile.height);
    hone_define(writer, "TILE_X", tile.width);
    const hone_expr *down = hone_blocks_for(writer, result->height, tile.height);
    const hone_expr *factors[] = {result->batch, down, hone_blocks_for(writer, result->width, tile.width)};
    return hone_expr_affine(writer->exprs, hone_expr_product(writer->exprs, factors, HONE_COUNT(factors)),
                            hone_divide_up(input->channels, tile.channels), 0);
}

// A thread for each tile.
static void write_sliding(hone_writer *writer, const char *entry, const hone_image *input,
                          const hone_window *window, thread_tile tile) {
    hone_write_launch(writer, entry, THREADS, write_tiles(writer, input, window, tile), THREADS);
}

static int64_t count_threads(const hone_result *result, thread_tile tile) {
    return result->batch->typical * hone_divide_up(result->height->typical, tile.height) *
           hone_divide_up(result->width->typical, tile.width) * (result->channels / tile.channels);
}

static int64_t count_registers(const hone_window *window, thread_tile tile) {
    return ((int64_t)window->kernel[0] * window->kernel[1] + tile.height * tile.width) * tile.channels;
}

// In cycles of one of an SM's four schedulers. A warp on its own issues an instruction about every third
// cycle.
static double depthwise_cost(const hone_writer *writer, thread_tile tile) {
    const hone_window *window = &writer->step->conv.window;
    const double taps = window->kernel[0] * window->kernel[1];
    const double pixels = tile.height * tile.width;
    const double loads = ((tile.height - 1) * window->stride[0] + window->kernel[0]) *
                         ((tile.width - 1) * window->stride[1] + window->kernel[1]);
    const double issued =
        60 + 2 * taps + loads * (3 + tile.channels) + pixels * (4 + tile.channels * (taps + 4));
    const double cached = (loads + 2 * taps + pixels) * tile.channels * 2;
    const double warps =
        (double)count_threads(&writer->step->result, tile) / THREADS / writer->device->sm_count;
    return (fmax(issued, cached) + 0.3 * fmin(issued, cached)) * (ceil(warps) + 2);
}

// With no channels if the tiled kernel cannot take the step.
static thread_tile choose_depthwise_tile(const hone_writer *writer) {
    const hone_conv *conv = &writer->step->conv;
    const hone_window *window = &conv->window;
    thread_tile best = {0};
    if (window->dilation[0] * window->dilation[1] > 1 || window->stride[0] > 2 || window->stride[1] > 2 ||
        conv->input.zeros)
        return best;
    const int fewest = conv->input.scales ? 4 : 2;

    // More threads beat larger tiles, except where the weights alone take most of the registers.
    const int64_t weights = count_registers(window, (thread_tile){0, 0, fewest});
    const int64_t most_registers = hone_min(hone_max(USUAL_REGISTERS, weights + FEWEST_SUMS), MAX_REGISTERS);
    for (thread_tile tile = {.channels = fewest}; tile.channels <= 4; tile.channels *= 2) {
        for (int i = 0; i < MAX_TILE_SIDE * MAX_TILE_SIDE; i++) {
            tile.height = 1 + i / MAX_TILE_SIDE;
            tile.width = 1 + i % MAX_TILE_SIDE;
            if (count_registers(window, tile) <= most_registers &&
                (best.channels == 0 || depthwise_cost(writer, tile) < depthwise_cost(writer, best)))
                best = tile;
        }
    }
    return best;
}

void hone_write_depthwise(hone_writer *writer) {
    const hone_conv *conv = &writer->step->conv;
    const size_t channels = (size_t)writer->step->result.channels;
    const thread_tile tile = choose_depthwise_tile(writer);
    if (tile.channels > 0) {
        write_sliding(writer, "depthwise", &conv->input, &conv->window, tile);
        hone_define(writer, "PER_THREAD", tile.channels);
        hone_define(writer, "FIXED_PITCH", conv->input.pitch); // a literal, so that loads need no arithmetic
        hone_define(writer, "BLOCKS_PER_SM",
                    hone_min(512 / (count_registers(&conv->window, tile) + OTHER_REGISTERS), 8));
    } else {
        write_sliding(writer, "window", &conv->input, &conv->window, (thread_tile){1, 1, HONE_CHANNEL_GROUP});
        hone_define(writer, "DEPTHWISE", 1);
        hone_define(writer, "MAXIMUM", 0);
    }
    hone_write_weights(writer, channels,
                       channels * conv->window.kernel[0] * conv->window.kernel[1] * sizeof(float));
}

static void write_insets(hone_writer *writer, char letter, int axis) {
    hone_text_print(&writer->text, "DEVICE constexpr int inset_%c(int part) {\nreturn ", letter);
    for (int part = 0; part < writer->step->result.part_count; part++)
        hone_text_print(&writer->text, "part == %d ? %d : ", part, writer->step->pool.insets[part][axis]);
    hone_text_print(&writer->text, "0;\n}\n");
}

// A block for each tile. Taller ones load less, as long as there are enough for the SMs.
static void write_wide_pool(hone_writer *writer) {
    const hone_pool *pool = &writer->step->pool;
    const hone_result *result = &writer->step->result;
    const int group_bytes = HONE_CHANNEL_GROUP * (int)hone_type_size(pool->input.buffer->type);
    const int groups =
        (int)hone_min(LINE_BYTES / hone_max(group_bytes, 16), pool->input.channels / HONE_CHANNEL_GROUP);
    const int64_t width = hone_max(result->width->typical, WIDE_POOL_TILE_X / 4);
    const int64_t across = hone_divide_up(width, WIDE_POOL_TILE_X);
    thread_tile tile = {WIDE_POOL_TILE_Y, (int)hone_divide_up(width, across), groups * HONE_CHANNEL_GROUP};
    const int threads = (tile.width + pool->window.kernel[1] - 1) * groups;
    const int64_t columns =
        result->batch->typical * across * hone_divide_up(pool->input.channels, tile.channels);
    while (tile.height > 1 &&
           (tile.height * result->part_count * threads * group_bytes > STATIC_SHARED_BYTES ||
            columns * hone_divide_up(result->height->typical, tile.height) < writer->device->sm_count))
        tile.height--;
    hone_define(writer, "GROUPS", groups);
    hone_define(writer, "PARTS", result->part_count);
    write_insets(writer, 'y', 0);
    write_insets(writer, 'x', 1);
    hone_write_launch(writer, "pool_wide", (int)hone_round_up(threads, 32),
                      write_tiles(writer, &pool->input, &pool->window, tile), 1);
}

void hone_write_pool(hone_writer *writer) {
    const hone_pool *pool = &writer->step->pool;
    if (hone_pool_is_wide(pool)) {
        write_wide_pool(writer);
        return;
    }
    write_sliding(writer, "window", &pool->input, &pool->window, (thread_tile){1, 1, HONE_CHANNEL_GROUP});
    hone_define(writer, "MAXIMUM", !pool->average);
    hone_define(writer, "AVERAGE", pool->average);
    hone_define(writer, "COUNT_PADDING", pool->count_padding);
}

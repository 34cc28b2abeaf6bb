// The ampere and volta families, and the generated part of their kernel.
#include "base/number.h"
#include "cuda/family.h"
#include "cuda/writer.h"

static const char *why_not(const hone_cuda_device *device, const hone_step *step) {
    const hone_type type = step->conv.input.buffer->type;
    const hone_window *window = &step->conv.window;
    if (window->kernel[0] + window->kernel[1] > HONE_WARP_MAX_SIDES)
        return "its window's height and width come to more than 64";
    if (hone_warp_format_of(device, step, device->level < HONE_LEVEL_TURING, false))
        return hone_why_too_coarse(step);
    if (type != HONE_F32)
        return "this GPU's tensor cores do not take its type; precision fp16 would use them";
    if (device->level < HONE_LEVEL_AMPERE)
        return "it runs in FP32; precision fp16 would use tensor cores";
    return "it runs in FP32; precision tf32 or fp16 would use tensor cores";
}

static bool fits(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling) {
    hone_warp_layout layout;
    return hone_warp_lay_out(device, step, tiling, &layout);
}

static void write_format(hone_writer *writer, const hone_warp_format *format) {
    const hone_window *window = &writer->step->conv.window;
    hone_text_print(&writer->text, "typedef unsigned %s TapMask;\n",
                    window->kernel[0] + window->kernel[1] > 32 ? "long long" : "int");
    hone_define_as(writer, "INSTRUCTION", hone_write_string(writer, "\"%s\"", format->instruction));
    hone_define(writer, "LEVEL", writer->device->level);
    hone_define(writer, "WMMA", format->wmma);
    hone_define(writer, "SPARSE", format->sparse);
    hone_define(writer, "TF32", format->type == HONE_F32);
    hone_define(writer, "INTEGER_SUMS", format->type == HONE_I8 || format->type == HONE_U8);
    hone_define(writer, "UNSIGNED_CODES", format->type == HONE_U8);
    hone_define(writer, "STEP_BYTES", format->step_bytes);
}

static void write_sizes(hone_writer *writer, const hone_tiling *tiling, const hone_warp_layout *layout) {
    const hone_conv *conv = &writer->step->conv;
    const bool patch = tiling->kind == HONE_TILING_PATCH;
    const int64_t depth = (int64_t)layout->span * layout->element_bytes *
                          (patch ? 1 : conv->window.kernel[0] * conv->window.kernel[1]);
    const struct {
        const char *name;
        int value;
    } sizes[] = {
        {"TILE_PIXELS", tiling->pixels},
        {"TILE_CHANNELS", tiling->channels},
        {"WARP_PIXELS", tiling->warp_pixels},
        {"WARP_CHANNELS", tiling->warp_channels},
        {"SPLIT", tiling->split},
        {"ACROSS", tiling->across},
        {"CHUNK", tiling->chunk},
        {"STAGE_TAPS", tiling->taps},
        {"RING", tiling->ring},
        {"PATCH", patch},
        {"FLAT", layout->flat},
        {"SPAN", layout->span},
        {"CHANNEL_TILES", layout->channel_tiles},
        {"PATCH_WIDTH", layout->patch_width},
        {"PHASE_WIDTH", layout->phase_width},
        {"ROWS", layout->rows},
        {"CHUNKS", layout->chunks},
        {"WHOLE_CHUNKS", conv->groups == 1 && depth % tiling->chunk == 0},
        {"STEP_WEIGHT_BYTES", layout->step_weight_bytes},
        {"WEIGHT_BYTES", layout->weight_bytes},
        {"PIXEL_BYTES", layout->pixel_bytes},
        {"WEIGHT_SLOTS", layout->weight_slots},
        {"PIXEL_SLOTS", layout->pixel_slots},
        {"BLOCKS", hone_warp_residents(&writer->device->specs, layout)},
    };
    for (int i = 0; i < HONE_COUNT(sizes); i++)
        hone_define(writer, sizes[i].name, sizes[i].value);
}

static const hone_expr *count_tiles(hone_writer *writer, const hone_tiling *tiling) {
    const hone_result *result = &writer->step->result;
    if (tiling->kind != HONE_TILING_PATCH)
        return hone_blocks_for(writer, hone_result_pixels(writer), tiling->pixels);
    const hone_expr *counts[] = {result->batch,
                                 hone_blocks_for(writer, result->height, tiling->pixels / tiling->across),
                                 hone_blocks_for(writer, result->width, tiling->across)};
    return hone_expr_product(writer->exprs, counts, HONE_COUNT(counts));
}

static void write_kernel(hone_writer *writer) {
    hone_cuda_kernel *kernel = writer->kernel;
    const hone_tiling *tiling = &kernel->tiling;
    hone_warp_layout *layout = &kernel->warp_layout;
    hone_warp_lay_out(writer->device, writer->step, tiling, layout);
    hone_write_weights(writer, (size_t)layout->channel_tiles * tiling->channels,
                       (size_t)layout->channel_tiles * layout->stages * layout->weight_bytes);
    write_format(writer, layout->format);
    write_sizes(writer, tiling, layout);
    kernel->shared_bytes = layout->shared_bytes;
    const hone_expr *blocks =
        hone_expr_affine(writer->exprs, count_tiles(writer, tiling), layout->channel_tiles, 0);
    hone_write_launch(writer, "conv_warp", layout->threads, blocks, 1);
}

static hone_status *pack(const hone_cuda_kernel *kernel, void *weights) {
    return hone_warp_pack(kernel->step, &kernel->tiling, &kernel->warp_layout, weights);
}

const hone_cuda_family hone_warp_family = {
    .name = "warp",
    .why_not = why_not,
    .fits = fits,
    .offer = hone_warp_offer,
    .write = write_kernel,
    .pack = pack,
};

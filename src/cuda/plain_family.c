// The family without tensor cores, which runs on any GPU and takes whatever another family cannot.
#include "base/number.h"
#include "cuda/family.h"
#include "cuda/writer.h"

static const char *why_not(const hone_cuda_device *device, const hone_step *step) {
    (void)device;
    (void)step;
    return NULL;
}

static bool fits(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling) {
    (void)device;
    return !hone_conv_pools(&step->conv) && !step->sequel &&
           (tiling->pixels == 32 || tiling->pixels == 64 || tiling->pixels == 128) &&
           (tiling->channels == 32 || tiling->channels == 64 || tiling->channels == 128);
}

// Where FP16 arithmetic in pairs is the fastest that the GPU has, as on a Nano.
static bool uses_half_pairs(const hone_cuda_device *device, const hone_step *step) {
    return device->family == &hone_plain_family && step->conv.input.buffer->type == HONE_F16 &&
           hone_cuda_specs_of(device->level).plain_f16 > 0;
}

static void offer_plain(hone_shortlist *list) {
    const hone_cuda_specs *specs = &list->device->specs;
    const double cycles_a_microsecond = specs->megahertz;
    const double lanes = specs->plain_f32 * (uses_half_pairs(list->device, list->step) ? 1.55 : 1);
    const hone_result *result = &list->step->result;
    const hone_window *window = &list->step->conv.window;
    const int64_t all_pixels = result->batch->typical * result->height->typical * result->width->typical;
    for (int pixels = 32; pixels <= 128; pixels *= 2) {
        for (int channels = 32; channels <= 128; channels *= 2) {
            const int64_t tiles =
                hone_divide_up(all_pixels, pixels) * hone_divide_up(result->channels, channels);
            const double rounds = (double)hone_divide_up(tiles, list->device->sm_count);
            const double depth =
                (double)window->kernel[0] * window->kernel[1] * hone_tiling_span(list->step, channels);

            // Loads take a larger share of a small tile's instructions, and a lone block waits for each.
            const double work = pixels * channels / lanes * (1 + 16.0 / pixels + 24.0 / channels);
            const hone_tiling tiling = {.kind = HONE_TILING_PLAIN, .pixels = pixels, .channels = channels};
            hone_shortlist_offer(list, &tiling, 2 + depth * (rounds * work + 30) / cycles_a_microsecond);
        }
    }
}

static void write_kernel(hone_writer *writer) {
    const hone_step *step = writer->step;
    const hone_tiling *tiling = &writer->kernel->tiling;
    const int channel_tiles = (int)hone_divide_up(step->result.channels, tiling->channels);
    const size_t channels = (size_t)channel_tiles * tiling->channels;
    const size_t taps = (size_t)step->conv.window.kernel[0] * step->conv.window.kernel[1];
    const int span = hone_tiling_span(step, tiling->channels);
    const int per_thread = tiling->pixels * tiling->channels >= 128 * 64 ? 8 : tiling->pixels == 32 ? 2 : 4;
    const bool halves = uses_half_pairs(writer->device, step);
    writer->kernel->half_weights = halves;
    hone_write_weights(writer, channels,
                       channels * taps * span * hone_type_size(halves ? HONE_F16 : HONE_F32));
    hone_define(writer, "HALF_PAIRS", halves);
    hone_define(writer, "SPAN", span);
    hone_define(writer, "TILE_PIXELS", tiling->pixels);
    hone_define(writer, "TILE_CHANNELS", tiling->channels);
    hone_define(writer, "PER_THREAD", per_thread);
    const int threads = tiling->pixels / per_thread * tiling->channels / HONE_CHANNEL_GROUP;
    hone_write_launch(writer, "conv_plain", threads, hone_result_pixels(writer), tiling->pixels);
    writer->kernel->blocks = hone_expr_affine(writer->exprs, writer->kernel->blocks, channel_tiles, 0);
}

const hone_cuda_family hone_plain_family = {
    .name = "plain",
    .why_not = why_not,
    .fits = fits,
    .offer = offer_plain,
    .write = write_kernel,
    .pack = hone_cuda_pack_floats,
};

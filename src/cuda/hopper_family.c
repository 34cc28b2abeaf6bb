// Hopper's convolution as a family, and the walk through its tilings.
#include "base/number.h"
#include "cuda/family.h"
#include "cuda/writer.h"

static const char *why_not(const hone_cuda_device *device, const hone_step *step) {
    (void)device;
    if (!hone_hopper_format_of(step))
        return "it runs in FP32; precision tf32 or fp16 would use tensor cores";
    if (!hone_hopper_can_gather(step))
        return "its padding or dilation reaches further than the copy engine can";
    return hone_why_too_coarse(step);
}

static bool fits(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling) {
    hone_hopper_layout layout;
    return (!tiling->staged || hone_hopper_can_stage(&step->result)) &&
           hone_hopper_lay_out(device, step, tiling, &layout);
}

// Returns whether the tiling fits.
static bool offer_one(hone_shortlist *list, hone_tiling tiling) {
    hone_hopper_layout layout;
    if (!hone_hopper_lay_out(list->device, list->step, &tiling, &layout))
        return false;
    if ((tiling.split > 1 && layout.tiles * tiling.split > layout.max_blocks) ||
        (tiling.turns && layout.tiles <= layout.max_blocks))
        return true;
    hone_shortlist_offer(list, &tiling, hone_hopper_cost(list->device, list->step, &tiling, &layout));

    tiling.paired = 1;
    if (!layout.resident && layout.tiles * 2 > list->device->sm_count &&
        hone_hopper_lay_out(list->device, list->step, &tiling, &layout))
        hone_shortlist_offer(list, &tiling, hone_hopper_cost(list->device, list->step, &tiling, &layout));
    return true;
}

// Tries the ways to share memory and work for a tile whose shape is settled.
static void offer_tile(hone_shortlist *list, hone_tiling tiling) {
    const int span_bytes =
        hone_tiling_span(list->step, tiling.channels) * hone_hopper_format_of(list->step)->element_bytes;
    const int widest = span_bytes > 64 ? 128 : span_bytes > 32 || tiling.sparse ? 64 : 32;
    const int most_split = tiling.staged || tiling.turns ? 1 : 4;
    for (tiling.chunk = widest; tiling.chunk * 2 >= widest; tiling.chunk /= 2) {
        for (tiling.split = 1; tiling.split <= most_split; tiling.split *= 2) {
            tiling.blocks = 1;
            while (offer_one(list, tiling))
                tiling.blocks++;
        }
    }
}

static void offer_loads(hone_shortlist *list, hone_tiling tiling) {
    for (int kind = HONE_TILING_FLAT; kind <= HONE_TILING_STRIP; kind++) {
        tiling.kind = (hone_tiling_kind)kind;
        offer_tile(list, tiling);
    }
    // Narrow patches waste their halo columns, and strips serve wide images as well.
    tiling.kind = HONE_TILING_ROWS;
    const int64_t width = list->step->result.width->typical;
    for (tiling.across = 1; tiling.across <= 4 && width <= 128; tiling.across++) {
        if (tiling.across == 1 || width / tiling.across >= 10)
            offer_tile(list, tiling);
    }
}

static void offer_shapes(hone_shortlist *list, hone_tiling tiling) {
    const int channels = list->step->result.channels;
    const int step = list->step->conv.input.scales ? 16 : 8;
    const bool pools = hone_conv_pools(&list->step->conv); // which may want an odd number of rows
    for (int repeats = 1; repeats <= 4; repeats++) {
        const int rows = (tiling.turns ? 1 : tiling.groups) * repeats * 64;
        for (int columns = step; columns * repeats <= 256; columns += step) {
            // Of the widths that need the same number of tiles, only the narrowest and round ones are of
            // use.
            const int least = (int)hone_min(columns & -columns, 32);
            tiling.weights_first = 0;
            tiling.pixels = rows;
            tiling.channels = columns;
            if (!tiling.sparse && (columns == least || hone_divide_up(channels, columns) <
                                                           hone_divide_up(channels, columns - least)))
                offer_loads(list, tiling);
            tiling.weights_first = 1;
            tiling.pixels = columns;
            tiling.channels = rows;
            if (columns >= 32 && (columns <= 64 || columns % 16 == 0 || pools) && rows < channels + 64)
                offer_loads(list, tiling);
        }
    }
}

static void offer_hopper(hone_shortlist *list) {
    const int stageable = hone_hopper_can_stage(&list->step->result);
    hone_tiling tiling = {.sparse = list->sparse};
    for (tiling.groups = 1; tiling.groups <= 3; tiling.groups++) {
        for (tiling.turns = 0; tiling.turns <= (tiling.groups > 1); tiling.turns++) {
            for (tiling.staged = 0; tiling.staged <= stageable; tiling.staged++)
                offer_shapes(list, tiling);
        }
    }
}

static hone_status *pack(const hone_cuda_kernel *kernel, void *weights) {
    return hone_hopper_pack(kernel->step, &kernel->tiling, &kernel->layout, weights);
}

static hone_status *encode(const hone_cuda_kernel *kernel, const int64_t *symbols, hone_cuda_address arena,
                           hone_cuda_tensor_map *maps) {
    return hone_hopper_encode(kernel->step, &kernel->tiling, &kernel->layout, symbols, arena, maps);
}

const hone_cuda_family hone_hopper_family = {
    .name = "hopper",
    .enough_to_time = 4,
    .why_not = why_not,
    .fits = fits,
    .offer = offer_hopper,
    .write = hone_write_conv_hopper,
    .pack = pack,
    .encode = encode,
};

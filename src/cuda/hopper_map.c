// Describes a convolution's images to the copy engine. A map covers only the image's own channels, so the
// copy engine's zero fill serves as the padding and as the tail of the last chunk, and stores stop at the
// edges.
#include "cuda/hopper.h"

// Drivers up to this version set a bit in the maps of small tensors that CUTLASS clears, and so does hone.
enum {
    LAST_PATCHED_DRIVER = 13010,
    SMALL_TENSOR_BYTES = 128 * 1024,
    SMALL_TENSOR_BIT = 21
};

// An image as the copy engine takes it, innermost first.
typedef struct tensor {
    int type;
    uint32_t element_bytes;
    hone_cuda_address base;
    uint64_t dims[4];
    uint64_t strides[3];
} tensor;

// What one copy moves.
typedef struct box {
    int bytes; // of each pixel
    int width;
    int height; // 0 for a run of pixels through rows and images
    uint32_t steps[4];
    int swizzle;
} box;

static tensor tensor_of(const hone_image *image, const int64_t *symbols, hone_cuda_address arena) {
    const uint32_t bytes = (uint32_t)hone_type_size(image->buffer->type);
    const uint64_t height = (uint64_t)hone_expr_evaluate(image->height, symbols, NULL);
    const uint64_t width = (uint64_t)hone_expr_evaluate(image->width, symbols, NULL);
    const uint64_t pixel_bytes = (uint64_t)image->pitch * bytes;
    return (tensor){
        .type = bytes == 1   ? HONE_CU_TENSOR_U8
                : bytes == 2 ? HONE_CU_TENSOR_U16
                             : HONE_CU_TENSOR_TF32,
        .element_bytes = bytes,
        .base = arena + image->buffer->offset + (uint64_t)image->offset * bytes,
        .dims = {(uint64_t)image->channels, width, height,
                 (uint64_t)hone_expr_evaluate(image->batch, symbols, NULL)},
        .strides = {pixel_bytes, width * pixel_bytes, height * width * pixel_bytes},
    };
}

static int swizzle_of(int row_bytes) {
    return row_bytes == 128 ? 3 : row_bytes == 64 ? 2 : row_bytes == 32;
}

static void patch_if_small(const tensor *it, hone_cuda_tensor_map *map) {
    const uint64_t pixels = it->dims[1] * it->dims[2] * it->dims[3];
    const uint64_t extent = (pixels - 1) * it->strides[0] + it->dims[0] * it->element_bytes;
    if (hone_cuda_driver.version <= LAST_PATCHED_DRIVER && extent < SMALL_TENSOR_BYTES)
        map->words[1] &= ~((uint64_t)1 << SMALL_TENSOR_BIT);
}

static hone_status *encode_tiled(tensor it, const box *shape, hone_cuda_tensor_map *map) {
    const uint32_t sizes[] = {(uint32_t)shape->bytes / it.element_bytes,
                              (uint32_t)shape->width * shape->steps[1],
                              (uint32_t)shape->height * shape->steps[2], 1};
    const uint64_t run[] = {it.dims[0], it.dims[1] * it.dims[2] * it.dims[3]};
    HONE_CHECK(HONE_CUDA(cuTensorMapEncodeTiled, map, it.type, shape->height ? 4 : 2, it.base,
                         shape->height ? it.dims : run, it.strides, sizes, shape->steps, 0, shape->swizzle,
                         HONE_CU_TENSOR_PROMOTE_128, 0));
    patch_if_small(&it, map);
    return NULL;
}

static hone_status *encode_im2col(const hone_step *step, const int64_t *symbols, tensor it, const box *shape,
                                  hone_cuda_tensor_map *map) {
    // The corners bound where a window may start, as distances from the first and the last pixel.
    const hone_window *window = &step->conv.window;
    const int64_t last_x = (hone_expr_evaluate(step->result.width, symbols, NULL) - 1) * window->stride[1];
    const int64_t last_y = (hone_expr_evaluate(step->result.height, symbols, NULL) - 1) * window->stride[0];
    const int lower[] = {-window->pad_before[1], -window->pad_before[0]};
    const int upper[] = {(int)(lower[0] + last_x - ((int64_t)it.dims[1] - 1)),
                         (int)(lower[1] + last_y - ((int64_t)it.dims[2] - 1))};
    HONE_CHECK(HONE_CUDA(cuTensorMapEncodeIm2col, map, it.type, 4, it.base, it.dims, it.strides, lower, upper,
                         (uint32_t)shape->bytes / it.element_bytes, (uint32_t)shape->width, shape->steps, 0,
                         shape->swizzle, HONE_CU_TENSOR_PROMOTE_128, 0));
    patch_if_small(&it, map);
    return NULL;
}

// Each row of the image becomes one long pixel.
static hone_status *encode_thin(tensor it, const box *shape, hone_cuda_tensor_map *map) {
    it.dims[0] *= it.dims[1];
    it.dims[1] = 1;
    it.strides[0] = it.strides[1];
    return encode_tiled(it, &(box){shape->bytes * shape->width, 1, shape->height, {1, 1, 1, 1}, 0}, map);
}

hone_status *hone_hopper_encode(const hone_step *step, const hone_tiling *tiling,
                                const hone_hopper_layout *layout, const int64_t *symbols,
                                hone_cuda_address arena, hone_cuda_tensor_map *maps) {
    const hone_window *window = &step->conv.window;
    const tensor input = tensor_of(&step->conv.input, symbols, arena);
    const box loaded = {tiling->chunk,
                        layout->patch ? layout->patch_width : tiling->pixels,
                        layout->patch ? layout->patch_height : 0,
                        {1, (uint32_t)window->stride[1], (uint32_t)window->stride[0], 1},
                        swizzle_of(tiling->chunk)};
    if (tiling->kind == HONE_TILING_IM2COL)
        HONE_CHECK(encode_im2col(step, symbols, input, &loaded, maps));
    else if (tiling->chunk == HONE_HOPPER_THIN)
        HONE_CHECK(encode_thin(input, &loaded, maps));
    else
        HONE_CHECK(encode_tiled(input, &loaded, maps));
    if (!tiling->staged)
        return NULL;

    const hone_result *result = &step->result;
    const box staged = {layout->box_bytes,
                        layout->patch ? layout->tile_width : tiling->pixels,
                        layout->patch ? layout->tile_height : 0,
                        {1, 1, 1, 1},
                        swizzle_of(layout->box_bytes)};
    for (int i = 0; i < result->store_count; i++) {
        if (result->stores[i].unwritten)
            maps[1 + i] = maps[0]; // which is only prefetched
        else
            HONE_CHECK(
                encode_tiled(tensor_of(&result->stores[i].target, symbols, arena), &staged, &maps[1 + i]));
    }
    const int residual = hone_hopper_residual(result);
    if (!residual)
        return NULL;
    return encode_tiled(tensor_of(&result->operands[residual - 1].image, symbols, arena), &staged,
                        &maps[1 + result->store_count]);
}

// Kernels are timed on noise, since zeros draw less power and run faster.
#include "cuda/rig.h"

#include "base/number.h"

enum {
    NOISE_BYTES = 1 << 20
};

// A small half in which every nibble is also a valid pair of positions for 2:4 weights.
static uint16_t as_positions(uint32_t random) {
    static const uint16_t pairs[] = {0x4, 0x8, 0x9, 0xc, 0xd, 0xe, 0x4, 0xd};
    return (uint16_t)(0x9000 | pairs[random & 7] << 8 | pairs[random >> 3 & 7] << 4 | pairs[random >> 6 & 7]);
}

// Halves within +-scale. Pairs of them also read as modest floats.
static hone_status *allocate_noise(hone_cuda_rig *rig, hone_cuda_address *out, size_t bytes, float scale,
                                   bool positions) {
    HONE_CHECK(hone_cuda_allocate(out, bytes, "tuning"));
    uint16_t *noise = hone_arena_allocate(&rig->arena, NOISE_BYTES, 1);
    if (!noise)
        return hone_out_of_memory();
    uint32_t state = 1;
    for (size_t i = 0; i < NOISE_BYTES / sizeof *noise; i++) {
        state = state * 1664525U + 1013904223U;
        noise[i] = positions ? as_positions(state >> 16)
                             : hone_f16_from_float(scale * ((float)(state >> 16) / 32768.0F - 1.0F));
    }
    size_t filled = bytes < NOISE_BYTES ? bytes : NOISE_BYTES;
    HONE_CHECK(HONE_CUDA(cuMemcpyHtoDAsync, *out, noise, filled, rig->stream));
    for (; filled < bytes; filled *= 2)
        HONE_CHECK(HONE_CUDA(cuMemcpyDtoDAsync, *out + filled, *out,
                             filled < bytes - filled ? filled : bytes - filled, rig->stream));
    return NULL;
}

hone_status *hone_cuda_rig_set_up(hone_cuda_rig *rig) {
    const hone_exprs *exprs = &rig->plan->graph->exprs;
    for (int i = 0; i < exprs->symbol_count; i++)
        rig->symbols[i] = exprs->symbols[i].typical;
    HONE_CHECK(HONE_CUDA(cuStreamCreate, &rig->stream, HONE_CU_STREAM_NON_BLOCKING));
    HONE_CHECK(allocate_noise(rig, &rig->images, rig->plan->arena_bytes, 1.0F, false));
    return allocate_noise(rig, &rig->weights, rig->weight_bytes, 0.03F, rig->sparse);
}

void hone_cuda_rig_release(hone_cuda_rig *rig) {
    if (rig->stream) {
        hone_cuda_driver.cuStreamSynchronize(rig->stream);
        hone_cuda_driver.cuStreamDestroy(rig->stream);
    }
    hone_cuda_free(&rig->images);
    hone_cuda_free(&rig->weights);
    hone_cuda_library_release(&rig->library);
    hone_arena_release(&rig->arena);
}

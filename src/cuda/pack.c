// Lays a kernel's constants out as it reads them.
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "cuda/kernel.h"

// The tensor cores ignore the low 13 bits, which would always round toward zero.
static uint32_t round_to_tf32(float weight) {
    uint32_t bits;
    memcpy(&bits, &weight, sizeof bits);
    return isfinite(weight) ? (bits + 0x1000U) & ~0x1fffU : bits;
}

void hone_cuda_narrow_weights(const hone_conv *conv, void *out, const float *weights, size_t count) {
    const hone_type type = conv->input.buffer->type;
    if (conv->input.scales)
        hone_conv_encode_weights(conv, weights, count, out);
    if (type == HONE_F16)
        hone_f16_from_floats(out, weights, count);
    for (size_t i = 0; i < count && type == HONE_BF16; i++)
        ((uint16_t *)out)[i] = hone_bf16_from_float(weights[i]);
    for (size_t i = 0; i < count && type == HONE_F32; i++)
        ((uint32_t *)out)[i] = round_to_tf32(weights[i]);
}

hone_status *hone_cuda_pack_floats(const hone_cuda_kernel *kernel, void *weights) {
    const hone_step *step = kernel->step;
    const bool depthwise = step->kind == HONE_STEP_DEPTHWISE;
    const int tile_channels = depthwise ? step->result.channels : kernel->tiling.channels;
    const int span = depthwise ? 1 : hone_tiling_span(step, tile_channels);
    const size_t count = (size_t)step->conv.window.kernel[0] * step->conv.window.kernel[1] * span;
    float *row = hone_allocate(count, sizeof *row);
    if (!row)
        return hone_out_of_memory();
    for (int channel = 0; channel < step->result.channels; channel++) {
        const int tile = channel / tile_channels;
        hone_conv_weights(step, channel,
                          depthwise ? channel : hone_tiling_span_start(step, tile_channels, tile), span, row);
        const size_t first = tile * count * tile_channels + channel % tile_channels;
        for (size_t i = 0; i < count; i++) {
            if (kernel->half_weights)
                ((uint16_t *)weights)[first + i * tile_channels] = hone_f16_from_float(row[i]);
            else
                ((float *)weights)[first + i * tile_channels] = row[i];
        }
    }
    hone_free(row);
    return NULL;
}

static hone_status *pack_step(const hone_cuda_kernel *kernel, char *constants) {
    const hone_step *step = kernel->step;
    const hone_result *result = &step->result;
    for (int i = 0; i < result->operand_count; i++) {
        if (result->operands[i].per_channel)
            memcpy(constants + kernel->operands_at[i], result->operands[i].per_channel,
                   result->channels * sizeof(float));
    }
    for (int i = 0; i < kernel->list_count; i++)
        memcpy(constants + kernel->lists[i].at, kernel->lists[i].numbers,
               kernel->lists[i].count * sizeof(float));
    if (step->kind == HONE_STEP_NORM) {
        memcpy(constants + kernel->bias_at, step->norm.bias, result->channels * sizeof(float));
        memcpy(constants + kernel->weights_at, step->norm.gain, result->channels * sizeof(float));
    }
    if (step->kind == HONE_STEP_GATE)
        hone_cuda_pack_gate(kernel, constants + kernel->weights_at);
    if (step->kind != HONE_STEP_CONV && step->kind != HONE_STEP_DEPTHWISE)
        return NULL;
    float *bias = (float *)(constants + kernel->bias_at);
    for (int channel = 0; channel < result->channels; channel++)
        hone_conv_border_biases(step, channel, bias + channel, kernel->bias_stride);
    float *multipliers = (float *)(constants + kernel->multipliers_at);
    for (int channel = 0; kernel->family && step->conv.input.scales && channel < result->channels; channel++)
        multipliers[channel] = hone_conv_multiplier(step, channel);
    void *weights = constants + kernel->weights_at;
    return kernel->family ? kernel->family->pack(kernel, weights) : hone_cuda_pack_floats(kernel, weights);
}

hone_status *hone_cuda_pack(const hone_cuda_kernel *kernel, char *constants) {
    HONE_CHECK(pack_step(kernel, constants));
    return kernel->sequel ? pack_step(kernel->sequel, constants) : NULL;
}

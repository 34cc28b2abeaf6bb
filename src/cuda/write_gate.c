// The generated part of kernels/gate.cu, and its weights.
#include "cuda/writer.h"

#include "base/number.h"
#include "graph/element.h"

enum {
    HELD_REGISTERS = 64,
    OTHER_REGISTERS = 32,
    SM_REGISTERS = 65536,
};

// The most that a block should have, as far as the cluster goes round.
typedef struct block_size {
    size_t weight_bytes;
    int64_t loads; // of a group of channels
} block_size;

// A few images take least time in the most blocks. For many, each block's fixed work counts.
static const block_size for_few_images = {16 << 10, 256};
static const block_size for_many_images = {64 << 10, 4096};

// The struct Weights of the kernel.
typedef struct slab_layout {
    size_t matrix_bytes; // of each layer
    size_t bytes;
} slab_layout;

static slab_layout lay_out(const hone_step *step, int slab) {
    const size_t matrix_bytes = (size_t)step->gate.hidden * slab * hone_type_size(step->result.type);
    const size_t biases = (size_t)(slab + hone_round_up(step->gate.hidden, 4));
    return (slab_layout){matrix_bytes, 2 * matrix_bytes + biases * sizeof(float)};
}

static int slab_channels(const hone_step *step, int slabs) {
    return (int)hone_min(hone_round_up(hone_divide_up(step->result.channels, slabs), 2 * HONE_CHANNEL_GROUP),
                         step->result.channels);
}

// The blocks of a cluster divide the channels, and then the pixels.
void hone_write_gate(hone_writer *writer) {
    const hone_step *step = writer->step;
    const hone_result *result = &step->result;
    const bool many = result->batch->typical * HONE_CLUSTER_BLOCKS > 2 * (int64_t)writer->device->sm_count;
    const block_size most = many ? for_many_images : for_few_images;
    int slabs = 1;
    while (slabs < HONE_CLUSTER_BLOCKS && lay_out(step, slab_channels(step, slabs)).bytes > most.weight_bytes)
        slabs *= 2;
    const int slab = slab_channels(step, slabs);
    slabs = (int)hone_divide_up(result->channels, slab);
    const int64_t loads = result->height->typical * result->width->typical * slab / HONE_CHANNEL_GROUP;
    int split = 1;
    while (2 * split * slabs <= HONE_CLUSTER_BLOCKS && loads > split * most.loads)
        split *= 2;

    hone_write_result(writer);
    hone_write_source(writer, "INPUT", &step->gate.input);
    hone_define(writer, "REAL_CHANNELS", step->gate.channels);
    hone_define(writer, "HIDDEN", step->gate.hidden);
    hone_write_cluster(writer, slabs * split);
    hone_write_activation(writer, "after_squeeze", &step->gate.layers[0].activation);
    hone_write_activation(writer, "after_excite", &step->gate.layers[1].activation);
    hone_cuda_kernel *kernel = writer->kernel;
    kernel->slab_channels = slab;
    kernel->shared_bytes = (int)lay_out(step, slab).bytes;
    hone_define_as(writer, "WEIGHTS",
                   hone_code_constants(writer, (size_t)slabs * kernel->shared_bytes, &kernel->weights_at));
    const int held = hone_write_slabs(writer, "gate", slab, split, HELD_REGISTERS);
    hone_define(
        writer, "BLOCKS_PER_SM",
        hone_max(1, SM_REGISTERS / kernel->threads / (hone_max(held, HELD_REGISTERS / 2) + OTHER_REGISTERS)));
}

static float element_of(const hone_value *constant, int64_t index) {
    return constant ? (float)hone_element_float(constant->data, constant->type, index) : 0;
}

void hone_cuda_pack_gate(const hone_cuda_kernel *kernel, char *weights) {
    const hone_gate *gate = &kernel->step->gate;
    const hone_type type = kernel->step->result.type;
    const int slab = kernel->slab_channels;
    const slab_layout layout = lay_out(kernel->step, slab);
    for (int channel = 0; channel < gate->channels; channel++) {
        char *own = weights + channel / slab * layout.bytes;
        float *biases = (float *)(own + 2 * layout.matrix_bytes);
        biases[channel % slab] = element_of(gate->layers[1].bias, channel);
        for (int64_t hidden = 0; hidden < gate->hidden; hidden++) {
            const int64_t place = hidden * slab + channel % slab;
            hone_element_set_float(own, type, place,
                                   element_of(gate->layers[0].weights, hidden * gate->channels + channel));
            hone_element_set_float(
                own + layout.matrix_bytes, type, place,
                element_of(gate->layers[1].weights, (int64_t)channel * gate->hidden + hidden));
            if (channel % slab == 0)
                biases[slab + hidden] = element_of(gate->layers[0].bias, hidden);
        }
    }
}

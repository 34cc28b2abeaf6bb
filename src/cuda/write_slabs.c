// How the blocks of a group norm or a gate share an image: kernels/slab.cuh and exchange.cuh.
#include "cuda/writer.h"

#include "base/number.h"

enum {
    FEWEST_SLAB_THREADS = 256,
    FEW_LOADS = 8, // of a thread, where the time of one block is that of the kernel
};

int64_t hone_count_slabs(const hone_result *result, int slab) {
    return result->batch->typical * hone_divide_up(result->channels, slab);
}

void hone_write_cluster(hone_writer *writer, int blocks) {
    hone_define(writer, "CLUSTER", blocks);
    writer->exchanges = blocks > 1;
}

// Small blocks have less to add up, and more of them overlap on an SM.
int hone_write_slabs(hone_writer *writer, const char *entry, int slab_channels, int split,
                     int most_registers) {
    const hone_result *result = &writer->step->result;
    const int columns = slab_channels / HONE_CHANNEL_GROUP;
    const int pixel_registers = (1 + result->operand_count) * 2 * (int)hone_type_size(result->type);
    const bool crowded =
        hone_count_slabs(result, slab_channels) * split > 2 * (int64_t)writer->device->sm_count;
    const int64_t loads = hone_divide_up(result->height->typical * result->width->typical, split) * columns;
    const int64_t thread_loads = crowded ? most_registers / pixel_registers : FEW_LOADS;
    const bool small = columns <= FEWEST_SLAB_THREADS && loads <= thread_loads * FEWEST_SLAB_THREADS;
    const int threads = small ? FEWEST_SLAB_THREADS : HONE_SLAB_THREADS;
    int64_t held =
        hone_divide_up(result->height->upper * result->width->upper, (int64_t)(threads / columns) * split);
    if (held * pixel_registers > most_registers)
        held = 0;
    hone_define(writer, "SLAB_CHANNELS", slab_channels);
    hone_define(writer, "SPLIT", split);
    hone_define(writer, "HELD", held);
    const int64_t blocks = hone_divide_up(result->channels, slab_channels) * split;
    hone_write_launch(writer, entry, threads, hone_expr_affine(writer->exprs, result->batch, blocks, 0), 1);
    return (int)held * pixel_registers;
}

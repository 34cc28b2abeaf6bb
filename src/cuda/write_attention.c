// The generated part of the attention kernels.
#include "cuda/writer.h"

#include "base/number.h"

enum {
    ATTENTION_THREADS = 128,
    TILE_OVERHEAD_KEYS = 24,
    MANY_KEYS = 256,
};

// The width of a tile of keys that wastes least, counting what each tile costs besides.
static int choose_tile_keys(int64_t keys, int most) {
    int best = most;
    for (int tile = most; tile >= 16; tile -= 16) {
        if (hone_divide_up(keys, tile) * (tile + TILE_OVERHEAD_KEYS) <
            hone_divide_up(keys, best) * (best + TILE_OVERHEAD_KEYS))
            best = tile;
    }
    return best;
}

// Of a block's queries, for one head of one image.
static const hone_expr *count_tasks(hone_writer *writer, int queries) {
    const hone_result *result = &writer->step->result;
    hone_exprs *exprs = writer->exprs;
    const hone_expr *blocks =
        hone_blocks_for(writer, hone_expr_mul(exprs, result->height, result->width), queries);
    return hone_expr_mul(exprs, blocks,
                         hone_expr_affine(exprs, result->batch, writer->step->attention.heads, 0));
}

// Where tasks are plenty, two warpgroups share the keys that they load. Where there is not one for each SM,
// two divide the keys of one task.
static void write_hopper_attention(hone_writer *writer, const hone_expr *keys) {
    const hone_result *result = &writer->step->result;
    const int panels = (int)hone_divide_up(writer->step->attention.head_size, 64);
    const bool plenty = result->height->typical * result->width->typical > 64 &&
                        count_tasks(writer, 128)->typical >= 2 * (int64_t)writer->device->sm_count;
    const bool few =
        count_tasks(writer, 64)->typical <= writer->device->sm_count && keys->typical > MANY_KEYS;
    const int shares = few ? 2 : 1;
    const int queries = plenty ? 128 : 64;
    const int most_keys = plenty || few ? 112 : 128; // that leave registers enough
    const int tile = choose_tile_keys(hone_divide_up(keys->typical, shares), panels > 1 ? 64 : most_keys);
    hone_define(writer, "BLOCK_QUERIES", queries);
    hone_define(writer, "SHARES", shares);
    hone_define(writer, "TILE_KEYS", tile);
    const hone_hopper_layout scores = {
        .format = hone_hopper_format_of(writer->step), .step_bytes = 32, .columns = tile};
    hone_write_product(writer, &(hone_tiling){0}, &scores);
    writer->kernel->shared_bytes = (queries + 4 * shares * tile) * panels * 128;
    hone_write_launch(writer, "attention_hopper", queries * 2 * shares, count_tasks(writer, queries), 1);
}

void hone_write_attention(hone_writer *writer) {
    const hone_attention *attention = &writer->step->attention;
    const hone_expr *keys = hone_expr_mul(writer->exprs, attention->key.height, attention->key.width);
    hone_write_result(writer);
    hone_write_source(writer, "QUERY", &attention->query);
    hone_write_source(writer, "KEY", &attention->key);
    hone_write_source(writer, "VALUE", &attention->value);
    hone_define_as(writer, "KEYS", hone_code_int(writer, keys));
    hone_define(writer, "HEADS", attention->heads);
    hone_define(writer, "HEAD_SIZE", attention->head_size);
    hone_define_as(writer, "SCALE", hone_code_float(writer, attention->scale));
    hone_define(writer, "BIASED", attention->bias != NULL);
    if (attention->bias) {
        hone_define_as(writer, "SCORE_BIAS", hone_code_buffer(writer, attention->bias));
        hone_define_as(writer, "BIAS_IMAGES", hone_code_int(writer, attention->bias_images));
        hone_define(writer, "BIAS_BY_HEAD", attention->bias_by_head);
        hone_define(writer, "BIAS_BY_QUERY", attention->bias_by_query);
    }

    const hone_type type = attention->query.buffer->type;
    const bool tensor_cores =
        type != HONE_F32 &&
        writer->device->level >= (type == HONE_F16 ? HONE_LEVEL_TURING : HONE_LEVEL_AMPERE);
    hone_define(writer, "LEVEL", hone_min(writer->device->level, HONE_LEVEL_AMPERE));
    if (tensor_cores && writer->device->family == &hone_hopper_family && !attention->bias &&
        attention->scale > 0) {
        write_hopper_attention(writer, keys);
        return;
    }
    const int queries = ATTENTION_THREADS / (tensor_cores ? 2 : 4);
    hone_define(writer, "BLOCK_QUERIES", queries);
    hone_write_launch(writer, tensor_cores ? "attention_mma" : "attention_plain", ATTENTION_THREADS,
                      count_tasks(writer, queries), 1);
}

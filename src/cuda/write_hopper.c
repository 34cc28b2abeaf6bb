// The generated part of kernels/conv_hopper.cu: the tiling's constants, and the one instruction whose operand
// list depends on them.
#include "cuda/writer.h"

#include "base/number.h"

static void write_sum_operands(hone_text *text, const hone_hopper_layout *layout) {
    const char constraint = hone_hopper_sums_integers(layout->format) ? 'r' : 'f';
    for (int i = 0; i < layout->columns / 2; i++)
        hone_text_print(text, "%s\"+%c\"(sums[%d])", i ? ", " : "", constraint, i);
}

void hone_write_product(hone_writer *writer, const hone_tiling *tiling, const hone_hopper_layout *layout) {
    hone_text *text = &writer->text;
    const hone_hopper_format *format = layout->format;
    const int sums = layout->columns / 2;
    hone_text_print(text, "typedef %s Sum;\n", hone_hopper_sums_integers(format) ? "int" : "float");
    hone_text_print(text, "DEVICE void multiply(Sum *sums, unsigned long long a, unsigned long long b, "
                          "unsigned positions) {\n");
    hone_text_print(text, "asm volatile(\"wgmma.mma_async%s.sync.aligned.m64n%dk%d.%s.%s.%s {",
                    tiling->sparse ? ".sp" : "", layout->columns, layout->step_bytes / format->element_bytes,
                    format->sums, tiling->weights_first ? format->weights : format->pixels,
                    tiling->weights_first ? format->pixels : format->weights);
    for (int i = 0; i < sums; i++)
        hone_text_print(text, "%s%%%d", i ? ", " : "", i);
    hone_text_print(text, "}, %%%d, %%%d, ", sums, sums + 1);
    if (tiling->sparse)
        hone_text_print(text, "%%%d, 0, ", sums + 2);
    hone_text_print(text, "%s;\" : ", format->modifiers);
    write_sum_operands(text, layout);
    hone_text_print(text, " : \"l\"(a), \"l\"(b)%s);\n}\n", tiling->sparse ? ", \"r\"(positions)" : "");

    // Keeps the compiler from moving a use of the sums to where the tensor cores still own them.
    hone_text_print(text, "DEVICE void hold(Sum *sums) {\nasm volatile(\"\" : ");
    write_sum_operands(text, layout);
    hone_text_print(text, " :: \"memory\");\n}\n");
}

// As many of a thread's pixels have their residuals loaded at once as its registers allow.
static void write_residual_batch(hone_writer *writer, const hone_tiling *tiling,
                                 const hone_hopper_layout *layout) {
    const hone_result *result = &writer->step->result;
    int bytes = 0;
    for (int i = 0; i < result->operand_count; i++)
        bytes +=
            result->operands[i].per_channel ? 0 : (int)hone_type_size(result->operands[i].image.buffer->type);
    const int lines = tiling->weights_first ? layout->columns / 8 : layout->repeats * 2;
    const int registers_a_line =
        (int)hone_divide_up((int64_t)bytes * layout->repeats * layout->columns / 8, lines);
    const int fit = bytes ? (layout->spare_registers - 8) / registers_a_line : 0;
    hone_define(writer, "RESIDUAL_LINES", hone_max(1, hone_min(fit, lines)));
    hone_define(writer, "EARLY_RESIDUALS", fit > 0);
    hone_define(writer, "MAPS", 1);
}

// Before a sequel this is an argument, so that a plan which writes every store has the same kernels.
static const char *code_stored_channels(hone_writer *writer, const hone_store *store) {
    if (writer->step->sequel)
        return hone_code_argument(writer, store->unwritten ? 0 : store->target.channels);
    return hone_write_string(writer, "%d", store->target.channels);
}

static void write_staging(hone_writer *writer, const hone_hopper_layout *layout) {
    const hone_result *result = &writer->step->result;
    const int residual = hone_hopper_residual(result);
    const hone_buffer *stored = result->stores[0].target.buffer;
    hone_text_print(&writer->text, "typedef %s Stored;\ntypedef %s Residual;\n", hone_code_element(stored),
                    hone_code_element(residual ? result->operands[residual - 1].image.buffer : stored));
    hone_define(writer, "RESIDUAL", residual);
    hone_define(writer, "BOX_BYTES", layout->box_bytes);
    hone_text_print(&writer->text, "#define HONE_STAGED_STORES(STORE)");
    for (int i = 0; i < result->store_count; i++)
        hone_text_print(&writer->text, " STORE(%d, %d, %s)", i + 1, result->stores[i].first,
                        code_stored_channels(writer, &result->stores[i]));
    hone_text_print(&writer->text, "\n");
    hone_define(writer, "MAPS", 1 + result->store_count + (residual > 0));
}

// Returns the places of tiles.
static const hone_expr *write_pooling(hone_writer *writer, const hone_hopper_layout *layout) {
    const hone_result *result = &writer->step->result;
    const hone_pooling *pooling = &writer->step->conv.pooling;
    const int shift = hone_hopper_pool_shift(pooling);
    hone_define(writer, "POOL_Y", pooling->window.kernel[0]);
    hone_define(writer, "POOL_X", pooling->window.kernel[1]);
    hone_define(writer, "POOL_PAD_Y", pooling->window.pad_before[0]);
    hone_define(writer, "POOL_PAD_X", pooling->window.pad_before[1]);
    hone_define(writer, "POOL_SHIFT", shift);
    hone_define_as(writer, "SUMS_HEIGHT", hone_code_int(writer, pooling->height));
    hone_define_as(writer, "SUMS_WIDTH", hone_code_int(writer, pooling->width));
    const hone_expr *bands = hone_blocks_for(writer, result->height, layout->pooled_rows);
    const hone_expr *columns = hone_expr_affine(writer->exprs, result->width, 1, shift);
    const hone_expr *places[] = {result->batch, bands,
                                 hone_blocks_for(writer, columns, HONE_HOPPER_POOLED_COLUMNS)};
    return hone_expr_product(writer->exprs, places, HONE_COUNT(places));
}

static const hone_expr *count_places(hone_writer *writer, const hone_tiling *tiling,
                                     const hone_hopper_layout *layout) {
    hone_exprs *exprs = writer->exprs;
    const hone_result *result = &writer->step->result;
    const hone_expr *down = hone_blocks_for(writer, result->height, layout->tile_height);
    const hone_expr *patches[] = {result->batch, down,
                                  hone_blocks_for(writer, result->width, layout->tile_width)};
    return layout->patch ? hone_expr_product(exprs, patches, HONE_COUNT(patches))
                         : hone_blocks_for(writer, hone_result_pixels(writer), tiling->pixels);
}

static const hone_expr *count_blocks(hone_writer *writer, const hone_tiling *tiling,
                                     const hone_hopper_layout *layout, const hone_expr *places) {
    hone_exprs *exprs = writer->exprs;
    const int pair = 1 + tiling->paired;
    const hone_expr *blocks = hone_expr_affine(exprs, hone_blocks_for(writer, places, pair),
                                               (int64_t)pair * layout->channel_tiles * tiling->split, 0);
    return layout->one_tile ? blocks
                            : hone_expr_min(exprs, blocks, hone_expr_constant(exprs, layout->max_blocks));
}

void hone_write_hopper_tile(hone_writer *writer) {
    const hone_tiling *tiling = &writer->kernel->tiling;
    const hone_hopper_layout *layout = &writer->kernel->layout;
    const hone_result *result = &writer->step->result;
    const hone_hopper_lists lists = hone_hopper_lists_of(writer->step, tiling);
    const struct {
        const char *name;
        int value;
    } constants[] = {
        {"INPUT_BYTES", layout->format->element_bytes},
        {"STEP_BYTES", layout->step_bytes},
        {"WEIGHT_ROW_BYTES", layout->weight_row_bytes},
        {"16_BITS", hone_type_size(result->type) == 2},
        {"WEIGHTS_FIRST", tiling->weights_first},
        {"GROUPS", tiling->groups},
        {"REPEATS", layout->repeats},
        {"COLUMNS", layout->columns},
        {"CHUNK_BYTES", tiling->chunk},
        {"STEPS", layout->steps},
        {"SPLIT", tiling->split},
        {"BLOCKS_PER_SM", tiling->blocks},
        {"IM2COL", tiling->kind == HONE_TILING_IM2COL},
        {"PATCH", layout->patch},
        {"PATCH_STRIP", tiling->kind == HONE_TILING_STRIP},
        {"TILE_WIDTH", layout->tile_width},
        {"TILE_HEIGHT", layout->tile_height},
        {"PATCH_WIDTH", layout->patch_width},
        {"PATCH_HEIGHT", layout->patch_height},
        {"PLANE_BYTES", layout->plane_bytes},
        {"INPUT_SLOTS", layout->input_slots},
        {"WEIGHT_SLOTS", layout->weight_slots},
        {"STAGE_TAPS", layout->stage_taps},
        {"RESIDENT", layout->resident},
        {"REUSE_INPUTS", layout->reuse_inputs},
        {"ONE_TILE", layout->one_tile},
        {"SHARED_BYTES", layout->shared_bytes},
        {"TURNS", tiling->turns},
        {"PAIRED", tiling->paired},
        {"POOLED", layout->pooled_rows > 0},
        {"STAGING_BYTES", layout->staging_bytes},
        {"SEQUEL_BYTES", layout->sequel_bytes},
        {"MULTIPLIER_LIST", lists.multiplier},
        {"GAIN_LIST", lists.gain},
        {"ZERO_LIST", lists.zero},
        {"OFFSET_LIST", lists.offset},
        {"OPERAND_LIST", lists.operands},
        {"BIAS_LIST", lists.bias},
        {"LIST_COUNT", lists.count},
    };
    for (int i = 0; i < HONE_COUNT(constants); i++)
        hone_define(writer, constants[i].name, constants[i].value);
    const size_t list_bytes = sizeof(float) * lists.count * tiling->channels;
    hone_write_weights(writer, (size_t)result->channels,
                       layout->channel_tiles * (hone_hopper_tile_bytes(tiling, layout) + list_bytes));
    if (tiling->staged)
        write_staging(writer, layout);
    else
        write_residual_batch(writer, tiling, layout);
    hone_write_product(writer, tiling, layout);
}

void hone_write_conv_hopper(hone_writer *writer) {
    const hone_tiling *tiling = &writer->kernel->tiling;
    hone_hopper_layout *layout = &writer->kernel->layout;
    hone_hopper_lay_out(writer->device, writer->step, tiling, layout);
    writer->kernel->shared_bytes = layout->shared_bytes;
    hone_write_hopper_tile(writer);
    hone_define_as(writer, "NEXT_WEIGHTS", hone_code_slot(writer, HONE_SLOT_NEXT_CONSTANTS, "pointer"));
    hone_define_as(writer, "NEXT_BYTES", hone_code_slot(writer, HONE_SLOT_NEXT_BYTES, "number"));
    const hone_expr *places =
        layout->pooled_rows ? write_pooling(writer, layout) : count_places(writer, tiling, layout);
    const hone_expr *blocks = count_blocks(writer, tiling, layout, places);
    if (layout->pooled_rows)
        hone_define_as(writer, "POOL_BLOCKS", hone_code_int(writer, blocks));
    hone_write_launch(writer, "conv_hopper", (tiling->groups * 4 + 2) * 32, blocks, 1);
}

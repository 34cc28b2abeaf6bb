// The parts of a kernel's source that describe images: what it reads, its epilogue, and where it stores.
#include "cuda/writer.h"

const hone_expr *hone_result_pixels(hone_writer *writer) {
    const hone_result *result = &writer->step->result;
    const hone_expr *sizes[] = {result->batch, result->height, result->width};
    return hone_expr_product(writer->exprs, sizes, HONE_COUNT(sizes));
}

// Pad lanes have no weights, so they need clearing only if the epilogue can turn a number into something
// else.
static bool can_spoil_padding(const hone_result *result) {
    for (int i = 0; i < result->epilogue.count; i++) {
        const hone_term_op op = result->epilogue.terms[i].op;
        if (op == HONE_TERM_DIV || op == HONE_TERM_REM || op == HONE_TERM_POW || op == HONE_TERM_EXP ||
            op == HONE_TERM_LOG || op == HONE_TERM_SQRT)
            return true;
    }
    return false;
}

static void write_padding(hone_writer *writer, const hone_result *result) {
    bool clear = false;
    hone_text_print(&writer->text, "DEVICE bool is_real_channel(int channel) {\nreturn true");
    for (int i = 0; i < result->part_count && can_spoil_padding(result); i++) {
        const int end = result->parts[i].first + result->parts[i].count;
        const int next = i + 1 < result->part_count ? result->parts[i + 1].first : result->channels;
        if (end == next)
            continue;
        hone_text_print(&writer->text, " && unsigned(channel - %d) >= %d", end, next - end);
        clear = true;
    }
    if (writer->step->sequel && can_spoil_padding(result)) { // it may read the tile past the last channel
        hone_text_print(&writer->text, " && channel < %d", result->channels);
        clear = true;
    }
    hone_text_print(&writer->text, ";\n}\n");
    hone_define(writer, "CLEAR_PADDING", clear);
}

static void write_stores(hone_writer *writer, const hone_result *result) {
    bool coded = false;
    for (int i = 0; i < result->store_count; i++)
        coded |= result->stores[i].target.scales != NULL;
    hone_define(writer, "CODED_STORES", coded);
    hone_text_print(&writer->text, "#define HONE_STORES(STORE)");
    for (int i = 0; i < result->store_count; i++) {
        const hone_store *store = &result->stores[i];
        const char *target = hone_code_image(writer, &store->target);
        const char *pitch = hone_code_pitch(writer, &store->target);
        hone_text_print(&writer->text, " STORE(%s, %s, %d, %d, %d, %d, %s, %s)", target, pitch, store->first,
                        store->target.channels, store->repeat[0], store->repeat[1],
                        hone_code_element(store->target.buffer),
                        hone_code_grid(writer, &store->target, true));
    }
    hone_text_print(&writer->text, "\n");
}

static void write_operands(hone_writer *writer, const hone_result *result) {
    hone_define(writer, "OPERANDS", result->operand_count);
    hone_text_print(&writer->text, "#define HONE_IMAGE_OPERANDS(OPERAND)");
    for (int i = 0; i < result->operand_count; i++) {
        const hone_operand *operand = &result->operands[i];
        if (operand->per_channel)
            continue;
        const char *source = hone_code_image(writer, &operand->image);
        const char *pitch = hone_code_pitch(writer, &operand->image);
        hone_text_print(&writer->text, " OPERAND(%d, %s, %s, %s, %s)", i + 1, source, pitch,
                        hone_code_element(operand->image.buffer),
                        hone_code_grid(writer, &operand->image, false));
    }
    hone_text_print(&writer->text, "\n#define HONE_CHANNEL_OPERANDS(OPERAND)");
    for (int i = 0; i < result->operand_count; i++) {
        if (result->operands[i].per_channel)
            hone_text_print(&writer->text, " OPERAND(%d, %s)", i + 1,
                            hone_code_constants(writer, result->channels * sizeof(float),
                                                &writer->kernel->operands_at[i]));
    }
    hone_text_print(&writer->text, "\n");
}

void hone_write_activation(hone_writer *writer, const char *name, const hone_formula *formula) {
    hone_text_print(&writer->text, "DEVICE float %s(const float *operands) {\n", name);
    if (formula->count > 0)
        hone_write_formula(writer, formula, writer->step->result.type != HONE_F32);
    else
        hone_text_print(&writer->text, "return operands[0];\n");
    hone_text_print(&writer->text, "}\n");
}

void hone_write_result(hone_writer *writer) {
    const hone_result *result = &writer->step->result;
    const hone_type type = result->type;
    hone_text_print(&writer->text, "typedef %s Element;\n", hone_code_type(type));
    hone_define(writer, "HALF", type == HONE_F16);
    hone_define(writer, "CHANNELS", result->channels);
    hone_define_as(writer, "BATCH", hone_code_int(writer, result->batch));
    hone_define_as(writer, "HEIGHT", hone_code_int(writer, result->height));
    hone_define_as(writer, "WIDTH", hone_code_int(writer, result->width));
    write_stores(writer, result);
    write_operands(writer, result);
    write_padding(writer, result);
    hone_write_activation(writer, "epilogue", &result->epilogue);
}

void hone_write_source(hone_writer *writer, const char *name, const hone_image *image) {
    hone_define_as(writer, name, hone_code_image(writer, image));
    hone_define_as(writer, hone_write_string(writer, "%s_PITCH", name), hone_code_pitch(writer, image));
}

void hone_write_window(hone_writer *writer, const hone_image *input, const hone_window *window) {
    hone_text_print(&writer->text, "typedef %s Input;\n", hone_code_element(input->buffer));
    hone_define(writer, "INPUT_CODED", input->scales != NULL);
    hone_write_source(writer, "INPUT", input);
    hone_define_as(writer, "INPUT_HEIGHT", hone_code_int(writer, input->height));
    hone_define_as(writer, "INPUT_WIDTH", hone_code_int(writer, input->width));
    hone_define(writer, "INPUT_CHANNELS", input->channels);
    for (int axis = 0; axis < 2; axis++) {
        const char letter = axis == 0 ? 'Y' : 'X';
        hone_define(writer, hone_write_string(writer, "KERNEL_%c", letter), window->kernel[axis]);
        hone_define(writer, hone_write_string(writer, "STRIDE_%c", letter), window->stride[axis]);
        hone_define(writer, hone_write_string(writer, "DILATION_%c", letter), window->dilation[axis]);
        hone_define(writer, hone_write_string(writer, "PAD_%c", letter), window->pad_before[axis]);
        hone_define(writer, hone_write_string(writer, "PAD_AFTER_%c", letter), window->pad_after[axis]);
    }
}

// The generated part of the hand-written kernels, apart from what a convolution's family writes.
#include "cuda/writer.h"

#include "base/number.h"
#include "cuda/family.h"

enum {
    NMS_THREADS = 512
};

static void write_scaling(hone_writer *writer, size_t count) {
    const hone_conv *conv = &writer->step->conv;
    hone_define_as(writer, "MULTIPLIERS",
                   hone_code_constants(writer, count * sizeof(float), &writer->kernel->multipliers_at));
    hone_define(writer, "BIAS_STRIDE", (int64_t)count);
    hone_define(writer, "BORDER_CLASSES", hone_conv_border_classes(conv));
    hone_define(writer, "CUT_BEFORE_Y", conv->cut_before[0]);
    hone_define(writer, "CUT_BEFORE_X", conv->cut_before[1]);
    hone_define(writer, "CUT_AFTER_Y", conv->cut_after[0]);
    hone_define(writer, "CUT_AFTER_X", conv->cut_after[1]);
}

void hone_write_weights(hone_writer *writer, size_t bias_count, size_t weight_bytes) {
    hone_cuda_kernel *kernel = writer->kernel;
    const hone_conv *conv = &writer->step->conv;
    if (kernel->family && conv->input.scales)
        write_scaling(writer, bias_count);
    kernel->bias_stride = bias_count;
    const size_t bias_bytes = bias_count * hone_conv_border_classes(conv) * sizeof(float);
    hone_define_as(writer, "BIAS", hone_code_constants(writer, bias_bytes, &kernel->bias_at));
    hone_define_as(writer, "WEIGHTS", hone_code_constants(writer, weight_bytes, &kernel->weights_at));
}

// Where each tile of channels starts to read the input's.
static void write_span_start(hone_writer *writer, int channel_tiles) {
    const hone_step *step = writer->step;
    if (step->conv.groups == 1) {
        hone_text_print(&writer->text, "DEVICE int span_start(int) {\nreturn 0;\n}\n");
        return;
    }
    hone_text_print(&writer->text, "__constant__ int span_starts[] = {");
    for (int tile = 0; tile < channel_tiles; tile++)
        hone_text_print(&writer->text, "%d,",
                        hone_tiling_span_start(step, writer->kernel->tiling.channels, tile));
    hone_text_print(&writer->text, "};\nDEVICE int span_start(int tile) {\nreturn span_starts[tile];\n}\n");
}

void hone_write_conv(hone_writer *writer) {
    const hone_step *step = writer->step;
    const hone_tiling *tiling = &writer->kernel->tiling;
    const int channel_tiles = (int)hone_divide_up(step->result.channels, tiling->channels);
    if (step->sequel)
        hone_write_sequel(writer);
    hone_write_result(writer);
    hone_write_window(writer, &step->conv.input, &step->conv.window);
    write_span_start(writer, channel_tiles);
    writer->kernel->family->write(writer);
}

void hone_write_nms(hone_writer *writer) {
    const hone_nms *nms = &writer->step->nms;
    hone_define_as(writer, "BOXES", hone_code_buffer(writer, nms->boxes));
    hone_define_as(writer, "SCORES", hone_code_buffer(writer, nms->scores));
    hone_define_as(writer, "CLASSES", hone_code_buffer(writer, nms->classes));
    hone_define_as(writer, "DETECTIONS", hone_code_buffer(writer, nms->detections));
    hone_define_as(writer, "COUNTS", hone_code_buffer(writer, nms->counts));
    hone_define_as(writer, "SCRATCH", hone_code_buffer(writer, nms->scratch));
    hone_define_as(writer, "CANDIDATES", hone_code_int(writer, nms->candidates));
    hone_define_as(writer, "SCORE_THRESHOLD", hone_code_float(writer, nms->score_threshold));
    hone_define_as(writer, "IOU_THRESHOLD", hone_code_float(writer, nms->iou_threshold));
    hone_define(writer, "MAX_BOXES", nms->max_boxes);
    hone_define(writer, "ACROSS_CLASSES", nms->across_classes);
    hone_write_launch(writer, "nms", NMS_THREADS, nms->batch, 1);
}

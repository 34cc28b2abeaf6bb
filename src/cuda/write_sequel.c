// The generated part of kernels/conv_hopper_sequel.cuh. A sequel is written as a convolution of its own, into
// its leader's kernel, and its definitions are then withdrawn to make way for the leader's.
#include "cuda/writer.h"

#include <string.h>

static void withdraw_definitions(hone_writer *writer) {
    static const char directive[] = "#define ";
    hone_text withdrawals = {0};
    for (const char *name = writer->text.data; name && (name = strstr(name, directive));) {
        name += strlen(directive);
        hone_text_print(&withdrawals, "#undef %.*s\n", (int)strcspn(name, " (\n"), name);
    }
    writer->text.failed |= withdrawals.failed;
    hone_text_append(&writer->text, withdrawals.data, withdrawals.size);
    hone_text_release(&withdrawals);
}

void hone_write_sequel(hone_writer *writer) {
    hone_cuda_kernel *kernel = writer->kernel;
    const hone_step *leader = writer->step;
    const hone_tiling tiling = kernel->tiling;
    hone_hopper_layout layout;
    hone_hopper_lay_out(writer->device, leader, &tiling, &layout);
    hone_cuda_kernel *kept = HONE_NEW(writer->arena, hone_cuda_kernel);
    if (!kept) {
        writer->text.failed = true;
        return;
    }

    writer->step = kernel->step = leader->sequel;
    kernel->tiling = hone_hopper_sequel_tiling(leader, &tiling);
    hone_hopper_lay_out_sequel(leader, &tiling, &layout, &kernel->layout);
    const int bytes = kernel->layout.format->element_bytes;
    hone_text_print(&writer->text, "#include \"hopper.cuh\"\nnamespace sequel {\n");
    hone_write_result(writer);
    hone_write_window(writer, &leader->sequel->conv.input, &leader->sequel->conv.window);
    hone_write_hopper_tile(writer);
    hone_define(writer, "FIRST_BYTE", (int64_t)leader->sequel_first * bytes);
    hone_define(writer, "BOX_BYTES", layout.box_bytes);
    hone_define(writer, "BOX_SPACING", layout.staging_bytes / (tiling.channels * bytes / layout.box_bytes));
    hone_text_print(&writer->text, "#include \"conv_hopper_sequel.cuh\"\n}\n");
    withdraw_definitions(writer);

    *kept = *kernel;
    kernel->sequel = kept;
    writer->step = kernel->step = leader;
    kernel->tiling = tiling;
}

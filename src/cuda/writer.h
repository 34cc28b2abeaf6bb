// Writes the generated part of a kernel: named constants and straight-line formulas. Loops and barriers stay
// in kernels/. No name from a model is ever written. Running out of memory is remembered until the end.
#ifndef HONE_CUDA_WRITER_H
#define HONE_CUDA_WRITER_H

#include "cuda/kernel.h"
#include "cuda/runs.h"

typedef struct hone_writer {
    hone_cuda_kernel *kernel;
    const hone_step *step;
    const hone_cuda_device *device;
    hone_exprs *exprs;
    const hone_buffer *const *counts; // the plan's
    hone_arena *arena;                // the kernel's
    hone_arena scratch;               // for the strings returned below
    hone_text text;
    const char *backward; // code for whether the kernel takes its blocks from the last to the first
    hone_thread_run run;  // of the formula that is being written
    bool wide_indices;    // some index may not fit in 32 bits
    bool exchanges;       // its blocks send each other sums
} hone_writer;

HONE_PRINTF(2, 3) const char *hone_write_string(hone_writer *writer, const char *format, ...);

// "#define HONE_name ...".
void hone_define(hone_writer *writer, const char *name, int64_t value);
void hone_define_as(hone_writer *writer, const char *name, const char *code);

// Code for a value. A constant size is a literal; any other size, and every address, is an argument.
// An index that depends on data is read from memory, so a kernel may use it only after wait_for_inputs.
const char *hone_code_int(hone_writer *writer, const hone_expr *size);
const char *hone_code_index(hone_writer *writer, const hone_expr *size);
const char *hone_code_float(hone_writer *writer, float value);
const char *hone_code_argument(hone_writer *writer, int value);
const char *hone_code_float_argument(hone_writer *writer, float value);
const char *hone_code_buffer(hone_writer *writer, const hone_buffer *buffer);
const char *hone_code_type(hone_type type);

// An argument that its kind says all about, read as one of Slot's members.
const char *hone_code_slot(hone_writer *writer, hone_slot_kind kind, const char *member);

// Makes room among the kernel's constants, and returns code for its address.
const char *hone_code_constants(hone_writer *writer, size_t bytes, size_t *offset);

// Makes room for HONE_BIAS and HONE_WEIGHTS.
void hone_write_weights(hone_writer *writer, size_t bias_count, size_t weight_bytes);

// What kernels/result.cuh needs.
void hone_write_result(hone_writer *writer);
const hone_expr *hone_result_pixels(hone_writer *writer);

// A function of an epilogue's operands.
void hone_write_activation(hone_writer *writer, const char *name, const hone_formula *formula);

// HONE_name and HONE_name_PITCH.
void hone_write_source(hone_writer *writer, const char *name, const hone_image *image);

#define HONE_CLUSTER_BLOCKS 8 // the most that every GPU with clusters has
#define HONE_SLAB_THREADS 512 // at most

// Over the typical batch.
int64_t hone_count_slabs(const hone_result *result, int slab);

// What kernels/exchange.cuh needs.
void hone_write_cluster(hone_writer *writer, int blocks);

// What kernels/slab.cuh needs, and the launch. Returns the registers that a thread holds pixels in.
int hone_write_slabs(hone_writer *writer, const char *entry, int slab_channels, int split,
                     int most_registers);

// HONE_INPUT and its sizes, and HONE_KERNEL_Y and the rest of the window.
void hone_write_window(hone_writer *writer, const hone_image *input, const hone_window *window);

// The pointer and the pitch are arguments, so layers that differ only in where they lie share a kernel.
const char *hone_code_image(hone_writer *writer, const hone_image *image);
const char *hone_code_pitch(hone_writer *writer, const hone_image *image);

// The type of a buffer's elements, and an image's Grid or Floats (kernels/codes.cuh), to load or to store
// with.
const char *hone_code_element(const hone_buffer *buffer);
const char *hone_code_grid(hone_writer *writer, const hone_image *image, bool storing);

// Statements that compute the formula and return it. Its variables are i0, i1 and so on, and
// `within` is the place in the writer's run, if that has one.
void hone_write_formula(hone_writer *writer, const hone_formula *formula, bool for_half);

// Statements that compute an index; returns code for its value.
const char *hone_write_index(hone_writer *writer, const hone_expr *index);

// Code for an operation, given code for its operands.
const char *hone_code_operation(hone_writer *writer, const hone_expr *expr, const char *left,
                                const char *right);

// `items` over `per_block`, rounded up.
const hone_expr *hone_blocks_for(hone_writer *writer, const hone_expr *items, int64_t per_block);

// Sets the kernel's entry, which is also its file's name, and its grid: a block for each `per_block` items.
void hone_write_launch(hone_writer *writer, const char *entry, int threads, const hone_expr *items,
                       int64_t per_block);

// multiply() and hold() for one wgmma instruction with both operands in shared memory.
void hone_write_product(hone_writer *writer, const hone_tiling *tiling, const hone_hopper_layout *layout);

// The tile, the instruction and the weights of a Hopper convolution whose layout is set.
void hone_write_hopper_tile(hone_writer *writer);

// All of the step's sequel, in a namespace. It must come before anything that is written for the step itself.
void hone_write_sequel(hone_writer *writer);

// One for each kind of step.
void hone_write_map(hone_writer *writer);
void hone_write_conv(hone_writer *writer);
void hone_write_conv_hopper(hone_writer *writer);
void hone_write_depthwise(hone_writer *writer);
void hone_write_pool(hone_writer *writer);
void hone_write_nms(hone_writer *writer);
hone_status *hone_write_norm(hone_writer *writer);
void hone_write_attention(hone_writer *writer);
void hone_write_gate(hone_writer *writer);
hone_status *hone_write_operation(hone_writer *writer);

#endif

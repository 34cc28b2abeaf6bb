// Constants and arguments in generated source, and putting a kernel's source together.
#include "cuda/writer.h"

#include <stdarg.h>
#include <string.h>

#include "base/number.h"

const char *hone_write_string(hone_writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *string = hone_arena_format_list(&writer->scratch, format, arguments);
    va_end(arguments);
    writer->text.failed |= !string;
    return string ? string : "";
}

const hone_expr *hone_blocks_for(hone_writer *writer, const hone_expr *items, int64_t per_block) {
    return hone_expr_div_by(writer->exprs, hone_expr_affine(writer->exprs, items, 1, per_block - 1),
                            per_block);
}

void hone_define(hone_writer *writer, const char *name, int64_t value) {
    hone_text_print(&writer->text, "#define HONE_%s %lld\n", name, (long long)value);
}

void hone_define_as(hone_writer *writer, const char *name, const char *code) {
    hone_text_print(&writer->text, "#define HONE_%s %s\n", name, code);
}

static int add_slot(hone_writer *writer, hone_slot slot) {
    hone_cuda_kernel *kernel = writer->kernel;
    hone_slot *slots = hone_arena_grow(writer->arena, kernel->slots, (size_t)kernel->slot_count, sizeof slot);
    if (!slots) {
        writer->text.failed = true;
        return 0;
    }
    kernel->slots = slots;
    slots[kernel->slot_count] = slot;
    return kernel->slot_count++;
}

static int find_or_add_slot(hone_writer *writer, hone_slot slot) {
    for (int i = 0; i < writer->kernel->slot_count; i++) {
        const hone_slot *other = &writer->kernel->slots[i];
        if (other->kind == slot.kind && other->size == slot.size && other->buffer == slot.buffer &&
            other->offset == slot.offset)
            return i;
    }
    return add_slot(writer, slot);
}

static const char *slot_code(hone_writer *writer, int slot, const char *member) {
    return hone_write_string(writer, "arguments.slots[%d].%s", slot, member);
}

const char *hone_code_int(hone_writer *writer, const hone_expr *size) {
    if (hone_expr_is_constant(size))
        return hone_write_string(writer, "%lld", (long long)size->value);
    return slot_code(writer, find_or_add_slot(writer, (hone_slot){.kind = HONE_SLOT_SIZE, .size = size}),
                     "number");
}

// NOLINTNEXTLINE(misc-no-recursion): expressions have a bounded depth
const char *hone_code_index(hone_writer *writer, const hone_expr *size) {
    // The margin leaves room to count past the end by a block.
    if (size->lower < -INT32_MAX / 2 || size->upper > INT32_MAX / 2)
        writer->wide_indices = true;
    if (hone_expr_is_constant(size))
        return hone_write_string(writer, "Index(%lldll)", (long long)hone_max(size->value, -INT64_MAX));
    if (size->counts && size->kind == HONE_EXPR_SYMBOL)
        return hone_write_string(writer, "Index(*(const long long *)%s)",
                                 hone_code_buffer(writer, writer->counts[size->value]));
    if (size->counts) {
        const char *left = hone_code_index(writer, size->left);
        const char *right = hone_code_index(writer, size->right);
        return hone_write_string(writer, "Index(%s)", hone_code_operation(writer, size, left, right));
    }
    const int slot = find_or_add_slot(writer, (hone_slot){.kind = HONE_SLOT_SIZE, .size = size});
    return hone_write_string(writer, "Index(%s)", slot_code(writer, slot, "wide"));
}

// As bits, which are exact and need no special form for infinities.
const char *hone_code_float(hone_writer *writer, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return hone_write_string(writer, "__uint_as_float(0x%08xu)", bits);
}

const char *hone_code_argument(hone_writer *writer, int value) {
    const hone_slot slot = {.kind = HONE_SLOT_SIZE, .size = hone_expr_constant(writer->exprs, value)};
    return slot_code(writer, add_slot(writer, slot), "number");
}

const char *hone_code_float_argument(hone_writer *writer, float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return hone_write_string(writer, "__int_as_float(%s)", hone_code_argument(writer, bits));
}

const char *hone_code_buffer(hone_writer *writer, const hone_buffer *buffer) {
    const int slot = find_or_add_slot(writer, (hone_slot){.kind = HONE_SLOT_BUFFER, .buffer = buffer});
    const char *pointer = slot_code(writer, slot, "pointer");
    if (buffer->space == HONE_SPACE_INPUT || buffer->space == HONE_SPACE_OUTPUT)
        return pointer;
    return hone_write_string(writer, "__builtin_assume_aligned(%s, %d)", pointer, HONE_BUFFER_ALIGNMENT);
}

const char *hone_code_image(hone_writer *writer, const hone_image *image) {
    const size_t offset = (size_t)image->offset * hone_type_size(image->buffer->type);
    return slot_code(
        writer,
        add_slot(writer, (hone_slot){.kind = HONE_SLOT_BUFFER, .buffer = image->buffer, .offset = offset}),
        "pointer");
}

const char *hone_code_pitch(hone_writer *writer, const hone_image *image) {
    return hone_code_argument(writer, image->pitch);
}

const char *hone_code_constants(hone_writer *writer, size_t bytes, size_t *offset) {
    *offset = writer->kernel->constant_bytes;
    writer->kernel->constant_bytes += (size_t)hone_round_up((int64_t)bytes, HONE_BUFFER_ALIGNMENT);
    return slot_code(writer, add_slot(writer, (hone_slot){.kind = HONE_SLOT_CONSTANTS, .offset = *offset}),
                     "pointer");
}

const char *hone_code_slot(hone_writer *writer, hone_slot_kind kind, const char *member) {
    return slot_code(writer, add_slot(writer, (hone_slot){.kind = kind}), member);
}

const char *hone_code_type(hone_type type) {
    static const char *const names[] = {
        [HONE_NO_TYPE] = "void",
        [HONE_F32] = "float",
        [HONE_F16] = "Half",
        [HONE_BF16] = "BrainFloat",
        [HONE_F64] = "double",
        [HONE_BOOL] = "bool",
        [HONE_U8] = "unsigned char",
        [HONE_I8] = "signed char",
        [HONE_U16] = "unsigned short",
        [HONE_I16] = "short",
        [HONE_U32] = "unsigned",
        [HONE_I32] = "int",
        [HONE_U64] = "unsigned long long",
        [HONE_I64] = "long long",
    };
    return names[type];
}

void hone_write_launch(hone_writer *writer, const char *entry, int threads, const hone_expr *items,
                       int64_t per_block) {
    writer->kernel->entry = entry;
    writer->kernel->threads = threads;
    writer->kernel->blocks = hone_blocks_for(writer, items, per_block);
    hone_define(writer, "THREADS", threads);
}

static hone_status *write_step(hone_writer *writer) {
    switch (writer->step->kind) {
    case HONE_STEP_CONV:
        hone_write_conv(writer);
        break;
    case HONE_STEP_DEPTHWISE:
        hone_write_depthwise(writer);
        break;
    case HONE_STEP_POOL:
        hone_write_pool(writer);
        break;
    case HONE_STEP_MAP:
        hone_write_map(writer);
        break;
    case HONE_STEP_NMS:
        hone_write_nms(writer);
        break;
    case HONE_STEP_OPERATION:
        return hone_write_operation(writer);
    case HONE_STEP_NORM:
        return hone_write_norm(writer);
    case HONE_STEP_ATTENTION:
        hone_write_attention(writer);
        break;
    case HONE_STEP_GATE:
        hone_write_gate(writer);
        break;
    }
    return NULL;
}

// Loads that are in flight take room in L1, and beside the most shared memory there is too little.
static bool wants_cache(const hone_writer *writer) {
    const hone_cuda_kernel *kernel = writer->kernel;
    size_t bytes = 0;
    for (int i = 0; i < kernel->slot_count; i++)
        bytes += kernel->slots[i].buffer ? kernel->slots[i].buffer->bytes : 0;
    return !kernel->family && writer->step->kind != HONE_STEP_ATTENTION &&
           bytes > writer->device->l2_bytes / 4;
}

static hone_cuda_novelty find_novelty(const hone_writer *writer) {
    const hone_cuda_kernel *kernel = writer->kernel;
    if (kernel->family == &hone_hopper_family &&
        (kernel->layout.format->type == HONE_U8 ||
         (kernel->sequel && kernel->sequel->layout.format->type == HONE_U8)))
        return (hone_cuda_novelty){1204, "INT8"}; // unsigned pixels by signed weights
    if (kernel->family == &hone_hopper_family && kernel->tiling.sparse)
        return (hone_cuda_novelty){1202, "2:4 sparsity"};
    if (writer->exchanges || (kernel->family == &hone_hopper_family && kernel->tiling.split > 1))
        return (hone_cuda_novelty){1201, "sums across a cluster"};
    for (int i = 0; i < kernel->slot_count && writer->device->level == HONE_LEVEL_ADA; i++) {
        if (kernel->slots[i].buffer && kernel->slots[i].buffer->type == HONE_E4M3)
            return (hone_cuda_novelty){1204, "FP8"};
    }
    return (hone_cuda_novelty){0};
}

static hone_status *assemble(hone_writer *writer) {
    hone_cuda_kernel *kernel = writer->kernel;
    HONE_CHECK(hone_text_status(&writer->text));
    HONE_CHECK(hone_exprs_status(writer->exprs));
    if (kernel->slot_count > HONE_CUDA_MAX_SLOTS)
        return hone_error(HONE_UNSUPPORTED, "it needs %d arguments, and a kernel takes %d",
                          kernel->slot_count, HONE_CUDA_MAX_SLOTS);
    if (kernel->blocks->upper > INT32_MAX)
        return hone_error(HONE_UNSUPPORTED, "it is too large for one kernel");
    kernel->wants_cache = wants_cache(writer);
    kernel->novelty = find_novelty(writer);
    const char *index = writer->wide_indices ? "long long" : "int";
    kernel->source = hone_arena_format(
        writer->arena,
        "#define HONE_SLOTS %d\n#define HONE_BACKWARD %s\ntypedef %s Index;\ntypedef unsigned %s Unsigned;\n"
        "#include \"common.cuh\"\n#include \"codes.cuh\"\n#include \"packed.cuh\"\n%s#include \"%s.cu\"\n",
        (int)hone_max(kernel->slot_count, 1), writer->backward, index, index, writer->text.data,
        kernel->entry);
    return kernel->source ? NULL : hone_out_of_memory();
}

static int latest_wait(const hone_step *step) {
    int latest = -1;
    for (int i = 0; i < step->wait_count; i++)
        latest = (int)hone_max(latest, step->waits[i]);
    return latest;
}

// Over images too large for L2, each kernel of a chain goes the opposite way to the one before it, and so
// starts on what is still there. The way is an argument, so that equal layers share a kernel.
static const char *code_direction(hone_writer *writer, const hone_plan *plan) {
    if (plan->arena_bytes <= writer->device->l2_bytes / 2)
        return "0";
    int backward = 0;
    for (int before = latest_wait(writer->step); before >= 0; before = latest_wait(plan->steps[before]))
        backward ^= 1;
    return hone_code_argument(writer, backward);
}

hone_status *hone_cuda_generate(const hone_cuda_device *device, const hone_plan *plan, const hone_step *step,
                                const hone_tiling *tiling, hone_arena *arena, hone_cuda_kernel *out) {
    *out = (hone_cuda_kernel){.step = step};
    if (tiling && !hone_tiling_fits(device, step, tiling))
        return hone_error(HONE_INTERNAL, "layer '%s' has no tiling that fits it", step->name);
    if (tiling) {
        out->family = hone_tiling_family(tiling);
        out->tiling = *tiling;
    }
    hone_writer writer = {.kernel = out,
                          .step = step,
                          .device = device,
                          .exprs = &plan->graph->exprs,
                          .counts = plan->counts,
                          .arena = arena};
    writer.backward = code_direction(&writer, plan);
    hone_status *status = write_step(&writer);
    if (!status)
        status = assemble(&writer);
    hone_text_release(&writer.text);
    hone_arena_release(&writer.scratch);
    return status ? hone_annotate(status, "layer '%s'", step->name) : NULL;
}

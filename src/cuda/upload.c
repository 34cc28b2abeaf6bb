// Packs a program's constants and sends them to the GPU a few kernels at a time, so that the host never holds
// a second copy of all the weights.
#include "base/number.h"
#include "base/pages.h"
#include "cuda/program.h"

enum {
    BATCH_BYTES = 10 << 20 // held twice: packed, and as pages of the file
};

typedef struct batch {
    const hone_cuda_program *program;
    int first; // step
    int count;
    char *bytes;
    hone_status **statuses; // by step
} batch;

// Lays the constants out from `base` on. A first call with 0 finds how much room they need.
static void place(hone_cuda_program *program, hone_cuda_address base) {
    const hone_plan *plan = program->plan;
    size_t used = 0;
    for (int i = 0; i < plan->step_count; i++) {
        program->calls[i].constants = base + used;
        used += program->kernels[i].constant_bytes;
    }
    for (int i = 0; i < plan->buffer_count; i++) {
        if (plan->buffers[i]->space != HONE_SPACE_CONSTANT)
            continue;
        program->constant_buffers[i] = base + used;
        used += (size_t)hone_round_up((int64_t)plan->buffers[i]->bytes + 1, HONE_BUFFER_ALIGNMENT);
    }
    program->constant_bytes = used;
}

// In a network that does not stay in L2, each convolution is told of the next one's weights in its lane.
static void link_convolutions(hone_cuda_program *program) {
    if (program->constant_bytes + program->plan->arena_bytes <= program->device->l2_bytes / 2)
        return;
    hone_cuda_call *last[HONE_MAX_LANES] = {0};
    for (hone_cuda_call *call = program->calls; call < program->calls + program->plan->step_count; call++) {
        if (!call->kernel->family)
            continue;
        hone_cuda_call *before = last[call->kernel->step->lane];
        if (before && call->kernel->constant_bytes <= HONE_CUDA_MAX_PREFETCH) {
            before->next_constants = call->constants;
            before->next_bytes = call->kernel->constant_bytes;
        }
        last[call->kernel->step->lane] = call;
    }
}

static void pack_task(void *argument, int task, int worker) {
    (void)worker;
    const batch *work = argument;
    const hone_cuda_call *calls = work->program->calls + work->first;
    work->statuses[work->first + task] =
        hone_cuda_pack(calls[task].kernel, work->bytes + (calls[task].constants - calls[0].constants));
}

static hone_status *send_batch(batch *work, size_t size, hone_threads *threads, void *stream) {
    work->bytes = hone_allocate(size, 1);
    if (!work->bytes)
        return hone_out_of_memory();
    hone_threads_run(threads, pack_task, work, work->count);
    hone_status *status = NULL;
    for (int i = work->first; i < work->first + work->count; i++) {
        if (status)
            hone_status_free(work->statuses[i]);
        else
            status = work->statuses[i];
    }
    // The driver has read pageable memory by the time that this returns.
    if (!status && size > 0)
        status = HONE_CUDA(cuMemcpyHtoDAsync, work->program->calls[work->first].constants, work->bytes, size,
                           stream);
    hone_free(work->bytes);
    hone_pages_drop_all();
    return status;
}

static hone_status *send_buffer(hone_cuda_address to, const hone_buffer *buffer, void *stream) {
    for (size_t at = 0; at < buffer->bytes; at += HONE_PAGES_STEP) {
        const hone_bytes step = {(const char *)buffer->data + at,
                                 (size_t)hone_min(HONE_PAGES_STEP, (int64_t)(buffer->bytes - at))};
        HONE_CHECK(HONE_CUDA(cuMemcpyHtoDAsync, to + at, step.data, step.size, stream));
        hone_pages_drop(step);
    }
    return NULL;
}

static hone_status *send_all(hone_cuda_program *program, hone_threads *threads, void *stream) {
    const hone_plan *plan = program->plan;
    batch work = {.program = program,
                  .statuses = HONE_NEW_ARRAY(&program->arena, hone_status *, plan->step_count)};
    if (!work.statuses)
        return hone_out_of_memory();
    for (; work.first < plan->step_count; work.first += work.count) {
        size_t size = 0;
        for (work.count = 0; work.first + work.count < plan->step_count; work.count++) {
            const size_t next = program->kernels[work.first + work.count].constant_bytes;
            if (work.count > 0 && size + next > BATCH_BYTES)
                break;
            size += next;
        }
        HONE_CHECK(send_batch(&work, size, threads, stream));
    }
    for (int i = 0; i < plan->buffer_count; i++) {
        const hone_buffer *buffer = plan->buffers[i];
        if (buffer->space == HONE_SPACE_CONSTANT)
            HONE_CHECK(send_buffer(program->constant_buffers[i], buffer, stream));
    }
    return HONE_CUDA(cuStreamSynchronize, stream);
}

hone_status *hone_cuda_upload(hone_cuda_program *program, hone_threads *threads) {
    program->constant_buffers =
        HONE_NEW_ARRAY(&program->arena, hone_cuda_address, program->plan->buffer_count);
    if (!program->constant_buffers)
        return hone_out_of_memory();
    place(program, 0);
    if (!program->device->present)
        return NULL;
    HONE_TRY(
        hone_cuda_allocate(&program->constants, program->constant_bytes, "weights"),
        "the engine needs %lld MiB of GPU memory, with one context",
        (long long)hone_divide_up((int64_t)(program->constant_bytes + program->plan->arena_bytes), 1 << 20));
    place(program, program->constants);
    link_convolutions(program);
    void *stream;
    HONE_CHECK(HONE_CUDA(cuStreamCreate, &stream, HONE_CU_STREAM_NON_BLOCKING));
    hone_status *status = send_all(program, threads, stream);
    hone_cuda_driver.cuStreamDestroy(stream);
    return status;
}

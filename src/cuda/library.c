// Keeps compiled kernels, and compiles the missing ones in parallel.
#include "cuda/library.h"

#include <pthread.h>
#include <string.h>

#include "base/number.h"
#include "cuda/cache.h"
#include "cuda/embedded.h"
#include "cuda/nvrtc.h"
#include "cuda/throttle.h"

typedef struct saved_header {
    uint64_t key[2];
    uint64_t size;
} saved_header;

uint64_t hone_cuda_files_hash(void) {
    uint64_t hash = 0;
    for (int i = 0; i < hone_cuda_file_count; i++)
        hash = hone_hash(hone_cuda_file_texts[i], strlen(hone_cuda_file_texts[i]), hash);
    return hash;
}

static hone_status *find_or_add(hone_cuda_library *library, const uint64_t key[2], hone_cuda_code **out) {
    *out = hone_table_find(&library->by_key, key, 2 * sizeof *key);
    if (*out)
        return NULL;
    hone_cuda_code *code = HONE_NEW(&library->arena, hone_cuda_code);
    hone_cuda_code **codes = (hone_cuda_code **)hone_arena_grow(
        &library->arena, (void *)library->codes, (size_t)library->count, sizeof(hone_cuda_code *));
    if (!code || !codes)
        return hone_out_of_memory();
    memcpy(code->key, key, sizeof code->key);
    library->codes = codes;
    codes[library->count++] = code;
    *out = code;
    return hone_table_put(&library->by_key, &library->arena, code->key, sizeof code->key, code);
}

hone_status *hone_cuda_library_request(hone_cuda_library *library, hone_cuda_kernel *kernel) {
    const uint64_t seed = hone_cuda_files_hash() + (uint64_t)library->device->architecture;
    const size_t length = strlen(kernel->source);
    const uint64_t key[] = {hone_hash(kernel->source, length, seed),
                            hone_hash(kernel->source, length, ~seed)};
    HONE_CHECK(find_or_add(library, key, &kernel->code));
    if (!kernel->code->kernel)
        kernel->code->kernel = kernel;
    return NULL;
}

typedef struct compilation {
    const hone_backend_settings *settings;
    const hone_cuda_device *device;
    hone_toolchain toolchain;
    hone_cuda_code **missing;
    int count;

    pthread_mutex_t lock; // over the rest
    int done;
    hone_status *failure;
} compilation;

static hone_status *compile_code(const compilation *job, hone_cuda_code *code) {
    const hone_listener *listener = &job->settings->listener;
    const int versions[] = {job->toolchain.nvrtc->version, job->toolchain.features};
    const uint64_t name[] = {code->key[0], code->key[1] + hone_hash(versions, sizeof versions, 0)};
    if (hone_cuda_cache_read(job->settings->cache_folder, "kernels", name, &code->compiled))
        return hone_text_status(&code->compiled);

    hone_text log = {0};
    hone_status *status = hone_nvrtc_compile(&job->toolchain, code->kernel->source, &code->compiled, &log);
    const char *layer = code->kernel->step->name;
    if (!status && log.size > 0 && strstr(log.data, "serialized"))
        hone_log(listener, HONE_LOG_WARNING,
                 "layer '%s' will be slow: the compiler serialized its wgmma instructions", layer);
    if (!status && log.size > 0 && strstr(log.data, "spill stores") &&
        !strstr(log.data, " 0 bytes spill stores"))
        hone_log(listener, HONE_LOG_DETAIL, "a kernel for layer '%s' spills registers", layer);
    hone_text_release(&log);
    if (status)
        return hone_status_code(status) == HONE_UNSUPPORTED ? status
                                                            : hone_annotate(status, "layer '%s'", layer);
    hone_cuda_cache_write(job->settings->cache_folder, "kernels", name,
                          (hone_bytes){code->compiled.data, code->compiled.size});
    return NULL;
}

static bool needs_linking(const hone_cuda_device *device, const hone_cuda_code *code) {
    const bool is_ptx = code->compiled.size > 2 && memcmp(code->compiled.data, "//", 2) == 0;
    return is_ptx && device->present && !code->module && hone_cuda_driver.cuLinkCreate;
}

static hone_status *run_linker(hone_cuda_code *code) {
    void *linker = NULL;
    void *machine_code = NULL;
    size_t size = 0;
    HONE_CHECK(HONE_CUDA(cuLinkCreate, 0, NULL, NULL, &linker));
    hone_status *status = HONE_CUDA(cuLinkAddData, linker, HONE_CU_LINK_PTX, code->compiled.data,
                                    code->compiled.size, code->kernel->entry, 0, NULL, NULL);
    if (!status)
        status = HONE_CUDA(cuLinkComplete, linker, &machine_code, &size);
    if (!status)
        hone_text_append(&code->linked, machine_code, size);
    hone_cuda_driver.cuLinkDestroy(linker);
    return status ? status : hone_text_status(&code->linked);
}

// Loading PTX would compile it as well, but on one thread, and into a cache that is small or switched off.
static hone_status *link_code(const compilation *job, hone_cuda_code *code) {
    const uint64_t name[] = {hone_hash(code->compiled.data, code->compiled.size, hone_cuda_driver.version),
                             code->key[1]};
    if (hone_cuda_cache_read(job->settings->cache_folder, "kernels", name, &code->linked))
        return hone_text_status(&code->linked);
    HONE_CHECK(hone_cuda_enter(job->device));
    hone_status *status = run_linker(code);
    hone_cuda_leave();
    if (status)
        return hone_annotate(status, "the driver compiling layer '%s'", code->kernel->step->name);
    hone_cuda_cache_write(job->settings->cache_folder, "kernels", name,
                          (hone_bytes){code->linked.data, code->linked.size});
    return NULL;
}

static void compile_task(void *argument, int task, int worker) {
    (void)worker;
    compilation *job = argument;
    pthread_mutex_lock(&job->lock);
    const bool abandoned = job->failure != NULL;
    pthread_mutex_unlock(&job->lock);
    if (abandoned)
        return;

    hone_cuda_code *code = job->missing[task];
    hone_status *status = code->compiled.size == 0 ? compile_code(job, code) : NULL;
    if (!status && needs_linking(job->device, code))
        status = link_code(job, code);
    pthread_mutex_lock(&job->lock);
    if (job->failure)
        hone_status_free(status);
    else
        job->failure = status;
    hone_progress(&job->settings->listener, "compiling kernels", ++job->done, job->count);
    pthread_mutex_unlock(&job->lock);
}

// One toolchain compiles them all, so it must suit the kernel with the newest instructions.
static hone_status *choose_toolchain(compilation *job) {
    const hone_cuda_kernel *newest = job->missing[0]->kernel;
    for (int i = 1; i < job->count; i++) {
        if (job->missing[i]->kernel->novelty.version > newest->novelty.version)
            newest = job->missing[i]->kernel;
    }
    hone_status *failure = hone_cuda_choose_toolchain(job->device, newest->novelty.version, &job->toolchain);
    if (hone_status_code(failure) != HONE_UNAVAILABLE || newest->novelty.version == 0)
        return failure;
    return hone_annotate(failure, "layer '%s' uses %s", newest->step->name, newest->novelty.name);
}

hone_status *hone_cuda_library_compile(hone_cuda_library *library, const hone_backend_settings *settings,
                                       hone_threads *threads) {
    compilation job = {.settings = settings, .device = library->device, .lock = PTHREAD_MUTEX_INITIALIZER};
    job.missing = HONE_NEW_ARRAY(&library->arena, hone_cuda_code *, library->count);
    if (!job.missing)
        return hone_out_of_memory();
    bool needs_nvrtc = false;
    for (int i = 0; i < library->count; i++) {
        hone_cuda_code *code = library->codes[i];
        if (code->kernel && (code->compiled.size == 0 || needs_linking(job.device, code))) {
            job.missing[job.count++] = code;
            needs_nvrtc |= code->compiled.size == 0;
        }
    }
    if (job.count == 0)
        return NULL;
    if (needs_nvrtc)
        HONE_CHECK(choose_toolchain(&job));
    HONE_CHECK(hone_run_compilers(threads, compile_task, &job, job.count, &settings->listener));
    return job.failure;
}

hone_status *hone_cuda_code_load(hone_cuda_code *code) {
    if (code->module)
        return NULL;
    const hone_cuda_kernel *kernel = code->kernel;
    const hone_text *image = code->linked.size > 0 ? &code->linked : &code->compiled;
    HONE_TRY(HONE_CUDA(cuModuleLoadData, &code->module, image->data),
             "loading the kernel for layer '%s' (for a driver older than the NVRTC that compiled it, build "
             "with HONE_OLDEST_DRIVER set)",
             kernel->step->name);
    hone_text_release(&code->linked);
    HONE_CHECK(HONE_CUDA(cuModuleGetFunction, &code->function, code->module, kernel->entry));

    // Two kernels share an SM only if they split its memory between cache and shared alike. It is a hint,
    // which older GPUs have no use for, and -1 leaves it to the driver.
    hone_cuda_driver.cuFuncSetAttribute(code->function, HONE_CU_FUNCTION_SHARED_CARVEOUT,
                                        kernel->wants_cache ? -1 : 100);
    if (kernel->shared_bytes > 0)
        HONE_CHECK(HONE_CUDA(cuFuncSetAttribute, code->function, HONE_CU_FUNCTION_MAX_DYNAMIC_SHARED,
                             kernel->shared_bytes));
    return NULL;
}

void hone_cuda_library_save(const hone_cuda_library *library, hone_text *out) {
    for (int i = 0; i < library->count; i++) {
        const hone_cuda_code *code = library->codes[i];
        if (!code->kernel)
            continue;
        const saved_header header = {{code->key[0], code->key[1]}, code->compiled.size};
        hone_text_append(out, &header, sizeof header);
        hone_text_append(out, code->compiled.data, code->compiled.size);
    }
}

hone_status *hone_cuda_library_restore(hone_cuda_library *library, hone_bytes saved) {
    const char *bytes = saved.data;
    saved_header header;
    for (size_t at = 0; saved.size - at >= sizeof header; at += header.size) {
        memcpy(&header, bytes + at, sizeof header);
        at += sizeof header;
        if (header.size > saved.size - at)
            break; // what is missing is compiled again
        hone_cuda_code *code;
        HONE_CHECK(find_or_add(library, header.key, &code));
        if (code->compiled.size == 0)
            hone_text_append(&code->compiled, bytes + at, header.size);
        HONE_CHECK(hone_text_status(&code->compiled));
    }
    return NULL;
}

void hone_cuda_library_release(hone_cuda_library *library) {
    for (int i = 0; i < library->count; i++) {
        if (library->codes[i]->module)
            hone_cuda_driver.cuModuleUnload(library->codes[i]->module);
        hone_text_release(&library->codes[i]->compiled);
        hone_text_release(&library->codes[i]->linked);
    }
    hone_arena_release(&library->arena);
}

// Compiles a kernel with NVRTC.
#include "cuda/nvrtc.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "cuda/embedded.h"

enum {
    INVALID_OPTION = 5,
    CUDA_11 = 1100,
    FIRST_WITH_MINIMAL = 1204
};

static hone_status *fetch(void *program, int (*size_of)(void *, size_t *), int (*copy)(void *, char *),
                          hone_text *out) {
    size_t size = 0;
    size_of(program, &size);
    char *bytes = hone_allocate(size, 1);
    if (!bytes)
        return hone_out_of_memory();
    copy(program, bytes);
    hone_text_append(out, bytes, size);
    hone_free(bytes);
    return hone_text_status(out);
}

// The newest PTX that a driver for this version of CUDA reads, as 74 for 7.4.
static int ptx_version_of(int version) {
    if (version < 1100)
        return 65;
    const bool lags = version >= 1206 && version < 1300; // 12.6 brought no new PTX
    return (version / 100 - 4) * 10 + version % 100 - lags;
}

// Rewrites the number after a directive, with one that is no longer.
static void mark(hone_text *ptx, const char *directive, const char *number) {
    char *place = ptx->size > 0 ? strstr(ptx->data, directive) : NULL;
    if (!place)
        return;
    place += strlen(directive);
    const size_t room = strspn(place, "0123456789.");
    const size_t length = strlen(number);
    for (size_t i = 0; i < room && length <= room; i++)
        place[i] = (char)(i < length ? number[i] : ' ');
}

// NVRTC 10 for x86 lacks the Jetsons. It compiles for the desktop GPU before each, and passes the kernels'
// inline assembly through.
static int compiled_for(const hone_toolchain *toolchain) {
    const int architecture = toolchain->architecture;
    if (toolchain->nvrtc->version >= CUDA_11)
        return architecture;
    return architecture == 72                         ? 70
           : architecture == 53 || architecture == 62 ? architecture - 1
                                                      : architecture;
}

// A driver refuses PTX that is marked as newer than itself. The kernels use only what HONE_CUDA_VERSION
// allows, so the mark can be lowered.
static void mark_for_driver(const hone_toolchain *toolchain, hone_text *ptx) {
    char number[32];
    const int version = ptx_version_of(toolchain->features);
    snprintf(number, sizeof number, "%d.%d", version / 10, version % 10);
    if (toolchain->features < toolchain->nvrtc->version)
        mark(ptx, "\n.version ", number);
    snprintf(number, sizeof number, "%d", toolchain->architecture);
    mark(ptx, "\n.target sm_", number);
}

static int run_compiler(const hone_toolchain *toolchain, void *program) {
    // Hopper's own instructions need the "a" target.
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d%s", toolchain->ptx ? "compute" : "sm",
             compiled_for(toolchain), toolchain->architecture == 90 ? "a" : "");
    char features[40];
    snprintf(features, sizeof features, "-DHONE_CUDA_VERSION=%d", toolchain->features);

    const int version = toolchain->nvrtc->version;
    const char *options[6] = {target, features, "--device-as-default-execution-space",
                              version >= CUDA_11 ? "--std=c++17" : "--std=c++14"};
    int count = 4;
    if (!toolchain->ptx)
        options[count++] = "--ptxas-options=-v";
    if (version >= FIRST_WITH_MINIMAL)
        options[count++] = "--minimal";
    return toolchain->nvrtc->compile(program, count, options);
}

hone_status *hone_nvrtc_compile(const hone_toolchain *toolchain, const char *source, hone_text *code,
                                hone_text *log) {
    const hone_nvrtc *nvrtc = toolchain->nvrtc;
    void *program = NULL;
    int result = nvrtc->create(&program, source, "hone.cu", hone_cuda_file_count, hone_cuda_file_texts,
                               hone_cuda_file_names);
    if (result != 0)
        return hone_error(HONE_DEVICE_ERROR, "NVRTC did not start: %s", nvrtc->explain(result));
    result = run_compiler(toolchain, program);

    const int major = nvrtc->version / 100;
    const int minor = nvrtc->version % 100;
    hone_status *status = fetch(program, nvrtc->log_size, nvrtc->log, log);
    if (!status && result == INVALID_OPTION)
        status = hone_error(HONE_UNSUPPORTED,
                            "NVRTC %d.%d cannot compile for sm_%d; set HONE_NVRTC to one that can", major,
                            minor, toolchain->architecture);
    // The assembler's notes may come before its error.
    const char *error = log->size ? strstr(log->data, "ptxas error") : NULL;
    if (!status && result != 0)
        status = hone_error(HONE_DEVICE_ERROR, "NVRTC %d.%d could not compile for sm_%d: %.600s", major,
                            minor, toolchain->architecture,
                            error       ? error
                            : log->size ? log->data
                                        : nvrtc->explain(result));
    if (!status)
        status = toolchain->ptx ? fetch(program, nvrtc->ptx_size, nvrtc->ptx, code)
                                : fetch(program, nvrtc->cubin_size, nvrtc->cubin, code);
    if (!status && toolchain->ptx)
        mark_for_driver(toolchain, code);
    nvrtc->destroy(&program);
    return status;
}

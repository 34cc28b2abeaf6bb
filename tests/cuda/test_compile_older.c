// Compiles one of each kind of kernel for the Jetsons, with the NVRTC of their day and with newer ones, and
// has an old assembler check the PTX as their drivers would. `make cross-test` supplies those tools.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/threads.h"
#include "cuda/backend.h"
#include "cuda/embedded.h"
#include "cuda/kernel.h"
#include "support/gpu_suite.h"

enum {
    SKIPPED = 77,
    MAX_SAMPLES = 256
};

typedef struct target {
    const char *name;
    const char *family; // whose forced tilings it takes
    int major;          // of NVRTC; 0 for the newest
    int driver;
    bool only_products; // the other kernels are the same as for another target
} target;

// One source for each kind of kernel.
typedef struct samples {
    const target *target;
    hone_toolchain toolchain;
    hone_arena arena;
    const char *kinds[MAX_SAMPLES];
    const char *sources[MAX_SAMPLES];
    bool failed[MAX_SAMPLES];
    int count;
} samples;

static char folder[64];

// The shared cases have none, since the reference would need its library.
static const tiling_case plugin_case = {
    .graph = "input %x f32[64]\n"
             "%y = Plugin(%x, i64[1]{64}, i64[1]{64}) op=\"Copy\" types=[1] block=64 source=\""
             "__device__ void run(const Node &node) {"
             "    node.output0.data[thread_index()] = node.input0.data[thread_index()];"
             "}\"\n"
             "output %y\n",
    .precision = HONE_PRECISION_FP16};

static void succeed(hone_status *status) {
    if (status)
        fail_msg("%s", hone_status_message(status));
}

static bool has_kind(const samples *self, const char *start, size_t length) {
    for (int i = 0; i < self->count; i++) {
        if (strncmp(self->kinds[i], start, length) == 0)
            return true;
    }
    return false;
}

static void keep(samples *self, const char *kind, const char *source) {
    assert_in_range(self->count, 0, MAX_SAMPLES - 1);
    self->kinds[self->count] = kind;
    self->sources[self->count++] = source;
}

static void keep_if_new(samples *self, const hone_cuda_kernel *kernel) {
    const hone_step *step = kernel->step;
    if (self->target->only_products && !kernel->family && step->kind != HONE_STEP_ATTENTION)
        return;
    const hone_buffer *input = step->conv.input.buffer;
    const char *kind =
        hone_arena_format(&self->arena, "%s.cu: step kind %d over %s, tiling kind %d%s", kernel->entry,
                          step->kind, input ? hone_type_name(input->type) : "any type", kernel->tiling.kind,
                          kernel->tiling.sparse ? ", sparse" : "");
    if (!has_kind(self, kind, strlen(kind) + 1))
        keep(self, kind, kernel->source);
}

static void collect(samples *self, const tiling_case *test) {
    hone_device *opaque = NULL;
    hone_device_info info;
    hone_graph *graph = NULL;
    hone_plan *plan = NULL;
    succeed(hone_cuda_backend.open(&(hone_backend_settings){.target = self->target->name}, &opaque, &info));
    succeed(test_parse_graph(test->graph, 1, &graph));
    succeed(hone_plan_create(
        graph, &(hone_plan_options){.target = info.planning, .precision = test->precision}, &plan));
    const hone_cuda_device *device = (const hone_cuda_device *)opaque;
    for (int i = 0; i < plan->step_count; i++) {
        const hone_step *step = plan->steps[i];
        hone_candidate chosen = {0};
        if (test->tiling)
            succeed(hone_tiling_parse(test->tiling, &chosen.tiling));
        if (step->kind == HONE_STEP_CONV && !hone_tiling_fits(device, step, &chosen.tiling))
            hone_tiling_shortlist(device, step, &chosen, 1);
        hone_cuda_kernel kernel;
        succeed(hone_cuda_generate(device, plan, step, step->kind == HONE_STEP_CONV ? &chosen.tiling : NULL,
                                   &self->arena, &kernel));
        keep_if_new(self, &kernel);
    }
    hone_plan_free(plan);
    hone_graph_free(graph);
    hone_cuda_backend.close(opaque);
}

static hone_status *assemble(const samples *self, int sample, const hone_text *ptx) {
    char path[96];
    snprintf(path, sizeof path, "%s/%d.ptx", folder, sample);
    HONE_CHECK(hone_file_replace(path, &(hone_bytes){ptx->data, strlen(ptx->data)}, 1, false));
    const char *words[] = {
        getenv("HONE_TEST_PTXAS"), "-O0", "-arch", self->target->name, path, "-o", "/dev/null", NULL};
    pid_t child;
    int outcome = -1;
    if (words[0] && posix_spawn(&child, words[0], NULL, NULL, (char *const *)words, environ) == 0)
        waitpid(child, &outcome, 0);
    return outcome == 0 ? NULL : hone_error(HONE_INTERNAL, "the assembler refused it");
}

static void compile_task(void *argument, int sample, int worker) {
    (void)worker;
    samples *self = argument;
    char marks[64];
    snprintf(marks, sizeof marks, ".version %s\n.target %s\n", self->target->driver == 1002 ? "6.5" : "7.4",
             self->target->name);
    hone_text ptx = {0};
    hone_text log = {0};
    hone_status *status = hone_nvrtc_compile(&self->toolchain, self->sources[sample], &ptx, &log);
    if (!status && !strstr(ptx.data, marks))
        status = hone_error(HONE_INTERNAL, "its PTX is not marked for the driver");
    if (!status)
        status = assemble(self, sample, &ptx);
    if (status)
        fprintf(stderr, "FAILED %s: %s\n", self->kinds[sample], hone_status_message(status));
    self->failed[sample] = status != NULL;
    hone_status_free(status);
    hone_text_release(&ptx);
    hone_text_release(&log);
}

// A new kernel that no case reaches would go unchecked.
static void expect_every_file(const samples *self) {
    for (int i = 0; i < hone_cuda_file_count; i++) {
        const char *name = hone_cuda_file_names[i];
        const bool only_hopper = strstr(name, "hopper") || strcmp(name, "gate.cu") == 0;
        const bool own_test = only_hopper || strstr(name, "conv_") || strstr(name, "attention_");
        if (!own_test && strcmp(strrchr(name, '.'), ".cu") == 0 && !has_kind(self, name, strlen(name)))
            fail_msg("no case uses %s", name);
    }
}

static const hone_nvrtc *find_nvrtc(int major) {
    const hone_nvrtc *nvrtc = NULL;
    for (int tried = major ? major : HONE_NVRTC_NEWEST_MAJOR; !nvrtc && tried >= (major ? major : 12);
         tried--)
        succeed(hone_nvrtc_find(tried, &nvrtc));
    return nvrtc;
}

static void kernels_compile(void **state) {
    const target *chosen = *state;
    samples self = {.target = chosen};
    self.toolchain = (hone_toolchain){.nvrtc = find_nvrtc(chosen->major),
                                      .architecture = (int)strtol(chosen->name + strlen("sm_"), NULL, 10),
                                      .ptx = true,
                                      .features = chosen->driver};
    if (!self.toolchain.nvrtc && chosen->major == 10) {
        print_message("NVRTC 10.2 is not installed, which takes micromamba\n");
        skip();
    }
    assert_non_null(self.toolchain.nvrtc);
    for (int i = 0; i < family_case_count; i++) {
        if (strcmp(family_cases[i].family, chosen->family) == 0)
            collect(&self, &family_cases[i].forced);
    }
    for (int i = 0; i < backend_case_count; i++)
        collect(&self, &(tiling_case){.graph = backend_cases[i].graph, .precision = HONE_PRECISION_FP16});
    if (!chosen->only_products) {
        collect(&self, &plugin_case);
        keep(&self, "frame.cu", "#include \"frame.cu\"\n"); // a stream's kernel is no step of a plan
        expect_every_file(&self);
    }

    hone_threads *threads = NULL;
    succeed(hone_threads_create(0, &threads));
    hone_threads_run(threads, compile_task, &self, self.count);
    hone_threads_free(threads);
    hone_arena_release(&self.arena);
    print_message("%d kinds of kernel\n", self.count);
    for (int i = 0; i < self.count; i++)
        assert_false(self.failed[i]);
}

int main(void) {
    if (!getenv("HONE_TEST_PTXAS")) {
        printf("skipped: make cross-test runs this, with the old compilers\n");
        return SKIPPED;
    }
    static target targets[] = {
        {"sm_53", "sm_53", 10, 1002, false}, {"sm_72", "sm_72", 10, 1002, true},
        {"sm_75", "sm_75", 10, 1002, true},  {"sm_72", "sm_72", 11, 1002, true},
        {"sm_87", "sm_86", 11, 1104, false}, {"sm_87", "sm_86", 0, 1104, false},
    };
    const struct CMUnitTest tests[] = {
        {"Nano with NVRTC 10", kernels_compile, NULL, NULL, &targets[0]},
        {"Xavier with NVRTC 10", kernels_compile, NULL, NULL, &targets[1]},
        {"T4 with NVRTC 10", kernels_compile, NULL, NULL, &targets[2]},
        {"Xavier with NVRTC 11", kernels_compile, NULL, NULL, &targets[3]},
        {"Orin with NVRTC 11", kernels_compile, NULL, NULL, &targets[4]},
        {"Orin with the newest NVRTC", kernels_compile, NULL, NULL, &targets[5]},
    };
    scratch_folder_make(folder);
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    scratch_folder_remove(folder);
    return failures != 0;
}

// Everything that needs a GPU: every kernel against the reference, the ways to run, and the tuner.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "cuda/program.h"
#include "support/gpu_fixture.h"
#include "support/gpu_suite.h"
#include "support/harness.h"

enum {
    SKIPPED = 77,
    ALL_FLOATS = FIXTURE_IMAGE * FIXTURE_MAX_BATCH,
    CONTEXTS = 4
};

static gpu_suite suite;
static gpu_fixture fixture;
static float input[ALL_FLOATS];
static float wanted[ALL_FLOATS]; // from a plain run, which the shared cases check against the reference

static void succeed(hone_status *status) {
    if (status)
        fail_msg("%s", hone_status_message(status));
}

static void every_tiling_matches_the_reference(void **state) {
    (void)state;
    assert_int_equal(gpu_suite_run(&suite, GPU_TILINGS), 0);
}

static void shared_cases_match_in_fp16(void **state) {
    (void)state;
    assert_int_equal(gpu_suite_run(&suite, GPU_SHARED_CASES_FP16), 0);
}

static void shared_cases_match_in_fp32(void **state) {
    (void)state;
    assert_int_equal(gpu_suite_run(&suite, GPU_SHARED_CASES_FP32), 0);
}

static void random_graphs_match(void **state) {
    (void)state;
    assert_int_equal(gpu_suite_run(&suite, GPU_RANDOM_GRAPHS), 0);
}

static void other_types_match(void **state) {
    (void)state;
    assert_int_equal(
        gpu_suite_run(&suite, GPU_SHARED_CASES_BF16) + gpu_suite_run(&suite, GPU_SHARED_CASES_TF32), 0);
}

static hone_status *run_on_host(hone_runner *runner, int64_t batch, float *output) {
    const hone_binding from = {input, HONE_MEMORY_HOST};
    const hone_binding to = {output, HONE_MEMORY_HOST};
    return hone_cuda_backend.run(runner, &(hone_run){.symbols = &batch, .inputs = &from, .outputs = &to});
}

static int open_runner(void **state) {
    succeed(gpu_fixture_open(&fixture, (hone_backend_settings){.cache_folder = suite.cache_folder},
                             (hone_bytes){0}));
    succeed(hone_cuda_backend.create_runner(fixture.program, (hone_runner **)state));
    test_fill_noise(input, HONE_F32, ALL_FLOATS, 1, 7);
    succeed(run_on_host(*state, FIXTURE_MAX_BATCH, wanted));
    succeed(hone_cuda_enter((hone_cuda_device *)fixture.device));
    return 0;
}

static int close_runner(void **state) {
    hone_cuda_leave();
    hone_cuda_backend.free_runner(*state);
    gpu_fixture_close(&fixture);
    return 0;
}

static void more_shapes_than_graphs_are_kept(void **state) {
    static float output[ALL_FLOATS];
    for (int round = 0; round < 3 * FIXTURE_MAX_BATCH; round++) {
        const int batch = round * 5 % FIXTURE_MAX_BATCH + 1;
        memset(output, 0, sizeof output);
        succeed(run_on_host(*state, batch, output));
        assert_memory_equal(output, wanted, sizeof(float) * FIXTURE_IMAGE * batch);
    }
}

// The caller's side of a run on device memory: a stream, the input, and room for two outputs.
typedef struct caller {
    void *stream;
    hone_cuda_address memory;
} caller;

static caller caller_open(void) {
    caller self;
    succeed(HONE_CUDA(cuStreamCreate, &self.stream, HONE_CU_STREAM_NON_BLOCKING));
    succeed(hone_cuda_allocate(&self.memory, 4 * sizeof input, "a test"));
    succeed(HONE_CUDA(cuMemsetD8Async, self.memory, 0, 4 * sizeof input, self.stream));
    succeed(HONE_CUDA(cuMemcpyHtoDAsync, self.memory, input, sizeof input, self.stream));
    return self;
}

// Tensor 0 is the input, and 1 and 2 are outputs. The odd offset leaves only a float's alignment.
static hone_cuda_address image_at(const caller *self, int tensor, int image) {
    return self->memory + tensor * (sizeof input + sizeof(float)) + sizeof(float) * FIXTURE_IMAGE * image;
}

static void caller_enqueue(const caller *self, hone_runner *runner, int tensor, int image) {
    const int64_t batch = 1;
    // NOLINTBEGIN(performance-no-int-to-ptr): callers hold device addresses as pointers
    const hone_binding from = {(void *)image_at(self, 0, image), HONE_MEMORY_DEVICE};
    const hone_binding to = {(void *)image_at(self, tensor, image), HONE_MEMORY_DEVICE};
    // NOLINTEND(performance-no-int-to-ptr)
    succeed(hone_cuda_backend.run(
        runner,
        &(hone_run){
            .symbols = &batch, .inputs = &from, .outputs = &to, .enqueue = true, .stream = self->stream}));
}

static void caller_expect(const caller *self, int tensor, int image) {
    float output[FIXTURE_IMAGE];
    succeed(HONE_CUDA(cuMemcpyDtoHAsync, output, image_at(self, tensor, image), sizeof output, self->stream));
    succeed(HONE_CUDA(cuStreamSynchronize, self->stream));
    assert_memory_equal(output, wanted + (size_t)image * FIXTURE_IMAGE, sizeof output);
}

static void caller_close(caller *self) {
    hone_cuda_free(&self->memory);
    hone_cuda_driver.cuStreamDestroy(self->stream);
}

static void addresses_change_between_enqueued_runs(void **state) {
    caller self = caller_open();
    for (int image = 0; image < 6; image++)
        caller_enqueue(&self, *state, 1 + image % 2, image);
    for (int image = 0; image < 6; image++)
        caller_expect(&self, 1 + image % 2, image);
    caller_close(&self);
}

static void a_run_can_be_captured_into_the_callers_graph(void **state) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*begin_capture)(void *stream, int mode) = NULL;
    int (*end_capture)(void *stream, void **graph) = NULL;
    *(void **)&begin_capture = dlsym(driver, "cuStreamBeginCapture_v2");
    *(void **)&end_capture = dlsym(driver, "cuStreamEndCapture");

    caller self = caller_open();
    void *graph = NULL;
    void *executable = NULL;
    assert_int_equal(begin_capture(self.stream, 0), 0);
    caller_enqueue(&self, *state, 1, 3);
    caller_enqueue(&self, *state, 2, 4);
    assert_int_equal(end_capture(self.stream, &graph), 0);
    succeed(HONE_CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0));
    succeed(HONE_CUDA(cuGraphLaunch, executable, self.stream));
    caller_expect(&self, 1, 3);
    caller_expect(&self, 2, 4);
    hone_cuda_driver.cuGraphExecDestroy(executable);
    hone_cuda_driver.cuGraphDestroy(graph);
    caller_close(&self);
    dlclose(driver);
}

// Any GPU can use pinned memory, so each can be tested as if it were a Jetson's.
static void a_gpu_that_shares_memory_uses_tensors_in_place(void **state) {
    (void)state;
    ((hone_cuda_program *)fixture.program)->shaped_for.shares_memory = true;
    hone_runner *runner = NULL;
    float *pinned = NULL;
    static float pageable[ALL_FLOATS];
    succeed(hone_cuda_backend.create_runner(fixture.program, &runner));
    succeed(HONE_CUDA(cuMemAllocHost, (void **)&pinned, 2 * sizeof input));
    float *const places[][2] = {{pinned, pinned + ALL_FLOATS},
                                {pinned, pageable},
                                {pageable, pinned},
                                {pinned, pinned},
                                {pageable, pageable}};
    for (int i = 0; i < 2 * HONE_COUNT(places); i++) {
        const int64_t batch = FIXTURE_MAX_BATCH;
        const hone_binding from = {places[i / 2][0], HONE_MEMORY_HOST};
        const hone_binding to = {places[i / 2][1], HONE_MEMORY_HOST};
        const hone_run run = {.symbols = &batch, .inputs = &from, .outputs = &to, .deferred = i % 2};
        memset(to.data, 0, sizeof input);
        memcpy(from.data, input, sizeof input);
        succeed(hone_cuda_backend.run(runner, &run));
        if (run.deferred)
            succeed(hone_cuda_backend.finish(runner, &run));
        assert_memory_equal(to.data, wanted, sizeof wanted);
    }
    hone_cuda_driver.cuMemFreeHost(pinned);
    hone_cuda_backend.free_runner(runner);
}

static void context_task(void *argument, int task, int worker) {
    (void)worker;
    static float outputs[CONTEXTS][ALL_FLOATS];
    hone_runner *runner = NULL;
    hone_status *status = hone_cuda_backend.create_runner(fixture.program, &runner);
    bool right = true;
    for (int round = 0; round < 50 && !status; round++) {
        status = run_on_host(runner, task + 2, outputs[task]);
        right &= memcmp((const char *)outputs[task], (const char *)wanted,
                        sizeof(float) * FIXTURE_IMAGE * (task + 2)) == 0;
    }
    ((bool *)argument)[task] = right && !status;
    hone_status_free(status);
    hone_cuda_backend.free_runner(runner);
}

static void runners_on_several_threads_share_a_program(void **state) {
    (void)state;
    hone_threads *threads = NULL;
    bool right[CONTEXTS] = {0};
    succeed(hone_threads_create(CONTEXTS, &threads));
    hone_threads_run(threads, context_task, right, CONTEXTS);
    hone_threads_free(threads);
    for (int i = 0; i < CONTEXTS; i++)
        assert_true(right[i]);
}

static void expect_timings(hone_backend_settings settings, int timings) {
    gpu_fixture tuned;
    settings.tune = true;
    succeed(gpu_fixture_open(&tuned, settings, (hone_bytes){0}));
    assert_int_equal(tuned.timings, timings);
    assert_true(gpu_fixture_says(&tuned, "the fastest of"));
    gpu_fixture_close(&tuned);
}

static void timings_are_kept_in_the_cache_and_the_tuning_file(void **state) {
    (void)state;
    char folder[64];
    char file[96];
    scratch_folder_make(folder);
    snprintf(file, sizeof file, "%s/tuning.txt", folder);
    expect_timings((hone_backend_settings){.cache_folder = folder}, 2);
    expect_timings((hone_backend_settings){.cache_folder = folder, .tuning_file = file}, 0);
    expect_timings((hone_backend_settings){.tuning_file = file}, 0);
    scratch_folder_remove(folder);
}

static void count_rehearsed(void *user, const char *stage, int done, int total) {
    (void)done;
    (void)total;
    *(int *)user += strcmp(stage, "timing the network") == 0;
}

// It has two lanes, twin layers, and a convolution behind a sort, which cannot be tried in place.
static void a_network_tuned_as_a_whole_is_right(void **state) {
    (void)state;
    static const test_case network = {"tuned-as-a-whole", "symbol s0 \"batch\" 1..1..2\n"
                                                          "input %x f32[s0,16,4,6]\n"
                                                          "input %t f32[1,8,2,9]\n"
                                                          "const %u f32[16,16,1,1] @0\n"
                                                          "const %v f32[16,16,1,1] @0\n"
                                                          "const %w f32[8,8,3,3] @0\n"
                                                          "%a = Conv(%x, %u)\n"
                                                          "%b = Relu(%a)\n"
                                                          "%c = Conv(%b, %v)\n"
                                                          "%y = Relu(%c)\n"
                                                          "%best, %where = TopK(%t, i64[1]{4})\n"
                                                          "%z = Conv(%best, %w) pads=[1,1,1,1]\n"
                                                          "output %y\n"
                                                          "output %z\n"};
    int rehearsed = 0;
    test_setup setup = {
        .backend = &hone_cuda_backend,
        .settings = {.tune = true, .listener = {.progress = count_rehearsed, .progress_user = &rehearsed}},
        .precision = HONE_PRECISION_FP16};
    succeed(hone_cuda_backend.open(&setup.settings, &setup.device, &setup.info));
    succeed(test_run_case(&setup, &network));
    assert_int_equal(rehearsed, hone_cuda_starts_early((const hone_cuda_device *)setup.device) ? 2 : 0);
    hone_cuda_backend.close(setup.device);
}

int main(void) {
    int count = 0;
    hone_status *missing = hone_cuda_backend.count_devices(&count);
    if (missing || count == 0) {
        printf("skipped: %s\n", missing ? hone_status_message(missing) : "there is no GPU");
        hone_status_free(missing);
        return SKIPPED;
    }
    char folder[64];
    scratch_folder_make(folder);
    suite.cache_folder = getenv("HONE_TEST_CACHE") ? getenv("HONE_TEST_CACHE") : folder;

    // This fixture keeps the GPU's context alive, which would otherwise be made again for each job.
    gpu_fixture keeper;
    hone_status_free(gpu_fixture_open(&keeper, (hone_backend_settings){.cache_folder = suite.cache_folder},
                                      (hone_bytes){0}));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_cases_match_in_fp32),
        cmocka_unit_test(every_tiling_matches_the_reference),
        cmocka_unit_test(shared_cases_match_in_fp16),
        cmocka_unit_test(random_graphs_match),
        cmocka_unit_test(other_types_match),
        cmocka_unit_test_setup_teardown(more_shapes_than_graphs_are_kept, open_runner, close_runner),
        cmocka_unit_test_setup_teardown(addresses_change_between_enqueued_runs, open_runner, close_runner),
        cmocka_unit_test_setup_teardown(a_run_can_be_captured_into_the_callers_graph, open_runner,
                                        close_runner),
        cmocka_unit_test_setup_teardown(runners_on_several_threads_share_a_program, open_runner,
                                        close_runner),
        cmocka_unit_test_setup_teardown(a_gpu_that_shares_memory_uses_tensors_in_place, open_runner,
                                        close_runner),
        cmocka_unit_test(timings_are_kept_in_the_cache_and_the_tuning_file),
        cmocka_unit_test(a_network_tuned_as_a_whole_is_right),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gpu_fixture_close(&keeper);
    scratch_folder_remove(folder);
    return failures != 0;
}

// Writing ONNX: the public call, external data, and each allocation and write failing in turn.
// tests/cli/test_simplify.py compares the results with ONNX Runtime.
#include "engine/sample.h"
#include "graph/element.h"
#include "onnx/reader.h"
#include "onnx/write.h"
#include "support/harness.h"

static const char weighty_graph[] = "symbol s0 \"batch\" 1..1..8\n"
                                    "input %x f32[s0,20]\n"
                                    "const %first f32[20,30] @0\n"
                                    "const %second f32[30,50] @0\n"
                                    "%hidden = MatMul(%x, %first)\n"
                                    "%active = Silu(%hidden)\n"
                                    "%y = MatMul(%active, %second)\n"
                                    "%z = ConstantOfShape(i64[1]{(s0+1)/2}, f32[1]{3})\n"
                                    "output %y, %z\n";

static hone_status *write_graph(const hone_graph *graph, const char *path, size_t most_bytes) {
    hone_arena arena = {0};
    hone_encoded_model model;
    hone_status *failure =
        hone_onnx_encode(graph, path, &(hone_encode_options){.most_bytes = most_bytes}, &arena, &model);
    if (!failure)
        failure = hone_files_replace(model.files, model.file_count, true);
    hone_arena_release(&arena);
    return failure;
}

static bool holds(const char *path, const char *text) {
    hone_bytes file;
    ok(hone_file_map(path, &file));
    bool same = file.size == strlen(text) && memcmp(file.data, text, file.size) == 0;
    hone_file_unmap(&file);
    return same;
}

static void the_changes_count_nodes_by_operator(void **state) {
    (void)state;
    hone_changes *changes = NULL;
    ok(hone_model_simplify(SAMPLE_MODEL, scratch("out.onnx").text, NULL, &changes));
    assert_int_equal(hone_changes_count(changes), 4);
    assert_string_equal(hone_changes_operator(changes, 1), "Conv");
    assert_int_equal(hone_changes_before(changes, 1), 1);
    assert_int_equal(hone_changes_after(changes, 1), 1);
    assert_null(hone_changes_operator(changes, 4));
    hone_changes_free(changes);

    static sample_data data;
    hone_options *options = sample_options();
    hone_engine *engine = NULL;
    ok(hone_engine_build(scratch("out.onnx").text, options, &engine));
    expect_sample_runs(engine, &data);
    hone_engine_free(engine);

    ok(hone_options_set(options, "precision", "fp16"));
    refused(hone_model_simplify(SAMPLE_MODEL, scratch("no").text, options, &changes), HONE_INVALID_ARGUMENT,
            "no precision");
    assert_null(changes);
    refused(hone_model_simplify(SAMPLE_MODEL, NULL, NULL, NULL), HONE_INVALID_ARGUMENT, "NULL");
    hone_options_free(options);
}

static void weights_past_the_limit_go_to_a_second_file(void **state) {
    (void)state;
    hone_graph *graph = NULL;
    hone_graph *again = NULL;
    ok(test_parse_graph(weighty_graph, 1, &graph));
    ok(write_graph(graph, scratch("out.onnx").text, 0));
    assert_int_equal(count_entries(scratch_folder), 1);
    ok(write_graph(graph, scratch("out.onnx").text, 4096));
    assert_int_equal(access(scratch("out.onnx.data").text, R_OK), 0);
    ok(hone_onnx_read(scratch("out.onnx").text, NULL, &again));
    static const char *const names[] = {"first", "second"};
    for (int i = 0; i < HONE_COUNT(names); i++) {
        const hone_value *weights = hone_graph_find(again, names[i]);
        assert_int_equal((uintptr_t)weights->data % 4096, 0);
        assert_memory_equal(weights->data, hone_graph_find(graph, names[i])->data,
                            (size_t)hone_value_elements(weights) * sizeof(float));
    }
    hone_graph_free(again);
    hone_graph_free(graph);
}

static void an_operator_with_no_standard_form_is_named(void **state) {
    (void)state;
    hone_graph *graph = NULL;
    ok(test_parse_graph("input %x u8[1,4,4,3]\n%y = Letterbox(%x) size=[2,2]\noutput %y\n", 1, &graph));
    refused(write_graph(graph, scratch("out.onnx").text, 0), HONE_UNSUPPORTED, "node 'y' (Letterbox)");
    hone_graph_free(graph);
}

typedef hone_status *file_writer(const void *subject, const char *path);

static hone_status *simplify_model(const void *model, const char *path) {
    return hone_model_simplify(model, path, NULL, NULL);
}

static hone_status *write_two_files(const void *graph, const char *path) {
    return write_graph(graph, path, 4096);
}

static hone_status *save_engine(const void *engine, const char *path) {
    return hone_engine_save(engine, path);
}

static void fail_each_allocation(file_writer *write_file, const void *subject) {
    long live = hone_live_allocations();
    for (long nth = 1;; nth++) {
        hone_fail_allocation(nth, false);
        hone_status *failure = write_file(subject, scratch("out").text);
        if (!hone_stop_failing()) {
            ok(failure);
            return;
        }
        // A failure to word a message that is then not needed does no harm.
        assert_true(!failure || hone_status_code(failure) == HONE_OUT_OF_MEMORY);
        hone_status_free(failure);
        assert_int_equal(hone_live_allocations(), live);
    }
}

static void each_allocation_can_fail(void **state) {
    (void)state;
    fail_each_allocation(simplify_model, SAMPLE_MODEL);
    hone_graph *graph = NULL;
    ok(test_parse_graph(weighty_graph, 1, &graph));
    fail_each_allocation(write_two_files, graph);
    hone_graph_free(graph);
}

// The folder holds "out" and "out.data". Returns how many of the failures left the second one replaced.
static int fail_each_write(file_writer *write_file, const void *subject) {
    int replaced = 0;
    for (long nth = 1;; nth++) {
        write_text(scratch("out").text, "earlier");
        write_text(scratch("out.data").text, "earlier");
        hone_fail_write(nth);
        hone_status *failure = write_file(subject, scratch("out").text);
        if (!hone_stop_failing_writes()) {
            ok(failure);
            assert_true(nth > 6);
            return replaced;
        }
        refused(failure, HONE_IO_ERROR, "No space left");
        assert_true(holds(scratch("out").text, "earlier"));
        assert_int_equal(count_entries(scratch_folder), 2);
        replaced += !holds(scratch("out.data").text, "earlier");
    }
}

static void each_write_can_fail(void **state) {
    (void)state;
    assert_int_equal(fail_each_write(simplify_model, SAMPLE_MODEL), 0);
    hone_engine *engine = sample_engine();
    assert_int_equal(fail_each_write(save_engine, engine), 0);
    hone_engine_free(engine);
    hone_graph *graph = NULL;
    ok(test_parse_graph(weighty_graph, 1, &graph));
    // Only the last rename comes after the weights are in place.
    assert_int_equal(fail_each_write(write_two_files, graph), 1);
    hone_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_changes_count_nodes_by_operator),
        SCRATCH_TEST(weights_past_the_limit_go_to_a_second_file),
        SCRATCH_TEST(an_operator_with_no_standard_form_is_named),
        SCRATCH_TEST(each_allocation_can_fail),
        SCRATCH_TEST(each_write_can_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

// Layers with a type of their own: the plans that they give, and samples through the C API.
#include "base/faults.h"
#include "build/layer_types.h"
#include "engine/sample.h"
#include "graph/text_form.h"
#include "support/harness.h"
#include "support/random_graph.h"

static const hone_target like_a_gpu = {
    .narrowest = HONE_F16, .lanes = HONE_MAX_LANES, .blocked_stem = true, .max_stride = 8};

// Through the text form, as an engine's graph goes.
static hone_plan *plan_with(hone_graph *graph, const hone_layer_choice *choices, hone_precision precision) {
    hone_text text = {0};
    hone_graph *copy = NULL;
    hone_plan *plan = NULL;
    ok(hone_layers_apply(graph, choices, graph));
    ok(hone_graph_verify(graph));
    ok(hone_graph_print(graph, &text, NULL));
    ok(hone_graph_parse((hone_bytes){text.data, text.size}, (hone_bytes){0}, &copy));
    ok(hone_plan_create(copy, &(hone_plan_options){.target = like_a_gpu, .precision = precision}, &plan));
    hone_text_release(&text);
    hone_graph_free(graph);
    return plan;
}

static void free_plan(hone_plan *plan) {
    hone_graph *graph = plan->graph;
    hone_plan_free(plan);
    hone_graph_free(graph);
}

static hone_plan *plan_chain(const char *rule, hone_precision precision) {
    static const char chain[] = "input %x f32[1,16,4,4]\n"
                                "const %w f32[16,16,1,1] @0\n"
                                "%a = Conv(%x, %w)\n"
                                "%b = Conv(%a, %w) name=\"/middle/Conv\"\n"
                                "%r = Relu(%b)\n"
                                "%y = Conv(%r, %w)\n"
                                "output %y\n";
    hone_arena arena = {0};
    hone_graph *graph = NULL;
    hone_layer_rule *rules = NULL;
    hone_layer_choice *choices = NULL;
    ok(test_parse_graph(chain, 1, &graph));
    ok(hone_layer_rules_add(&rules, &arena, rule));
    ok(hone_layers_choose(graph, rules, precision, &arena, &choices));
    hone_plan *plan = plan_with(graph, choices, precision);
    hone_arena_release(&arena);
    return plan;
}

static void a_map_converts_on_each_side_of_a_layer(void **state) {
    (void)state;
    static const hone_type types[] = {HONE_F16, HONE_F16, HONE_F32, HONE_F32, HONE_F16, HONE_F16};
    hone_plan *plan = plan_chain("/middle/*=fp32", HONE_PRECISION_FP16);
    assert_int_equal(plan->step_count, HONE_COUNT(types) + 1);
    for (int id = 0; id < HONE_COUNT(types); id++) {
        assert_int_equal(plan->steps[id]->kind, id % 2 ? HONE_STEP_CONV : HONE_STEP_MAP);
        assert_int_equal(plan->steps[id]->result.stores[0].target.buffer->type, types[id]);
    }
    assert_string_equal(plan->steps[3]->result.parts[0].value->name, "r");
    free_plan(plan);
}

static void an_fp32_layer_does_not_round_to_tf32(void **state) {
    (void)state;
    hone_plan *plan = plan_chain("b=fp32", HONE_PRECISION_TF32);
    int rounding = 0;
    for (int id = 0; id < plan->step_count; id++) {
        rounding += plan->steps[id]->conv.tf32;
        if (strcmp(plan->steps[id]->name, "/middle/Conv") == 0)
            assert_false(plan->steps[id]->conv.tf32);
    }
    assert_int_equal(rounding, 2);
    free_plan(plan);
}

// The planner's verifier checks that each step sees one type.
static void any_mix_of_types_can_be_planned(void **state) {
    (void)state;
    static const hone_type types[] = {HONE_NO_TYPE, HONE_F32, HONE_F16, HONE_BF16};
    for (uint64_t seed = 1; seed <= 60; seed++) {
        hone_text text = test_random_graph(seed);
        hone_graph *graph = NULL;
        ok(test_parse_graph(text.data, seed, &graph));
        hone_layer_choice *choices = hone_allocate((size_t)graph->node_count, sizeof *choices);
        uint64_t random = seed;
        for (int id = 0; id < graph->node_count; id++)
            choices[id].type = types[test_random_below(&random, 2 + (int)(seed % 3))];
        hone_plan *plan = plan_with(graph, choices, HONE_PRECISION_FP16);
        for (int id = 0; id < plan->step_count; id++) {
            const hone_result *result = &plan->steps[id]->result;
            if (result->store_count)
                assert_int_equal(result->stores[0].target.buffer->type,
                                 hone_storage_type(HONE_PRECISION_FP16, result->parts[0].value));
        }
        free_plan(plan);
        hone_free(choices);
        hone_text_release(&text);
    }
}

static void the_text_form_refuses_other_stores(void **state) {
    (void)state;
    hone_graph *graph = NULL;
    refused(test_parse_graph("input %x f32[1]\nstore %x f16\n", 1, &graph), HONE_INVALID_MODEL,
            "not a float result");
    refused(test_parse_graph("input %x f32[1]\n%y = Relu(%x)\nstore %y i8\n", 1, &graph), HONE_INVALID_MODEL,
            "not in 'i8'");
}

static void count_warnings(void *user, hone_log_level level, const char *message) {
    *(int *)user += level == HONE_LOG_WARNING && strstr(message, "'image' reaches 100000");
}

static hone_status *build_with_a_sample(hone_options *options) {
    float image[3 * 4 * 4] = {1, -1e5F};
    const float shift = 0;
    const hone_sample_input inputs[] = {{HONE_F32, {4, {1, 3, 4, 4}}, image},
                                        {HONE_F32, {4, {1, 1, 1, 1}}, &shift}};
    HONE_CHECK(hone_options_set(options, "layer-precision", "*=fp16"));
    HONE_CHECK(hone_options_add_sample(options, NULL, inputs, 2));
    image[1] = 0; // the options have a copy
    hone_engine *engine = NULL;
    HONE_CHECK(hone_engine_build(SAMPLE_MODEL, options, &engine));
    hone_engine_free(engine);
    return NULL;
}

static void samples_are_checked_copied_and_run(void **state) {
    (void)state;
    hone_options *options = sample_options();
    const hone_sample_input broken[] = {{HONE_F32, {1, {2}}, NULL},
                                        {HONE_F32, {1, {-2}}, ""},
                                        {HONE_F32, {HONE_MAX_RANK + 1, {0}}, ""},
                                        {HONE_NO_TYPE, {0}, ""}};
    for (int i = 0; i < HONE_COUNT(broken); i++)
        refused(hone_options_add_sample(options, "odd", &broken[i], 1), HONE_INVALID_ARGUMENT, "sample odd");
    refused(hone_options_add_sample(options, NULL, broken, 0), HONE_INVALID_ARGUMENT, "no inputs");
    int warnings = 0;
    hone_options_set_log(options, count_warnings, &warnings);
    ok(build_with_a_sample(options));
    assert_int_equal(warnings, 1);
    hone_options_free(options);
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    bool reached = true;
    for (long nth = 1; reached; nth += LONG_SWEEP_STEP) {
        hone_options *options = sample_options();
        hone_fail_allocation(nth, false);
        hone_status *failure = build_with_a_sample(options);
        reached = hone_stop_failing();
        assert_int_equal(hone_status_code(failure), failure && reached ? HONE_OUT_OF_MEMORY : HONE_OK);
        hone_status_free(failure);
        hone_options_free(options);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_map_converts_on_each_side_of_a_layer),
        SCRATCH_TEST(an_fp32_layer_does_not_round_to_tf32),
        SCRATCH_TEST(any_mix_of_types_can_be_planned),
        SCRATCH_TEST(the_text_form_refuses_other_stores),
        SCRATCH_TEST(samples_are_checked_copied_and_run),
        SCRATCH_TEST(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

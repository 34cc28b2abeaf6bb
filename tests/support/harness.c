// Takes one case through the planner and a back end, and judges what comes out.
#include "support/harness.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "graph/element.h"
#include "graph/quantize.h"
#include "graph/reference.h"

#define MAX_BINDINGS 48
#define GUARD_BYTES 256
#define GUARD_PATTERN 0xA5

// An element may be off by this fraction of its own size plus the spread of its output.
#define F32_TOLERANCE 1e-5
#define F16_TOLERANCE (4.0 / 1024)
#define BF16_TOLERANCE (2.0 / 128)

// A number that two right computations put on either side of a half gets neighbouring codes.
#define INT8_TOLERANCE (4.0 / 128)
#define FP8_TOLERANCE (1.0 / 8)

// All that a case holds while it runs.
typedef struct trial {
    const test_setup *setup;
    hone_graph *oracle;
    hone_graph *planned; // the planner rewrites its graph, so the reference has another
    hone_plan *plan;
    hone_program *program;
    hone_runner *runner;
    double tolerance;
    double code_tolerance; // what a rounding of computed numbers to codes adds, or 0
} trial;

// One run's memory. The caller's tensors are aligned only to their type, which is all that callers promise.
typedef struct round_data {
    hone_arena arena;
    const int64_t *symbols;
    void *input_blocks[MAX_BINDINGS]; // from malloc and no larger than needed, so that ASan sees a wide read
    hone_binding inputs[MAX_BINDINGS];
    hone_binding outputs[MAX_BINDINGS];
    hone_tensor wanted[MAX_BINDINGS];
} round_data;

static double type_tolerance(hone_type type) {
    if (type == HONE_BF16)
        return BF16_TOLERANCE;
    return type == HONE_F16 ? F16_TOLERANCE : F32_TOLERANCE;
}

// The narrowest type that either side rounds to decides.
static double choose_tolerance(const trial *test) {
    double tolerance = F32_TOLERANCE;
    for (int i = 0; i < test->plan->buffer_count; i++)
        tolerance = fmax(tolerance, type_tolerance(test->plan->buffers[i]->type));
    for (int i = 0; i < test->plan->step_count; i++) {
        if (test->plan->steps[i]->conv.tf32) // which has as many bits of fraction as f16
            tolerance = fmax(tolerance, F16_TOLERANCE);
    }
    for (const hone_node *node = test->oracle->first; node; node = node->next)
        tolerance = fmax(tolerance, type_tolerance(node->outputs[0]->type));
    return tolerance;
}

// Inputs are the same numbers on both sides, so rounding those earns nothing.
static double choose_code_tolerance(const hone_graph *graph) {
    double tolerance = 0;
    for (const hone_node *node = graph->first; node; node = node->next)
        if (node->op == HONE_OP_Quantize && node->inputs[0]->producer)
            tolerance =
                fmax(tolerance, hone_quantize_type(node) == HONE_E4M3 ? FP8_TOLERANCE : INT8_TOLERANCE);
    return tolerance;
}

// The standard deviation of the finite elements.
static double spread_of(const hone_tensor *tensor) {
    double sum = 0;
    double squares = 0;
    double count = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double value = hone_element_float(tensor->data, tensor->type, i);
        if (isfinite(value)) {
            sum += value;
            squares += value * value;
            count++;
        }
    }
    return count > 0 ? sqrt(fmax(squares / count - (sum / count) * (sum / count), 0)) : 0;
}

static bool element_matches(const hone_tensor *wanted, const void *got, int64_t index, double tolerance,
                            double spread) {
    if (!hone_type_is_float(wanted->type))
        return hone_element_int(got, wanted->type, index) ==
               hone_element_int(wanted->data, wanted->type, index);
    double truth = hone_element_float(wanted->data, wanted->type, index);
    double value = hone_element_float(got, wanted->type, index);
    return isfinite(truth) ? fabs(value - truth) <= tolerance * (spread + fabs(truth)) : value == truth;
}

static hone_status *describe_mismatch(const hone_tensor *wanted, const void *got, int64_t index,
                                      int64_t wrong) {
    hone_text position = {0};
    int64_t stride = wanted->count;
    for (int axis = 0; axis < wanted->rank; axis++) {
        stride /= wanted->dims[axis];
        hone_text_print(&position, "%s%" PRId64, axis ? "," : "", index / stride % wanted->dims[axis]);
    }
    hone_status *failure = hone_error(
        HONE_INTERNAL, "at [%s] got %.9g, wanted %.9g; %" PRId64 " of %" PRId64 " elements are wrong",
        position.data ? position.data : "", hone_element_float(got, wanted->type, index),
        hone_element_float(wanted->data, wanted->type, index), wrong, wanted->count);
    hone_text_release(&position);
    return failure;
}

static hone_status *check_output(const hone_tensor *wanted, const unsigned char *got, double tolerance) {
    size_t bytes = (size_t)wanted->count * hone_type_size(wanted->type);
    for (int i = 0; i < GUARD_BYTES; i++) {
        if (got[-1 - i] != GUARD_PATTERN)
            return hone_error(HONE_INTERNAL, "byte %d before its start was written", i + 1);
        if (got[bytes + (size_t)i] != GUARD_PATTERN)
            return hone_error(HONE_INTERNAL, "byte %d after its end was written", i + 1);
    }
    double spread = spread_of(wanted);
    int64_t first = 0;
    int64_t wrong = 0;
    for (int64_t i = 0; i < wanted->count; i++)
        if (!element_matches(wanted, got, i, tolerance, spread) && wrong++ == 0)
            first = i;
    return wrong ? describe_mismatch(wanted, got, first, wrong) : NULL;
}

// Few codes may differ, so the typical element is held to much less than the worst.
static hone_status *check_mean_error(const trial *test, const hone_tensor *wanted, const void *got) {
    double sum = 0;
    for (int64_t i = 0; i < wanted->count; i++)
        sum += fabs(hone_element_float(got, wanted->type, i) -
                    hone_element_float(wanted->data, wanted->type, i));
    double allowed = (test->tolerance + test->code_tolerance / 16) * spread_of(wanted);
    if (sum > allowed * (double)wanted->count)
        return hone_error(HONE_INTERNAL, "the mean error is %g, above %g", sum / (double)wanted->count,
                          allowed);
    return NULL;
}

static hone_status *describe_stray_write(const hone_plan *plan, size_t offset) {
    const hone_buffer *nearest = NULL;
    for (int i = 0; i < plan->buffer_count; i++) {
        const hone_buffer *buffer = plan->buffers[i];
        if (buffer->space == HONE_SPACE_ARENA && buffer->offset <= offset &&
            (!nearest || buffer->offset > nearest->offset))
            nearest = buffer;
    }
    if (!nearest)
        return hone_error(HONE_INTERNAL, "byte %zu of the arena, before every buffer, was written", offset);
    return hone_error(HONE_INTERNAL, "byte %zu after the end of buffer '%s' was written",
                      offset - nearest->offset - nearest->bytes + 1, nearest->name);
}

static hone_status *check_gaps(const trial *test, hone_arena *arena) {
    const hone_plan *plan = test->plan;
    if (plan->arena_bytes == 0)
        return NULL;
    unsigned char *copy = hone_arena_allocate(arena, plan->arena_bytes, 1);
    if (!copy)
        return hone_out_of_memory();
    HONE_CHECK(test->setup->backend->read_arena(test->runner, 0, plan->arena_bytes, copy));
    for (int i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i]->space == HONE_SPACE_ARENA)
            memset(copy + plan->buffers[i]->offset, 0xFF, plan->buffers[i]->bytes);
    for (size_t offset = 0; offset < plan->arena_bytes; offset++)
        if (copy[offset] != 0xFF)
            return describe_stray_write(plan, offset);
    return NULL;
}

// The noise is exact in f16, so that only what a back end computes is rounded. This makes it so in bf16.
static void round_noise(hone_precision precision, void *data, hone_type type, int64_t count) {
    for (int64_t i = 0; precision == HONE_PRECISION_BF16 && type == HONE_F32 && i < count; i++) {
        uint16_t narrow = 0;
        hone_element_set_float(&narrow, HONE_BF16, 0, hone_element_float(data, type, i));
        hone_element_set_float(data, type, i, hone_element_float(&narrow, HONE_BF16, 0));
    }
}

static void round_weights(hone_precision precision, const hone_graph *graph) {
    for (const hone_node *node = graph->first; node; node = node->next) {
        const hone_value *weights = node->op == HONE_OP_Conv ? node->inputs[1] : NULL;
        if (weights && weights->data)
            round_noise(precision, (void *)weights->data, weights->type, hone_value_elements(weights));
    }
}

static hone_status *make_inputs(const trial *test, round_data *round, uint64_t seed) {
    const hone_graph *graph = test->oracle;
    for (int i = 0; i < graph->input_count; i++) {
        const hone_value *input = graph->inputs[i];
        size_t size = hone_type_size(input->type);
        int64_t count = 1;
        for (int axis = 0; axis < input->shape.rank; axis++)
            count *= hone_expr_evaluate(input->shape.dims[axis], round->symbols, NULL);
        round->input_blocks[i] = malloc((size_t)(count + 1) * size);
        if (!round->input_blocks[i])
            return hone_out_of_memory();
        round->inputs[i].data = (char *)round->input_blocks[i] + size;
        test_fill_noise(round->inputs[i].data, input->type, count, 1, hone_hash(&i, sizeof i, seed));
        round_noise(test->setup->precision, round->inputs[i].data, input->type, count);
    }
    return NULL;
}

// Each starts as NaN, between guards.
static hone_status *make_outputs(const hone_graph *graph, round_data *round) {
    for (int i = 0; i < graph->output_count; i++) {
        size_t size = hone_type_size(round->wanted[i].type);
        size_t bytes = (size_t)round->wanted[i].count * size;
        size_t total = size + GUARD_BYTES + bytes + GUARD_BYTES;
        char *block = hone_arena_allocate(&round->arena, total, 1);
        if (!block)
            return hone_out_of_memory();
        memset(block, GUARD_PATTERN, total);
        round->outputs[i].data = memset(block + size + GUARD_BYTES, 0xFF, bytes);
    }
    return NULL;
}

static hone_status *play_round(const trial *test, round_data *round, uint64_t seed) {
    hone_graph *graph = test->oracle;
    HONE_CHECK(hone_graph_check_symbols(graph, round->symbols));
    HONE_CHECK(make_inputs(test, round, seed));
    const void *inputs[MAX_BINDINGS];
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = round->inputs[i].data;
    hone_reference_run reference = {.symbols = round->symbols, .inputs = inputs};
    HONE_TRY(hone_reference_graph(graph, &reference, &round->arena, round->wanted), "in the reference");

    HONE_CHECK(make_outputs(graph, round));
    hone_run run = {.symbols = round->symbols, .inputs = round->inputs, .outputs = round->outputs};
    HONE_CHECK(test->setup->backend->run(test->runner, &run));
    for (int i = 0; i < graph->output_count; i++)
        HONE_TRY(
            check_output(&round->wanted[i], round->outputs[i].data, test->tolerance + test->code_tolerance),
            "output '%s'", graph->outputs[i]->name);
    for (int i = 0; test->code_tolerance > 0 && i < graph->output_count; i++)
        HONE_TRY(check_mean_error(test, &round->wanted[i], round->outputs[i].data), "output '%s'",
                 graph->outputs[i]->name);
    return test->setup->guard_bytes ? check_gaps(test, &round->arena) : NULL;
}

static hone_status *run_round(const trial *test, const int64_t *symbols, uint64_t seed) {
    round_data round = {.symbols = symbols};
    hone_status *failure = play_round(test, &round, seed);
    for (int i = 0; i < MAX_BINDINGS; i++)
        free(round.input_blocks[i]);
    hone_arena_release(&round.arena);
    for (int i = test->oracle->exprs.symbol_count - 1; failure && i >= 0; i--)
        failure = hone_annotate(failure, "s%d = %" PRId64, i, symbols[i]);
    return failure;
}

// The lowest comes last, when the arena is full of larger runs' numbers.
static int64_t symbol_at(const hone_symbol *symbol, int point) {
    if (point > 0)
        return point == 1 ? symbol->upper : symbol->lower;
    bool typical_is_inside = symbol->lower < symbol->typical && symbol->typical < symbol->upper;
    return typical_is_inside ? symbol->typical : (symbol->lower + symbol->upper) / 2;
}

static hone_status *run_rounds(const trial *test, uint64_t seed) {
    const hone_exprs *exprs = &test->oracle->exprs;
    int rounds = exprs->symbol_count ? 6 : 2;
    for (int round = 0; round < rounds; round++) {
        int64_t symbols[HONE_MAX_SYMBOLS] = {0};
        for (int i = 0; i < exprs->symbol_count; i++)
            symbols[i] = symbol_at(&exprs->symbols[i], round / 2);
        HONE_TRY(run_round(test, symbols, seed + (uint64_t)round), "run %d", round + 1);
    }
    return NULL;
}

static hone_status *run_trial(trial *test, const char *text, uint64_t seed) {
    const test_setup *setup = test->setup;
    HONE_CHECK(test_parse_graph(text, seed, &test->oracle));
    HONE_CHECK(test_parse_graph(text, seed, &test->planned));
    if (test->oracle->output_count == 0 || test->oracle->output_count > MAX_BINDINGS ||
        test->oracle->input_count > MAX_BINDINGS)
        return hone_error(HONE_INVALID_ARGUMENT, "a case needs an output, and at most %d inputs and outputs",
                          MAX_BINDINGS);

    round_weights(setup->precision, test->oracle);
    round_weights(setup->precision, test->planned);

    hone_plan_options options = {
        .target = setup->info.planning, .precision = setup->precision, .guard_bytes = setup->guard_bytes};
    HONE_TRY(hone_plan_create(test->planned, &options, &test->plan), "planning");
    hone_program_info info;
    HONE_TRY(setup->backend->prepare(setup->device, test->plan, (hone_bytes){0}, &setup->settings,
                                     &test->program, &info),
             "preparing");
    if (setup->prepare_only)
        return NULL;

    HONE_CHECK(setup->backend->create_runner(test->program, &test->runner));
    test->tolerance = choose_tolerance(test);
    test->code_tolerance = choose_code_tolerance(test->oracle);
    return run_rounds(test, seed);
}

hone_status *test_run_case(const test_setup *setup, const test_case *test) {
    const char *chosen = getenv("HONE_TEST_SEED");
    uint64_t seed = chosen ? strtoull(chosen, NULL, 10) : 0;
    trial state = {.setup = setup};
    hone_status *failure = run_trial(&state, test->graph, hone_hash(test->name, strlen(test->name), seed));
    if (state.runner)
        setup->backend->free_runner(state.runner);
    if (state.program)
        setup->backend->release(state.program);
    if (state.plan)
        hone_plan_free(state.plan);
    if (state.planned)
        hone_graph_free(state.planned);
    if (state.oracle)
        hone_graph_free(state.oracle);
    return failure ? hone_annotate(failure, "case '%s', seed %" PRIu64, test->name, seed) : NULL;
}

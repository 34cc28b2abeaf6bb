// The builder that expansions are written with, and the way from a node to its expansion.
#include "onnx/expand.h"

#include <string.h>

#include "graph/plugin.h"

bool hone_build_check(hone_builder *b, hone_status *status) {
    if (b->failure)
        hone_status_free(status);
    else
        b->failure = status;
    return !b->failure;
}

hone_value *hone_build_refuse(hone_builder *b, hone_code code, const char *cause) {
    hone_build_check(b, hone_error(code, "%s", cause));
    return b->inputs[0];
}

bool hone_build_is(const hone_builder *b, const char *op) {
    return strcmp(b->draft->node->op, op) == 0;
}

const hone_onnx_attribute *hone_take(hone_builder *b, const char *name, hone_onnx_kind kind) {
    hone_onnx_attribute *attribute = hone_onnx_find_attribute(b->draft->node, name, kind);
    if (attribute)
        attribute->consumed = true;
    return attribute;
}

int64_t hone_take_int(hone_builder *b, const char *name, int64_t fallback) {
    const hone_onnx_attribute *attribute = hone_take(b, name, HONE_ONNX_INT);
    return attribute ? attribute->ints[0] : fallback;
}

float hone_take_float(hone_builder *b, const char *name, float fallback) {
    const hone_onnx_attribute *attribute = hone_take(b, name, HONE_ONNX_FLOAT);
    return attribute ? attribute->floats[0] : fallback;
}

int hone_take_axis(hone_builder *b, int64_t fallback, int rank) {
    int axis = 0;
    return hone_build_check(b, hone_resolve_axis(hone_take_int(b, "axis", fallback), rank, &axis)) ? axis : 0;
}

int hone_take_choice(hone_builder *b, const char *name, const char *const *choices) {
    const hone_onnx_attribute *attribute = hone_take(b, name, HONE_ONNX_STRING);
    const char *string = "";
    if (!attribute ||
        !hone_build_check(b, hone_onnx_string(&b->draft->import->arena, attribute->bytes, &string)))
        return 0;
    for (int i = 0; choices[i]; i++) {
        if (strcmp(choices[i], string) == 0)
            return i;
    }
    if (string[0])
        hone_build_check(b, hone_error(HONE_UNSUPPORTED, "%s '%s' is not supported", name, string));
    return 0;
}

// NULL after a failure.
static const char *next_name(hone_builder *b, const char *role) {
    if (b->failure)
        return NULL;
    const char *name =
        hone_arena_format(&b->draft->import->arena, "%s~%s%d", b->draft->output_names[0], role, ++b->parts);
    if (!name)
        b->failure = hone_out_of_memory();
    return name;
}

static hone_value *result(const hone_builder *b, hone_value *value) {
    return b->failure ? b->inputs[0] : value;
}

static hone_status *add_part(hone_builder *b, const char *name, hone_op op, hone_value *const *inputs,
                             int count, const hone_setting *settings, hone_value **out) {
    hone_node *node;
    HONE_CHECK(hone_insert_node(&b->draft->site, op, inputs, count, name, &node));
    for (; settings && settings->name; settings++) {
        if (settings->string)
            HONE_CHECK(hone_node_set_string(b->graph, node, settings->name, settings->string));
        else
            HONE_CHECK(hone_node_set_ints(b->graph, node, settings->name, settings->ints, settings->count));
    }
    *out = node->outputs[0];
    return hone_node_infer(b->graph, node);
}

hone_value *hone_build(hone_builder *b, hone_op op, hone_value *const *inputs, int count,
                       const hone_setting *settings) {
    while (count > 1 && !inputs[count - 1])
        count--;
    const char *name = next_name(b, hone_op_name(op));
    hone_value *value = b->inputs[0];
    if (name)
        b->failure = add_part(b, name, op, inputs, count, settings, &value);
    return result(b, value);
}

static hone_value *build_set(hone_builder *b, hone_op op, hone_value *x, hone_value *y, const char *name,
                             int64_t setting) {
    return hone_build(b, op, (hone_value *[]){x, y}, 2, (hone_setting[]){{name, &setting, 1, NULL}, {0}});
}

hone_value *hone_build_unary(hone_builder *b, hone_op op, hone_value *x) {
    return hone_build(b, op, &x, 1, NULL);
}

hone_value *hone_build_binary(hone_builder *b, hone_op op, hone_value *x, hone_value *y) {
    return hone_build(b, op, (hone_value *[]){x, y}, 2, NULL);
}

hone_value *hone_build_with(hone_builder *b, hone_op op, hone_value *x, double number) {
    return hone_build_binary(b, op, x, hone_build_number(b, x->type, number));
}

hone_value *hone_build_where(hone_builder *b, hone_value *truth, hone_value *yes, hone_value *no) {
    return hone_build(b, HONE_OP_Where, (hone_value *[]){truth, yes, no}, 3, NULL);
}

hone_value *hone_build_cast(hone_builder *b, hone_value *x, hone_type type) {
    return x->type == type ? x : build_set(b, HONE_OP_Cast, x, NULL, "to", type);
}

hone_value *hone_build_wide(hone_builder *b, hone_value *x) {
    return x->type == HONE_F16 || x->type == HONE_BF16 ? hone_build_cast(b, x, HONE_F32) : x;
}

hone_value *hone_build_number(hone_builder *b, hone_type type, double number) {
    const char *name = next_name(b, "number");
    hone_value *value = b->inputs[0];
    if (name)
        b->failure = hone_insert_number(b->graph, type, number, name, &value);
    return result(b, value);
}

hone_value *hone_build_sizes(hone_builder *b, const hone_expr *const *sizes, int count) {
    const char *name = next_name(b, "sizes");
    hone_value *value = b->inputs[0];
    if (name)
        b->failure = hone_graph_add_sizes(b->graph, name, sizes, count, &value);
    return result(b, value);
}

hone_value *hone_build_size(hone_builder *b, const hone_expr *size, hone_type type) {
    return hone_build_cast(b, hone_build_unary(b, HONE_OP_Squeeze, hone_build_sizes(b, &size, 1)), type);
}

hone_value *hone_build_count(hone_builder *b, const hone_expr *count) {
    hone_value *inputs[3];
    inputs[0] = hone_build_number(b, HONE_I64, 0);
    inputs[1] = hone_build_size(b, count, HONE_I64);
    inputs[2] = hone_build_number(b, HONE_I64, 1);
    return hone_build(b, HONE_OP_Range, inputs, 3, NULL);
}

hone_value *hone_build_reshape(hone_builder *b, hone_value *x, const hone_shape *shape) {
    const char *name = hone_shape_equal(&x->shape, shape) ? NULL : next_name(b, "Reshape");
    if (name)
        b->failure = hone_insert_reshape(&b->draft->site, x, shape, name, &x);
    return result(b, x);
}

hone_value *hone_build_transpose(hone_builder *b, hone_value *x, const int64_t *permutation) {
    return hone_build(b, HONE_OP_Transpose, &x, 1,
                      (hone_setting[]){{"perm", permutation, x->shape.rank, NULL}, {0}});
}

hone_value *hone_build_gather(hone_builder *b, hone_value *x, hone_value *indices, int64_t axis) {
    return build_set(b, HONE_OP_Gather, x, indices, "axis", axis);
}

hone_value *hone_build_reduce(hone_builder *b, hone_op op, hone_value *x, unsigned axes, bool keep) {
    const hone_expr *list[HONE_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < HONE_MAX_RANK; axis++) {
        if (axes >> axis & 1)
            list[count++] = hone_fixed(b, axis);
    }
    return count ? build_set(b, op, x, hone_build_sizes(b, list, count), "keepdims", keep) : x;
}

static hone_value *single(hone_builder *b, const hone_expr *size) {
    return hone_build_sizes(b, &size, 1);
}

hone_value *hone_build_slice(hone_builder *b, hone_value *x, int axis, const hone_expr *start,
                             const hone_expr *count) {
    hone_value *inputs[4] = {x, single(b, start)};
    inputs[2] = single(b, hone_expr_add(b->exprs, start, count));
    inputs[3] = single(b, hone_fixed(b, axis));
    return hone_build(b, HONE_OP_Slice, inputs, 4, NULL);
}

// The pads of every axis are listed, as ONNX Runtime's fusion of a Pad into a Conv ignores the input `axes`.
hone_value *hone_build_pad(hone_builder *b, hone_value *x, int axis, const hone_expr *before,
                           const hone_expr *after, double fill) {
    const int rank = x->shape.rank;
    if (b->failure || !hone_build_check(b, hone_resolve_axis(axis, rank, &axis)))
        return b->inputs[0];
    const hone_expr *pads[2 * HONE_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        pads[i] = i == axis ? before : hone_fixed(b, 0);
        pads[rank + i] = i == axis ? after : hone_fixed(b, 0);
    }
    hone_value *inputs[3] = {x, hone_build_sizes(b, pads, 2 * rank)};
    inputs[2] = hone_build_number(b, x->type, fill);
    return hone_build(b, HONE_OP_Pad, inputs, 3, NULL);
}

hone_value *hone_build_trail(hone_builder *b, hone_value *x, int count) {
    hone_shape shape = x->shape;
    if (!hone_build_check(b, hone_expect_result_rank(shape.rank + count)))
        return x;
    for (int i = 0; i < count; i++)
        shape.dims[shape.rank++] = hone_fixed(b, 1);
    return hone_build_reshape(b, x, &shape);
}

typedef struct expansion_row {
    const char *op;
    int fewest_inputs;
    int most_inputs;
    hone_expansion *expand;
} expansion_row;

static const expansion_row *find_row(const char *op) {
    static const expansion_row rows[] = {
#define HONE_EXPAND(name, fewest, most, function) {#name, fewest, most, function},
#include "onnx/expansions.def"
#undef HONE_EXPAND
    };
    for (int i = 0; i < HONE_COUNT(rows); i++) {
        if (strcmp(rows[i].op, op) == 0)
            return &rows[i];
    }
    static const expansion_row plugin = {"", 1, HONE_PLUGIN_MOST_TENSORS, hone_expand_plugin};
    return hone_plugin_find(op) ? &plugin : NULL;
}

bool hone_onnx_has_expansion(const char *op) {
    return find_row(op) != NULL;
}

static hone_status *run_expansion(hone_onnx_draft *draft, const expansion_row *row, bool *expanded) {
    if (draft->input_count > row->most_inputs)
        return hone_error(HONE_INVALID_MODEL, "has %d inputs, but takes at most %d", draft->input_count,
                          row->most_inputs);
    for (int i = 0; i < row->fewest_inputs; i++) {
        if (!draft->inputs[i])
            return hone_error(HONE_INVALID_MODEL, "input %d is missing", i);
    }
    hone_graph *graph = draft->site.graph;
    hone_builder b = {.draft = draft, .graph = graph, .exprs = &graph->exprs, .inputs = draft->inputs};
    draft->outputs[0] = row->expand(&b);
    *expanded = draft->outputs[0] != NULL;
    if (!hone_build_check(&b, hone_exprs_status(b.exprs)) || !*expanded)
        return b.failure;
    for (int i = 0; i < draft->node->attribute_count; i++) {
        if (!draft->node->attributes[i].consumed)
            return hone_error(HONE_UNSUPPORTED, "attribute '%s' is not supported",
                              draft->node->attributes[i].name);
    }
    // The outputs get the model's names.
    for (int i = 0; i < draft->output_count && draft->outputs[i]; i++)
        HONE_CHECK(hone_insert(&draft->site, HONE_OP_Identity, draft->outputs[i], NULL,
                               draft->output_names[i], &draft->outputs[i]));
    return NULL;
}

hone_status *hone_onnx_expand(hone_onnx_draft *draft, bool *expanded) {
    const expansion_row *row = find_row(draft->node->op);
    *expanded = false;
    if (row)
        HONE_TRY(run_expansion(draft, row, expanded), "node '%s' (%s)", draft->node->name, draft->node->op);
    return NULL;
}

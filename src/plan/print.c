// A plan as text, for people and tests. docs/planning.md explains a line.
#include "plan/plan.h"

// Names come from users' files, and must not break the line or steer a terminal.
static void print_name(hone_text *text, const char *name) {
    for (const char *at = name; *at; at++)
        hone_text_append(text, (unsigned char)*at < ' ' || *at == 0x7f ? "?" : at, 1);
}

static void print_image(hone_text *text, const hone_image *image) {
    hone_text_print(text, " ");
    print_name(text, image->buffer->name);
    hone_text_print(text, "[%d:%d]", image->offset, image->offset + image->channels);
    if (image->scales)
        hone_text_print(text, "%s", hone_type_name(image->buffer->type));
}

static void print_window(hone_text *text, const hone_window *window) {
    hone_text_print(text, " %dx%d", window->kernel[0], window->kernel[1]);
    if (window->stride[0] > 1 || window->stride[1] > 1)
        hone_text_print(text, " stride=%dx%d", window->stride[0], window->stride[1]);
    if (window->dilation[0] > 1 || window->dilation[1] > 1)
        hone_text_print(text, " dilation=%dx%d", window->dilation[0], window->dilation[1]);
}

static void print_conv(hone_text *text, const hone_step *step) {
    const hone_conv *conv = &step->conv;
    print_window(text, &conv->window);
    if (step->kind == HONE_STEP_CONV && conv->groups > 1)
        hone_text_print(text, " groups=%d", conv->groups);
    if (conv->block[0] > 1 || conv->block[1] > 1)
        hone_text_print(text, " block=%dx%d", conv->block[0], conv->block[1]);
    if (conv->sparse)
        hone_text_print(text, " 2:4");
}

static void print_map(hone_text *text, const hone_map *map) {
    int terms = 0;
    for (int i = 0; i < map->piece_count; i++)
        terms += map->pieces[i].formula.count;
    if (map->piece_count > 1)
        hone_text_print(text, " pieces=%d", map->piece_count);
    hone_text_print(text, " terms=%d", terms);
    for (int i = 0; i < map->image_count; i++)
        print_image(text, &map->images[i]);
}

// Those before the epilogue's. A gate's end with the one that its Mul reads.
static int count_own_nodes(const hone_step *step) {
    if (step->kind != HONE_STEP_GATE)
        return 1;
    int last = 1;
    while (step->nodes[last]->outputs[0]->uses->node != step->nodes[0])
        last++;
    return last + 1;
}

// The operators that the first part absorbed; siblings have the same.
static void print_epilogue(hone_text *text, const hone_step *step) {
    const hone_result *result = &step->result;
    const bool pools = hone_conv_pools(&step->conv);
    for (int i = count_own_nodes(step);
         i < step->node_count && (pools || hone_op_has(step->nodes[i]->op, HONE_ELEMENTWISE)); i++)
        hone_text_print(text, " +%s", hone_op_name(step->nodes[i]->op));
    for (int i = 0; i < result->operand_count; i++)
        if (!result->operands[i].per_channel)
            print_image(text, &result->operands[i].image);
}

static void print_targets(hone_text *text, const hone_step *step) {
    hone_text_print(text, " ->");
    const hone_buffer *whole = step->kind == HONE_STEP_NMS ? step->nms.detections : step->map.output;
    if (step->kind == HONE_STEP_OPERATION)
        whole = step->operation.outputs[0];
    if (step->norm.only_sums)
        whole = step->norm.sums;
    if (whole) {
        hone_text_print(text, " ");
        print_name(text, whole->name);
    }
    for (int i = 0; i < step->result.store_count; i++) {
        const hone_store *store = &step->result.stores[i];
        if (store->unwritten)
            continue;
        print_image(text, &store->target);
        if (store->first)
            hone_text_print(text, "@%d", store->first);
        if (store->repeat[0] > 1 || store->repeat[1] > 1)
            hone_text_print(text, "*%dx%d", store->repeat[0], store->repeat[1]);
    }
    hone_text_print(text, " %s", hone_type_name(whole ? whole->type : step->result.type));
}

const char *hone_step_kind_name(const hone_step *step) {
    switch (step->kind) {
    case HONE_STEP_CONV:
        return "conv";
    case HONE_STEP_DEPTHWISE:
        return "depthwise";
    case HONE_STEP_POOL:
        return step->pool.average ? "average" : "max";
    case HONE_STEP_NORM:
        return step->norm.only_sums ? "sums" : "norm";
    case HONE_STEP_GATE:
        return "gate";
    case HONE_STEP_ATTENTION:
        return "attention";
    case HONE_STEP_NMS:
        return "nms";
    case HONE_STEP_OPERATION:
        return hone_op_name(step->operation.node->op);
    default:
        if (step->map.reduction != HONE_REDUCE_NONE)
            return "reduce";
        return step->only_moves ? "copy" : "map";
    }
}

static void print_sequel(hone_text *text, const hone_step *sequel) {
    hone_text_print(text, " then '");
    print_name(text, sequel->name);
    hone_text_print(text, "'");
    print_image(text, &sequel->conv.input);
    print_epilogue(text, sequel);
    print_targets(text, sequel);
}

static void print_step(hone_text *text, const hone_step *step) {
    hone_text_print(text, "%d %s '", step->id, hone_step_kind_name(step));
    print_name(text, step->name);
    hone_text_print(text, "'");
    if (step->kind == HONE_STEP_MAP) {
        print_map(text, &step->map);
    } else if (step->kind == HONE_STEP_POOL) {
        print_window(text, &step->pool.window);
    } else if (step->kind == HONE_STEP_CONV || step->kind == HONE_STEP_DEPTHWISE) {
        print_conv(text, step);
    } else if (step->kind == HONE_STEP_NORM && step->norm.groups) {
        hone_text_print(text, " groups=%d", step->norm.groups);
    } else if (step->kind == HONE_STEP_ATTENTION) {
        hone_text_print(text, " heads=%d%s", step->attention.heads, step->attention.bias ? " biased" : "");
    } else if (step->kind == HONE_STEP_GATE) {
        hone_text_print(text, " hidden=%d", step->gate.hidden);
    }
    if (step->result.part_count > 1)
        hone_text_print(text, " parts=%d", step->result.part_count);
    const hone_image *inputs[HONE_MAX_STEP_INPUTS];
    int input_count = hone_step_inputs(step, inputs);
    for (int i = 0; i < input_count; i++)
        print_image(text, inputs[i]);
    if (input_count)
        print_epilogue(text, step);
    print_targets(text, step);
    if (step->sequel)
        print_sequel(text, step->sequel);
    hone_text_print(text, " lane=%d", step->lane);
    for (int i = 0; i < step->wait_count; i++)
        hone_text_print(text, "%s%d", i ? "," : " waits=", step->waits[i]);
    hone_text_print(text, "\n");
}

void hone_plan_print(hone_text *text, const hone_plan *plan) {
    for (int id = 0; id < plan->step_count; id++)
        print_step(text, plan->steps[id]);
}

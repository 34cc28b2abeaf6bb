// Adding nodes and initializers to the model that is being written, under names that nothing else has.
#include <string.h>

#include "onnx/fields.h"
#include "onnx/write_parts.h"

void hone_proto_pair(hone_text *message, int field, const char *key, const char *value) {
    hone_text pair = {0};
    hone_proto_string(&pair, PAIR_KEY, key);
    hone_proto_string(&pair, PAIR_VALUE, value);
    hone_proto_message(message, field, &pair);
}

void hone_proto_opset(hone_text *model, const char *domain, int64_t version) {
    hone_text import = {0};
    hone_proto_string(&import, OPSET_DOMAIN, domain);
    hone_proto_number(&import, OPSET_VERSION, version);
    hone_proto_message(model, MODEL_OPSET, &import);
}

void hone_proto_port(hone_text *graph, int field, const char *name, hone_type element, hone_text *shape) {
    hone_text tensor = {0};
    hone_proto_number(&tensor, TENSOR_ELEMENT, element);
    hone_proto_message(&tensor, TENSOR_SHAPE, shape);
    hone_text type = {0};
    hone_proto_message(&type, TYPE_TENSOR, &tensor);
    hone_text info = {0};
    hone_proto_string(&info, VALUE_NAME, name);
    hone_proto_message(&info, VALUE_TYPE, &type);
    hone_proto_message(graph, field, &info);
}

void hone_encode_input(hone_text *node, const char *name) {
    hone_proto_string(node, NODE_INPUT, name);
}

void hone_encode_output(hone_text *node, const char *name) {
    hone_proto_string(node, NODE_OUTPUT, name);
}

static void finish_attribute(hone_text *node, hone_text *attribute, const char *name, hone_onnx_kind kind) {
    hone_proto_string(attribute, ATTRIBUTE_NAME, name);
    hone_proto_number(attribute, ATTRIBUTE_KIND, kind);
    hone_proto_message(node, NODE_ATTRIBUTE, attribute);
}

void hone_encode_attribute(hone_text *node, const hone_attribute *attribute, bool list) {
    hone_text message = {0};
    hone_onnx_kind kind = HONE_ONNX_STRING;
    if (attribute->kind == HONE_ATTRIBUTE_INTS) {
        kind = list ? HONE_ONNX_INTS : HONE_ONNX_INT;
        for (int i = 0; i < attribute->count; i++)
            hone_proto_number(&message, list ? ATTRIBUTE_INTS : ATTRIBUTE_INT, attribute->ints[i]);
    } else if (attribute->kind == HONE_ATTRIBUTE_FLOATS) {
        kind = list ? HONE_ONNX_FLOATS : HONE_ONNX_FLOAT;
        for (int i = 0; i < attribute->count; i++)
            hone_proto_float(&message, list ? ATTRIBUTE_FLOATS : ATTRIBUTE_FLOAT, attribute->floats[i]);
    } else {
        hone_proto_string(&message, ATTRIBUTE_STRING, attribute->string);
    }
    finish_attribute(node, &message, attribute->name, kind);
}

void hone_encode_given_attribute(hone_text *node, const hone_onnx_attribute *attribute) {
    if (attribute->kind == HONE_ONNX_STRINGS) {
        hone_proto_bytes(node, NODE_ATTRIBUTE, attribute->bytes);
    } else if (attribute->ints || attribute->floats) {
        hone_attribute_kind kind = attribute->ints ? HONE_ATTRIBUTE_INTS : HONE_ATTRIBUTE_FLOATS;
        hone_attribute numbers = {
            attribute->name, kind, attribute->count, attribute->ints, attribute->floats, NULL, NULL};
        hone_encode_attribute(node, &numbers,
                              attribute->kind == HONE_ONNX_INTS || attribute->kind == HONE_ONNX_FLOATS);
    } else {
        hone_text message = {0};
        hone_proto_bytes(&message, attribute->kind == HONE_ONNX_STRING ? ATTRIBUTE_STRING : ATTRIBUTE_TENSOR,
                         attribute->bytes);
        finish_attribute(node, &message, attribute->name, attribute->kind);
    }
}

void hone_encode_domain(hone_onnx_writer *writer, hone_text *node, const char *domain) {
    if (!domain[0])
        return;
    hone_proto_string(node, NODE_DOMAIN, domain);
    if (hone_table_find(&writer->domains, domain, strlen(domain)))
        return;
    hone_status *failure = hone_table_put(&writer->domains, writer->arena, domain, strlen(domain), writer);
    writer->failed |= failure != NULL;
    hone_status_free(failure);
    hone_proto_opset(&writer->imports, domain, 1);
}

void hone_encode_int(hone_text *node, const char *name, int64_t number) {
    hone_attribute attribute = {.name = name, .kind = HONE_ATTRIBUTE_INTS, .count = 1, .ints = &number};
    hone_encode_attribute(node, &attribute, false);
}

void hone_encode_strings(hone_text *node, const char *name, const char *const *strings, int count) {
    hone_text message = {0};
    for (int i = 0; i < count; i++)
        hone_proto_string(&message, ATTRIBUTE_STRINGS, strings[i]);
    finish_attribute(node, &message, name, HONE_ONNX_STRINGS);
}

void hone_encode_tensor(hone_text *node, const char *name, const hone_initializer *tensor) {
    hone_text elements = {0};
    hone_proto_tensor(&elements, tensor);
    hone_proto_bytes(&elements, HONE_TENSOR_RAW_DATA, tensor->data);
    hone_text attribute = {0};
    hone_proto_message(&attribute, ATTRIBUTE_TENSOR, &elements);
    finish_attribute(node, &attribute, name, HONE_ONNX_TENSOR);
}

// `reserved` holds more names to avoid. A NULL `wanted` is an allocation that failed.
static const char *claim_name(hone_onnx_writer *writer, hone_table *taken, const hone_table *reserved,
                              const char *wanted) {
    const char *name = wanted;
    while (name &&
           (hone_table_find(taken, name, strlen(name)) || hone_table_find(reserved, name, strlen(name))))
        name = hone_arena_format(writer->arena, "%s~%d", wanted, ++writer->suffix);
    hone_status *failure = name ? hone_table_put(taken, writer->arena, name, strlen(name), writer) : NULL;
    writer->failed |= !name || failure;
    hone_status_free(failure);
    return name ? name : "";
}

const char *hone_encode_name(hone_onnx_writer *writer, const char *base, const char *role) {
    return claim_name(writer, &writer->tensor_names, &writer->graph->names,
                      hone_arena_format(writer->arena, "%s~%s", base, role));
}

// ONNX Runtime refuses two nodes of one name, which the passes make when they split a layer.
void hone_encode_node(hone_onnx_writer *writer, hone_text *node, const char *op, const char *name) {
    hone_proto_string(node, NODE_NAME, claim_name(writer, &writer->node_names, &(hone_table){0}, name));
    hone_proto_string(node, NODE_OP, op);
    hone_proto_message(&writer->body, GRAPH_NODE, node);
    const char **operators = hone_arena_grow(writer->arena, (void *)writer->operators,
                                             (size_t)writer->node_count, sizeof *operators);
    writer->failed |= !operators;
    if (!operators)
        return;
    operators[writer->node_count++] = op;
    writer->operators = operators;
}

const char *hone_encode_part(hone_onnx_writer *writer, hone_text *node, const char *op, const char *base) {
    const char *name = hone_encode_name(writer, base, op);
    hone_encode_output(node, name);
    hone_encode_node(writer, node, op, name);
    return name;
}

void hone_encode_initializer(hone_onnx_writer *writer, hone_initializer tensor) {
    hone_initializer *list =
        hone_arena_grow(writer->arena, writer->initializers, (size_t)writer->initializer_count, sizeof *list);
    writer->failed |= !list;
    if (!list)
        return;
    list[writer->initializer_count++] = tensor;
    writer->initializers = list;
}

const char *hone_encode_list(hone_onnx_writer *writer, const char *base, const int64_t *numbers, int count) {
    const char *name = hone_encode_name(writer, base, "list");
    size_t size = (size_t)count * sizeof *numbers;
    const char *copy = hone_arena_string(writer->arena, (const char *)numbers, size);
    writer->failed |= !copy;
    hone_encode_initializer(writer, (hone_initializer){name, HONE_I64, 1, {count}, {copy, size}});
    return name;
}

// A plugin's kernel: a Node that holds its tensors and attributes, the plugin's own source, and the function
// that fills the Node in.
#include "base/number.h"
#include "cuda/write_operators.h"
#include "graph/plugin.h"

typedef struct node_code {
    hone_writer *writer;
    hone_text members;
    hone_text values;
} node_code;

static void add_tensor(node_code *code, const char *name, const hone_value *value, const hone_buffer *buffer,
                       const char *qualifier) {
    hone_writer *writer = code->writer;
    const char *type = hone_write_string(writer, "%s%s", qualifier, hone_code_type(buffer->type));
    hone_text_print(&code->members, "    Tensor<%s, %d> %s;\n", type, (int)hone_max(value->shape.rank, 1),
                    name);
    const char *count =
        hone_code_index(writer, hone_expr_product(writer->exprs, value->shape.dims, value->shape.rank));
    hone_text_print(&code->values, "        {(%s *)%s, %s, {", type, hone_code_buffer(writer, buffer), count);
    for (int axis = 0; axis < value->shape.rank; axis++)
        hone_text_print(&code->values, "%s, ", hone_code_index(writer, value->shape.dims[axis]));
    hone_text_print(&code->values, "}},\n");
}

// Values are written as numbers, so that a model's strings never become source.
static void add_attribute(node_code *code, const hone_layer_attribute *attribute) {
    bool single = attribute->kind == HONE_LAYER_INT || attribute->kind == HONE_LAYER_FLOAT;
    bool floats = attribute->kind == HONE_LAYER_FLOAT || attribute->kind == HONE_LAYER_FLOATS;
    const char *type = attribute->string ? "char" : floats ? "float" : "long long";
    int count = attribute->string ? (int)strlen(attribute->string) + 1 : attribute->count;
    hone_text_print(&code->writer->text, "#define HAS_%s %d\n", attribute->name, count);
    if (count == 0)
        return;
    hone_text_print(&code->members, "    %s attribute_%s%s;\n", type, attribute->name,
                    single ? "" : hone_write_string(code->writer, "[%d]", count));
    hone_text_print(&code->values, "        %s", single ? "" : "{");
    for (int i = 0; i < count; i++) {
        if (floats)
            hone_text_print(&code->values, "%s, ", hone_code_float(code->writer, attribute->floats[i]));
        else
            hone_text_print(&code->values, "(%s)%lluull, ", type,
                            attribute->string ? (unsigned char)attribute->string[i]
                                              : (unsigned long long)attribute->ints[i]);
    }
    hone_text_print(&code->values, "%s\n", single ? "" : "},");
}

static void write_node(node_code *code, const hone_layer_attribute *attributes) {
    hone_writer *writer = code->writer;
    const hone_operation *operation = &writer->step->operation;
    const hone_node *node = operation->node;
    for (int i = 0; i < hone_plugin_input_count(node); i++)
        add_tensor(code, hone_write_string(writer, "input%d", i), node->inputs[i], operation->inputs[i],
                   "const ");
    for (int i = 0; i < node->output_count; i++)
        add_tensor(code, hone_write_string(writer, "output%d", i), node->outputs[i], operation->outputs[i],
                   "");
    for (; attributes->name; attributes++)
        add_attribute(code, attributes);
    writer->text.failed |= code->members.failed || code->values.failed;
    if (writer->text.failed)
        return;
    hone_text_print(&writer->text, "#include \"plugin.cuh\"\nstruct Node {\n%s};\n", code->members.data);
    hone_text_print(&writer->text,
                    "DEVICE Node node_of(const Arguments &arguments) {\n    return {\n%s    };\n}\n",
                    code->values.data);
    hone_text_print(&writer->text, "namespace user {\n#line 1 \"the plugin's source\"\n%s\n}\n",
                    hone_node_string(node, "source", ""));
}

void hone_write_plugin(hone_writer *writer) {
    const hone_node *node = writer->step->operation.node;
    int block = (int)hone_node_int(node, "block", 1);
    const hone_layer_attribute *attributes = NULL;
    // The shape rule has checked them, so only memory can run out.
    hone_status *failure = hone_plugin_attributes(node, &writer->scratch, &attributes);
    writer->text.failed |= failure != NULL;
    writer->wide_indices = true;
    hone_write_launch(writer, "plugin", block, node->inputs[node->input_count - 1]->sizes[0], block);
    node_code code = {.writer = writer};
    if (!failure)
        write_node(&code, attributes);
    hone_status_free(failure);
    hone_text_release(&code.members);
    hone_text_release(&code.values);
}

hone_status *hone_check_plugin(const hone_node *node) {
    if (node->op != HONE_OP_Plugin || hone_node_string(node, "source", "")[0])
        return NULL;
    return hone_error(
        HONE_UNSUPPORTED,
        "plugin '%s' has only a CPU function, and a GPU engine never leaves the GPU; give it CUDA source, "
        "or use --device cpu",
        hone_node_string(node, "op", ""));
}

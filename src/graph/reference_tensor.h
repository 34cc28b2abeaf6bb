// Walking over and reading the reference's tensors.
#ifndef HONE_GRAPH_REFERENCE_TENSOR_H
#define HONE_GRAPH_REFERENCE_TENSOR_H

#include <string.h>

#include "graph/element.h"
#include "graph/op_table.h"

// A tensor with no data yet.
hone_tensor hone_tensor_of(hone_type type, const hone_shape *shape, const int64_t *symbols);
hone_status *hone_tensor_allocate(hone_tensor *tensor, hone_arena *arena);

// The product of the sizes of the axes from `begin` to before `end`.
int64_t hone_tensor_span(const hone_tensor *tensor, int begin, int end);

// Steps to the next element in row-major order.
void hone_next_index(const hone_tensor *tensor, int64_t *index);

// Where the element at `index` is. The index has `rank` numbers, and the tensor is broadcast to it.
int64_t hone_broadcast_offset(const hone_tensor *tensor, int rank, const int64_t *index);

// Every element as a double, or NULL when memory runs out.
double *hone_tensor_doubles(const hone_tensor *tensor, hone_arena *arena);

// NULL for an optional input left out.
static inline const hone_tensor *hone_call_input(const hone_call *call, int index) {
    return hone_node_input(call->node, index) ? &call->inputs[index] : NULL;
}

static inline int64_t hone_offset(const hone_tensor *tensor, const int64_t *index) {
    return hone_broadcast_offset(tensor, tensor->rank, index);
}

static inline double hone_get(const hone_tensor *tensor, int64_t offset) {
    return hone_element_float(tensor->data, tensor->type, offset);
}

static inline int64_t hone_get_int(const hone_tensor *tensor, int64_t offset) {
    return hone_element_int(tensor->data, tensor->type, offset);
}

static inline void hone_put(const hone_tensor *tensor, int64_t offset, double value) {
    hone_element_set_float(tensor->data, tensor->type, offset, value);
}

static inline void hone_put_int(const hone_tensor *tensor, int64_t offset, int64_t value) {
    hone_element_set_int(tensor->data, tensor->type, offset, value);
}

// Copies elements bit for bit between tensors of one type.
static inline void hone_move(const hone_tensor *to, int64_t to_offset, const hone_tensor *from,
                             int64_t from_offset, int64_t count) {
    size_t size = hone_type_size(to->type);
    if (count > 0)
        memcpy((char *)to->data + (size_t)to_offset * size,
               (const char *)from->data + (size_t)from_offset * size, (size_t)count * size);
}

// Whether element `i` of `a` is below element `j` of `b`, exactly, for tensors of one type.
bool hone_element_less(const hone_tensor *a, int64_t i, const hone_tensor *b, int64_t j);

#endif

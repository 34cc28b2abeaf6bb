// Memory for what kernels stream through: weights and the arena.
#include <sys/mman.h>

#include "base/pages.h"
#include "cpu/step.h"

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

static size_t distance_to_boundary(const void *address, size_t boundary) {
    return (boundary - (uintptr_t)address % boundary) % boundary;
}

void hone_cpu_prefer_huge_pages(void *memory, size_t bytes) {
    size_t lead = distance_to_boundary(memory, HUGE_PAGE);
    if (bytes < lead + HUGE_PAGE || hone_pages_noted(memory))
        return;
    // It is only advice, so a refusal changes nothing.
    (void)madvise((char *)memory + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

float *hone_cpu_allocate_weights(hone_cpu_builder *builder, size_t count) {
    float *floats = HONE_NEW_ARRAY(builder->arena, float, count + CACHE_LINE / sizeof(float));
    if (!floats)
        return NULL;
    builder->weight_bytes += count * sizeof(float);
    hone_cpu_prefer_huge_pages(floats, count * sizeof(float));
    return floats + distance_to_boundary(floats, CACHE_LINE) / sizeof(float);
}

// Keeps the tilings of a convolution that its family's cost model likes best.
#include <stdlib.h>

#include "base/number.h"
#include "cuda/family.h"

// Tilings that differ in so little would teach the tuner the same thing twice.
static bool alike(const hone_tiling *a, const hone_tiling *b) {
    return a->kind == b->kind && a->pixels == b->pixels && a->channels == b->channels &&
           a->weights_first == b->weights_first && a->split == b->split && a->staged == b->staged &&
           a->paired == b->paired && a->turns == b->turns &&
           a->warp_pixels * a->warp_channels == b->warp_pixels * b->warp_channels &&
           (a->blocks > 1) == (b->blocks > 1);
}

void hone_shortlist_offer(hone_shortlist *list, const hone_tiling *tiling, double microseconds) {
    if (tiling->sparse != list->sparse)
        return;
    if (list->count == list->capacity && microseconds >= list->items[list->count - 1].microseconds)
        return;
    int at = 0;
    while (at < list->count && !alike(&list->items[at].tiling, tiling))
        at++;
    if (at < list->count && microseconds >= list->items[at].microseconds)
        return;
    if (at == list->capacity)
        at--;
    else if (at == list->count)
        list->count++;
    for (; at > 0 && list->items[at - 1].microseconds > microseconds; at--)
        list->items[at] = list->items[at - 1];
    list->items[at] = (hone_candidate){*tiling, microseconds};
}

static int list_dense(const hone_cuda_device *device, const hone_step *step, hone_candidate *out,
                      int capacity) {
    hone_shortlist list = {.device = device, .step = step, .items = out, .capacity = capacity};
    if (!device->family->why_not(device, step))
        device->family->offer(&list);
    if (list.count == 0) {
        list.capacity = (int)hone_min(capacity, 3);
        hone_plain_family.offer(&list);
    }
    return list.count;
}

static int by_time(const void *a, const void *b) {
    const hone_candidate *first = a;
    const hone_candidate *second = b;
    if (first->microseconds != second->microseconds)
        return first->microseconds < second->microseconds ? -1 : 1;
    return first->tiling.sparse - second->tiling.sparse;
}

void hone_sort_candidates(hone_candidate *candidates, int count) {
    qsort(candidates, (size_t)count, sizeof *candidates, by_time);
}

int hone_tiling_shortlist(const hone_cuda_device *device, const hone_step *step, hone_candidate *out,
                          int capacity) {
    if (!step->conv.sparse || device->dense || device->family->why_not(device, step))
        return list_dense(device, step, out, capacity);

    // Whichever kind promises more gets two thirds of the places.
    hone_candidate dense;
    list_dense(device, step, &dense, 1);
    hone_shortlist sparse = {
        .device = device, .step = step, .sparse = true, .items = out, .capacity = capacity};
    device->family->offer(&sparse);
    const bool promising = sparse.count > 0 && out->microseconds < dense.microseconds;
    int count = (int)hone_min(sparse.count, promising ? capacity - capacity / 3 : capacity / 3);
    if (count < capacity)
        count += list_dense(device, step, out + count, capacity - count);
    hone_sort_candidates(out, count);
    return count;
}

// A graph as an engine holds it: its text, and one block of weights.
#include "engine/contents.h"

#include <string.h>

#include "base/pages.h"
#include "graph/element.h"
#include "graph/text_form.h"

hone_status *hone_engine_keep_text(hone_engine *engine, const hone_text *text, hone_bytes *out) {
    HONE_CHECK(hone_text_status(text));
    *out = (hone_bytes){hone_arena_string(&engine->arena, text->data, text->size), text->size};
    return out->data ? NULL : hone_out_of_memory();
}

static hone_status *gather_weights(hone_engine *engine, const hone_weight_list *list) {
    engine->weights = engine->cold_weights ? hone_allocate_cold(list->bytes, engine->cold_folder)
                                           : hone_allocate(list->bytes, 1);
    if (!engine->weights)
        return hone_out_of_memory();
    for (int i = 0; i < list->count; i++) {
        const hone_value *value = list->values[i];
        size_t bytes = (size_t)hone_value_elements(value) * hone_type_size(value->type);
        const void *copy = memcpy((char *)engine->weights + list->offsets[i], value->data, bytes);
        if (list->bytes > HONE_PAGES_STEP) {
            hone_pages_drop_around(value->data);
            hone_pages_drop_around(copy);
        }
    }
    engine->contents.weights = (hone_bytes){engine->weights, list->bytes};
    return NULL;
}

hone_status *hone_engine_keep_graph(hone_engine *engine, hone_graph *graph) {
    hone_text text = {0};
    hone_weight_list weights = {0};
    hone_status *failure = hone_graph_print(graph, &text, &weights);
    if (!failure)
        failure = hone_engine_keep_text(engine, &text, &engine->contents.graph);
    hone_text_release(&text);
    HONE_CHECK(failure);
    return gather_weights(engine, &weights);
}

hone_status *hone_engine_note(hone_engine *engine, const char *own_key, const char *own_value) {
    const char *recorded = hone_settings_find(engine->contents.settings, own_key);
    if (recorded && own_value ? strcmp(recorded, own_value) == 0 : recorded == own_value)
        return NULL;

    hone_text settings = {0};
    const char *key = NULL;
    const char *value = NULL;
    for (size_t at = 0; hone_settings_next(engine->contents.settings, &at, &key, &value);) {
        if (strcmp(key, own_key) != 0)
            hone_settings_append(&settings, key, value);
    }
    if (own_value)
        hone_settings_append(&settings, own_key, own_value);
    hone_status *failure = hone_engine_keep_text(engine, &settings, &engine->contents.settings);
    hone_text_release(&settings);
    return failure;
}

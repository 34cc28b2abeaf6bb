// Attaching preprocessing and decoding to a graph, and marking it so that a saved engine explains itself.
#include "build/detect_parts.h"

#include "base/format.h"

static hone_status *mark_preprocessing(hone_graph *graph, const hone_detect_settings *settings,
                                       const hone_model_image *image) {
    const char *key = settings->frames ? "hone.frames" : "hone.photo";
    HONE_CHECK(hone_graph_set_property(graph, key, image->input->name));
    HONE_CHECK(hone_detect_mark_letterbox(graph));
    hone_text options = {0};
    hone_detect_print(&options, settings);
    hone_status *status = hone_text_status(&options);
    if (!status)
        status = hone_graph_set_property(graph, "hone.preprocessing", options.data);
    hone_text_release(&options);
    return status;
}

static hone_status *mark_task(hone_graph *graph, const char *task, int64_t classes) {
    char digits[24];
    hone_format(digits, sizeof digits, "%lld", (long long)classes);
    HONE_CHECK(hone_graph_set_property(graph, "hone.task", task));
    return hone_graph_set_property(graph, "hone.classes", digits);
}

static hone_status *mark_undecoded(hone_graph *graph, const hone_model_image *image) {
    int64_t classes = hone_detect_classifier_classes(graph);
    hone_detect_preset guess = hone_detect_guess(graph, image);
    if (guess)
        HONE_CHECK(hone_graph_set_property(graph, "hone.likely-preset", hone_detect_preset_name(guess)));
    return mark_task(graph, classes ? "classify" : "other", classes);
}

hone_status *hone_detect_attach(hone_graph *graph, const hone_detect_settings *settings) {
    if (!settings->given)
        return NULL;
    if (graph->output_count == 0)
        return hone_error(HONE_INVALID_MODEL, "the model has no output");

    hone_model_image image;
    hone_detect_settings resolved;
    hone_head head = {0};
    HONE_CHECK(hone_detect_find_image(graph, &image));
    HONE_CHECK(hone_detect_resolve(settings, &image, &resolved));
    if (settings->keeps_outputs) {
        resolved.decode = HONE_PRESET_NONE;
        resolved.classes = 0;
    }
    if (resolved.decode)
        HONE_CHECK(hone_detect_find_head(graph, &resolved, &image, &head));
    if (resolved.classes && resolved.classes != head.classes)
        return hone_error(HONE_INVALID_ARGUMENT, "classes is %d, but the model's boxes have %lld",
                          resolved.classes, (long long)head.classes);

    HONE_TRY(hone_detect_add_letterbox(graph, &resolved, &image), "adding the photo's preprocessing");
    if (resolved.decode) {
        HONE_TRY(hone_detect_add_decode(graph, &resolved, &image, &head), "adding the decode");
        HONE_CHECK(mark_task(graph, "detect", head.classes));
    } else {
        HONE_CHECK(mark_undecoded(graph, &image));
    }
    return mark_preprocessing(graph, &resolved, &image);
}

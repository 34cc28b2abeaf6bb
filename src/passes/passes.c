// The list of passes, and the loop that runs and checks them.
#include "passes/passes.h"

#include <string.h>

#include "passes/rewrite.h"

typedef struct pass {
    const char *name;
    hone_visitor *visit; // NULL for the sweep alone
} pass;

static const pass passes[] = {
    // Nothing below should spend time on, or count as a reader, a node that no output needs.
    {"dead-code", NULL},
    // Every pattern below asks for constant operands.
    {"constants", hone_fold_constants},
    // Patterns are matched between neighbours, so whatever does nothing has to go first.
    {"identities", hone_remove_identities},
    // The two readers of x in x * Sigmoid(x) may start out reading twins.
    {"duplicates", hone_merge_duplicates},
    // Before anything moves or absorbs one part of a decomposed activation.
    {"activations", hone_fuse_activations},
    {"gelu", hone_fuse_gelu},
    {"norms", hone_fuse_norms},
    // Before focus, as a Pad may stand between the slices and their Conv.
    {"pads", hone_fold_pads},
    {"focus", hone_fold_focus},
    // Once its activations and norms are whole. It leaves `products` the matrices that are not tokens.
    {"tokens", hone_move_tokens},
    // These two leave a Gemm's scale, bias and activation right behind a Conv...
    {"products", hone_lower_products},
    {"reshapes", hone_sink_reshapes},
    // ...with constants to be reshaped or scaled, and Reshapes that cancel.
    {"constants", hone_fold_constants},
    {"identities", hone_remove_identities},
    // Products of one tensor each brought their own Reshape, and the planner looks for siblings.
    {"duplicates", hone_merge_duplicates},
    // Now that it is known which weights are constants.
    {"computed-weights", hone_lower_computed_weights},
    // Now that every Conv exists and its followers are next to it.
    {"affine", hone_fold_affine},
    // After affine, so that the Conv takes its scale and bias along.
    {"resizes", hone_hoist_over_resizes},
    // After affine, since folding a batch norm whole rounds only once.
    {"batch-norm", hone_lower_batch_norm},
    // Once nothing will change a Conv's weights any more.
    {"codes", hone_find_codes},
    // Last, once every layer and what follows it exists.
    {"counted-batches", hone_fill_counted_batches},
};

static hone_status *visit_nodes(hone_rewrite *rewrite, hone_visitor *visit) {
    for (hone_node *node = rewrite->graph->first; node;) {
        hone_node *next = node->next;
        HONE_CHECK(visit(rewrite, node));
        // A node that is still there knows its successor best, as the visitor may have removed the old one.
        node = node->outputs[0]->producer == node ? node->next : next;
    }
    return hone_exprs_status(&rewrite->graph->exprs);
}

static hone_status *run_pass(hone_graph *graph, const pass *entry, bool exact) {
    hone_rewrite rewrite = {
        .graph = graph, .topic = entry->name, .first_new_value = graph->value_count, .exact = exact};
    hone_status *status = entry->visit ? visit_nodes(&rewrite, entry->visit) : NULL;
    hone_arena_release(&rewrite.scratch);
    HONE_TRY(status, "in pass %s", entry->name);
    HONE_CHECK(hone_remove_dead_code(graph, entry->visit ? NULL : entry->name));
    HONE_TRY(hone_graph_verify(graph), "after pass %s", entry->name);
    return NULL;
}

static hone_status *run_all(hone_graph *graph, bool exact) {
    for (int i = 0; i < HONE_COUNT(passes); i++)
        HONE_CHECK(run_pass(graph, &passes[i], exact));
    return NULL;
}

hone_status *hone_passes_run(hone_graph *graph) {
    return run_all(graph, false);
}

hone_status *hone_passes_run_exact(hone_graph *graph) {
    return run_all(graph, true);
}

hone_status *hone_pass_run(hone_graph *graph, const char *name) {
    for (int i = 0; i < HONE_COUNT(passes); i++) {
        if (strcmp(passes[i].name, name) == 0)
            return run_pass(graph, &passes[i], false);
    }
    return hone_error(HONE_INVALID_ARGUMENT, "there is no pass called '%s'", name);
}

// Formulas and index expressions as CUDA statements, one for each term.
#include "cuda/writer.h"

#include "base/number.h"

typedef struct scope {
    hone_writer *writer;
    hone_table names; // of the index expressions already written, by id

    // Indices as they are at the start of the run. All its elements have those in common, in a way that the
    // compiler can see.
    struct scope *at_start;
    bool is_start;
} scope;

// How a term is written for floats and for integers; $n is its nth argument.
static const struct {
    const char *real;
    const char *integer;
} patterns[] = {
    [HONE_TERM_ADD] = {"$0 + $1", "(unsigned long long)$0 + $1"},
    [HONE_TERM_SUB] = {"$0 - $1", "(unsigned long long)$0 - $1"},
    [HONE_TERM_MUL] = {"$0 * $1", "(unsigned long long)$0 * $1"},
    [HONE_TERM_DIV] = {"$0 / $1", "divide_toward_zero($0, $1)"},
    [HONE_TERM_REM] = {"fmodf($0, $1)", "remainder_toward_zero($0, $1)"},
    [HONE_TERM_MIN] = {"fminf($0, $1)", "min($0, $1)"},
    [HONE_TERM_MAX] = {"fmaxf($0, $1)", "max($0, $1)"},
    [HONE_TERM_NEG] = {"-$0", "0ull - $0"},
    [HONE_TERM_ABS] = {"fabsf($0)", "$0 < 0 ? 0ull - $0 : $0"},
    [HONE_TERM_POW] = {"powf($0, $1)", NULL},
    [HONE_TERM_EXP] = {"expf($0)", NULL},
    [HONE_TERM_LOG] = {"logf($0)", NULL},
    [HONE_TERM_SQRT] = {"sqrtf($0)", NULL},
    [HONE_TERM_TANH] = {"tanhf($0)", NULL},
    [HONE_TERM_ERF] = {"erff($0)", NULL},
    [HONE_TERM_SIN] = {"sinf($0)", NULL},
    [HONE_TERM_COS] = {"cosf($0)", NULL},
    [HONE_TERM_SIGMOID] = {"sigmoid($0)", NULL},
    [HONE_TERM_SILU] = {"silu($0)", NULL},
    [HONE_TERM_FLOOR] = {"floorf($0)", NULL},
    [HONE_TERM_CEIL] = {"ceilf($0)", NULL},
    [HONE_TERM_ROUND] = {"rintf($0)", NULL},
    [HONE_TERM_LESS] = {NULL, "$0 < $1"},
    [HONE_TERM_LESS_EQUAL] = {NULL, "$0 <= $1"},
    [HONE_TERM_EQUAL] = {NULL, "$0 == $1"},
    [HONE_TERM_SELECT] = {"$0 ? $1 : $2", "$0 ? $1 : $2"},
    [HONE_TERM_TO_FLOAT] = {"(float)$0", NULL},
    [HONE_TERM_TO_INT] = {NULL, "to_integer($0)"},
};

const char *hone_code_operation(hone_writer *writer, const hone_expr *expr, const char *left,
                                const char *right) {
    // Unsigned division is much the cheaper, where the signs allow it.
    const bool positive = expr->left->lower >= 0 && expr->right->lower > 0;
    switch (expr->kind) {
    case HONE_EXPR_ADD:
        return hone_write_string(writer, "%s + %s", left, right);
    case HONE_EXPR_MUL:
        return hone_write_string(writer, "%s * %s", left, right);
    case HONE_EXPR_DIV:
        return hone_write_string(writer, positive ? "Unsigned(%s) / Unsigned(%s)" : "floor_divide(%s, %s)",
                                 left, right);
    case HONE_EXPR_MOD:
        return hone_write_string(writer, positive ? "Unsigned(%s) %% Unsigned(%s)" : "floor_modulo(%s, %s)",
                                 left, right);
    default:
        return hone_write_string(writer, "%s(%s, %s)", expr->kind == HONE_EXPR_MIN ? "min" : "max", left,
                                 right);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): expressions have a bounded depth
static const char *write_index(scope *in, const hone_expr *expr) {
    hone_writer *writer = in->writer;
    if (!expr->has_variables)
        return hone_code_index(writer, expr);
    if (expr->lower < -INT32_MAX || expr->upper > INT32_MAX)
        writer->wide_indices = true;
    if (expr->kind == HONE_EXPR_VARIABLE && !in->is_start && writer->run.length > 1 &&
        expr->value == writer->run.variable)
        return hone_write_string(writer, "(i%d + within)", (int)expr->value);
    if (expr->kind == HONE_EXPR_VARIABLE)
        return hone_write_string(writer, "i%d", (int)expr->value);
    const char *name = hone_table_find(&in->names, &expr->id, sizeof expr->id);
    if (name)
        return name;

    const long long step = in->at_start ? hone_run_dividend_step(writer->run, expr) : 0;
    if (step > 0)
        return hone_write_string(writer, "Index(%s + within * %lld)", write_index(in->at_start, expr),
                                 expr->kind == HONE_EXPR_MOD ? step : 0);
    const char *left = write_index(in, expr->left);
    const char *right = write_index(in, expr->right);
    name = hone_write_string(writer, "%c%zu", in->is_start ? 's' : 'e', in->names.count);
    hone_text_print(&writer->text, "const Index %s = %s;\n", name,
                    hone_code_operation(writer, expr, left, right));
    hone_status *status =
        hone_table_put(&in->names, &writer->scratch, &expr->id, sizeof expr->id, (void *)name);
    writer->text.failed |= status != NULL;
    hone_status_free(status);
    return name;
}

const char *hone_write_index(hone_writer *writer, const hone_expr *index) {
    scope in = {.writer = writer};
    return write_index(&in, index);
}

static void write_pattern(hone_text *text, const char *pattern, const hone_term *term) {
    for (; *pattern; pattern++) {
        if (*pattern == '$')
            hone_text_print(text, "t%d", term->arguments[*++pattern - '0']);
        else
            hone_text_append(text, pattern, 1);
    }
}

// The compiler makes one wide load of all those that name the same group.
static const char *load_pattern(scope *in, const hone_formula *formula, const hone_term *term) {
    hone_writer *writer = in->writer;
    const char *type = hone_code_element(term->buffer);
    const char *buffer = hone_code_buffer(writer, term->buffer);
    if (hone_run_loads_group(writer->run, term))
        return hone_write_string(writer, "load_channel((const %s *)%s + %s, within)", type, buffer,
                                 write_index(in->at_start, term->index));
    const int place = hone_place_in_shared_group(formula, term);
    if (place >= 0)
        return hone_write_string(writer, "load_channel((const %s *)%s + %s, %d)", type, buffer,
                                 write_index(in, hone_expr_affine(writer->exprs, term->index, 1, -place)),
                                 place);
    return hone_write_string(writer, "(%s)((const %s *)%s)[%s]", term->is_float ? "float" : "long long", type,
                             buffer, write_index(in, term->index));
}

static const char *pattern_of(scope *in, const hone_formula *formula, const hone_term *term, bool for_half) {
    hone_writer *writer = in->writer;
    switch (term->op) {
    case HONE_TERM_CONSTANT:
        if (term->is_float)
            return hone_code_float(writer, term->real);
        return hone_write_string(writer, "0x%llxull", (unsigned long long)term->integer);
    case HONE_TERM_INDEX:
        return write_index(in, term->index);
    case HONE_TERM_LOAD:
        return load_pattern(in, formula, term);
    case HONE_TERM_OPERAND:
        return hone_write_string(writer, "operands[%d]", term->slot);
    case HONE_TERM_BIND:
        hone_text_print(&writer->text, "const Index i%d = t%d;\n", term->slot, term->arguments[0]);
        return "$0";
    default:
        if (term->op == HONE_TERM_SILU && for_half)
            return "silu_for_half($0)";
        if (term->op == HONE_TERM_ERF && for_half)
            return "erf_for_half($0)";
        return term->is_float ? patterns[term->op].real : patterns[term->op].integer;
    }
}

void hone_write_formula(hone_writer *writer, const hone_formula *formula, bool for_half) {
    scope start = {.writer = writer, .is_start = true};
    scope in = {.writer = writer, .at_start = &start};
    for (int i = 0; i < formula->count; i++) {
        const hone_term *term = &formula->terms[i];
        const char *pattern = pattern_of(&in, formula, term, for_half);
        hone_text_print(&writer->text, "const %s t%d = ", term->is_float ? "float" : "long long", i);
        write_pattern(&writer->text, pattern, term);
        hone_text_print(&writer->text, ";\n");
    }
    hone_text_print(&writer->text, "return t%d;\n", formula->count - 1);
}

// Works out how an index changes along a run.
#include "cuda/runs.h"

#include <limits.h>

enum {
    LARGEST = 1 << 30 // of the numbers that are followed, so that their products fit
};

// If `linear`, the index is `multiple` times some integer at the start of each run, and then grows by `step`.
typedef struct course {
    bool linear;
    int64_t multiple;
    int64_t step;
} course;

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static bool is_modest(int64_t number) {
    return number > -LARGEST && number < LARGEST;
}

static bool has_one_quotient(hone_thread_run run, course dividend, const hone_expr *divisor) {
    return dividend.linear && dividend.step > 0 && hone_expr_is_constant(divisor) && divisor->value > 0 &&
           common_divisor(dividend.multiple, divisor->value) > dividend.step * (run.length - 1);
}

// NOLINTNEXTLINE(misc-no-recursion): expressions have a bounded depth
static course course_of(hone_thread_run run, const hone_expr *expr) {
    if (expr->kind == HONE_EXPR_CONSTANT)
        return (course){true, is_modest(expr->value) ? expr->value : 1, 0};
    if (expr->kind == HONE_EXPR_SYMBOL)
        return (course){true, 1, 0};
    // A variable that a term binds comes from data, and may be anything from one element to the next.
    if (expr->kind == HONE_EXPR_VARIABLE)
        return expr->value == run.variable ? (course){true, run.length, 1}
                                           : (course){expr->value <= run.last, 1, 0};

    const course left = course_of(run, expr->left);
    const course right = course_of(run, expr->right);
    const bool fixed = left.step == 0 && right.step == 0;
    course both = {left.linear && right.linear && fixed, 1, 0};
    if (expr->kind == HONE_EXPR_ADD) {
        both = (course){left.linear && right.linear, common_divisor(left.multiple, right.multiple),
                        left.step + right.step};
    } else if (expr->kind == HONE_EXPR_MUL && hone_expr_is_constant(expr->right) &&
               is_modest(expr->right->value)) {
        both = (course){left.linear, left.multiple * right.multiple, left.step * expr->right->value};
    } else if (expr->kind == HONE_EXPR_DIV) {
        both.linear |= has_one_quotient(run, left, expr->right);
    } else if (expr->kind == HONE_EXPR_MOD && has_one_quotient(run, left, expr->right)) {
        both = (course){true, common_divisor(left.multiple, expr->right->value), left.step};
    }
    if (!is_modest(both.multiple))
        both.multiple = common_divisor(both.multiple, LARGEST / 2);
    return both.linear && is_modest(both.step) ? both : (course){false, 1, 0};
}

int64_t hone_run_dividend_step(hone_thread_run run, const hone_expr *division) {
    if (run.length <= 1 || (division->kind != HONE_EXPR_DIV && division->kind != HONE_EXPR_MOD))
        return 0;
    const course dividend = course_of(run, division->left);
    return has_one_quotient(run, dividend, division->right) ? dividend.step : 0;
}

bool hone_run_loads_group(hone_thread_run run, const hone_term *term) {
    if (run.length != HONE_CHANNEL_GROUP || term->op != HONE_TERM_LOAD || term->buffer->pitch == 0)
        return false;
    const course index = course_of(run, term->index);
    return index.linear && index.step == 1 && index.multiple % HONE_CHANNEL_GROUP == 0;
}

bool hone_run_loads_groups(hone_thread_run run, const hone_formula *formula) {
    bool any = false;
    for (int i = 0; i < formula->count; i++)
        any |= hone_run_loads_group(run, &formula->terms[i]);
    return any;
}

// A sum's constant comes last.
static const hone_expr *without_constant(const hone_expr *index, int64_t *constant) {
    const bool has_one = index->kind == HONE_EXPR_ADD && hone_expr_is_constant(index->right);
    *constant = has_one ? index->right->value : 0;
    return has_one ? index->left : index;
}

int hone_place_in_shared_group(const hone_formula *formula, const hone_term *term) {
    int64_t offset;
    const hone_expr *base = without_constant(term->index, &offset);
    const course start = course_of((hone_thread_run){.variable = -1, .last = INT_MAX}, base);
    if (term->buffer->pitch == 0 || offset < 0 || !start.linear || start.multiple % HONE_CHANNEL_GROUP != 0)
        return -1;
    int sharing = 0;
    for (const hone_term *other = formula->terms; other < formula->terms + formula->count; other++) {
        int64_t other_offset;
        sharing += other->op == HONE_TERM_LOAD && other->buffer == term->buffer &&
                   without_constant(other->index, &other_offset) == base && other_offset >= 0 &&
                   other_offset / HONE_CHANNEL_GROUP == offset / HONE_CHANNEL_GROUP;
        if (sharing == HONE_CHANNEL_GROUP / 2)
            return (int)(offset % HONE_CHANNEL_GROUP);
    }
    return -1;
}

bool hone_run_may_overrun(hone_thread_run run, const hone_formula *formula) {
    for (const hone_term *term = formula->terms; term < formula->terms + formula->count; term++) {
        if (term->op != HONE_TERM_LOAD || hone_run_loads_group(run, term))
            continue;
        const course index = course_of(run, term->index);
        if (!index.linear || index.step != 0)
            return false;
    }
    return true;
}

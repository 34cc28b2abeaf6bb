// An attention as the model spells it. attention.c finds it, and the files named below rewrite it.
#ifndef HONE_PASSES_ATTENTION_H
#define HONE_PASSES_ATTENTION_H

#include "passes/tokens.h"

enum {
    HONE_HEAD_UNIT = 8,
    HONE_LARGEST_HEAD = 128,
    HONE_MOST_BIASES = 4
};

enum {
    HONE_QUERY,
    HONE_KEY,
    HONE_VALUE,
    HONE_ATTENTION_OPERANDS
};

// Something that the model does to the scores between their product and the Softmax.
typedef struct hone_score_bias {
    const hone_node *node; // an Add, or a Where that hides scores behind a very low number
    int scores_at;         // which of its inputs they are
    double factor;         // what later nodes multiply it by
} hone_score_bias;

typedef struct hone_found_attention {
    hone_value *operands[HONE_ATTENTION_OPERANDS];
    bool transposed; // the value and the result are [..., size, tokens], as the key always is
    double scale;
    hone_score_bias biases[HONE_MOST_BIASES];
    int bias_count;
    bool shared;            // something else reads the scores or the weights
    bool rounded;           // a Quantize rounds the scores or the weights
    const hone_expr *batch; // times `heads`, this is all but the last two axes
    int64_t heads;
} hone_found_attention;

static inline const hone_expr *hone_from_end(const hone_value *value, int count) {
    return value->shape.dims[value->shape.rank - count];
}

static inline const hone_expr *hone_matrix_count(hone_exprs *exprs, const hone_value *value) {
    return hone_expr_product(exprs, value->shape.dims, value->shape.rank - 2);
}

static inline bool hone_has_tokens_last(const hone_found_attention *found, int which) {
    return which == HONE_KEY || (which == HONE_VALUE && found->transposed);
}

static inline const hone_expr *hone_head_size(const hone_found_attention *found, int which) {
    return hone_from_end(found->operands[which], hone_has_tokens_last(found, which) ? 2 : 1);
}

static inline const hone_expr *hone_token_count(const hone_found_attention *found, int which) {
    return hone_from_end(found->operands[which], hone_has_tokens_last(found, which) ? 1 : 2);
}

// attention_images.c: puts a PixelAttention in the place of the MatMul that ends the attention.
hone_status *hone_replace_attention(hone_rewrite *rewrite, hone_node *node, hone_found_attention *found);

// attention_bias.c: the sum of the biases in the form that PixelAttention takes, or NULL if there are none.
hone_status *hone_insert_score_bias(hone_rewrite *rewrite, hone_node *node, const hone_found_attention *found,
                                    hone_value **out);

// attention_roundings.c: takes out the Quantize nodes that stand between the attention and its images.
hone_status *hone_drop_attention_roundings(hone_rewrite *rewrite, hone_node *node,
                                           hone_found_attention *found);

#endif

// Reads and writes tuning files.
#include "cuda/choices.h"

#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "cuda/family.h"

enum {
    MORE_TEXT = 128
};

static long long count_stored(const hone_result *result) {
    long long stored = 0;
    for (const hone_store *store = result->stores; store < result->stores + result->store_count; store++)
        stored += (long long)store->target.channels * store->repeat[0] * store->repeat[1];
    return stored;
}

static unsigned hash_epilogue(const hone_result *result) {
    uint64_t hash = 0;
    for (int i = 0; i < result->epilogue.count; i++)
        hash = hash * 31 + result->epilogue.terms[i].op;
    return (unsigned)(hash % 0xfff1);
}

// What the kernel computes after the convolution.
static void describe_more(const hone_step *step, char text[MORE_TEXT]) {
    const hone_step *sequel = step->sequel;
    const int *pool = step->conv.pooling.window.kernel;
    *text = '\0';
    if (hone_conv_pools(&step->conv))
        snprintf(text, MORE_TEXT, " pooled %dx%d", pool[0], pool[1]);
    else if (sequel)
        snprintf(text, MORE_TEXT, " then %d to %d epilogue %x stored %lld as %s", sequel->conv.input.channels,
                 sequel->result.channels, hash_epilogue(&sequel->result), count_stored(&sequel->result),
                 hone_type_name(sequel->result.stores[0].target.buffer->type));
}

const char *hone_choice_signature(const hone_step *step, hone_arena *arena) {
    const hone_result *result = &step->result;
    const hone_window *window = &step->conv.window;
    const hone_type into = result->stores[0].target.buffer->type;
    const bool converts = into != step->conv.input.buffer->type;
    const int64_t most_pixels = result->batch->upper * result->height->upper * result->width->upper;
    char more[MORE_TEXT];
    describe_more(step, more);
    return hone_arena_format(
        arena,
        "%s%s%s %lldx%lldx%lld up to %lld, %d to %d, kernel %dx%d stride %dx%d dilation "
        "%dx%d pad %dx%d groups %d, "
        "epilogue %x operands %d stored %lld%s%s%s%s",
        step->conv.tf32 ? "tf32" : hone_type_name(step->conv.input.buffer->type),
        step->conv.sparse ? " sparse" : "", hone_why_too_coarse(step) ? " in full" : "",
        (long long)result->batch->typical, (long long)result->height->typical,
        (long long)result->width->typical, (long long)most_pixels, step->conv.input.channels,
        result->channels, window->kernel[0], window->kernel[1], window->stride[0], window->stride[1],
        window->dilation[0], window->dilation[1], window->pad_before[0], window->pad_before[1],
        step->conv.groups, hash_epilogue(result), result->operand_count, count_stored(result),
        converts ? " as " : "", converts ? hone_type_name(into) : "",
        hone_conv_border_classes(&step->conv) > 1 ? " with borders" : "", more);
}

const hone_choice *hone_choices_find(const hone_choices *choices, const char *signature) {
    return hone_table_find(&choices->by_signature, signature, strlen(signature));
}

hone_status *hone_choices_put(hone_choices *choices, const hone_choice *choice) {
    hone_arena *arena = &choices->arena;
    const size_t length = strlen(choice->signature);
    const hone_choice copy = {hone_arena_string(arena, choice->signature, length), choice->tiling,
                              hone_arena_string(arena, choice->why, strlen(choice->why))};
    if (!copy.signature || !copy.why)
        return hone_out_of_memory();
    hone_choice *item = hone_table_find(&choices->by_signature, copy.signature, length);
    if (item) {
        *item = copy;
        return NULL;
    }
    item = HONE_NEW(arena, hone_choice);
    hone_choice **items = (hone_choice **)hone_arena_grow(arena, (void *)choices->items,
                                                          (size_t)choices->count, sizeof(hone_choice *));
    if (!item || !items)
        return hone_out_of_memory();
    *item = copy;
    choices->items = items;
    items[choices->count++] = item;
    return hone_table_put(&choices->by_signature, arena, copy.signature, length, item);
}

// Drops blanks from both ends and turns each run of them into one space, in place.
static char *tidy(char *text) {
    char *end = text;
    for (const char *at = text; *at; at++) {
        const bool blank = *at == ' ' || *at == '\t';
        if (!blank)
            *end++ = *at;
        else if (end > text && end[-1] != ' ')
            *end++ = ' ';
    }
    if (end > text && end[-1] == ' ')
        end--;
    *end = '\0';
    return text;
}

// Ends `text` at the first `separator`, and returns what followed it, or NULL.
static char *cut(char *text, char separator) {
    char *at = strchr(text, separator);
    if (!at)
        return NULL;
    *at = '\0';
    return at + 1;
}

static hone_status *parse_line(hone_choices *choices, char *line) {
    char *comment = cut(line, '#');
    if (!*tidy(line))
        return NULL;
    const char *tiling = cut(line, ':');
    if (!tiling)
        return hone_error(HONE_INVALID_ARGUMENT, "expected a layer, a colon and a tiling");
    hone_choice choice = {.signature = tidy(line), .why = comment ? tidy(comment) : ""};
    HONE_CHECK(hone_tiling_parse(tiling, &choice.tiling));
    return hone_choices_put(choices, &choice);
}

hone_status *hone_choices_parse(hone_choices *choices, hone_bytes text) {
    if (text.size == 0)
        return NULL;
    if (memchr(text.data, '\0', text.size))
        return hone_error(HONE_INVALID_ARGUMENT, "it is not UTF-8 text");
    char *line = hone_arena_string(&choices->arena, text.data, text.size);
    if (!line)
        return hone_out_of_memory();
    if (strncmp(line, "\xef\xbb\xbf", 3) == 0)
        line += 3;
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        HONE_TRY(parse_line(choices, line), "line %d", number);
        line = next;
    }
    return NULL;
}

void hone_choice_print(const hone_choice *choice, hone_text *text) {
    char tiling[HONE_TILING_TEXT];
    hone_tiling_print(&choice->tiling, tiling);
    hone_text_print(text, "%s: %s%s%s\n", choice->signature, tiling, *choice->why ? " # " : "", choice->why);
}

void hone_choices_print(const hone_choices *choices, hone_text *text) {
    for (int i = 0; i < choices->count; i++)
        hone_choice_print(choices->items[i], text);
}

void hone_choices_release(hone_choices *choices) {
    hone_arena_release(&choices->arena);
    *choices = (hone_choices){0};
}

// The generated part of kernels/map.cu, map_image.cu and reduce.cu.
#include "cuda/writer.h"

#include "base/number.h"

enum {
    THREADS = 256,
    MOST_THREADS = 1024,
    IMAGE_RANK = 4,
    SHORT_FORMULA = 64,
    FEW_GROUPS = 4,
    MOST_LOADS = 8, // of a thread at once
};

// Threads enough to keep every SM's memory requests in flight.
static int64_t plenty_of_threads(const hone_writer *writer) {
    return (int64_t)writer->device->sm_count * 2048;
}

static const hone_expr *piece_count(hone_writer *writer, const hone_piece *piece) {
    return hone_expr_product(writer->exprs, piece->extents, piece->rank);
}

static bool is_float(const hone_map *map) {
    const hone_formula *formula = &map->pieces[0].formula;
    return formula->terms[formula->count - 1].is_float;
}

static bool is_multiple(hone_writer *writer, const hone_expr *extent, int factor) {
    return hone_expr_equals(hone_expr_mod(writer->exprs, extent, hone_expr_constant(writer->exprs, factor)),
                            0);
}

static bool reduces_groups(const hone_map *map, hone_thread_run run) {
    return map->reduction != HONE_REDUCE_ARGMAX && is_float(map) &&
           hone_run_loads_groups(run, &map->pieces[0].formula);
}

// Neighbouring threads always go along the last variable, so that they write neighbouring memory.
static hone_thread_run choose_run(hone_writer *writer, const hone_piece *piece) {
    const hone_map *map = &writer->step->map;
    hone_thread_run run = {IMAGE_RANK - 1, HONE_CHANNEL_GROUP, piece->rank - !map->reduction};
    if (!map->output)
        return !map->reduction || reduces_groups(map, run) ? run : (hone_thread_run){0};
    const int64_t elements = piece_count(writer, piece)->typical;
    if (map->reduction || piece->rank < 2 || piece->formula.count > SHORT_FORMULA ||
        elements < plenty_of_threads(writer) / HONE_CHANNEL_GROUP)
        return (hone_thread_run){0};
    for (run.variable = 0; run.variable < piece->rank - 1; run.variable++) {
        if (hone_run_loads_groups(run, &piece->formula) &&
            (is_multiple(writer, piece->extents[run.variable], run.length) ||
             hone_run_may_overrun(run, &piece->formula)))
            return run;
    }
    if (elements < plenty_of_threads(writer))
        return (hone_thread_run){0};
    run.variable = piece->rank - 2;
    while (run.length > 1 && !is_multiple(writer, piece->extents[run.variable], run.length))
        run.length /= 2;
    return run.length >= 4 && piece->extents[piece->rank - 1]->typical >= 32 ? run : (hone_thread_run){0};
}

// A variable's extent, counted in runs if it has them.
static const hone_expr *count_runs(hone_writer *writer, const hone_piece *piece, hone_thread_run run,
                                   int variable) {
    const bool in_runs = run.length > 1 && variable == run.variable;
    return in_runs ? hone_blocks_for(writer, piece->extents[variable], run.length) : piece->extents[variable];
}

static void write_element(hone_writer *writer, const hone_piece *piece) {
    hone_text *text = &writer->text;
    const hone_thread_run run = writer->run;
    hone_text_print(text,
                    "static DEVICE Value element(const Arguments &arguments, Unsigned rest, Index along, "
                    "int within, Index &target) {\n");
    for (int i = piece->rank - 1; i > 0; i--) {
        const hone_expr *one = hone_expr_constant(writer->exprs, 1);
        const char *extent =
            hone_code_index(writer, hone_expr_max(writer->exprs, count_runs(writer, piece, run, i), one));
        hone_text_print(text, "Index i%d = rest %% %s;\nrest /= %s;\n", i, extent, extent);
    }
    hone_text_print(text, "Index i0 = rest;\n");
    if (run.length > 1)
        hone_text_print(text, "i%d *= RUN;\n", run.variable);
    const char *target = hone_write_index(writer, piece->target);
    if (run.length > 1 && !is_multiple(writer, piece->extents[run.variable], run.length))
        target = hone_write_string(writer, "i%d + within < %s ? %s : -1", run.variable,
                                   hone_code_index(writer, piece->extents[run.variable]), target);
    hone_text_print(text, "target = %s;\nreturn value(arguments", target);
    for (int i = 0; i < piece->rank; i++)
        hone_text_print(text, ", i%d", i);
    hone_text_print(text, ", along, within);\n}\n");
}

// value() takes the variables at the start of a run, and a place in it. element() takes the number of a run
// and a place within it, and also gives the element's place in the output, or -1 if the run ends before it.
static void write_piece(hone_writer *writer, int number) {
    const hone_map *map = &writer->step->map;
    const hone_piece *piece = &map->pieces[number];
    hone_text *text = &writer->text;
    writer->run = choose_run(writer, piece);
    hone_text_print(text, "struct Piece%d {\nstatic constexpr int RUN = %d;\n", number,
                    (int)hone_max(writer->run.length, 1));
    hone_text_print(text, "static constexpr bool MAY_OVERRUN = %d;\n",
                    writer->run.length > 1 && hone_run_may_overrun(writer->run, &piece->formula));
    hone_text_print(text, "static DEVICE Value value(const Arguments &arguments");
    for (int i = 0; i < piece->rank; i++)
        hone_text_print(text, ", Index i%d", i);
    hone_text_print(text, map->reduction ? ", Index i%d, int within) {\n" : ", Index, int within) {\n",
                    piece->rank);
    hone_write_formula(writer, &piece->formula, false);
    hone_text_print(text, "}\n");
    if (map->output)
        write_element(writer, piece);
    hone_text_print(text, "};\n");
}

static void write_to_buffer(hone_writer *writer) {
    const hone_map *map = &writer->step->map;
    int64_t elements = 0;
    int terms = 0;
    for (int i = 0; i < map->piece_count; i++) {
        elements += piece_count(writer, &map->pieces[i])->typical;
        terms = (int)hone_max(terms, map->pieces[i].formula.count);
    }
    const int per_thread = elements >= 2 * plenty_of_threads(writer) && terms <= SHORT_FORMULA ? 4 : 1;
    hone_define(writer, "PER_THREAD", per_thread);

    hone_exprs *exprs = writer->exprs;
    const hone_expr *blocks = hone_expr_constant(exprs, 0);
    hone_text_print(&writer->text, "#define HONE_PIECES(PIECE)");
    for (int i = 0; i < map->piece_count; i++) {
        const hone_piece *piece = &map->pieces[i];
        const hone_thread_run run = choose_run(writer, piece);
        const hone_expr *count = hone_expr_constant(exprs, 1);
        for (int variable = 0; variable < piece->rank; variable++)
            count = hone_expr_mul(exprs, count, count_runs(writer, piece, run, variable));
        const int64_t per_block = (int64_t)(run.length > 1 ? 1 : per_thread) * THREADS;
        const char *first = hone_code_index(writer, blocks);
        blocks = hone_expr_add(exprs, blocks, hone_blocks_for(writer, count, per_block));
        const char *end = hone_code_index(writer, blocks);
        hone_text_print(&writer->text, " PIECE(Piece%d, %s, %s, %s)", i, first, end,
                        hone_code_index(writer, count));
    }
    hone_text_print(&writer->text, "\n");
    hone_write_launch(writer, "map", THREADS, blocks, 1);
}

static void write_to_image(hone_writer *writer) {
    const int groups = writer->step->result.channels / HONE_CHANNEL_GROUP;
    const hone_formula *formula = &writer->step->map.pieces[0].formula;
    const bool whole_pixel = groups <= FEW_GROUPS && formula->count <= 4 * SHORT_FORMULA &&
                             !hone_run_loads_groups(writer->run, formula);
    const int per_thread = whole_pixel ? groups : 1;
    hone_define(writer, "PER_THREAD", per_thread);
    hone_write_launch(writer, "map_image", THREADS,
                      hone_expr_affine(writer->exprs, hone_result_pixels(writer), groups / per_thread, 0),
                      THREADS);
}

static void write_combination(hone_writer *writer, hone_reduction reduction, bool real) {
    const char *combine = "max(a, b)";
    const char *identity = real ? "-infinity()" : "(-0x7fffffffffffffffll - 1)";
    if (reduction == HONE_REDUCE_SUM) {
        combine = "a + b";
        identity = "0";
    } else if (reduction == HONE_REDUCE_PRODUCT) {
        combine = "a * b";
        identity = "1";
    } else if (reduction == HONE_REDUCE_MIN) {
        combine = "min(a, b)";
        identity = real ? "infinity()" : "0x7fffffffffffffffll";
    }
    hone_define_as(writer, "COMBINE(a, b)", combine);
    hone_define_as(writer, "IDENTITY", identity);
    hone_define(writer, "ARGMAX", reduction == HONE_REDUCE_ARGMAX);
}

// A block takes as much of each pixel as leaves about one for each SM, since memory is fastest in long runs.
// Its threads then share each group until there are enough of them, each with a few loads.
static void write_group_reduction(hone_writer *writer) {
    const hone_map *map = &writer->step->map;
    const int across = writer->step->result.channels / HONE_CHANNEL_GROUP;
    const hone_expr *groups = hone_expr_affine(writer->exprs, hone_result_pixels(writer), across, 0);
    int columns = (int)hone_max(1, hone_min(groups->typical * 8 / 7 / writer->device->sm_count, 32));
    while (across % columns != 0 && columns % 8 != 0)
        columns--;
    const int64_t useful = hone_min(hone_divide_up(map->length->typical, 4),
                                    plenty_of_threads(writer) / hone_max(groups->typical, 1));
    const int lanes = (int)hone_max(1, hone_min(useful, MOST_THREADS / columns));
    const int threads = (int)hone_max(columns, 64 / lanes) * lanes;
    hone_define(writer, "LANES", lanes);
    const int64_t each = hone_max(hone_divide_up(map->length->typical, lanes), 1);
    hone_define(writer, "AT_ONCE", hone_divide_up(each, hone_divide_up(each, MOST_LOADS)));
    hone_define_as(writer, "LENGTH", hone_code_index(writer, map->length));
    write_combination(writer, map->reduction, true);
    hone_write_launch(writer, "reduce_image", threads, groups, threads / lanes);
}

static void write_reduction(hone_writer *writer) {
    const hone_map *map = &writer->step->map;
    const hone_expr *count = map->output ? piece_count(writer, &map->pieces[0])
                                         : hone_expr_affine(writer->exprs, hone_result_pixels(writer),
                                                            writer->step->result.channels, 0);

    // Threads share an output when there are too few outputs to go round, or to read neighbouring memory.
    int lanes = 1;
    const int most = map->contiguous || count->typical < 256 ? THREADS : THREADS / 16;
    while (lanes < most && (int64_t)lanes * 4 <= map->length->typical &&
           (count->typical * lanes < plenty_of_threads(writer) || (map->contiguous && lanes < 16)))
        lanes *= 2;
    hone_define(writer, "LANES", lanes);
    hone_define(writer, "CONTIGUOUS", map->contiguous);
    hone_define(writer, "TO_IMAGE", !map->output);
    hone_define_as(writer, "COUNT", hone_code_index(writer, count));
    hone_define_as(writer, "LENGTH", hone_code_index(writer, map->length));
    write_combination(writer, map->reduction, is_float(map));
    hone_write_launch(writer, "reduce", THREADS, count, THREADS / lanes);
}

void hone_write_map(hone_writer *writer) {
    const hone_map *map = &writer->step->map;
    hone_text_print(&writer->text, "typedef %s Value;\n",
                    map->piece_count == 0 || is_float(map) ? "float" : "long long");
    if (map->output) {
        hone_text_print(&writer->text, "typedef %s Output;\n", hone_code_type(map->output->type));
        hone_define_as(writer, "OUTPUT", hone_code_buffer(writer, map->output));
    } else {
        hone_write_result(writer);
        hone_define(writer, "REAL_CHANNELS", map->pieces[0].extents[IMAGE_RANK - 1]->value);
    }
    for (int i = 0; i < map->piece_count; i++)
        write_piece(writer, i);
    if (map->reduction && writer->run.length > 1)
        write_group_reduction(writer);
    else if (map->reduction)
        write_reduction(writer);
    else if (map->output)
        write_to_buffer(writer);
    else
        write_to_image(writer);
}

#include "report/visual/flame.h"

#include "report/views/rows.h"
#include "report/visual/markup.h"

#include <string.h>

enum {
    FRAME_HEIGHT = 19,
    HEADER_HEIGHT = 72, /* title, legend and the line that describes the frame pointed at */
    LIBRARY_COLOURS = 6,
    MAX_FRAMES = 10000,
    LEGEND_NAME_WIDTH = 24,
};

/* Frames narrower than this share of the whole get no label until they are zoomed. */
#define LABELLED_SHARE 0.025

struct flame {
    FILE *out;
    const struct stack_set *set;
    int64_t least_ns; /* smaller frames are left out */
    struct ranking libraries;
};

struct extent {
    size_t frames;
    int depth;
};

static struct extent measure(const struct stack_node *node, int64_t least_ns)
{
    if (node->total_ns < least_ns)
        return (struct extent){0};
    struct extent extent = {.frames = 1, .depth = 1};
    ARRAY_FOREACH (child, &node->children) {
        struct extent below = measure(*child, least_ns);
        extent.frames += below.frames;
        extent.depth = MAX(extent.depth, below.depth + 1);
    }
    return extent;
}

/* The smallest frame to draw, so that a browser gets at most MAX_FRAMES. */
static int64_t least_drawn_ns(const struct stack_node *root)
{
    int64_t least_ns = MAX(root->total_ns / 100000, 1);
    while (least_ns < root->total_ns / 2 && measure(root, least_ns).frames > MAX_FRAMES)
        least_ns *= 2;
    return least_ns;
}

int flame_height(const struct stack_set *set)
{
    return HEADER_HEIGHT + FRAME_HEIGHT * measure(set->root, least_drawn_ns(set->root)).depth;
}

static void rank_libraries(struct ranking *libraries, const struct stack_node *node)
{
    if (node->kind == NODE_FRAME)
        ranking_add(libraries, node->library, node->total_ns);
    ARRAY_FOREACH (child, &node->children)
        rank_libraries(libraries, *child);
}

static size_t coloured_libraries(const struct flame *flame)
{
    return MIN(flame->libraries.entries.count, LIBRARY_COLOURS);
}

static void write_colour_class(const struct flame *flame, const struct stack_node *node)
{
    if (node->kind != NODE_FRAME) {
        fputs(node->kind == NODE_OPERATION ? "syscall" : "process", flame->out);
        return;
    }
    size_t rank = 0;
    while (rank < coloured_libraries(flame) &&
           strcmp(flame->libraries.entries.items[rank]->name, node->library) != 0)
        rank++;
    fprintf(flame->out, "library%zu", rank);
}

static void write_legend(const struct flame *flame)
{
    FILE *out = flame->out;
    fputs("<text class=\"legend\" y=\"40\">", out);
    for (size_t rank = 0; rank < coloured_libraries(flame); rank++) {
        AUTO_FREE char *name =
            cut_start(flame->libraries.entries.items[rank]->name, LEGEND_NAME_WIDTH);
        fprintf(out, "<tspan class=\"library%zu\">&#9632; </tspan>", rank);
        markup_text(out, name);
        fputs("&#8195;", out);
    }
    if (flame->libraries.entries.count > LIBRARY_COLOURS)
        fprintf(out, "<tspan class=\"library%d\">&#9632; </tspan>others&#8195;", LIBRARY_COLOURS);
    if (flame->set->filter.kind == ROW_STACK)
        fputs("<tspan class=\"syscall\">&#9632; </tspan>syscall", out);
    fputs("</text>\n", out);
}

static double share_of_whole(const struct flame *flame, int64_t ns)
{
    return (double)ns / flame->set->root->total_ns;
}

static void write_description(const struct flame *flame, const struct stack_node *node)
{
    FILE *out = flame->out;
    const char *about = node->estimated ? "~" : "";
    fputs("<title>", out);
    markup_text(out, node->name);
    if (*node->library) {
        fputs(" in ", out);
        markup_text(out, node->library);
    }
    fprintf(out, ": %s%s, ", about, format_duration(node->total_ns).text);
    markup_text(out, format_share(share_of_whole(flame, node->total_ns)).text);
    fprintf(out, ", %s%s %s%s</title>", about, format_count(node->count).text, flame->set->unit,
            plural(node->count));
}

/* Each frame is an <svg> of its own, which clips its label at any width with no script. */
static void write_frames(const struct flame *flame, const struct stack_node *node, double start,
                         int depth)
{
    if (node->total_ns < flame->least_ns)
        return;
    FILE *out = flame->out;
    double share = share_of_whole(flame, node->total_ns);
    fputs("<svg class=\"frame ", out);
    write_colour_class(flame, node);
    fprintf(out, "%s\" x=\"%.6f%%\" y=\"%d\" width=\"%.6f%%\" height=\"%d\">",
            share < LABELLED_SHARE ? " narrow" : "", 100 * start,
            HEADER_HEIGHT + FRAME_HEIGHT * depth, 100 * share, FRAME_HEIGHT);
    write_description(flame, node);
    fputs("<rect width=\"100%\" height=\"100%\"/>", out);
    markup_element(out, "text x=\"4\" y=\"13.5\"", node->name);
    fputs("</svg>\n", out);
    ARRAY_FOREACH (child, &node->children) {
        write_frames(flame, *child, start, depth + 1);
        start += share_of_whole(flame, (*child)->total_ns);
    }
}

void flame_write(FILE *out, const struct stack_set *set)
{
    struct flame flame = {.out = out, .set = set, .least_ns = least_drawn_ns(set->root)};
    rank_libraries(&flame.libraries, set->root);
    ranking_sort(&flame.libraries);

    fprintf(out, "<svg class=\"flame\" width=\"100%%\" height=\"%d\">\n", flame_height(set));
    fprintf(out, "<text class=\"heading\" y=\"18\">%s: %s%s</text>\n", set->title,
            set->root->estimated ? "~" : "", format_duration(set->root->total_ns).text);
    write_legend(&flame);
    fputs("<text class=\"readout\" y=\"62\">Callers are above what they call. "
          "Width is time; the order from left to right means nothing.</text>\n",
          out);
    write_frames(&flame, set->root, 0, 0);
    fputs("</svg>\n", out);

    ranking_clear(&flame.libraries);
}

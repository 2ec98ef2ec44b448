#include "report/formats/formats.h"
#include "report/views/summary.h"
#include "report/visual/flame.h"
#include "report/visual/markup.h"

enum { MARGIN = 16, IMAGE_WIDTH = 1200 };

static void begin_image(FILE *out, const struct profile *profile, int height)
{
    AUTO_FREE char *headline = summary_headline(profile);
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"image\" width=\"%d\" "
            "height=\"%d\">\n",
            IMAGE_WIDTH, height);
    markup_element(out, "title", headline);
    fprintf(out, "\n<style><![CDATA[\n%s]]></style>\n", flame_css);
    fputs("<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n", out);
    markup_element(out, "text class=\"headline\" x=\"1%\" y=\"28\"", headline);
}

void write_svg(FILE *out, const struct profile *profile, const struct report_options *options)
{
    struct stack_set sets[STACK_SET_COUNT];
    size_t count = stack_sets_new(sets, profile, options);
    int top = 3 * MARGIN, height = top + (count ? 0 : 2 * MARGIN);
    for (struct stack_set *set = sets; set < sets + count; set++)
        height += flame_height(set) + MARGIN;

    begin_image(out, profile, height);
    for (struct stack_set *set = sets; set < sets + count; set++) {
        fprintf(out, "\n<svg x=\"1%%\" y=\"%d\" width=\"98%%\">\n", top);
        flame_write(out, set);
        fputs("</svg>", out);
        top += flame_height(set) + MARGIN;
        stack_tree_free(set->root);
    }
    if (count == 0)
        fprintf(out,
                "\n<text x=\"1%%\" y=\"%d\">This run has no stacks. "
                "-k records those of syscalls, and --cpu those on a CPU.</text>",
                top + MARGIN);
    fprintf(out, "\n<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_js);
}

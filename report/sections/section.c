#include "report/sections/section.h"

enum { URGENT_PLACE = 25 };

static const struct {
    const struct section *section;
    uint8_t places[LAYOUT_COUNT];
} SECTIONS[] = {
#define SECTION(name, ...) {&name##_section, {__VA_ARGS__}},
#include "report/sections/sections.def"
};

section_list sections_of(const struct report *report)
{
    uint8_t places[COUNT_OF(SECTIONS)] = {0};
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
        const struct section *section = SECTIONS[i].section;
        uint8_t place = SECTIONS[i].places[report->layout];
        if (place && (!section->condition || section->condition(report)))
            places[i] = section->is_urgent && section->is_urgent(report) ? URGENT_PLACE : place;
    }
    section_list sections = {0};
    for (int place = 1; place <= UINT8_MAX; place++) {
        for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
            if (places[i] == place)
                ARRAY_PUSH(&sections, SECTIONS[i].section);
        }
    }
    return sections;
}

struct query section_query(const struct report *report, const struct section *section)
{
    struct query query = section->query;
    query.scope = report->scope;
    if (query.classes != CLASSES_IDLE)
        query.classes = ranked_classes(report->options);
    query.sort = report->layout == LAYOUT_HTML_TOP ? section->link.sort : report->options->sort;
    query.top = report->text ? report->limits[section->limit] : report->top;
    return query;
}

struct table *section_table(const struct report *report, const struct section *section)
{
    struct query query = section_query(report, section);
    if (section->table)
        return section->table(report, query);
    return query.keys ? table_of_stats(report->profile, &query) : NULL;
}

bool scope_is_not_a_thread(const struct report *report)
{
    return !report->scope.thread;
}

void html_begin_section(const struct report *report, const struct section *section)
{
    fprintf(report->html->out, "<section id=\"%s\"><header><h2>%s</h2><p>%s</p></header>\n",
            section->id, section->title, section->description);
}

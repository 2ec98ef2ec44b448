#include "report/report.h"

#include <string.h>

static const struct {
    const char *name, *alias;
    format_writer *write;
} FORMATS[FORMAT_COUNT] = {
    [FORMAT_TEXT] = {"text", "txt", write_text},
    [FORMAT_JSON] = {"json", "jsonl", write_json},
    [FORMAT_CSV] = {"csv", NULL, write_csv},
    [FORMAT_HTML] = {"html", "htm", write_html},
    [FORMAT_SVG] = {"svg", NULL, write_svg},
    [FORMAT_FOLDED] = {"folded", NULL, write_folded},
    [FORMAT_PROMETHEUS] = {"prom", "prometheus", write_prometheus},
};

bool format_by_name(const char *name, enum format *format)
{
    for (int i = 0; i < FORMAT_COUNT; i++) {
        if (strcasecmp(name, FORMATS[i].name) == 0 ||
            (FORMATS[i].alias && strcasecmp(name, FORMATS[i].alias) == 0)) {
            *format = i;
            return true;
        }
    }
    return false;
}

enum format format_by_path(const char *path)
{
    enum format format = FORMAT_TEXT;
    const char *dot = strrchr(path, '.');
    if (dot)
        format_by_name(dot + 1, &format);
    return format;
}

void report_write(FILE *out, enum format format, const struct profile *profile,
                  const struct report_options *options)
{
    FORMATS[format].write(out, profile, options);
}

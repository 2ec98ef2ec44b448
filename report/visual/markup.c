#include "report/visual/markup.h"

#include <stdbool.h>
#include <string.h>

/* U+FFFE and U+FFFF are valid UTF-8, but either makes an XML parser refuse the whole file. */
static bool starts_with_noncharacter(const char *text)
{
    return strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0;
}

void markup_text(FILE *out, const char *text)
{
    while (*text) {
        size_t plain = strcspn(text, "&<>\"'\xef");
        fwrite(text, 1, plain, out);
        text += plain;
        if (starts_with_noncharacter(text)) {
            fprintf(out, "\\xef\\xbf\\x%02x", (unsigned char)text[2]);
            text += 3;
        } else if (*text == '\xef') {
            fputc(*text++, out);
        } else if (*text) {
            fprintf(out, "&#%d;", *text++);
        }
    }
}

void markup_element(FILE *out, const char *tag, const char *text)
{
    fprintf(out, "<%s>", tag);
    markup_text(out, text);
    fprintf(out, "</%.*s>", (int)strcspn(tag, " "), tag);
}

void html_sentences(FILE *out, text_list sentences)
{
    if (sentences.count) {
        fputs("<ul class=\"notes\">", out);
        ARRAY_FOREACH (sentence, &sentences)
            markup_element(out, "li", *sentence);
        fputs("</ul>\n", out);
    }
    text_list_clear(&sentences);
}

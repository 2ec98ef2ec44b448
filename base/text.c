#include "base/text.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistr.h>
#include <uniwidth.h>

static const char ELLIPSIS[] = "...";

struct short_text short_text(const char *format, ...)
{
    struct short_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct short_text format_duration(int64_t ns)
{
    /* Each limit is where rounding would add a digit. */
    static const struct {
        double below, unit;
        int decimals;
        const char *suffix;
    } scales[] = {
        {1e3, 1, 0, "ns"},         {9.95e3, 1e3, 1, "us"},   {999.5e3, 1e3, 0, "us"},
        {99.95e6, 1e6, 1, "ms"},   {999.5e6, 1e6, 0, "ms"},  {9.995e9, 1e9, 2, " s"},
        {99.95e9, 1e9, 1, " s"},   {999.5e9, 1e9, 0, " s"},  {6e12, 60e9, 0, " min"},
        {360e12, 3600e9, 1, " h"}, {1e19, 86400e9, 1, " d"},
    };
    if (ns <= 0)
        return short_text(ns < 0 ? "-" : "0");
    size_t i = 0;
    while ((double)ns >= scales[i].below)
        i++;
    return short_text("%.*f%s", scales[i].decimals, (double)ns / scales[i].unit, scales[i].suffix);
}

struct short_text format_count(int64_t count)
{
    if (count < 0)
        return short_text("-");
    struct short_text digits = short_text("%" PRId64, count), grouped = {0};
    char *out = grouped.text;
    for (size_t i = 0, length = strlen(digits.text); i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits.text[i];
    }
    return grouped;
}

struct short_text format_bytes(int64_t bytes)
{
    if (bytes < 0)
        return short_text("-");
    if (bytes < 1024)
        return short_text("%" PRId64 " B", bytes);
    const char *prefix = "KMGTPE";
    double size = (double)bytes / 1024;
    for (; size >= 1023.5; prefix++)
        size /= 1024;
    return short_text("%.*f %ciB", size < 9.95, size, *prefix);
}

struct short_text format_share(double share)
{
    if (share <= 0)
        return short_text("0%%");
    if (share < 0.001)
        return short_text("<0.1%%");
    return short_text("%.*f%%", share < 0.0095, 100 * share);
}

struct short_text format_time_of_day(int64_t unix_us)
{
    const int64_t us_per_s = NS_PER_S / NS_PER_US;
    time_t seconds = unix_us / us_per_s;
    struct tm local;
    if (unix_us < 0 || !localtime_r(&seconds, &local))
        return short_text("-");
    return short_text("%02d:%02d:%02d.%06d", local.tm_hour, local.tm_min, local.tm_sec,
                      (int)(unix_us % us_per_s));
}

const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* The length of the UTF-8 character at TEXT, or 0 if it is invalid. mbrtowc and wcwidth would need
 * a UTF-8 locale, which a static binary on a bare host lacks. */
static size_t decode(const char *text, ucs4_t *code)
{
    int length = u8_strmbtouc(code, (const uint8_t *)text);
    return MAX(length, 0);
}

/* Also bidirectional controls, line separators and the noncharacters that XML forbids. */
static bool is_control(ucs4_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static char *escape(const char *bytes, bool double_backslashes)
{
    if (!bytes)
        return NULL;
    size_t plain = 0;
    while (bytes[plain] >= ' ' && bytes[plain] <= '~' && bytes[plain] != '\\')
        plain++;
    char *escaped = allocated(malloc(plain + 4 * strlen(bytes + plain) + 1));
    char *out = mempcpy(escaped, bytes, plain);
    for (bytes += plain; *bytes;) {
        ucs4_t code;
        size_t length = decode(bytes, &code);
        if (length == 0 || is_control(code)) {
            out += sprintf(out, "\\x%02x", (unsigned char)*bytes++);
            continue;
        }
        if (code == '\\' && double_backslashes)
            *out++ = '\\';
        out = mempcpy(out, bytes, length);
        bytes += length;
    }
    *out = '\0';
    return escaped;
}

char *escape_text(const char *bytes)
{
    return escape(bytes, true);
}

char *sanitize_text(const char *bytes)
{
    return escape(bytes, false);
}

/* Advances *TEXT by one character, and returns its width. */
static size_t step(const char **text)
{
    ucs4_t code;
    size_t length = decode(*text, &code);
    *text += MAX(length, 1);
    return length == 0 || is_control(code) ? 1 : uc_width(code, "UTF-8");
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += step(&text);
    return width;
}

char *cut_end(const char *text, size_t width)
{
    if (text_width(text) <= width)
        return copy_text(text);
    const char *end = text, *next = text;
    for (size_t used = strlen(ELLIPSIS); (used += step(&next)) <= width;)
        end = next;
    return format_text("%.*s%.*s", (int)(end - text), text, (int)width, ELLIPSIS);
}

char *cut_start(const char *text, size_t width)
{
    size_t left = text_width(text);
    if (left <= width)
        return copy_text(text);
    while (*text && left + strlen(ELLIPSIS) > width)
        left -= step(&text);
    return format_text("%.*s%s", (int)width, ELLIPSIS, text);
}

int compare_text(const char *left, const char *right)
{
    return strcmp(left ?: "", right ?: "");
}

void replace_text(char **field, char *text)
{
    free(*field);
    *field = text;
}

void append_item(char **list, const char *separator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *item = vformat_text(format, arguments);
    va_end(arguments);
    replace_text(list, format_text("%s%s%s", *list ?: "", *list ? separator : "", item));
}

void text_list_clear(text_list *list)
{
    ARRAY_FOREACH (text, list)
        free(*text);
    free(list->items);
    *list = (text_list){0};
}

#include "cli/values.h"

#include "base/clock.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t\r\n"

/* A century, so that adding a time to a clock reading cannot overflow. */
static const double longest_time_ns = 100 * 365.25 * 86400 * NS_PER_S;

static const struct {
    const char *name;
    int64_t ns;
} time_units[] = {
    {"ns", 1},
    {"us", NS_PER_US},
    {"\u00b5s", NS_PER_US},
    {"\u03bcs", NS_PER_US},
    {"ms", NS_PER_MS},
    {"s", NS_PER_S},
    {"sec", NS_PER_S},
    {"m", 60 * NS_PER_S},
    {"min", 60 * NS_PER_S},
    {"h", 3600 * NS_PER_S},
    {"d", 86400 * NS_PER_S},
};

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* strtod alone would also take signs, hexadecimal, "inf" and "nan". */
static bool take_decimal(const char **text, double *number)
{
    const char *start = skip_blanks(*text);
    char *end;
    *number = strtod(start, &end);
    size_t length = end - start;
    *text = skip_blanks(end);
    return length && strspn(start, DIGITS ".") && strspn(start, DIGITS ".eE+-") >= length;
}

static int64_t take_time_unit(const char **text)
{
    size_t length = strcspn(*text, DIGITS "." BLANKS);
    for (size_t i = 0; i < COUNT_OF(time_units); i++) {
        const char *name = time_units[i].name;
        if (strlen(name) == length && strncasecmp(*text, name, length) == 0) {
            *text = skip_blanks(*text + length);
            return time_units[i].ns;
        }
    }
    return 0;
}

bool parse_time(const char *text, int64_t *ns)
{
    double total = 0;
    for (bool first = true; first || *text; first = false) {
        double number;
        if (!take_decimal(&text, &number))
            return false;
        int64_t unit = first && !*text ? NS_PER_S : take_time_unit(&text);
        total += number * (double)unit;
        if (!unit || total > longest_time_ns)
            return false;
    }
    *ns = llround(total);
    return true;
}

bool parse_percentage(const char *text, double *share)
{
    double percentage;
    if (!take_decimal(&text, &percentage) || *skip_blanks(text + (*text == '%')))
        return false;
    *share = percentage / 100;
    return true;
}

static bool take_whole_number(const char **text, int least, int most, int *number)
{
    char *end;
    long value = strtol(*text, &end, 10);
    if (!strspn(*text, DIGITS) || value < least || value > most)
        return false;
    *number = (int)value;
    *text = end;
    return true;
}

bool parse_whole_number(const char *text, int least, int most, int *number)
{
    text = skip_blanks(text);
    return take_whole_number(&text, least, most, number) && !*skip_blanks(text);
}

static void add_pid(pid_list *pids, pid_t pid)
{
    ARRAY_FOREACH (known, pids) {
        if (*known == pid)
            return;
    }
    ARRAY_PUSH(pids, pid);
}

bool parse_pids(const char *text, pid_list *pids)
{
    text += strspn(text, BLANKS ",");
    do {
        int pid;
        if (!take_whole_number(&text, 1, INT_MAX, &pid))
            return false;
        add_pid(pids, pid);
        text += strspn(text, BLANKS ",");
    } while (*text);
    return true;
}

/* A run of bytes inside a log, with no NUL at its end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *start, *end;
};

static inline struct slice slice_of(const char *string)
{
    return (struct slice){string, string + strlen(string)};
}

static inline size_t slice_size(struct slice text)
{
    return text.end - text.start;
}

/* NUL if TEXT is empty. */
static inline char slice_first(struct slice text)
{
    return text.start < text.end ? *text.start : '\0';
}

static inline bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool slice_starts(struct slice text, const char *prefix)
{
    return slice_size(text) >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static inline bool slice_ends(struct slice text, const char *suffix)
{
    size_t size = strlen(suffix);
    return slice_size(text) >= size && memcmp(text.end - size, suffix, size) == 0;
}

static inline const char *slice_find(struct slice text, const char *word)
{
    return slice_size(text) ? memmem(text.start, slice_size(text), word, strlen(word)) : NULL;
}

/* The functions that take or drop something leave TEXT as it was if that is not there. */

static inline bool take_prefix(struct slice *text, const char *prefix)
{
    bool found = slice_starts(*text, prefix);
    if (found)
        text->start += strlen(prefix);
    return found;
}

static inline bool drop_suffix(struct slice *text, const char *suffix)
{
    bool found = slice_ends(*text, suffix);
    if (found)
        text->end -= strlen(suffix);
    return found;
}

static inline void take_blanks(struct slice *text)
{
    while (slice_first(*text) == ' ' || slice_first(*text) == '\t')
        text->start++;
}

/* Takes all up to and including END, and gives what came before it. */
static inline bool take_until(struct slice *text, char end, struct slice *before)
{
    const char *found = slice_size(*text) ? memchr(text->start, end, slice_size(*text)) : NULL;
    if (found) {
        *before = (struct slice){text->start, found};
        text->start = found + 1;
    }
    return found;
}

/* 16 for a byte that is no digit in any base. */
static inline unsigned digit_value(char byte)
{
    return is_digit(byte) ? byte - '0' : byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : 16;
}

/* Takes at most LIMIT digits and returns how many. */
static inline int take_digits(struct slice *text, unsigned base, int limit, uint64_t *number)
{
    int count = 0;
    for (*number = 0; count < limit && digit_value(slice_first(*text)) < base; count++)
        *number = *number * base + digit_value(*text->start++);
    return count;
}

/* Decimal or 0x, perhaps negative. */
static inline bool take_integer(struct slice *text, int64_t *number)
{
    struct slice rest = *text;
    uint64_t size;
    bool negative = take_prefix(&rest, "-");
    unsigned base = take_prefix(&rest, "0x") ? 16 : 10;
    if (!take_digits(&rest, base, 20, &size))
        return false;
    *number = (int64_t)(negative ? -size : size);
    *text = rest;
    return true;
}

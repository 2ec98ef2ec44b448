/* Numbers and untrusted bytes, as text for people. */
#pragma once

#include <stdint.h>

/* Returned by value, so that format_duration(ns).text can be an argument of printf. */
struct short_text {
    char text[32];
};

struct short_text format_duration(int64_t ns); /* 5.1us, 209ms, 3.00 s; "-" if UNMEASURED */
struct short_text format_count(int64_t count); /* 66,678 */
struct short_text format_bytes(int64_t bytes); /* 512 B, 1.5 MiB */

/* Valid UTF-8 with no control characters: other bytes become \xNN, and a backslash two.
 * The caller frees it. NULL stays NULL. */
char *escape_text(const char *bytes);

/* What HTML and SVG share. */
#pragma once

#include "base/text.h"

#include <stdio.h>

/* Writes TEXT, which has been through escape_text, so that it stays text in an element or in a
 * quoted attribute. */
void markup_text(FILE *out, const char *text);
/* <TAG>TEXT</TAG>, where TAG may go on with attributes. */
void markup_element(FILE *out, const char *tag, const char *text);

/* A highlighted list. Clears SENTENCES. */
void html_sentences(FILE *out, text_list sentences);

/* The files in assets/. */
extern const char flame_css[], flame_js[], page_css[], page_js[];

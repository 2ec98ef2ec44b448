#pragma once

#include "report/visual/html_table.h"

/* The top of the page: what was traced, the leader of each section, and what to beware of. */
void html_summary(struct html_page *page, const char *headline);

/* A list that stands out. Clears SENTENCES. */
void html_sentences(FILE *out, text_list sentences);

/* The plain formats. */
#pragma once

#include "report/options.h"

#include <stdio.h>

void write_text(FILE *out, const struct profile *profile, const struct report_options *options);
void write_json(FILE *out, const struct profile *profile, const struct report_options *options);
void write_csv(FILE *out, const struct profile *profile, const struct report_options *options);
void write_prometheus(FILE *out, const struct profile *profile,
                      const struct report_options *options);

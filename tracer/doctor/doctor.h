#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Tries each feature of the host, and writes what works, what each missing one costs and how to
 * get it. Returns whether anything can be traced. It forks and waits for its own children: call it
 * before starting threads. */
bool run_doctor(FILE *output);

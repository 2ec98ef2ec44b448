/* Separate debug files, in the places where gdb looks. Nothing is fetched from a server. */
#pragma once

#include "tracer/observers/stacks/module.h"

/* Looks in TID's view of the file system, then in lattrace's. FILE is the module's own, or -1. */
struct debug_file debug_file_find(pid_t tid, const struct module *module, int file,
                                  size_t max_copy);

/* A new descriptor of module->debug, or -1 if it proves to be of another build. */
int debug_file_open(const struct module *module);

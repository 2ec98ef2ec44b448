/* The rates of --cpu, in samples a second of each running thread. */
#pragma once

enum { CPU_DEFAULT_HZ = 199, CPU_MAX_HZ = 10000 };

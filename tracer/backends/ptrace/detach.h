/* The end of a trace. */
#pragma once

#include "tracer/backends/ptrace/tracee.h"

/* Lets backends clean up, and delivers the last events. If FOR_NOW, attach() will take up the same
 * processes again. */
void stop_counting(struct ptracer *ptracer, bool for_now);

/* Brings tracees to where it is safe to detach. The tracer thread must exit straight after: that is
 * the one way to detach that leaves blocked calls undisturbed. */
void prepare_to_detach(struct ptracer *ptracer);

/* Frees what is known of tracees. Any thread may, once the tracer thread has ended. */
void forget_tracees(struct ptracer *ptracer);

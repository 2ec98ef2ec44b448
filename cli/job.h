/* lattrace as a shell's job: its signals, stops and exit. */
#pragma once

#include <stdbool.h>

/* Signals are blocked and read from descriptors, so none can kill or stop lattrace unawares. */
struct job {
    int signals;
    int stops; /* readable while a signal of job control waits for job_stop; never read */
};

/* Call after the command has been forked, and before any thread starts. */
struct job job_begin(bool has_command);
void job_end(struct job *job);

/* The part of job_begin that matters also when nothing is traced. */
void survive_failed_writes(void);

struct job_signal {
    int number;         /* 0 if there is none */
    bool from_terminal; /* so the whole job has had it */
};

struct job_signal job_next_signal(const struct job *job);

/* Lets the waiting signal of job control stop lattrace, and returns when it is continued. Returns
 * at once if SIGCONT has cancelled it. */
void job_stop(void);
/* The command has just stopped with SIGNAL. Makes job.stops readable if the shell should know. */
void job_notice_command_stop(int signal);

/* The exit status for WAIT_STATUS. If that is a death by a signal, lattrace dies of it instead. */
int job_mirror_status(int wait_status);

/* Fills closed standard descriptors with ones that can be neither read nor written, and that
 * close on exec. Else a file opened later would take their place. */
void reserve_standard_descriptors(void);

/* Until job_return_terminal, standard descriptors that were terminals are /dev/null. */
struct lent_terminal {
    int saved[3];
};
struct lent_terminal job_hide_terminal(void);
void job_return_terminal(struct lent_terminal lent);

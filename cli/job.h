/* lattrace as a shell's job: its signals, stops and exit. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <stdbool.h>

/* Signals stay blocked and pending until they are asked for, so none can kill or stop lattrace
 * unawares. A signalfd would not do: its reader is woken for the SIGCHLD of every tracing stop. */
struct job {
    sigset_t signals;
    sigset_t stops; /* of job control */
};

/* Call after the command has been forked, and before any thread starts. */
struct job job_begin(bool has_command);
/* A ppoll that also ends when a signal is pending. */
void job_poll(const struct job *job, bool heed_stops, struct pollfd *watched, size_t count,
              const struct timespec *timeout);

/* The part of job_begin that matters also when nothing is traced. */
void survive_failed_writes(void);

struct job_signal {
    int number;         /* 0 if there is none */
    bool from_terminal; /* so the whole job has had it */
};

struct job_signal job_next_signal(const struct job *job);

bool job_is_asked_to_stop(const struct job *job);
/* Lets the waiting signal of job control stop lattrace, and returns when it is continued. Returns
 * at once if SIGCONT has cancelled it. */
void job_stop(const struct job *job);
/* The command has just stopped with SIGNAL. Asks lattrace to stop too if the shell should know. */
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

/* lattrace as a shell's job: its signals, stops and exit. */
#pragma once

#include "tracer/tracer.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

struct job_signal {
    int number;         /* 0 if there is none */
    bool from_terminal; /* so the whole process group got it */
};

/* Signals stay blocked and pending until they are polled for, so none can kill or stop lattrace at
 * an unsafe point. A signalfd would wake its reader for the SIGCHLD of every ptrace stop. */
struct job {
    sigset_t signals;
    sigset_t endings; /* the watcher's while it runs, and then among the signals */
    sigset_t stops;   /* of job control */
    bool has_command;
    struct tracer *tracer;
    pthread_t watcher;
    struct job_signal ending;
};

/* Call after the command has been forked, and before any thread starts. */
struct job job_begin(bool has_command);

/* Starts a thread that ends the trace at the first ending signal, whatever the main thread is busy
 * with. Returns an error number. */
int job_watch(struct job *job, struct tracer *tracer);
/* Ends that thread, and returns the signal if one has come. Later ones are polled for. */
struct job_signal job_end_watch(struct job *job);

/* A ppoll that also ends when a signal is pending. */
void job_poll(const struct job *job, bool accept_stops, struct pollfd *watched, size_t count,
              const struct timespec *timeout);

/* For a wait outside a job. Until this is called again with NULL, an ending signal makes lattrace
 * print MESSAGE and fail. */
void job_fail_on_signal(const char *message);

/* Ignores SIGPIPE and SIGXFSZ, so that a failed write is an error. job_begin does this too. */
void ignore_write_signals(void);

struct job_signal job_next_signal(const struct job *job);

bool job_is_asked_to_stop(const struct job *job);
void job_forget_stops(const struct job *job);
/* Lets the pending SIGTSTP, SIGTTIN or SIGTTOU stop lattrace, and returns when it is continued.
 * Returns at once if a SIGCONT has discarded the signal. */
void job_stop(const struct job *job);
/* The command has just stopped with SIGNAL. Asks lattrace to stop too if the shell should know. */
void job_notice_command_stop(int signal);

/* The exit status for WAIT_STATUS. If that is a death by a signal, lattrace dies of it instead. */
int job_exit_status(int wait_status);

/* Fills closed standard descriptors with ones that can be neither read nor written, and that
 * close on exec. Else a file opened later would take their place. */
void reserve_standard_descriptors(void);

/* Until job_restore_stdio, standard descriptors that were terminals are /dev/null. */
struct saved_stdio {
    int saved[3];
};
struct saved_stdio job_redirect_stdio(void);
void job_restore_stdio(struct saved_stdio stdio);

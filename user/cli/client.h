/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the daemon and every `run` on this host, through their control sockets. */
#pragma once

#include "daemon/wire.h"

struct nb_answer {
	char name[NB_NAME_SIZE]; /* "daemon" or "run-PID" */
	/* If not, it hangs or is another version, and `reply` holds a sentence that says so. */
	bool answered;
	struct nb_reply reply;
};

struct nb_answers {
	struct nb_answer *items; /* the daemon's first */
	size_t count; /* 0: nothing is running */
	struct nb_error death; /* says so if one was found dead; otherwise empty */
};

/*
 * Asks all at once, so that one that hangs does not hide the others; a reload goes to the daemon
 * alone. One that has died is left out. Fails only if nobody can be asked: not root.
 */
int nb_client_ask(const struct nb_request *request, struct nb_answers *answers,
		  struct nb_error *error);
void nb_answers_clear(struct nb_answers *answers);

#define NB_AUTO_ANSWERS __attribute__((cleanup(nb_answers_clear)))

/*
 * Asks for reports and logs each failure. Returns the exit status of a command that shows them: 0,
 * NB_EXIT_NOT_RUNNING, or NB_EXIT_FAILURE if some are missing. Those are left empty.
 */
int nb_client_gather(struct nb_answers *answers);

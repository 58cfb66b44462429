/* SPDX-License-Identifier: BSD-2-Clause */
/* Aborts sockets through SOCK_DESTROY, in whichever network namespace they live. */
#pragma once

#include "kernel/kernel.h"

/* Keeps a netlink socket for each namespace that was needed lately. Zeroed is empty. */
struct nb_aborter {
	struct nb_abort_channel *channels;
	size_t count;
};

/* A channel keeps its namespace alive, so those unused since `before_ns` are closed. */
void nb_aborter_trim(struct nb_aborter *aborter, uint64_t before_ns);
void nb_aborter_clear(struct nb_aborter *aborter);

/* Aborts a socket whose request is held, unless the kernel has let it go meanwhile. */
void nb_abort_held(struct nb_aborter *aborter, struct nb_kernel *kernel, uint64_t cookie);
void nb_abort_all_held(struct nb_aborter *aborter, struct nb_kernel *kernel);
/* Aborts a socket that is past its timeout. */
void nb_abort_overdue(struct nb_aborter *aborter, struct nb_kernel *kernel, uint64_t cookie);
/* Forgets a socket whose end the programs will not see. */
void nb_abort_forget(struct nb_kernel *kernel, uint64_t cookie);

/* Aborts all that an nb_held map lists, for a command that has only its descriptor. */
void nb_abort_all_in(struct nb_aborter *aborter, int held_fd);

/* Tries it on a socket of our own. */
int nb_abort_self_test(struct nb_error *error);

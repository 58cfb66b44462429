/* SPDX-License-Identifier: BSD-2-Clause */
/* The links that attach the programs to one cgroup. */
#pragma once

#include "kernel/kernel.h"

#define NB_HOOKS 6

/* A daemon's are pinned and take no descriptor; those of `run` are its descriptors alone. */
struct nb_links {
	uint64_t cgroup_id;
	int fds[NB_HOOKS]; /* 0 where there is none */
};

/*
 * Makes each hook run our current program: a live link is updated in place and a missing one is
 * made. Then has the programs work for `selection`. On failure nothing stays attached.
 */
int nb_links_attach(struct nb_kernel *kernel, struct nb_links *links, int cgroup_fd,
		    const struct nb_selection *selection, struct nb_error *error);
void nb_links_detach(struct nb_kernel *kernel, struct nb_links *links);
/* False if someone has detached or unpinned one. */
bool nb_links_intact(struct nb_kernel *kernel, const struct nb_links *links);

/* Detaches the pinned links of every cgroup for which `keep`, if there is one, answers false. */
void nb_links_sweep(bool (*keep)(uint64_t cgroup_id, void *context), void *context);

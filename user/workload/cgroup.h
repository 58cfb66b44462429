/* SPDX-License-Identifier: BSD-2-Clause */
/* The cgroup v2 tree. Paths are below its root and start with a slash. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* Where the tree is mounted, in hybrid layouts too. NULL, with `error` set, if nowhere. */
const char *nb_cgroup_mount(struct nb_error *error);

/* The full name of a file of a cgroup, to be freed. Empty if the tree is not mounted. */
char *nb_cgroup_file(const char *path, const char *file);

/* A descriptor of the directory, or a negative errno. */
int nb_cgroup_open(const char *path);

/* The cgroup of a process (0: this one), to be freed, or NULL. */
char *nb_cgroup_of(pid_t pid);

/* Visits the processes of a cgroup and its descendants until `visit` returns false. */
void nb_cgroup_each_process(const char *path, bool (*visit)(pid_t pid, void *context),
			    void *context);

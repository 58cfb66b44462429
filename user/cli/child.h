/* SPDX-License-Identifier: BSD-2-Clause */
/* The command of `run`: its cgroup, its user and its process. */
#pragma once

#include <pwd.h>
#include <signal.h>

#include "base/base.h"

struct nb_child {
	char **argv;
	char *parent_cgroup; /* the caller's */
	char *cgroup;
	bool changes_user;
	uid_t uid;
	gid_t gid;
	char *user, *home; /* NULL for an id that has no account */
	sigset_t mask; /* the caller's */
	sighandler_t on_broken_pipe;
	pid_t pid;
};

/* Settles the user (`user`, else the caller of sudo) and makes the cgroup. */
int nb_child_prepare(struct nb_child *child, const char *user, struct nb_error *error);
/* A command that cannot be executed still starts, and exits with 126 or 127 as under a shell. */
int nb_child_start(struct nb_child *child, struct nb_error *error);
/* Removes the cgroup, after moving any process that outlived the command to the caller's. */
void nb_child_clear(struct nb_child *child);

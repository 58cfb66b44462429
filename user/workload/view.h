/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's view of names: its network namespace, its resolv.conf and its hosts file. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

enum nb_view_file { NB_RESOLV_CONF, NB_HOSTS, NB_VIEW_FILES };

/* Equal, byte for byte, for processes that see the same; different once a file is edited. */
struct nb_view_id {
	uint64_t netns;
	struct {
		uint64_t device, inode, size, changed_ns;
	} files[NB_VIEW_FILES];
};

struct nb_view {
	struct nb_view_id id;
	pid_t pid; /* one that has it */
};

#define NB_MAX_VIEWS 4 /* in one cgroup */

/* The views of a cgroup's processes, or ours if it has none. Returns how many. */
size_t nb_view_survey(const char *cgroup, struct nb_view views[NB_MAX_VIEWS]);

/* A copy in memory of one of the files, or NULL if it is missing or unfit. */
FILE *nb_view_read(const struct nb_view *view, enum nb_view_file which);

/* A descriptor of the network namespace, or a negative errno. */
int nb_view_open_netns(const struct nb_view *view);

/* Whether the process still has this view. */
bool nb_view_holds(const struct nb_view *view);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Docker's and Podman's containers: which cgroups are theirs, and what they are called. */
#pragma once

#include <jansson.h>

#include "base/base.h"

#define NB_CONTAINER_ID_LENGTH 64

struct nb_container {
	char id[NB_CONTAINER_ID_LENGTH + 1];
	bool podman;
};

/* What has been read of the runtimes' state. It goes stale: forget it after a batch of look-ups. */
struct nb_runtimes {
	const char *root; /* put before every path; "" but in tests */
	char *docker_directory;
	json_t *podman_names; /* by id */
};

/* Whether the last part of a cgroup's path is one that a runtime gives to a container. */
bool nb_container_recognise(const char *directory, struct nb_container *container);

/* To be freed. NULL if the runtime's state does not tell. */
char *nb_container_name(struct nb_runtimes *runtimes, const struct nb_container *container);

void nb_runtimes_forget(struct nb_runtimes *runtimes);

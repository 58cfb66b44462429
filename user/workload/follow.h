/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the cgroups that a policy's workloads name, and follows them as they come and go. */
#pragma once

#include <event2/event.h>

#include "policy/policy.h"

/* One selected cgroup. The follower owns it from `found` until `lost` returns. */
struct nb_cgroup {
	uint64_t workload_id;
	const char *instance; /* what a glob matched, the same after a restart; "" with no glob */
	const char *path; /* below the v2 root, as in /proc/PID/cgroup */
	uint64_t id;
	unsigned int level; /* the root's is 0 */
	void *user;
};

struct nb_follow_hooks {
	/* `fd` is the directory, open for the length of the call. */
	void (*found)(void *context, struct nb_cgroup *cgroup, int fd);
	/* It was removed, or is no longer selected. */
	void (*lost)(void *context, struct nb_cgroup *cgroup);
	void *context;
};

struct nb_follower;

struct nb_follower *nb_follower_new(struct event_base *base, const struct nb_follow_hooks *hooks);
/* Calls no hook. */
void nb_follower_free(struct nb_follower *follower);

/*
 * Follows this policy from now on; it must last until the next call. Every cgroup that exists is
 * reported before this returns. One that stays selected by the same workload is left undisturbed.
 * A cgroup that several workloads select goes to one of them.
 */
void nb_follower_select(struct nb_follower *follower, const struct nb_policy *policy);

/* Why a workload has no cgroup, for `status`; NULL if it has one. */
const char *nb_follower_problem(struct nb_follower *follower, uint64_t workload_id);

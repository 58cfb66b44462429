/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses of the host names in a policy, as each workload itself sees them. */
#pragma once

#include <event2/event.h>

#include "policy/policy.h"
#include "workload/follow.h"

struct nb_name {
	uint64_t workload_id;
	const char *host;
	const union nb_addr *addrs; /* over all of the workload's cgroups; sorted */
	size_t addr_count;
	/*
	 * The last good answer to our own look-ups; sorted. Send connections only to these: the
	 * others are old, or overheard and so easily forged.
	 */
	const union nb_addr *current;
	size_t current_count;
	const char *problem; /* why the latest look-up failed, or NULL */
};

struct nb_names_hooks {
	/* Some name's addresses changed. Called from the loop, once for a batch of changes. */
	void (*changed)(void *context);
	/* Asked before an address that has expired is dropped. */
	bool (*in_use)(void *context, uint64_t workload_id, const union nb_addr *addr);
	void *context;
};

struct nb_names;

struct nb_names *nb_names_new(struct event_base *base, const struct nb_names_hooks *hooks);
void nb_names_free(struct nb_names *names);

/* Tracks the hosts in `to` and `fallback`, keeping what is known of those that stay. */
void nb_names_select(struct nb_names *names, const struct nb_policy *policy);
void nb_names_add_cgroup(struct nb_names *names, const struct nb_cgroup *cgroup);
void nb_names_remove_cgroup(struct nb_names *names, const struct nb_cgroup *cgroup);

/* Learns from a DNS message that the workload received. */
void nb_names_overhear(struct nb_names *names, uint64_t workload_id, const void *message,
		       size_t size);
/* Adds an address that an earlier daemon knew, to last while it is in use or until disproved. */
void nb_names_recall(struct nb_names *names, uint64_t workload_id, const char *host,
		     const union nb_addr *addr);
/* Adds an address to a name that has yet to be looked up. It stays only if the answer has it. */
void nb_names_presume(struct nb_names *names, uint64_t workload_id, const char *host,
		      const union nb_addr *addr);

/* Whether every name that has a cgroup has had its first answer, good or bad. */
bool nb_names_settled(const struct nb_names *names);

/* NULL if the policy does not name that host. Valid until the loop runs again. */
const struct nb_name *nb_names_find(struct nb_names *names, uint64_t workload_id, const char *host);

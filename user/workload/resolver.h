/* SPDX-License-Identifier: BSD-2-Clause */
/* Resolves one workload's hosts in every view that its processes have. */
#pragma once

#include <sys/queue.h>

#include "workload/lookup.h"

/* A view, shared by the cgroups that have it. */
struct nb_vantage {
	struct nb_view view;
	struct nb_resolv_conf conf;
	struct nb_lookup *lookups; /* one for each host */
	struct nb_resolver *resolver;
	size_t users;
	LIST_ENTRY(nb_vantage) link;
};

struct nb_host {
	char *name;
	void *context; /* for `changed` */
};

/* The owner sets the first four, and may change the hosts only while there is no vantage. */
struct nb_resolver {
	struct event_base *base;
	struct nb_host *hosts; /* sorted */
	size_t host_count;
	void (*changed)(void *context);
	LIST_HEAD(, nb_vantage) vantages;
	void *by_id; /* a tsearch() tree of the same */
};

/* The vantages that one cgroup uses. */
struct nb_vantages {
	struct nb_vantage *items[NB_MAX_VIEWS];
	size_t count;
};

/* Brings `held` into line with the cgroup's processes. Returns whether it changed. */
bool nb_resolver_survey(struct nb_resolver *resolver, const char *cgroup, struct nb_vantages *held);
void nb_resolver_release(struct nb_vantages *held);

int nb_host_compare(const void *a, const void *b);
/* NULL if it is not one of the hosts. */
struct nb_host *nb_resolver_find(const struct nb_resolver *resolver, const char *name);

/* Whether an answer to this full name is an answer for the host, in some view. */
bool nb_resolver_covers(const struct nb_resolver *resolver, const struct nb_host *host,
			const char *question);
/* Whether every look-up has had its first answer, good or bad. */
bool nb_resolver_settled(const struct nb_resolver *resolver);

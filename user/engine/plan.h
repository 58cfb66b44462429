/* SPDX-License-Identifier: BSD-2-Clause */
/* A policy, its resolved names and the overrides, compiled into what the kernel looks up. */
#pragma once

#include "daemon/overrides.h"
#include "kernel/kernel.h"
#include "workload/names.h"

struct nb_planned_rule {
	const struct nb_rule *rule;
	const struct nb_workload *workload;
	uint32_t position; /* among all the rules of the policy */
	struct nb_endpoint *listed; /* its single addresses, written or resolved; port 0 is any */
	size_t listed_count;
	struct nb_endpoint standby[2]; /* indexed by "is IPv4"; port 0 where there is none */
};

/* Never changes once made. It refers to the policy, which must outlive it. */
struct nb_plan {
	const struct nb_policy *policy;
	struct nb_overrides overrides;
	struct nb_planned_rule *rules; /* by id */
	size_t rule_count;
	struct nb_route_entry *routes; /* in nb_route_compare() order */
	size_t route_count;
	bool has_length[NB_ROUTE_EXACT_BITS + 1]; /* whether some route has a prefix this long */
	uint64_t shortest_deadline_ns; /* that the daemon must watch for; UINT64_MAX if none */
};

/* `names` may be NULL. */
struct nb_plan *nb_plan_new(const struct nb_policy *policy, struct nb_names *names,
			    const struct nb_overrides *overrides);
void nb_plan_free(struct nb_plan *plan);

const struct nb_planned_rule *nb_plan_rule(const struct nb_plan *plan, uint64_t id);

/* The route that covers a destination, as the kernel's trie would give it; or NULL. */
const struct nb_route *nb_plan_match(const struct nb_plan *plan, uint64_t workload,
				     const struct nb_endpoint *to);

/* The override on one of a rule's circuits, or NULL. `to` is NULL with `per: rule`. */
const struct nb_override *nb_plan_override(const struct nb_plan *plan,
					   const struct nb_planned_rule *planned,
					   const struct nb_endpoint *to, bool is_standby);

struct nb_terms nb_terms_make(const struct nb_rule *rule, const struct nb_override *override,
			      bool is_standby);

/* Orders struct nb_route_entry by key. */
int nb_route_compare(const void *a, const void *b);

/* What nb_route.host holds for a name. */
uint32_t nb_host_hash(const char *host);
/* The rule's destination, or its standby, that has that name; or NULL. */
const struct nb_destination *nb_rule_find_host(const struct nb_rule *rule, uint32_t host_hash);

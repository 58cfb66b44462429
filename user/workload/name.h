/* SPDX-License-Identifier: BSD-2-Clause */
/* One host of one workload: gathers what is looked up, overheard and recalled into one set. */
#pragma once

#include "workload/names.h"
#include "workload/resolver.h"

/* What the names of one workload share. */
struct nb_name_owner {
	uint64_t workload_id;
	struct nb_resolver resolver; /* its `changed` is nb_name_notify() */
	const struct nb_names_hooks *hooks;
	struct event *announce; /* made active when addresses change */
};

struct nb_host nb_name_new(struct nb_name_owner *owner, const char *text);
void nb_name_free(const struct nb_host *host);

/* Some look-up has news. `context` is the host's. */
void nb_name_notify(void *context);
/* Whether news has yet to be taken in. */
bool nb_name_is_stale(const struct nb_host *host);

/* Adds addresses that did not come from a look-up of ours. */
void nb_name_learn(const struct nb_host *host, const union nb_addr *addrs, size_t count,
		   uint32_t ttl_s);
void nb_name_presume(const struct nb_host *host, const union nb_addr *addr);

const struct nb_name *nb_name_show(const struct nb_host *host);

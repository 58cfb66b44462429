/* SPDX-License-Identifier: BSD-2-Clause */
/* One host name in one view, asked for again whenever its answer runs out. */
#pragma once

#include "workload/addresses.h"
#include "workload/channel.h"

struct nb_lookup {
	/* Set by the owner. What they point to must outlast the look-up. */
	const char *host;
	const struct nb_view *view;
	const struct nb_resolv_conf *conf;
	void (*changed)(void *context);
	void *context;

	struct nb_lookup_family {
		struct nb_lookup *lookup;
		struct nb_address_list addrs; /* the last good answer */
		int status; /* of the latest question, as c-ares gave it */
	} families[2];
	char *found_as; /* the full name that last had addresses, or NULL */
	const char *problem;
	bool settled;

	struct event *timer;
	struct nb_channel *channel; /* while asking */
	size_t attempt;
	bool unanswered; /* some attempt of this round had no reply to go by */
	uint32_t ttl_s, retry_s;
};

/* Adds an address from the hosts file. A name that has one is never asked for. */
void nb_lookup_fix(struct nb_lookup *lookup, const union nb_addr *addr);
void nb_lookup_start(struct nb_lookup *lookup, struct event_base *base);
void nb_lookup_stop(struct nb_lookup *lookup);

/* Whether the workload, asking for the host, could end up with the answer to this full name. */
bool nb_lookup_covers(const struct nb_lookup *lookup, const char *question);

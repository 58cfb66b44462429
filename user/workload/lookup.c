/* SPDX-License-Identifier: BSD-2-Clause */
/* Walks the search list as the C library does: the first name with any address is the answer. */
#include "workload/lookup.h"

#include <arpa/nameser.h>

#include "workload/timer.h"

#define MIN_TTL_S 2
#define MAX_TTL_S 300
#define MAX_RETRY_S 8
#define BUSY_WAIT_NS (NB_SECOND / 20)

static void finish(struct nb_lookup *lookup, const char *problem)
{
	uint32_t wait_s = lookup->ttl_s < MIN_TTL_S ? MIN_TTL_S : lookup->ttl_s;

	nb_channel_close(lookup->channel);
	lookup->channel = NULL;
	if (problem) {
		wait_s = lookup->retry_s;
		lookup->retry_s = wait_s < MAX_RETRY_S ? wait_s * 2 : wait_s;
	} else {
		lookup->retry_s = 1;
	}
	nb_timer_set(lookup->timer, wait_s * NB_SECOND);
	if (lookup->settled && problem == lookup->problem)
		return;
	lookup->settled = true;
	lookup->problem = problem;
	lookup->changed(lookup->context);
}

/* Takes over `addrs`. */
static void replace(struct nb_lookup_family *family, struct nb_address_list addrs)
{
	bool same = nb_address_list_equal(&family->addrs, &addrs);

	nb_address_list_clear(&family->addrs);
	family->addrs = addrs;
	if (!same)
		family->lookup->changed(family->lookup->context);
}

/* Each family is published as it comes, since some servers never answer for IPv6. */
static void on_answer(void *context, int status, int timeouts, unsigned char *message, int size)
{
	struct nb_lookup_family *family = context;
	struct nb_lookup *lookup = family->lookup;
	struct nb_address_list addrs = { 0 };
	struct nb_answer answer;

	family->status = status;
	if (status != ARES_SUCCESS)
		return;
	if (!nb_answer_parse(message, (size_t)size, &answer)) {
		family->status = ARES_ENODATA;
		return;
	}
	for (size_t i = 0; i < answer.count; i++)
		nb_address_list_add(&addrs, &answer.addrs[i]);
	if (answer.ttl_s < lookup->ttl_s)
		lookup->ttl_s = answer.ttl_s;
	free(lookup->found_as);
	lookup->found_as = nb_strdup(answer.question);
	replace(family, addrs);
}

static void ask(struct nb_lookup *lookup)
{
	NB_AUTO_FREE char *name =
		nb_resolv_conf_expand(lookup->conf, lookup->host, lookup->attempt++);

	if (!name) {
		finish(lookup, lookup->unanswered ?
				       "its name servers are down, or refuse to answer" :
				       "no such host");
		return;
	}
	nb_channel_ask(lookup->channel, name, ns_t_a, on_answer, &lookup->families[0]);
	nb_channel_ask(lookup->channel, name, ns_t_aaaa, on_answer, &lookup->families[1]);
}

static bool is_denial(int status)
{
	return status == ARES_ENOTFOUND || status == ARES_ENODATA || status == ARES_EBADNAME;
}

static void on_idle(void *context)
{
	struct nb_lookup *lookup = context;
	int v4 = lookup->families[0].status, v6 = lookup->families[1].status;

	if (v4 == ARES_SUCCESS || v6 == ARES_SUCCESS) {
		for (size_t i = 0; i < NB_COUNT(lookup->families); i++)
			if (is_denial(lookup->families[i].status))
				replace(&lookup->families[i], (struct nb_address_list){ 0 });
		finish(lookup, NULL);
	} else if (v4 == ARES_ETIMEOUT) {
		finish(lookup, "its name servers do not answer");
	} else {
		lookup->unanswered |= !is_denial(v4);
		ask(lookup);
	}
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
	struct nb_lookup *lookup = context;
	int failed = nb_channel_open(event_get_base(lookup->timer), lookup->view, lookup->conf,
				     on_idle, lookup, &lookup->channel);

	lookup->attempt = 0;
	lookup->unanswered = false;
	lookup->ttl_s = MAX_TTL_S;
	if (failed == -EBUSY)
		nb_timer_set(lookup->timer, BUSY_WAIT_NS);
	else if (failed)
		finish(lookup, "cannot ask from the workload's network namespace");
	else
		ask(lookup);
}

void nb_lookup_fix(struct nb_lookup *lookup, const union nb_addr *addr)
{
	nb_address_list_add(&lookup->families[!nb_addr_is_v4(addr)].addrs, addr);
	lookup->settled = true;
}

void nb_lookup_start(struct nb_lookup *lookup, struct event_base *base)
{
	if (lookup->settled) {
		lookup->changed(lookup->context);
		return;
	}
	lookup->families[0].lookup = lookup->families[1].lookup = lookup;
	lookup->retry_s = 1;
	lookup->timer = evtimer_new(base, on_due, lookup);
	nb_timer_set(lookup->timer, 0);
}

void nb_lookup_stop(struct nb_lookup *lookup)
{
	nb_channel_close(lookup->channel);
	if (lookup->timer)
		event_free(lookup->timer);
	for (size_t i = 0; i < NB_COUNT(lookup->families); i++)
		nb_address_list_clear(&lookup->families[i].addrs);
	free(lookup->found_as);
}

bool nb_lookup_covers(const struct nb_lookup *lookup, const char *question)
{
	for (size_t attempt = 0;; attempt++) {
		NB_AUTO_FREE char *name =
			nb_resolv_conf_expand(lookup->conf, lookup->host, attempt);

		if (!name || !strcmp(name, question))
			return name;
		/* The search ends here, so a name further down the list is another host's. */
		if (lookup->found_as && !strcmp(name, lookup->found_as))
			return false;
	}
}

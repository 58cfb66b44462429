/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps one name's addresses up to date, on the loop. addresses.c has the rules. */
#include "workload/name.h"

#include "workload/timer.h"

#define MAX_LEARNED_TTL_S 3600

struct name {
	struct nb_name shown;
	struct nb_name_owner *owner;
	struct nb_addresses addresses;
	struct nb_address_list presumed; /* among `addresses` only until it is `answered` */
	bool answered; /* every look-up has ended once, well or not */
	struct event *review;
	bool stale;
};

static bool is_in_use(void *context, const union nb_addr *addr)
{
	const struct nb_name_owner *owner = context;

	return owner->hooks->in_use(owner->hooks->context, owner->workload_id, addr);
}

static void add_all(struct nb_address_list *to, const struct nb_address_list *from)
{
	for (size_t i = 0; i < from->count; i++)
		nb_address_list_add(to, &from->items[i]);
}

static void gather(struct name *name, uint64_t now_ns)
{
	const struct nb_resolver *resolver = &name->owner->resolver;
	ptrdiff_t index = nb_resolver_find(resolver, name->shown.host) - resolver->hosts;
	struct nb_address_list answer = { 0 };
	bool settled = !LIST_EMPTY(&resolver->vantages);

	name->shown.problem = NULL;
	for (struct nb_vantage *at = LIST_FIRST(&resolver->vantages); at;
	     at = LIST_NEXT(at, link)) {
		const struct nb_lookup *lookup = &at->lookups[index];

		for (size_t i = 0; i < NB_COUNT(lookup->families); i++)
			add_all(&answer, &lookup->families[i].addrs);
		if (lookup->problem)
			name->shown.problem = lookup->problem;
		settled &= lookup->settled;
	}
	nb_addresses_answer(&name->addresses, &answer, now_ns);
	if (!settled)
		return;
	name->answered = true;
	for (size_t i = 0; i < name->presumed.count; i++)
		nb_addresses_forget(&name->addresses, &name->presumed.items[i]);
	nb_address_list_clear(&name->presumed);
}

static void on_review(evutil_socket_t fd, short what, void *context)
{
	struct name *name = context;
	uint64_t now_ns = nb_now_ns(), next_ns;

	if (name->stale)
		gather(name, now_ns);
	name->stale = false;
	next_ns = nb_addresses_expire(&name->addresses, now_ns);
	if (next_ns != UINT64_MAX)
		nb_timer_set(name->review, next_ns - now_ns);
	if (name->addresses.changed)
		event_active(name->owner->announce, EV_TIMEOUT, 0);
	name->addresses.changed = false;
}

struct nb_host nb_name_new(struct nb_name_owner *owner, const char *text)
{
	struct name *name = nb_alloc(1, sizeof(*name));
	struct nb_host host = { .name = nb_strdup(text), .context = name };

	name->shown = (struct nb_name){ .workload_id = owner->workload_id, .host = host.name };
	name->owner = owner;
	name->addresses = (struct nb_addresses){ .in_use = is_in_use, .context = owner };
	name->review = evtimer_new(owner->resolver.base, on_review, name);
	return host;
}

void nb_name_free(const struct nb_host *host)
{
	struct name *name = host->context;

	nb_addresses_clear(&name->addresses);
	nb_address_list_clear(&name->presumed);
	event_free(name->review);
	free(name);
	free(host->name);
}

void nb_name_notify(void *context)
{
	struct name *name = context;

	name->stale = true;
	event_active(name->review, EV_TIMEOUT, 0);
}

bool nb_name_is_stale(const struct nb_host *host)
{
	return ((const struct name *)host->context)->stale;
}

void nb_name_learn(const struct nb_host *host, const union nb_addr *addrs, size_t count,
		   uint32_t ttl_s)
{
	uint64_t lasts_ns = (ttl_s < MAX_LEARNED_TTL_S ? ttl_s : MAX_LEARNED_TTL_S) * NB_SECOND;
	struct name *name = host->context;
	uint64_t now_ns = nb_now_ns();

	for (size_t i = 0; i < count; i++)
		nb_addresses_learn(&name->addresses, &addrs[i], now_ns + lasts_ns + NB_LINGER_NS,
				   now_ns);
	if (name->addresses.changed)
		event_active(name->review, EV_TIMEOUT, 0);
}

void nb_name_presume(const struct nb_host *host, const union nb_addr *addr)
{
	struct name *name = host->context;

	if (!name->answered && nb_address_list_add(&name->presumed, addr))
		nb_name_learn(host, addr, 1, 0);
}

const struct nb_name *nb_name_show(const struct nb_host *host)
{
	struct name *name = host->context;

	name->shown.addrs = name->addresses.all.items;
	name->shown.addr_count = name->addresses.all.count;
	name->shown.current = name->addresses.current.items;
	name->shown.current_count = name->addresses.current.count;
	return &name->shown;
}

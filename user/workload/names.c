/* SPDX-License-Identifier: BSD-2-Clause */
/* Gathers what is looked up, overheard and recalled into one set of addresses for each name. */
#include "workload/names.h"

#include <search.h>

#include "workload/patrol.h"
#include "workload/resolver.h"
#include "workload/timer.h"

#define MAX_OVERHEARD_TTL_S 3600

struct name {
	struct nb_name shown;
	struct workload *workload;
	struct nb_addresses addresses;
	struct event *review;
	bool stale; /* some look-up has news */
};

/* One of a workload's cgroups. */
struct site {
	uint64_t id;
	char *path;
	struct workload *workload;
	struct nb_beat *beat; /* while the workload has names */
	struct nb_vantages vantages;
	LIST_ENTRY(site) link;
};

/* Lasts while it has names or cgroups: a reload may give names to one that had none. */
struct workload {
	uint64_t id;
	struct nb_names *names;
	struct nb_resolver resolver; /* each host's context is its struct name */
	bool in_policy;
	LIST_HEAD(, site) sites;
	LIST_ENTRY(workload) link;
};

struct nb_names {
	struct nb_names_hooks hooks;
	struct nb_patrol patrol;
	struct event *announce;
	LIST_HEAD(, workload) workloads;
	void *workloads_by_id, *sites_by_id; /* tsearch() trees */
};

/* Workloads and sites both begin with their ids. */
static int compare_ids(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static void *find_id(void *const *tree, uint64_t id)
{
	void **found = tfind(&id, tree, compare_ids);

	return found ? *found : NULL;
}

static void insert_id(void **tree, void *item)
{
	if (!tsearch(item, tree, compare_ids))
		abort();
}

static bool is_in_use(void *context, const union nb_addr *addr)
{
	const struct workload *workload = context;
	const struct nb_names_hooks *hooks = &workload->names->hooks;

	return hooks->in_use(hooks->context, workload->id, addr);
}

static void gather(struct name *name)
{
	const struct nb_resolver *resolver = &name->workload->resolver;
	ptrdiff_t index = nb_resolver_find(resolver, name->shown.host) - resolver->hosts;
	struct nb_address_list answer = { 0 };
	const struct nb_vantage *vantage;

	name->shown.problem = NULL;
	for (vantage = LIST_FIRST(&resolver->vantages); vantage;
	     vantage = LIST_NEXT(vantage, link)) {
		const struct nb_lookup *lookup = &vantage->lookups[index];

		for (size_t family = 0; family < NB_COUNT(lookup->families); family++)
			for (size_t i = 0; i < lookup->families[family].addrs.count; i++)
				nb_address_list_add(&answer,
						    &lookup->families[family].addrs.items[i]);
		if (lookup->problem)
			name->shown.problem = lookup->problem;
	}
	nb_addresses_answer(&name->addresses, &answer, nb_now_ns());
}

static void on_review(evutil_socket_t fd, short what, void *context)
{
	struct name *name = context;
	uint64_t now_ns = nb_now_ns(), next_ns;

	if (name->stale)
		gather(name);
	name->stale = false;
	next_ns = nb_addresses_expire(&name->addresses, now_ns);
	if (next_ns != UINT64_MAX)
		nb_timer_set(name->review, next_ns - now_ns);
	if (name->addresses.changed)
		event_active(name->workload->names->announce, EV_TIMEOUT, 0);
	name->addresses.changed = false;
}

static void on_news(void *context)
{
	struct name *name = context;

	name->stale = true;
	event_active(name->review, EV_TIMEOUT, 0);
}

static void on_announce(evutil_socket_t fd, short what, void *context)
{
	const struct nb_names *names = context;

	names->hooks.changed(names->hooks.context);
}

static struct nb_host new_host(struct workload *workload, const char *text)
{
	struct name *name = nb_alloc(1, sizeof(*name));
	struct nb_host host = { .name = nb_strdup(text), .context = name };

	name->shown = (struct nb_name){ .workload_id = workload->id, .host = host.name };
	name->workload = workload;
	name->addresses = (struct nb_addresses){ .in_use = is_in_use, .context = workload };
	name->review = evtimer_new(workload->resolver.base, on_review, name);
	return host;
}

static void free_host(const struct nb_host *host)
{
	struct name *name = host->context;

	nb_addresses_clear(&name->addresses);
	event_free(name->review);
	free(name);
	free(host->name);
}

static bool look_at_site(void *context)
{
	struct site *site = context;

	return nb_resolver_survey(&site->workload->resolver, site->path, &site->vantages);
}

static void start_site(struct site *site)
{
	if (site->workload->resolver.host_count)
		site->beat = nb_patrol_add(&site->workload->names->patrol, site->path, site);
}

static void stop_site(struct site *site)
{
	if (site->beat)
		nb_patrol_remove(site->beat);
	site->beat = NULL;
	nb_resolver_release(&site->vantages);
}

static bool has_hosts(const struct nb_resolver *resolver, const struct nb_host *hosts, size_t count)
{
	bool same = count == resolver->host_count;

	for (size_t i = 0; same && i < count; i++)
		same = !nb_host_compare(&hosts[i], &resolver->hosts[i]);
	return same;
}

/* `wanted` is sorted, has no repeats, and holds only borrowed names. */
static void set_hosts(struct workload *workload, const struct nb_host *wanted, size_t count)
{
	struct nb_resolver *resolver = &workload->resolver;
	struct nb_host *hosts;
	struct site *site;

	if (has_hosts(resolver, wanted, count))
		return;
	for (site = LIST_FIRST(&workload->sites); site; site = LIST_NEXT(site, link))
		stop_site(site);
	hosts = count ? nb_alloc(count, sizeof(*hosts)) : NULL;
	for (size_t i = 0; i < count; i++) {
		struct nb_host *known = nb_resolver_find(resolver, wanted[i].name);

		hosts[i] = known ? *known : new_host(workload, wanted[i].name);
		if (known)
			known->context = NULL;
	}
	for (size_t i = 0; i < resolver->host_count; i++)
		if (resolver->hosts[i].context)
			free_host(&resolver->hosts[i]);
	free(resolver->hosts);
	resolver->hosts = hosts;
	resolver->host_count = count;
	for (site = LIST_FIRST(&workload->sites); site; site = LIST_NEXT(site, link))
		start_site(site);
}

static struct workload *get_workload(struct nb_names *names, uint64_t id)
{
	struct workload *workload = find_id(&names->workloads_by_id, id);

	if (workload)
		return workload;
	workload = nb_alloc(1, sizeof(*workload));
	workload->id = id;
	workload->names = names;
	workload->resolver = (struct nb_resolver){ .base = names->patrol.base, .changed = on_news };
	LIST_INSERT_HEAD(&names->workloads, workload, link);
	insert_id(&names->workloads_by_id, workload);
	return workload;
}

static void put_workload(struct workload *workload)
{
	if (workload->resolver.host_count || !LIST_EMPTY(&workload->sites))
		return;
	tdelete(workload, &workload->names->workloads_by_id, compare_ids);
	LIST_REMOVE(workload, link);
	free(workload);
}

static void select_workload(struct nb_names *names, const struct nb_workload *from)
{
	struct workload *workload = get_workload(names, from->id);
	NB_AUTO_FREE struct nb_host *hosts = NULL;
	size_t count = 0, distinct = 0;

	for (size_t i = 0; i < from->rule_count; i++) {
		const struct nb_rule *rule = &from->rules[i];

		for (size_t j = 0; j < rule->to_count; j++)
			if (rule->to[j].kind == NB_TO_HOST)
				NB_PUSH(hosts, count)->name = rule->to[j].host;
		if (rule->settings.fallback.standby.kind == NB_TO_HOST)
			NB_PUSH(hosts, count)->name = rule->settings.fallback.standby.host;
	}
	if (count)
		qsort(hosts, count, sizeof(*hosts), nb_host_compare);
	for (size_t i = 0; i < count; i++)
		if (!distinct || nb_host_compare(&hosts[i], &hosts[distinct - 1]))
			hosts[distinct++] = hosts[i];
	set_hosts(workload, hosts, distinct);
	workload->in_policy = true;
}

void nb_names_select(struct nb_names *names, const struct nb_policy *policy)
{
	for (size_t i = 0; i < policy->workload_count; i++)
		select_workload(names, &policy->workloads[i]);
	for (struct workload *at = LIST_FIRST(&names->workloads), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		if (!at->in_policy)
			set_hosts(at, NULL, 0);
		at->in_policy = false;
		put_workload(at);
	}
}

void nb_names_add_cgroup(struct nb_names *names, const struct nb_cgroup *cgroup)
{
	struct site *site = nb_alloc(1, sizeof(*site));

	site->id = cgroup->id;
	site->path = nb_strdup(cgroup->path);
	site->workload = get_workload(names, cgroup->workload_id);
	LIST_INSERT_HEAD(&site->workload->sites, site, link);
	insert_id(&names->sites_by_id, site);
	start_site(site);
}

static void remove_site(void *item)
{
	struct site *site = item;

	stop_site(site);
	LIST_REMOVE(site, link);
	put_workload(site->workload);
	free(site->path);
	free(site);
}

void nb_names_remove_cgroup(struct nb_names *names, const struct nb_cgroup *cgroup)
{
	struct site *site = find_id(&names->sites_by_id, cgroup->id);

	if (!site)
		return;
	tdelete(site, &names->sites_by_id, compare_ids);
	remove_site(site);
}

struct nb_names *nb_names_new(struct event_base *base, const struct nb_names_hooks *hooks)
{
	struct nb_names *names = nb_alloc(1, sizeof(*names));

	names->hooks = *hooks;
	names->patrol = (struct nb_patrol){ .base = base, .look = look_at_site };
	names->announce = evtimer_new(base, on_announce, names);
	return names;
}

void nb_names_free(struct nb_names *names)
{
	if (!names)
		return;
	tdestroy(names->sites_by_id, remove_site);
	nb_names_select(names, &(struct nb_policy){ 0 });
	nb_patrol_clear(&names->patrol);
	event_free(names->announce);
	free(names);
}

static void learn(struct name *name, const union nb_addr *addrs, size_t count, uint64_t ttl_s)
{
	uint64_t now_ns = nb_now_ns();

	for (size_t i = 0; i < count; i++)
		nb_addresses_learn(&name->addresses, &addrs[i],
				   now_ns + ttl_s * NB_SECOND + NB_LINGER_NS, now_ns);
	if (name->addresses.changed)
		event_active(name->review, EV_TIMEOUT, 0);
}

void nb_names_overhear(struct nb_names *names, uint64_t workload_id, const void *message,
		       size_t size)
{
	const struct workload *workload = find_id(&names->workloads_by_id, workload_id);
	char stem[NB_DOMAIN_SIZE];
	struct nb_answer answer;

	if (!workload || !workload->resolver.host_count || !nb_answer_parse(message, size, &answer))
		return;
	if (answer.ttl_s > MAX_OVERHEARD_TTL_S)
		answer.ttl_s = MAX_OVERHEARD_TTL_S;
	/* The question is a host, or a host followed by a search domain. */
	NB_COPY(stem, answer.question);
	for (char *end = strchr(stem, '\0'); end; end = strrchr(stem, '.')) {
		const struct nb_host *host;

		*end = '\0';
		host = nb_resolver_find(&workload->resolver, stem);
		if (host && nb_resolver_covers(&workload->resolver, host, answer.question))
			learn(host->context, answer.addrs, answer.count, answer.ttl_s);
	}
}

static struct name *find_name(struct nb_names *names, uint64_t workload_id, const char *text)
{
	const struct workload *workload = find_id(&names->workloads_by_id, workload_id);
	const struct nb_host *host = workload ? nb_resolver_find(&workload->resolver, text) : NULL;

	return host ? host->context : NULL;
}

void nb_names_recall(struct nb_names *names, uint64_t workload_id, const char *host,
		     const union nb_addr *addr)
{
	struct name *name = find_name(names, workload_id, host);

	if (name)
		learn(name, addr, 1, 0);
}

static bool is_settled(const struct workload *workload)
{
	const struct site *site;

	for (site = LIST_FIRST(&workload->sites); site; site = LIST_NEXT(site, link))
		if (site->beat && !site->vantages.count)
			return false;
	for (size_t i = 0; i < workload->resolver.host_count; i++)
		if (((const struct name *)workload->resolver.hosts[i].context)->stale)
			return false;
	return nb_resolver_settled(&workload->resolver);
}

bool nb_names_settled(const struct nb_names *names)
{
	const struct workload *workload;

	for (workload = LIST_FIRST(&names->workloads); workload;
	     workload = LIST_NEXT(workload, link))
		if (!is_settled(workload))
			return false;
	return !evtimer_pending(names->announce, NULL);
}

const struct nb_name *nb_names_find(struct nb_names *names, uint64_t workload_id, const char *host)
{
	struct name *name = find_name(names, workload_id, host);

	if (!name)
		return NULL;
	name->shown.addrs = name->addresses.all.items;
	name->shown.addr_count = name->addresses.all.count;
	name->shown.current = name->addresses.current.items;
	name->shown.current_count = name->addresses.current.count;
	return &name->shown;
}

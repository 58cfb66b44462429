/* SPDX-License-Identifier: BSD-2-Clause */
/* Which hosts each workload names, and which cgroups it has to resolve them in. */
#include "workload/names.h"

#include <search.h>

#include "workload/name.h"
#include "workload/patrol.h"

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
	struct nb_name_owner owner;
	struct nb_names *names;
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

static void on_announce(evutil_socket_t fd, short what, void *context)
{
	const struct nb_names *names = context;

	names->hooks.changed(names->hooks.context);
}

static bool look_at_site(void *context)
{
	struct site *site = context;

	return nb_resolver_survey(&site->workload->owner.resolver, site->path, &site->vantages);
}

static void start_site(struct site *site)
{
	if (site->workload->owner.resolver.host_count)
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
	struct nb_resolver *resolver = &workload->owner.resolver;
	struct nb_host *hosts;
	struct site *site;

	if (has_hosts(resolver, wanted, count))
		return;
	for (site = LIST_FIRST(&workload->sites); site; site = LIST_NEXT(site, link))
		stop_site(site);
	hosts = count ? nb_alloc(count, sizeof(*hosts)) : NULL;
	for (size_t i = 0; i < count; i++) {
		struct nb_host *known = nb_resolver_find(resolver, wanted[i].name);

		hosts[i] = known ? *known : nb_name_new(&workload->owner, wanted[i].name);
		if (known)
			known->context = NULL;
	}
	for (size_t i = 0; i < resolver->host_count; i++)
		if (resolver->hosts[i].context)
			nb_name_free(&resolver->hosts[i]);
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
	workload->names = names;
	workload->owner = (struct nb_name_owner){
		.workload_id = id,
		.resolver = { .base = names->patrol.base, .changed = nb_name_notify },
		.hooks = &names->hooks,
		.announce = names->announce,
	};
	LIST_INSERT_HEAD(&names->workloads, workload, link);
	insert_id(&names->workloads_by_id, workload);
	return workload;
}

static void put_workload(struct workload *workload)
{
	if (workload->owner.resolver.host_count || !LIST_EMPTY(&workload->sites))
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

void nb_names_overhear(struct nb_names *names, uint64_t workload_id, const void *message,
		       size_t size)
{
	const struct workload *workload = find_id(&names->workloads_by_id, workload_id);
	char stem[NB_DOMAIN_SIZE];
	struct nb_answer answer;

	if (!workload || !workload->owner.resolver.host_count ||
	    !nb_answer_parse(message, size, &answer))
		return;
	/* The question is a host, or a host followed by a search domain. */
	NB_COPY(stem, answer.question);
	for (char *end = strchr(stem, '\0'); end; end = strrchr(stem, '.')) {
		const struct nb_host *host;

		*end = '\0';
		host = nb_resolver_find(&workload->owner.resolver, stem);
		if (host && nb_resolver_covers(&workload->owner.resolver, host, answer.question))
			nb_name_learn(host, answer.addrs, answer.count, answer.ttl_s);
	}
}

static const struct nb_host *find_host(struct nb_names *names, uint64_t workload_id,
				       const char *text)
{
	const struct workload *workload = find_id(&names->workloads_by_id, workload_id);

	return workload ? nb_resolver_find(&workload->owner.resolver, text) : NULL;
}

void nb_names_recall(struct nb_names *names, uint64_t workload_id, const char *host,
		     const union nb_addr *addr)
{
	const struct nb_host *found = find_host(names, workload_id, host);

	if (found)
		nb_name_learn(found, addr, 1, 0);
}

void nb_names_presume(struct nb_names *names, uint64_t workload_id, const char *host,
		      const union nb_addr *addr)
{
	const struct nb_host *found = find_host(names, workload_id, host);

	if (found)
		nb_name_presume(found, addr);
}

static bool is_settled(const struct workload *workload)
{
	const struct site *site;

	for (site = LIST_FIRST(&workload->sites); site; site = LIST_NEXT(site, link))
		if (site->beat && !site->vantages.count)
			return false;
	for (size_t i = 0; i < workload->owner.resolver.host_count; i++)
		if (nb_name_is_stale(&workload->owner.resolver.hosts[i]))
			return false;
	return nb_resolver_settled(&workload->owner.resolver);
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
	const struct nb_host *found = find_host(names, workload_id, host);

	return found ? nb_name_show(found) : NULL;
}

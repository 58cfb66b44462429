/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts look-ups when a view appears among a workload's processes, and stops them when it goes. */
#include "workload/resolver.h"

#include <search.h>

int nb_host_compare(const void *a, const void *b)
{
	return strcmp(((const struct nb_host *)a)->name, ((const struct nb_host *)b)->name);
}

struct nb_host *nb_resolver_find(const struct nb_resolver *resolver, const char *name)
{
	if (!resolver->host_count)
		return NULL;
	return bsearch(&(struct nb_host){ .name = (char *)name }, resolver->hosts,
		       resolver->host_count, sizeof(struct nb_host), nb_host_compare);
}

static int compare_ids(const void *a, const void *b)
{
	return memcmp(&((const struct nb_vantage *)a)->view.id,
		      &((const struct nb_vantage *)b)->view.id, sizeof(struct nb_view_id));
}

static void on_hosts_entry(const char *name, const union nb_addr *addr, void *context)
{
	struct nb_vantage *vantage = context;
	const struct nb_host *host = nb_resolver_find(vantage->resolver, name);

	if (host)
		nb_lookup_fix(&vantage->lookups[host - vantage->resolver->hosts], addr);
}

static struct nb_vantage *add_vantage(struct nb_resolver *resolver, const struct nb_view *view)
{
	NB_AUTO_FCLOSE FILE *resolv_conf = nb_view_read(view, NB_RESOLV_CONF);
	NB_AUTO_FCLOSE FILE *hosts = nb_view_read(view, NB_HOSTS);
	struct nb_vantage *vantage;

	/* If the process ended meanwhile, what was read says nothing of the others in its view. */
	if (!nb_view_holds(view))
		return NULL;
	vantage = nb_alloc(1, sizeof(*vantage));
	vantage->view = *view;
	vantage->resolver = resolver;
	vantage->lookups = nb_alloc(resolver->host_count, sizeof(struct nb_lookup));
	nb_resolv_conf_read(&vantage->conf, resolv_conf);
	nb_hosts_read(hosts, on_hosts_entry, vantage);
	for (size_t i = 0; i < resolver->host_count; i++) {
		struct nb_lookup *lookup = &vantage->lookups[i];

		lookup->host = resolver->hosts[i].name;
		lookup->view = &vantage->view;
		lookup->conf = &vantage->conf;
		lookup->changed = resolver->changed;
		lookup->context = resolver->hosts[i].context;
		nb_lookup_start(lookup, resolver->base);
	}
	LIST_INSERT_HEAD(&resolver->vantages, vantage, link);
	if (!tsearch(vantage, &resolver->by_id, compare_ids))
		abort();
	return vantage;
}

static void remove_vantage(struct nb_vantage *vantage)
{
	struct nb_resolver *resolver = vantage->resolver;

	tdelete(vantage, &resolver->by_id, compare_ids);
	LIST_REMOVE(vantage, link);
	for (size_t i = 0; i < resolver->host_count; i++) {
		nb_lookup_stop(&vantage->lookups[i]);
		resolver->changed(resolver->hosts[i].context);
	}
	nb_resolv_conf_clear(&vantage->conf);
	free(vantage->lookups);
	free(vantage);
}

void nb_resolver_release(struct nb_vantages *held)
{
	while (held->count) {
		struct nb_vantage *vantage = held->items[--held->count];

		if (!--vantage->users)
			remove_vantage(vantage);
	}
}

bool nb_resolver_survey(struct nb_resolver *resolver, const char *cgroup, struct nb_vantages *held)
{
	struct nb_view views[NB_MAX_VIEWS];
	size_t count = nb_view_survey(cgroup, views);
	struct nb_vantages now = { 0 };
	bool changed;

	for (size_t i = 0; i < count; i++) {
		struct nb_vantage **known = tfind(&(struct nb_vantage){ .view = views[i] },
						  &resolver->by_id, compare_ids);
		struct nb_vantage *vantage = known ? *known : add_vantage(resolver, &views[i]);

		if (!vantage)
			continue;
		vantage->view.pid = views[i].pid;
		vantage->users++;
		now.items[now.count++] = vantage;
	}
	changed = now.count != count || memcmp(&now, held, sizeof(now)) != 0;
	nb_resolver_release(held);
	*held = now;
	return changed;
}

bool nb_resolver_covers(const struct nb_resolver *resolver, const struct nb_host *host,
			const char *question)
{
	const struct nb_vantage *vantage;

	if (!strcmp(host->name, question))
		return true;
	for (vantage = LIST_FIRST(&resolver->vantages); vantage; vantage = LIST_NEXT(vantage, link))
		if (nb_lookup_covers(&vantage->lookups[host - resolver->hosts], question))
			return true;
	return false;
}

bool nb_resolver_settled(const struct nb_resolver *resolver)
{
	const struct nb_vantage *vantage;

	for (vantage = LIST_FIRST(&resolver->vantages); vantage; vantage = LIST_NEXT(vantage, link))
		for (size_t i = 0; i < resolver->host_count; i++)
			if (!vantage->lookups[i].settled)
				return false;
	return true;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What the circuits of one rule owe each other: max_open_endpoints, and `fallback: siblings`. */
#include "engine/engine.h"

static bool is_capped(const struct nb_settings *settings)
{
	return settings->max_open_endpoints_ppm && settings->max_open_endpoints_ppm < NB_WHOLE;
}

static void set_sibling(struct nb_engine *engine, struct nb_watch *watch,
			const struct nb_endpoint *to)
{
	struct nb_fallback_key key = { .owner = watch->index, .kind = NB_SIBLINGS };
	bool had_v4 = nb_addr_is_v4(&watch->sibling.addr), had_one = watch->sibling.port;

	if (!memcmp(to, &watch->sibling, sizeof(*to)))
		return;
	watch->sibling = *to;
	key.is_v4 = nb_addr_is_v4(&to->addr);
	if (to->port)
		nb_kernel_set_fallback(engine->kernel, &key, to);
	if (had_one && (!to->port || had_v4 != key.is_v4)) {
		key.is_v4 = had_v4;
		nb_kernel_set_fallback(engine->kernel, &key, NULL);
	}
}

static void leave(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_group *group = watch->group;

	set_sibling(engine, watch, &(struct nb_endpoint){ 0 });
	LIST_REMOVE(watch, group_link);
	watch->group = NULL;
	group->size--;
	group->changed = true;
	if (group->size)
		return;
	LIST_REMOVE(group, link);
	free(group);
}

static void join(struct nb_watch *watch)
{
	struct nb_group *group;

	LIST_FOREACH(group, &watch->member->groups, link)
		if (group->rule_id == watch->planned->rule->id)
			break;
	if (!group) {
		group = nb_alloc(1, sizeof(*group));
		group->rule_id = watch->planned->rule->id;
		LIST_INSERT_HEAD(&watch->member->groups, group, link);
	}
	LIST_INSERT_HEAD(&group->watches, watch, group_link);
	group->size++;
	watch->group = group;
}

void nb_group_place(struct nb_engine *engine, struct nb_watch *watch)
{
	const struct nb_settings *settings = watch->planned ? nb_watch_settings(watch) : NULL;
	bool belongs = settings && nb_watch_endpoint(watch) && !watch->is_standby &&
		       (is_capped(settings) || settings->fallback.kind == NB_SIBLINGS);

	if (watch->group && (!belongs || watch->group->rule_id != watch->planned->rule->id))
		leave(engine, watch);
	if (belongs && !watch->group)
		join(watch);
	if (belongs)
		watch->group->changed = true;
}

bool nb_group_may_open(const struct nb_watch *watch)
{
	const struct nb_watch *other;
	uint64_t open = 1, endpoints;

	if (!watch->group || !is_capped(nb_watch_settings(watch)))
		return true;
	LIST_FOREACH(other, &watch->group->watches, group_link)
		open += other != watch && other->is_timed;
	/* Addresses that have not been called yet are endpoints too. */
	endpoints = NB_MAX(watch->group->size, watch->planned->listed_count);
	return open * NB_WHOLE <= endpoints * nb_watch_settings(watch)->max_open_endpoints_ppm;
}

static bool is_usable(const struct nb_watch *watch)
{
	return nb_watch_is_closed(watch) && watch->circuit->terms.force != NB_FORCE_OPEN;
}

static const struct nb_watch *find(const struct nb_group *group, const struct nb_endpoint *to)
{
	const struct nb_watch *watch;

	LIST_FOREACH(watch, &group->watches, group_link)
		if (!memcmp(nb_watch_endpoint(watch), to, sizeof(*to)))
			return watch;
	return NULL;
}

/* 0 if `to` will not do for `watch`. Better is proven healthy, and then of the same family. */
static int rate(const struct nb_watch *watch, const struct nb_endpoint *to,
		const struct nb_watch *other)
{
	bool same_family = nb_addr_is_v4(&to->addr) == nb_addr_is_v4(&watch->circuit->key.to.addr);

	if (other == watch || (other && !is_usable(other)))
		return 0;
	return 1 + 2 * same_family + (other && nb_breaker_memory(other->breaker)->has_succeeded);
}

/* Where several servers share the port, a listed address with another port is another service. */
static bool port_is_shared(const struct nb_planned_rule *planned, const struct nb_endpoint *own)
{
	for (size_t i = 0; i < planned->listed_count; i++)
		if ((planned->listed[i].port ?: own->port) == own->port &&
		    memcmp(&planned->listed[i].addr, &own->addr, sizeof(own->addr)) != 0)
			return true;
	return false;
}

/* The search starts at a place of the circuit's own, so that the load of several is spread. */
static struct nb_endpoint choose_sibling(const struct nb_watch *watch)
{
	const struct nb_planned_rule *planned = watch->planned;
	const struct nb_endpoint *own = nb_watch_endpoint(watch);
	bool keeps_port = port_is_shared(planned, own);
	struct nb_endpoint best = { 0 };
	const struct nb_watch *other;
	int best_score = 0, top_score = 4;

	for (size_t i = 0; i < planned->listed_count && best_score < top_score; i++) {
		struct nb_endpoint to = planned->listed[(watch->index + i) % planned->listed_count];
		int score;

		to.port = to.port ?: own->port;
		if (keeps_port && to.port != own->port)
			continue;
		score = rate(watch, &to, find(watch->group, &to));
		if (score > best_score) {
			best_score = score;
			best = to;
		}
	}
	/* Under a prefix, only an address that has served this port is known to be a server. */
	for (other = watch; best_score < top_score;) {
		other = LIST_NEXT(other, group_link) ?: LIST_FIRST(&watch->group->watches);
		if (other == watch)
			break;

		const struct nb_endpoint *to = nb_watch_endpoint(other);
		int score = rate(watch, to, other);

		if (to->port == own->port && score > best_score &&
		    nb_breaker_memory(other->breaker)->has_succeeded) {
			best_score = score;
			best = *to;
		}
	}
	return best;
}

static bool may_reject(const struct nb_watch *watch)
{
	const struct nb_settings *settings = nb_watch_settings(watch);

	return !nb_watch_is_closed(watch) || watch->override || settings->rate_interval_ns ||
	       settings->retry_budget_ppm || settings->ramp_ns || settings->limit[NB_CONNECTIONS] ||
	       settings->limit[NB_CONNECTING] || settings->limit[NB_IN_FLIGHT];
}

void nb_group_pair_siblings(struct nb_engine *engine, struct nb_group *group)
{
	struct nb_watch *watch;

	group->changed = false;
	LIST_FOREACH(watch, &group->watches, group_link) {
		struct nb_endpoint sibling = { 0 };

		if (nb_watch_settings(watch)->fallback.kind == NB_SIBLINGS && may_reject(watch))
			sibling = choose_sibling(watch);
		set_sibling(engine, watch, &sibling);
	}
}

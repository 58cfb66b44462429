/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiles a policy to routes. */
#include "engine/plan.h"

struct nb_terms nb_terms_make(const struct nb_rule *rule, const struct nb_override *override,
			      bool is_standby)
{
	const struct nb_settings *settings = &rule->settings;
	struct nb_terms terms = {
		.rule = rule->id,
		.rate_interval_ns = settings->rate_interval_ns,
		.rate_burst_ns = settings->rate_interval_ns * settings->burst,
		.slow_call_ms = (uint32_t)(settings->slow_call_ns / NB_MS),
		.cancel_grace_ms = (uint32_t)(settings->cancel_grace_ns / NB_MS),
		.failure_grpc = settings->failure_grpc,
		.mode = settings->mode,
		.pooled = settings->pooled,
		.force = override ? override->force : NB_UNFORCED,
		.fallback = is_standby ? NB_NO_FALLBACK : settings->fallback.kind,
		.rate_reason = NB_REJECT_RATE,
		.shed_reason = NB_REJECT_SHED,
		.reject_errno = (uint8_t)settings->reject_errno,
		.turns = settings->turns,
		.per_rule = settings->per_rule && !is_standby,
		.has_timeouts = settings->connect_timeout_ns || settings->response_timeout_ns,
		.inspect_tls = settings->inspect_tls,
		.is_standby = is_standby,
		.failure_status = settings->failure_status,
	};

	memcpy(terms.limit, settings->limit, sizeof(terms.limit));
	if (terms.force == NB_FORCE_SHED)
		terms.shed_ppm = override->shed_ppm;
	if (terms.force == NB_FORCE_CLOSED)
		terms.rate_interval_ns = 0;
	/* An override on one address gives it a circuit of its own, so as to spare the others. */
	if (override && !override->target.workload[0])
		terms.per_rule = false;
	return terms;
}

const struct nb_override *nb_plan_override(const struct nb_plan *plan,
					   const struct nb_planned_rule *planned,
					   const struct nb_endpoint *to, bool is_standby)
{
	/*
	 * To force a rule open is to ask for its fallback, so only its own address forces a
	 * standby.
	 */
	if (is_standby)
		return nb_overrides_find(&plan->overrides, "", "", to);
	return nb_overrides_find(&plan->overrides, planned->workload->name, planned->rule->name,
				 to);
}

uint32_t nb_host_hash(const char *host)
{
	return (uint32_t)nb_hash(0, host) | 1;
}

const struct nb_destination *nb_rule_find_host(const struct nb_rule *rule, uint32_t host_hash)
{
	for (size_t i = 0; host_hash && i <= rule->to_count; i++) {
		const struct nb_destination *to =
			i < rule->to_count ? &rule->to[i] : &rule->settings.fallback.standby;

		if (to->kind == NB_TO_HOST && nb_host_hash(to->host) == host_hash)
			return to;
	}
	return NULL;
}

int nb_route_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct nb_route_key));
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t left = ((const struct nb_planned_rule *)a)->rule->id;
	uint64_t right = ((const struct nb_planned_rule *)b)->rule->id;

	return (left > right) - (left < right);
}

const struct nb_planned_rule *nb_plan_rule(const struct nb_plan *plan, uint64_t id)
{
	const struct nb_planned_rule wanted = { .rule = &(struct nb_rule){ .id = id } };

	return bsearch(&wanted, plan->rules, plan->rule_count, sizeof(wanted), compare_ids);
}

static void shorten(struct nb_route_key *key, uint32_t bits)
{
	uint32_t kept = bits > NB_ROUTE_FAMILY_BITS ? bits - NB_ROUTE_FAMILY_BITS : 0;

	key->prefix_bits = bits;
	key->is_v4 &= bits > NB_ROUTE_ANY_BITS;
	for (uint32_t byte = kept / 8; byte < sizeof(key->addr); byte++)
		key->addr.bytes[byte] &= byte == kept / 8 ? (uint8_t)(0xff00 >> kept % 8) : 0;
}

static const struct nb_route *longest_match(const struct nb_plan *plan, struct nb_route_key key)
{
	for (uint32_t bits = NB_ROUTE_EXACT_BITS; bits >= NB_ROUTE_ANY_BITS; bits--) {
		const struct nb_route_entry *entry;

		if (!plan->has_length[bits])
			continue;
		shorten(&key, bits);
		entry = bsearch(&key, plan->routes, plan->route_count, sizeof(*entry),
				nb_route_compare);
		if (entry)
			return &entry->route;
	}
	return NULL;
}

const struct nb_route *nb_plan_match(const struct nb_plan *plan, uint64_t workload,
				     const struct nb_endpoint *to)
{
	struct nb_route_key key = nb_route_key(workload, to);
	const struct nb_route *for_port = longest_match(plan, key);

	key.port = 0;
	return nb_route_choose(for_port, longest_match(plan, key), to);
}

/* Routes on their way into a plan. Where two have one key, the lower rank wins. */
struct draft {
	struct ranked_route {
		struct nb_route_entry entry;
		size_t rank;
	} * routes;
	size_t count;
};

static void add_route(struct draft *draft, const struct nb_plan *plan,
		      const struct nb_planned_rule *planned, const struct nb_destination *to,
		      uint32_t host, bool is_standby)
{
	struct ranked_route *ranked = NB_PUSH(draft->routes, draft->count);
	bool is_endpoint = nb_destination_is_endpoint(to);
	const struct nb_override *override =
		nb_plan_override(plan, planned, is_endpoint ? &to->endpoint : NULL, is_standby);

	ranked->entry.key = nb_route_key(planned->workload->id, &to->endpoint);
	shorten(&ranked->entry.key,
		to->kind == NB_TO_ANY ? NB_ROUTE_ANY_BITS : NB_ROUTE_FAMILY_BITS + to->prefix_len);
	ranked->entry.route = (struct nb_route){
		.prefix_bits = ranked->entry.key.prefix_bits,
		.host = host,
		.terms = nb_terms_make(planned->rule, override, is_standby),
	};
	/* A written address beats a resolved one, and an earlier rule a later one. */
	ranked->rank = (host ? plan->rule_count : 0) + planned->position + 1;
}

static struct nb_destination single(const union nb_addr *addr, uint16_t port)
{
	return (struct nb_destination){ NB_TO_PREFIX, { *addr, port, 0 }, 128, NULL };
}

static int compare_ranked(const void *a, const void *b)
{
	const struct ranked_route *left = a, *right = b;

	return nb_route_compare(a, b) ?: (left->rank > right->rank) - (left->rank < right->rank);
}

/* Merges the draft into the plan's routes, over any that have the same keys. */
static void settle(struct nb_plan *plan, struct draft *draft)
{
	if (!draft->count)
		return;
	for (size_t i = 0; i < plan->route_count; i++)
		*NB_PUSH(draft->routes, draft->count) =
			(struct ranked_route){ plan->routes[i], SIZE_MAX };
	qsort(draft->routes, draft->count, sizeof(*draft->routes), compare_ranked);
	plan->routes = nb_resize(plan->routes, draft->count, draft->count, sizeof(*plan->routes));
	plan->route_count = 0;
	for (size_t i = 0; i < draft->count; i++) {
		if (i && !nb_route_compare(&draft->routes[i], &draft->routes[i - 1]))
			continue;
		plan->routes[plan->route_count++] = draft->routes[i].entry;
		plan->has_length[draft->routes[i].entry.key.prefix_bits] = true;
	}
	free(draft->routes);
	*draft = (struct draft){ 0 };
}

static const struct nb_name *find_name(struct nb_names *names,
				       const struct nb_planned_rule *planned,
				       const struct nb_destination *to)
{
	static const struct nb_name unresolved;

	return (names ? nb_names_find(names, planned->workload->id, to->host) : NULL) ?:
											&unresolved;
}

static void add_destination(struct draft *draft, const struct nb_plan *plan,
			    struct nb_planned_rule *planned, const struct nb_destination *to,
			    struct nb_names *names)
{
	const struct nb_name *name;

	if (to->kind != NB_TO_HOST) {
		add_route(draft, plan, planned, to, 0, false);
		if (to->kind == NB_TO_PREFIX && to->prefix_len == 128)
			*NB_PUSH(planned->listed, planned->listed_count) = to->endpoint;
		return;
	}
	name = find_name(names, planned, to);
	for (size_t i = 0; i < name->addr_count; i++) {
		struct nb_destination resolved = single(&name->addrs[i], to->endpoint.port);

		add_route(draft, plan, planned, &resolved, nb_host_hash(to->host), false);
	}
	for (size_t i = 0; i < name->current_count; i++)
		*NB_PUSH(planned->listed, planned->listed_count) =
			single(&name->current[i], to->endpoint.port).endpoint;
}

/* A standby that no other rule covers gets its circuit under this one. */
static void add_standby(struct draft *draft, const struct nb_plan *plan,
			struct nb_planned_rule *planned, struct nb_names *names)
{
	const struct nb_destination *standby = &planned->rule->settings.fallback.standby;
	bool is_host = standby->kind == NB_TO_HOST;
	const struct nb_name *name = is_host ? find_name(names, planned, standby) : NULL;

	for (size_t i = 0; i < (is_host ? name->current_count : 1); i++) {
		struct nb_destination to =
			single(is_host ? &name->current[i] : &standby->endpoint.addr,
			       standby->endpoint.port);
		struct nb_endpoint *chosen = &planned->standby[nb_addr_is_v4(&to.endpoint.addr)];
		const struct nb_route *route =
			nb_plan_match(plan, planned->workload->id, &to.endpoint);

		if (chosen->port)
			continue;
		*chosen = to.endpoint;
		if (!route || route->terms.rule == planned->rule->id)
			add_route(draft, plan, planned, &to,
				  is_host ? nb_host_hash(standby->host) : 0, true);
	}
}

/* An override on an address must also meet a first call, which has no circuit yet. */
static void add_forced_address(struct draft *draft, const struct nb_plan *plan,
			       const struct nb_endpoint *endpoint)
{
	struct nb_destination to = single(&endpoint->addr, endpoint->port);

	for (size_t i = 0; i < plan->policy->workload_count; i++) {
		const struct nb_route *route =
			nb_plan_match(plan, plan->policy->workloads[i].id, endpoint);

		if (route)
			add_route(draft, plan, nb_plan_rule(plan, route->terms.rule), &to,
				  route->host, route->terms.is_standby);
	}
}

static void list_rule(struct nb_plan *plan, const struct nb_workload *workload,
		      const struct nb_rule *rule)
{
	const struct nb_settings *settings = &rule->settings;
	const uint64_t deadlines_ns[] = { settings->unreachable_after_ns, settings->slow_call_ns,
					  settings->connect_timeout_ns,
					  settings->response_timeout_ns };
	uint32_t position = (uint32_t)plan->rule_count;

	*NB_PUSH(plan->rules, plan->rule_count) = (struct nb_planned_rule){ .rule = rule,
									    .workload = workload,
									    .position = position };
	for (size_t i = 0; i < NB_COUNT(deadlines_ns); i++)
		if (deadlines_ns[i] && deadlines_ns[i] < plan->shortest_deadline_ns)
			plan->shortest_deadline_ns = deadlines_ns[i];
}

struct nb_plan *nb_plan_new(const struct nb_policy *policy, struct nb_names *names,
			    const struct nb_overrides *overrides)
{
	struct nb_plan *plan = nb_alloc(1, sizeof(*plan));
	struct draft draft = { 0 };

	plan->policy = policy;
	plan->shortest_deadline_ns = UINT64_MAX;
	plan->rules = nb_alloc(1, sizeof(*plan->rules));
	plan->routes = nb_alloc(1, sizeof(*plan->routes));
	for (size_t i = 0; i < overrides->count; i++)
		*NB_PUSH(plan->overrides.items, plan->overrides.count) = overrides->items[i];
	for (size_t i = 0; i < policy->workload_count; i++)
		for (size_t j = 0; j < policy->workloads[i].rule_count; j++)
			list_rule(plan, &policy->workloads[i], &policy->workloads[i].rules[j]);
	qsort(plan->rules, plan->rule_count, sizeof(*plan->rules), compare_ids);

	/* Each pass asks which rule covers an address, and so needs the one before it settled. */
	for (size_t i = 0; i < plan->rule_count; i++)
		for (size_t j = 0; j < plan->rules[i].rule->to_count; j++)
			add_destination(&draft, plan, &plan->rules[i], &plan->rules[i].rule->to[j],
					names);
	settle(plan, &draft);
	for (size_t i = 0; i < plan->rule_count; i++)
		if (plan->rules[i].rule->settings.fallback.kind == NB_STANDBY)
			add_standby(&draft, plan, &plan->rules[i], names);
	settle(plan, &draft);
	for (size_t i = 0; i < overrides->count; i++)
		if (!overrides->items[i].target.workload[0])
			add_forced_address(&draft, plan, &overrides->items[i].target.endpoint);
	settle(plan, &draft);
	return plan;
}

void nb_plan_free(struct nb_plan *plan)
{
	if (!plan)
		return;
	for (size_t i = 0; i < plan->rule_count; i++)
		free(plan->rules[i].listed);
	free(plan->overrides.items);
	free(plan->rules);
	free(plan->routes);
	free(plan);
}

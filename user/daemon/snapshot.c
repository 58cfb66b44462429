/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes a report of the daemon's state. */
#include "daemon/daemon.h"

/* How long after it last held a circuit back the cap is still said to. */
#define CAPPED_FOR_NS (10 * NB_SECOND)

static struct nb_workload_row *add_workload(struct nb_report *report,
					    const struct nb_workload *workload,
					    const char *instance, const char *problem)
{
	struct nb_workload_row *row = NB_PUSH(report->workloads, report->workload_count);

	NB_COPY(row->name, workload->name);
	NB_COPY(row->instance, instance);
	NB_COPY(row->pattern, workload->pattern);
	NB_COPY(row->problem, problem ?: "");
	row->selector = workload->selector;
	row->attached = !problem;
	return row;
}

/* Only the service loop adds and removes members, so reading them here needs no lock. */
static void add_workloads(struct nb_daemon *daemon, struct nb_report *report)
{
	const struct nb_policy *policy = daemon->policy;
	struct nb_engine *engine = daemon->engine;
	const struct nb_coverage *coverage;

	NB_AUTO_FREE bool *listed = nb_alloc(policy->workload_count, sizeof(*listed));

	TAILQ_FOREACH(coverage, &daemon->coverages, link) {
		const struct nb_cgroup *cgroup = coverage->cgroup;
		const struct nb_workload *workload =
			nb_daemon_workload(daemon, cgroup->workload_id);

		if (coverage->member)
			coverage->member->row = (uint32_t)report->workload_count;

		struct nb_workload_row *row =
			add_workload(report, workload, cgroup->instance, coverage->problem);

		NB_COPY(row->cgroup, cgroup->path);
		nb_tls_note(daemon->tls, cgroup, row->note, sizeof(row->note));
		listed[workload - policy->workloads] = true;
		report->health.links += coverage->problem ? 0 : NB_HOOKS;
	}
	for (uint32_t index = 1; index < engine->member_limit; index++) {
		struct nb_member *member = engine->members[index];
		const struct nb_workload *workload =
			member && !member->cgroups ?
				nb_daemon_workload(daemon, member->workload_id) :
				NULL;

		if (!workload)
			continue;
		member->row = (uint32_t)report->workload_count;
		add_workload(report, workload, member->instance,
			     nb_follower_problem(daemon->follower, workload->id) ?:
				     "its cgroup is gone");
		listed[workload - policy->workloads] = true;
	}
	for (size_t i = 0; i < policy->workload_count; i++)
		if (!listed[i])
			add_workload(
				report, &policy->workloads[i], "",
				nb_follower_problem(daemon->follower, policy->workloads[i].id) ?:
					"it matches no cgroup");
}

static void add_name(struct nb_daemon *daemon, struct nb_report *report,
		     const struct nb_planned_rule *planned, const struct nb_destination *to)
{
	const struct nb_name *name = nb_names_find(daemon->names, planned->workload->id, to->host);
	struct nb_name_row *row = NB_PUSH(report->names, report->name_count);

	row->rule = planned->position;
	row->addresses = name ? (uint32_t)name->addr_count : 0;
	NB_COPY(row->host, to->host);
	NB_COPY(row->problem, name && name->problem ? name->problem : "");
}

/* `first_name` is where each rule's rows start among the names. */
static void add_rules(struct nb_daemon *daemon, struct nb_report *report, uint32_t *first_name)
{
	report->rule_count = daemon->plan->rule_count;
	report->rules = nb_alloc(report->rule_count, sizeof(*report->rules));
	for (size_t i = 0; i < report->rule_count; i++) {
		const struct nb_planned_rule *planned = &daemon->plan->rules[i];
		struct nb_rule_row *row = &report->rules[planned->position];
		const struct nb_rule *rule = planned->rule;

		NB_COPY(row->workload, planned->workload->name);
		NB_COPY(row->name, rule->name);
		NB_COPY(row->runbook, rule->settings.runbook ?: "");
		memcpy(row->limit, rule->settings.limit, sizeof(row->limit));
		row->line = rule->line;
		row->breaker = rule->settings.breaker;
		row->mode = rule->settings.mode;
		row->pooled = rule->settings.pooled;
		row->fallback = rule->settings.fallback.kind;
		row->reject_errno = rule->settings.reject_errno;

		first_name[planned->position] = (uint32_t)report->name_count;
		for (size_t j = 0; j < rule->to_count; j++)
			if (rule->to[j].kind == NB_TO_HOST)
				add_name(daemon, report, planned, &rule->to[j]);
		if (row->fallback == NB_STANDBY &&
		    rule->settings.fallback.standby.kind == NB_TO_HOST)
			add_name(daemon, report, planned, &rule->settings.fallback.standby);
	}
}

static uint32_t find_name(const struct nb_report *report, const uint32_t *first_name, uint32_t rule,
			  uint32_t host_hash)
{
	for (uint32_t i = first_name[rule];
	     host_hash && i < report->name_count && report->names[i].rule == rule; i++)
		if (nb_host_hash(report->names[i].host) == host_hash)
			return i;
	return NB_NO_ROW;
}

static void add_prefixes(const struct nb_plan *plan, struct nb_report *report,
			 const uint32_t *first_name)
{
	report->prefix_count = plan->route_count;
	report->prefixes = nb_alloc(plan->route_count, sizeof(*report->prefixes));
	for (size_t i = 0; i < plan->route_count; i++) {
		const struct nb_route_entry *entry = &plan->routes[i];
		struct nb_prefix_row *row = &report->prefixes[i];

		row->rule = nb_plan_rule(plan, entry->route.terms.rule)->position;
		row->name = find_name(report, first_name, row->rule, entry->route.host);
		row->to = (struct nb_endpoint){ entry->key.addr, entry->key.port, 0 };
		row->any = entry->key.prefix_bits == NB_ROUTE_ANY_BITS;
		row->is_standby = entry->route.terms.is_standby;
		row->prefix_len =
			row->any ? 0 : (uint8_t)(entry->key.prefix_bits - NB_ROUTE_FAMILY_BITS);
	}
}

static void describe_use(const struct nb_engine *engine, const struct nb_watch *watch,
			 struct nb_circuit_row *row)
{
	const struct nb_circuit *circuit = watch->circuit;
	struct nb_census census = nb_watch_census(engine, watch);

	for (int limit = 0; limit < NB_LIMITS; limit++) {
		bool is_exact = circuit->terms.limit[limit] && circuit->terms.mode == NB_ENFORCE;

		row->use[limit] = is_exact ? NB_READ(circuit->use[limit]) : census.use[limit];
		row->peak[limit] = NB_MAX(NB_MAX(circuit->peak[limit], row->use[limit]),
					  is_exact ? 0 : watch->peak[limit]);
	}
	row->still_passing = row->state == NB_CLOSED ? 0 : census.unstoppable;
	row->on_fallback = census.on_fallback;
}

static void describe_counts(const struct nb_engine *engine, const struct nb_watch *watch,
			    struct nb_circuit_row *row)
{
	row->successes = nb_watch_successes(engine, watch);
	row->totals = watch->circuit->totals;
	row->rejected_ns = watch->circuit->rejected_ns;
	row->probes_passed = watch->probes_passed;
	row->probes_failed = watch->probes_failed;
	memcpy(row->transitions, watch->transitions, sizeof(row->transitions));
	memcpy(row->latency, watch->latency, sizeof(row->latency));
	for (uint32_t stripe = 0; stripe < engine->control->stripes; stripe++)
		row->latency_sum_ns += watch->tallies[stripe].latency_sum_ns;
	row->recent_calls = (uint32_t)(row->successes + nb_sum(row->totals.outcomes, NB_REASONS) -
				       watch->marks[1].calls);
	row->recent_cancelled =
		(uint32_t)(row->totals.outcomes[NB_IGNORE_CANCELLED] - watch->marks[1].cancelled);
}

static void describe(struct nb_engine *engine, struct nb_watch *watch, struct nb_circuit_row *row)
{
	const struct nb_circuit *circuit = watch->circuit;
	struct nb_moment moment = nb_watch_moment(engine, watch);

	row->id = watch->index;
	row->workload = watch->member->row;
	row->rule = watch->planned->position;
	row->override = watch->override ?
				(uint32_t)(watch->override - engine->plan->overrides.items) :
				NB_NO_ROW;
	if (nb_watch_endpoint(watch))
		row->to = circuit->key.to;
	row->netns = circuit->key.netns;
	row->memory = *nb_breaker_memory(watch->breaker);
	row->state = circuit->terms.force == NB_FORCE_OPEN ? NB_OPEN : row->memory.state;
	row->is_standby = watch->is_standby;
	row->capped = watch->capped_ns && engine->now_ns - watch->capped_ns < CAPPED_FOR_NS &&
		      !nb_group_may_open(watch);
	row->throttled = circuit->terms.rate_reason == NB_REJECT_BUDGET;
	row->protocols = circuit->protocols;
	row->permits = nb_gate_read(circuit).permits;
	row->shed_ppm = circuit->terms.shed_ppm;
	row->window = nb_breaker_window(watch->breaker, &moment);
	describe_counts(engine, watch, row);
	describe_use(engine, watch, row);
}

static void add_circuits(struct nb_engine *engine, struct nb_report *report,
			 const uint32_t *first_name)
{
	uint32_t span = NB_READ(engine->control->circuit_span);

	report->circuits = nb_alloc(span, sizeof(*report->circuits));
	nb_engine_lock(engine);
	/* Outcomes that are still in the ring come before the successes that polling will find. */
	nb_kernel_read_events(engine->kernel);
	nb_engine_scan(engine);
	for (uint32_t index = 1; index < span; index++) {
		struct nb_watch *watch = nb_watch_get(engine, index);

		if (watch) {
			struct nb_circuit_row *row = &report->circuits[report->circuit_count++];

			nb_watch_poll(engine, watch);
			describe(engine, watch, row);
			row->name = find_name(report, first_name, row->rule, watch->host);
			report->rules[row->rule].circuits++;
		}
		nb_engine_breathe(engine, index);
	}
	report->health.connections.used = engine->slots_used;
	nb_engine_unlock(engine);
}

static void add_health(const struct nb_daemon *daemon, struct nb_health *health)
{
	const struct nb_control *control = daemon->engine->control;
	const struct nb_limits *limits = &daemon->policy->limits;

	health->pid = getpid();
	health->is_daemon = !daemon->run_cgroup;
	health->off = NB_READ(control->off);
	health->can_abort = control->can_abort;
	NB_COPY(health->policy, daemon->policy->path ?: "");
	NB_COPY(health->reload_error, daemon->reload_error.text);
	health->now_ns = nb_now_ns();
	health->wall_ns = nb_wall_ns();
	health->started_ns = daemon->engine->started_ns;
	health->lease_until_ns = NB_READ(control->lease_until_ns);
	for (int fault = 0; fault < NB_FAULTS; fault++)
		health->faults[fault] = NB_READ(control->faults[fault]);
	health->reloads = daemon->reloads;
	health->failed_reloads = daemon->failed_reloads;
	health->links_mended = daemon->links_mended;
	health->circuits =
		(struct nb_table_use){ NB_READ(control->circuit_count), limits->circuits };
	health->connections.limit = limits->connections;
	health->cgroups = (struct nb_table_use){ daemon->engine->member_count, limits->cgroups };
	health->routes =
		(struct nb_table_use){ (uint32_t)daemon->plan->route_count, limits->routes };
}

void nb_daemon_report(void *context, struct nb_report *report)
{
	struct nb_daemon *daemon = context;
	const struct nb_overrides *overrides = &daemon->plan->overrides;

	NB_AUTO_FREE uint32_t *first_name = nb_alloc(daemon->plan->rule_count, sizeof(*first_name));

	nb_engine_lock(daemon->engine);
	nb_members_tidy(daemon->engine);
	nb_engine_unlock(daemon->engine);
	add_workloads(daemon, report);
	add_rules(daemon, report, first_name);
	add_prefixes(daemon->plan, report, first_name);
	for (size_t i = 0; i < overrides->count; i++)
		*NB_PUSH(report->overrides, report->override_count) = overrides->items[i];
	add_circuits(daemon->engine, report, first_name);
	add_health(daemon, &report->health);
}

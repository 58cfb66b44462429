/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts a policy into effect, at the start and on each reload, changing only what differs. */
#include "daemon/daemon.h"
#include "daemon/notify.h"

/* An address that was called this lately is still in use. */
#define RECENT_NS (60 * NB_SECOND)

static int compare_workloads(const void *a, const void *b)
{
	uint64_t left = (*(const struct nb_workload *const *)a)->id;
	uint64_t right = (*(const struct nb_workload *const *)b)->id;

	return (left > right) - (left < right);
}

const struct nb_workload *nb_daemon_workload(const struct nb_daemon *daemon, uint64_t id)
{
	const struct nb_workload *wanted = &(struct nb_workload){ .id = id };
	const struct nb_workload *const *found = bsearch(&wanted, daemon->workloads,
							 daemon->policy->workload_count,
							 sizeof(void *), compare_workloads);

	return found ? *found : NULL;
}

static void index_workloads(struct nb_daemon *daemon)
{
	size_t count = daemon->policy->workload_count;

	daemon->workloads = nb_resize(daemon->workloads, 0, count, sizeof(void *));
	for (size_t i = 0; i < count; i++)
		daemon->workloads[i] = &daemon->policy->workloads[i];
	qsort(daemon->workloads, count, sizeof(void *), compare_workloads);
}

/* New routes go in before old ones come out, so that no destination is uncovered in between. */
static void write_routes(struct nb_kernel *kernel, const struct nb_route_entry *old,
			 size_t old_count, const struct nb_plan *plan)
{
	size_t missed = 0;

	for (size_t i = 0, at = 0; i < plan->route_count; i++) {
		const struct nb_route_entry *entry = &plan->routes[i];

		while (at < old_count && nb_route_compare(&old[at], entry) < 0)
			at++;
		if (at == old_count || memcmp(&old[at], entry, sizeof(*entry)) != 0)
			missed += nb_kernel_set_route(kernel, &entry->key, &entry->route) != 0;
	}
	for (size_t i = 0; i < old_count; i++)
		if (!bsearch(&old[i], plan->routes, plan->route_count, sizeof(*old),
			     nb_route_compare))
			nb_kernel_set_route(kernel, &old[i].key, NULL);
	if (missed)
		nb_log("%zu destinations are unprotected for lack of room: raise limits.routes",
		       missed);
}

static void install(struct nb_daemon *daemon, const struct nb_route_entry *routes, size_t count)
{
	struct nb_plan *old = daemon->plan;

	daemon->plan = nb_plan_new(daemon->policy, daemon->names, &daemon->overrides);
	nb_fallbacks_replan(daemon, old);
	write_routes(daemon->kernel, routes, count, daemon->plan);
	nb_engine_lock(daemon->engine);
	nb_watches_replan(daemon->engine, daemon->plan);
	nb_engine_unlock(daemon->engine);
	nb_plan_free(old);
}

void nb_daemon_replan(struct nb_daemon *daemon)
{
	install(daemon, daemon->plan->routes, daemon->plan->route_count);
}

/* An open circuit for a name's address must not lapse while a new daemon waits for DNS. */
static void install_over_pinned(struct nb_daemon *daemon)
{
	struct nb_plan *bare = nb_plan_new(daemon->policy, NULL, &daemon->overrides);
	size_t count;

	NB_AUTO_FREE struct nb_route_entry *routes = nb_kernel_routes(daemon->kernel, &count);

	for (size_t i = 0; i < count; i++) {
		const struct nb_planned_rule *planned =
			nb_plan_rule(bare, routes[i].route.terms.rule);
		const struct nb_destination *to =
			planned ? nb_rule_find_host(planned->rule, routes[i].route.host) : NULL;

		if (to)
			nb_names_recall(daemon->names, planned->workload->id, to->host,
					&routes[i].key.addr);
	}
	nb_plan_free(bare);
	if (count)
		qsort(routes, count, sizeof(*routes), nb_route_compare);
	install(daemon, routes, count);
}

static void presume_named(struct nb_names *names, uint64_t workload_id, const struct nb_rule *rule,
			  const struct nb_endpoint *endpoint)
{
	for (const struct nb_destination *to = rule->to; to < rule->to + rule->to_count; to++)
		if (to->kind == NB_TO_HOST &&
		    (to->endpoint.port ?: endpoint->port) == endpoint->port)
			nb_names_presume(names, workload_id, to->host, &endpoint->addr);
}

/* Nor must one lapse while DNS has yet to say whether its rule's new name stands for it. */
static void install_over_running(struct nb_daemon *daemon)
{
	const struct nb_watch *watch;

	nb_engine_lock(daemon->engine);
	LIST_FOREACH(watch, &daemon->engine->timed, timed_link) {
		const struct nb_workload *workload =
			nb_daemon_workload(daemon, watch->member->workload_id);
		const struct nb_endpoint *to = nb_watch_endpoint(watch);

		for (size_t i = 0; workload && to && !watch->is_standby && i < workload->rule_count;
		     i++)
			if (workload->rules[i].id == watch->planned->rule->id)
				presume_named(daemon->names, workload->id, &workload->rules[i], to);
	}
	nb_engine_unlock(daemon->engine);
	nb_daemon_replan(daemon);
}

int nb_daemon_apply(struct nb_daemon *daemon, struct nb_policy *policy, struct nb_error *error)
{
	struct nb_policy *old = daemon->plan ? daemon->policy : NULL;

	if (old && memcmp(&old->limits, &policy->limits, sizeof(old->limits)) != 0)
		return nb_fail(
			error, -EINVAL,
			"%s: a reload cannot change `limits`: restart instead, which keeps open circuits",
			policy->path);
	if (daemon->run_cgroup) {
		policy->workloads[0].selector = NB_SELECT_CGROUP;
		policy->workloads[0].pattern = (char *)daemon->run_pattern;
	}
	daemon->policy = policy;
	index_workloads(daemon);
	nb_names_select(daemon->names, policy);
	if (old)
		install_over_running(daemon);
	else
		install_over_pinned(daemon);
	nb_follower_select(daemon->follower, policy);
	nb_coverage_refresh(daemon);
	nb_policy_free(old);
	return 0;
}

int nb_daemon_reload(void *context, const char *who, struct nb_error *error)
{
	struct nb_daemon *daemon = context;
	struct nb_policy *policy = NULL;
	int code;

	if (daemon->run_cgroup)
		return nb_fail(error, -EINVAL, "`run` keeps the policy that it started with");
	nb_notify("RELOADING=1");
	code = nb_policy_load(&daemon->source, &policy, error) ?:
		       nb_daemon_apply(daemon, policy, error);
	if (code) {
		nb_policy_free(policy);
		daemon->failed_reloads++;
		daemon->reload_error = *error;
		nb_log("reload failed, and the policy is unchanged: %s", error->text);
	} else {
		daemon->reloads++;
		daemon->reload_error.text[0] = '\0';
		nb_log("reloaded %s", daemon->source.path);
	}
	nb_history_action(code ? "reload_failed" : "reload", NULL, who, code ? error->text : NULL);
	nb_notify("READY=1");
	return code;
}

bool nb_daemon_uses_address(void *context, uint64_t workload_id, const union nb_addr *addr)
{
	struct nb_engine *engine = ((struct nb_daemon *)context)->engine;
	bool used = false;

	nb_engine_lock(engine);
	for (uint32_t index = 1; index < engine->control->circuit_span && !used; index++) {
		const struct nb_watch *watch = nb_watch_get(engine, index);

		used = watch && watch->member->workload_id == workload_id &&
		       !memcmp(&watch->circuit->key.to.addr, addr, sizeof(*addr)) &&
		       (!nb_watch_is_closed(watch) ||
			engine->now_ns - watch->active_ns < RECENT_NS ||
			nb_watch_census(engine, watch).use[NB_CONNECTIONS]);
		nb_engine_breathe(engine, index);
	}
	nb_engine_unlock(engine);
	return used;
}

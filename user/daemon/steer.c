/* SPDX-License-Identifier: BSD-2-Clause */
/* `force` and `reset`, and the expiry of overrides. */
#include "daemon/daemon.h"

/* The wall clock may be stepped, so a distant expiry is looked at again this often. */
#define LONGEST_WAIT_NS (60 * NB_SECOND)

static bool fits(const struct nb_plan *plan, const struct nb_target *target)
{
	for (size_t i = 0; !target->workload[0] && i < plan->policy->workload_count; i++)
		if (nb_plan_match(plan, plan->policy->workloads[i].id, &target->endpoint))
			return true;
	for (size_t i = 0; target->workload[0] && i < plan->rule_count; i++)
		if (nb_target_covers(target, plan->rules[i].workload->name,
				     plan->rules[i].rule->name, NULL))
			return true;
	return false;
}

static int no_such_target(const struct nb_target *target, struct nb_error *error)
{
	return nb_fail(error, -ENOENT,
		       target->workload[0] ? "no workload or rule is named %s" :
					     "no rule covers %s",
		       nb_target_text(target).text);
}

static void record(const struct nb_daemon *daemon, const char *action,
		   const struct nb_target *target, const char *who, const char *detail)
{
	struct nb_target_text name = nb_target_text(target);

	nb_log("%s %s%s%s%s%s", action, name.text, who ? " by " : "", who ?: "", detail ? ": " : "",
	       detail ?: "");
	if (!daemon->run_cgroup)
		nb_history_action(action, name.text, who, detail);
}

/* A change takes effect even on a full disk: the operator may be in the middle of an incident. */
static int save(const struct nb_daemon *daemon, struct nb_error *error)
{
	struct nb_error cause;
	int code = daemon->run_cgroup ? 0 : nb_overrides_save(&daemon->overrides, &cause);

	return code ? nb_fail(error, -EIO, "done, but only until a restart: %.900s", cause.text) :
		      0;
}

bool nb_daemon_expire(struct nb_daemon *daemon)
{
	uint64_t now_ns = nb_wall_ns(), wait_ns = LONGEST_WAIT_NS;
	struct nb_override expired;
	struct nb_error error;
	bool any = false;

	while (nb_overrides_expire(&daemon->overrides, now_ns, &expired)) {
		record(daemon, "expire", &expired.target, NULL, NULL);
		any = true;
	}
	if (any && save(daemon, &error))
		nb_log("%s", error.text);
	for (size_t i = 0; i < daemon->overrides.count; i++)
		wait_ns = NB_MIN(wait_ns, daemon->overrides.items[i].until_wall_ns - now_ns);
	if (daemon->overrides.count)
		evtimer_add(daemon->expiry_event,
			    (&(struct timeval){ (time_t)(wait_ns / NB_SECOND),
						(suseconds_t)(wait_ns % NB_SECOND / NB_US) }));
	return any;
}

int nb_daemon_force(void *context, const struct nb_override *override, struct nb_error *error)
{
	struct nb_daemon *daemon = context;
	bool sheds = override->force == NB_FORCE_SHED;
	int code;

	if (!fits(daemon->plan, &override->target))
		return no_such_target(&override->target, error);
	code = nb_overrides_put(&daemon->overrides, override, error);
	if (code)
		return code;

	NB_AUTO_FREE char *detail =
		nb_format("%s%s%s for %s%s%s", nb_force_names[override->force], sheds ? " " : "",
			  sheds ? nb_share_text(override->shed_ppm).text : "",
			  nb_duration_text(override->until_wall_ns - override->since_wall_ns).text,
			  override->reason[0] ? ", " : "", override->reason);

	record(daemon, "force", &override->target, override->who, detail);
	nb_daemon_expire(daemon);
	nb_daemon_replan(daemon);
	return save(daemon, error);
}

static bool is_targeted(const struct nb_plan *plan, const struct nb_watch *watch,
			const struct nb_target *target)
{
	const struct nb_planned_rule *planned = watch->planned;
	const struct nb_route *route;

	if (target->workload[0] || nb_watch_endpoint(watch))
		return nb_target_covers(target, planned->workload->name, planned->rule->name,
					nb_watch_endpoint(watch));
	/* Under `per: rule`, the circuit of an address is that of its rule. */
	route = nb_plan_match(plan, planned->workload->id, &target->endpoint);
	return route && route->terms.per_rule && route->terms.rule == planned->rule->id;
}

int nb_daemon_reset(void *context, const struct nb_target *target, const char *who,
		    struct nb_error *error)
{
	struct nb_daemon *daemon = context;
	struct nb_engine *engine = daemon->engine;
	size_t removed = nb_overrides_remove(&daemon->overrides, target);

	if (!removed && !fits(daemon->plan, target))
		return no_such_target(target, error);
	record(daemon, "reset", target, who, NULL);
	/* By the old plan, under which a forced address has a circuit apart from its rule's. */
	nb_engine_lock(engine);
	for (uint32_t index = 1; index < engine->control->circuit_span; index++) {
		struct nb_watch *watch = nb_watch_get(engine, index);

		if (watch && is_targeted(daemon->plan, watch, target))
			nb_watch_reset(engine, watch);
		nb_engine_breathe(engine, index);
	}
	nb_engine_unlock(engine);
	nb_daemon_replan(daemon);
	return removed ? save(daemon, error) : 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of a circuit in the daemon: first sight, its rule and terms, and retirement. */
#include "engine/engine.h"

const struct nb_endpoint *nb_watch_endpoint(const struct nb_watch *watch)
{
	return watch->circuit->key.to.port ? &watch->circuit->key.to : NULL;
}

struct nb_census nb_watch_census(const struct nb_engine *engine, const struct nb_watch *watch)
{
	return watch->census.round == engine->census_round ? watch->census :
							     (struct nb_census){ 0 };
}

void nb_watch_publish_terms(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_terms terms =
		nb_terms_make(watch->planned->rule, watch->override, watch->is_standby);
	uint32_t ramp_ppm = 0;

	if (watch->ramp_from_ns)
		ramp_ppm = nb_ramp_shed_ppm(nb_watch_settings(watch)->ramp_ns,
					    engine->now_ns - watch->ramp_from_ns);
	if (!ramp_ppm)
		watch->ramp_from_ns = 0;
	if (terms.force != NB_FORCE_CLOSED && ramp_ppm > terms.shed_ppm) {
		terms.shed_ppm = ramp_ppm;
		terms.shed_reason = NB_REJECT_RAMP;
	}
	if (terms.force != NB_FORCE_CLOSED &&
	    watch->throttle.interval_ns > terms.rate_interval_ns) {
		terms.rate_interval_ns = watch->throttle.interval_ns;
		terms.rate_burst_ns = watch->throttle.burst_ns;
		terms.rate_reason = NB_REJECT_BUDGET;
	}
	if (!memcmp(&terms, &watch->circuit->terms, sizeof(terms)))
		return;
	/* A schedule that ran ahead under a slower rate must not hold back a faster one. */
	if (NB_READ(watch->circuit->rate_due_ns) > engine->now_ns + terms.rate_burst_ns)
		NB_WRITE(watch->circuit->rate_due_ns, engine->now_ns + terms.rate_burst_ns);
	watch->circuit->terms = terms;
}

/* Finds the rule under which the kernel would make this circuit today. */
static bool match(const struct nb_engine *engine, struct nb_watch *watch)
{
	const struct nb_endpoint *to = nb_watch_endpoint(watch);
	const struct nb_planned_rule *planned;
	const struct nb_route *route = NULL;

	if (to) {
		route = nb_plan_match(engine->plan, watch->member->workload_id, to);
		if (!route || route->terms.per_rule)
			return false;
	}
	planned =
		nb_plan_rule(engine->plan, route ? route->terms.rule : watch->circuit->terms.rule);
	if (!planned || planned->rule->settings.mode == NB_MODE_OFF ||
	    (!to && !planned->rule->settings.per_rule))
		return false;
	watch->planned = planned;
	watch->host = route ? route->host : 0;
	watch->is_standby = route && route->terms.is_standby;
	watch->override = nb_plan_override(engine->plan, planned, to, watch->is_standby);
	return true;
}

static void fit_to_rule(struct nb_engine *engine, struct nb_watch *watch, uint64_t last_rule_id)
{
	/* A deleted rule's verdict goes with it, though a wider rule covers the destination. */
	bool rule_is_gone = !nb_plan_rule(engine->plan, last_rule_id);
	bool wants_budget = nb_watch_settings(watch)->retry_budget_ppm;

	if (wants_budget && !watch->budget) {
		watch->budget = nb_budget_new(engine->now_ns);
		watch->budget_fed = nb_watch_load(engine, watch);
	} else if (!wants_budget && watch->budget) {
		nb_budget_free(watch->budget);
		watch->budget = NULL;
		watch->throttle = (struct nb_rate){ 0 };
	}
	watch->responder_netns = 0;
	nb_group_place(engine, watch);
	nb_watch_publish_terms(engine, watch);
	if (rule_is_gone || (watch->override && watch->override->force == NB_FORCE_CLOSED &&
			     !nb_watch_is_closed(watch)))
		nb_watch_reset(engine, watch);
}

/* Its memory is blank if the kernel has just made it, and holds its state if a daemon had it. */
static void begin_watching(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_circuit *circuit = watch->circuit;
	struct nb_moment moment = nb_watch_moment(engine, watch);
	uint64_t last_rule_id = circuit->terms.rule;
	bool was_watched = circuit->was_watched;

	watch->breaker = nb_breaker_new(&circuit->memory, &moment);
	circuit->was_watched = true;
	if (was_watched) {
		watch->successes_fed = nb_watch_successes(engine, watch);
		memset(circuit->unreported, 0, sizeof(circuit->unreported));
	}
	/* The results of a round of probes went to that daemon, so the round starts again. */
	if (circuit->memory.state != NB_CLOSED || circuit->gate.state != NB_CLOSED)
		nb_watch_publish_state(engine, watch);
	fit_to_rule(engine, watch, last_rule_id);
}

struct nb_watch *nb_watch_get(struct nb_engine *engine, uint32_t index)
{
	struct nb_watch *watch = index < engine->control->circuit_limit ? engine->watches[index] :
									  NULL;
	struct nb_circuit *circuit;
	enum nb_life life;

	if (watch || !index || index >= engine->control->circuit_limit)
		return watch && watch->planned ? watch : NULL;
	circuit = nb_kernel_circuit(engine->kernel, index);
	life = __atomic_load_n(&circuit->life, __ATOMIC_ACQUIRE);
	if (life < NB_LIVE) {
		/* Whoever sent us here may have found it in the index just before it went live. */
		if (life == NB_CLAIMED)
			NB_WRITE(circuit->wake_pending, 0);
		return NULL;
	}

	watch = engine->watches[index] = nb_alloc(1, sizeof(*watch));
	engine->watch_count++;
	watch->index = index;
	watch->circuit = circuit;
	watch->tallies = nb_kernel_tallies(engine->kernel, index);
	watch->active_ns = engine->active_ns = engine->now_ns;
	if (life == NB_RETIRED)
		return NULL;
	if (circuit->key.workload < engine->member_limit)
		watch->member = engine->members[circuit->key.workload];
	if (!watch->member || !match(engine, watch)) {
		nb_watch_retire(engine, watch);
		return NULL;
	}
	begin_watching(engine, watch);
	return watch;
}

void nb_watches_adopt(struct nb_engine *engine)
{
	for (uint32_t index = 1; engine->watch_count < NB_READ(engine->control->circuit_count) &&
				 index < NB_READ(engine->control->circuit_span);
	     index++)
		nb_watch_get(engine, index);
}

void nb_watches_replan(struct nb_engine *engine, const struct nb_plan *plan)
{
	engine->plan = plan;
	for (uint32_t index = 1; index < engine->control->circuit_span; index++) {
		struct nb_watch *watch = nb_watch_get(engine, index);

		if (watch && match(engine, watch)) {
			struct nb_moment moment = nb_watch_moment(engine, watch);

			nb_breaker_reconfigure(watch->breaker, &moment);
			fit_to_rule(engine, watch, watch->circuit->terms.rule);
		} else if (watch) {
			nb_watch_retire(engine, watch);
		}
		nb_engine_breathe(engine, index);
	}
	NB_ADD(engine->control->epoch, 1);
	engine->poll_due_ns = 0;
}

static void let_go(struct nb_engine *engine, struct nb_watch *watch)
{
	nb_watch_set_timed(engine, watch, false);
	watch->planned = NULL;
	watch->override = NULL;
	nb_group_place(engine, watch);
	if (watch->breaker)
		nb_breaker_free(watch->breaker);
	if (watch->budget)
		nb_budget_free(watch->budget);
	watch->breaker = NULL;
	watch->budget = NULL;
	watch->member = NULL;
}

/*
 * Connections on it stop being limited at once, and move on when the next
 * scan frees their slots.
 */
void nb_watch_retire(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_circuit *circuit = watch->circuit;

	nb_kernel_unindex(engine->kernel, &circuit->key);
	circuit->terms.mode = NB_MODE_OFF;
	NB_WRITE(circuit->life, NB_RETIRED);
	if (watch->member)
		NB_ADD(nb_kernel_instance(engine->kernel, watch->member->index)->circuits, -1);
	watch->active_ns = engine->now_ns;
	let_go(engine, watch);
}

void nb_watch_free(struct nb_engine *engine, struct nb_watch *watch)
{
	let_go(engine, watch);
	engine->watches[watch->index] = NULL;
	engine->watch_count--;
	free(watch);
}

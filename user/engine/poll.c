/* SPDX-License-Identifier: BSD-2-Clause */
/* What no event tells us: successes, the numbers that follow them, and which circuits are idle. */
#include "engine/engine.h"

#define BUSY_PERIOD_NS (100 * NB_MS)
#define IDLE_PERIOD_NS (500 * NB_MS)
#define ACTIVE_FOR_NS (2 * NB_SECOND)
#define MARK_PERIOD_NS (10 * NB_SECOND)
#define ASK_AGAIN_NS NB_SECOND
#define CHANNEL_LIFE_NS (5 * NB_SECOND)

#define EVICT_AFTER_NS (300 * NB_SECOND)
#define EVICT_OBSERVED_AFTER_NS (NB_SECOND * 48 * 3600) /* `suggest` draws on a day of them */
#define EVICT_CROWDED_AFTER_NS (10 * NB_SECOND)
#define EVICT_UNCLOSED_AFTER_NS (3600 * NB_SECOND) /* with no call to probe it, it never closes */
/*
 * Far longer than a program that found a circuit just before it was
 * retired can still be running.
 */
#define RETIREMENT_NS NB_SECOND

uint64_t nb_watch_successes(const struct nb_engine *engine, const struct nb_watch *watch)
{
	uint64_t sum = 0;

	for (uint32_t stripe = 0; stripe < engine->control->stripes; stripe++)
		sum += NB_READ(watch->tallies[stripe].successes);
	return sum;
}

struct nb_load nb_watch_load(const struct nb_engine *engine, const struct nb_watch *watch)
{
	const struct nb_totals *totals = &watch->circuit->totals;

	return (struct nb_load){
		.successes = nb_watch_successes(engine, watch),
		.failures = nb_sum(totals->outcomes, NB_FAILURES) + totals->outcomes[NB_SLOW],
		.throttled =
			totals->rejected[NB_REJECT_BUDGET] + totals->would_reject[NB_REJECT_BUDGET],
	};
}

void nb_engine_stir(struct nb_engine *engine, struct nb_watch *watch)
{
	watch->active_ns = engine->active_ns = engine->now_ns;
	engine->poll_due_ns = NB_MIN(engine->poll_due_ns, engine->now_ns + BUSY_PERIOD_NS);
}

static void ask_for_responder(struct nb_engine *engine, struct nb_watch *watch)
{
	uint32_t netns = NB_READ(watch->circuit->caller_netns);
	struct nb_note *note;

	/* A responder closes, or fails to open, while no process is in its namespace. */
	if (!netns ||
	    (netns == watch->responder_netns &&
	     NB_READ(watch->circuit->rejected_ns) < watch->responder_asked_ns + ASK_AGAIN_NS))
		return;
	watch->responder_asked_ns = engine->now_ns;
	watch->responder_netns = netns;
	note = nb_engine_post(engine, NB_NOTE_RESPONDER);
	if (note)
		note->responder = (struct nb_responder_wish){ watch->planned->rule->id, netns };
}

void nb_watch_adjust(struct nb_engine *engine, struct nb_watch *watch)
{
	if (watch->budget) {
		struct nb_load load = nb_watch_load(engine, watch), *fed = &watch->budget_fed;

		watch->throttle = nb_budget_update(watch->budget,
						   nb_watch_settings(watch)->retry_budget_ppm,
						   load.successes - fed->successes,
						   load.failures - fed->failures,
						   load.throttled - fed->throttled, engine->now_ns);
		*fed = load;
	}
	if (watch->budget || watch->ramp_from_ns)
		nb_watch_publish_terms(engine, watch);
	if (watch->group && watch->group->changed)
		nb_group_pair_siblings(engine, watch->group);
	if (watch->circuit->terms.fallback == NB_RESPONDER)
		ask_for_responder(engine, watch);
}

/* The kernel's buckets have 32 bits, so add what they have gained on our low halves. */
static void gather_latency(const struct nb_engine *engine, struct nb_watch *watch)
{
	for (int bucket = 0; bucket < NB_LATENCY_BUCKETS; bucket++) {
		uint32_t sum = 0;

		for (uint32_t stripe = 0; stripe < engine->control->stripes; stripe++)
			sum += NB_READ(watch->tallies[stripe].latency[bucket]);
		watch->latency[bucket] += sum - (uint32_t)watch->latency[bucket];
	}
}

void nb_watch_poll(struct nb_engine *engine, struct nb_watch *watch)
{
	const struct nb_totals *totals = &watch->circuit->totals;
	uint64_t successes = nb_watch_successes(engine, watch);
	uint64_t calls = successes + nb_sum(totals->outcomes, NB_REASONS);
	uint64_t activity = calls + NB_READ(watch->circuit->rejected_ns);

	if (engine->now_ns - watch->marks[0].at_ns >= MARK_PERIOD_NS) {
		watch->marks[1] = watch->marks[0];
		watch->marks[0] = (struct nb_mark){ engine->now_ns, calls,
						    totals->outcomes[NB_IGNORE_CANCELLED] };
	}
	if (activity != watch->activity) {
		watch->activity = activity;
		nb_engine_stir(engine, watch);
		gather_latency(engine, watch);
	}
	if (engine->now_ns - watch->active_ns < ACTIVE_FOR_NS || watch->circuit->watch_successes)
		nb_watch_catch_up(engine, watch, successes);
	nb_watch_adjust(engine, watch);
	watch->polled_ns = engine->now_ns;
}

uint64_t nb_idle_limit_ns(enum nb_mode mode, bool is_closed, bool is_crowded)
{
	if (!is_closed)
		return EVICT_UNCLOSED_AFTER_NS;
	if (is_crowded)
		return EVICT_CROWDED_AFTER_NS;
	return mode == NB_OBSERVE ? EVICT_OBSERVED_AFTER_NS : EVICT_AFTER_NS;
}

static bool is_evictable(const struct nb_engine *engine, const struct nb_watch *watch)
{
	const struct nb_control *control = engine->control;
	struct nb_census census = nb_watch_census(engine, watch);
	bool is_crowded = control->common_used >= control->common_room - control->common_room / 10;

	return !census.use[NB_CONNECTIONS] && !census.on_fallback &&
	       engine->now_ns - watch->active_ns > nb_idle_limit_ns(nb_watch_settings(watch)->mode,
								    nb_watch_is_closed(watch),
								    is_crowded);
}

static void free_retired(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_control *control = engine->control;
	struct nb_circuit *circuit = watch->circuit;

	engine->rejected_gone += nb_sum(circuit->totals.rejected, NB_REJECTIONS);
	memset(watch->tallies, 0, control->stripes * sizeof(*watch->tallies));
	*circuit = (struct nb_circuit){ .life = NB_RETIRED };
	__atomic_store_n(&circuit->life, NB_FREE, __ATOMIC_RELEASE);
	control->circuit_cursor = NB_MIN(control->circuit_cursor, watch->index);
	NB_ADD(control->circuit_count, -1);
	NB_ADD(control->epoch, 1); /* a connection that found the table full may try again */
	nb_watch_free(engine, watch);
}

void nb_engine_poll(struct nb_engine *engine)
{
	bool is_full = engine->now_ns >= engine->full_poll_due_ns, has_retired = false;

	for (uint32_t index = 1; index < NB_READ(engine->control->circuit_span); index++) {
		struct nb_watch *watch = nb_watch_get(engine, index),
				*retired = engine->watches[index];

		if (watch && (is_full || engine->now_ns - watch->active_ns < ACTIVE_FOR_NS))
			nb_watch_poll(engine, watch);
		if (watch && is_full && is_evictable(engine, watch))
			nb_watch_retire(engine, watch);
		else if (!watch && retired && engine->now_ns - retired->active_ns > RETIREMENT_NS &&
			 engine->scanned_ns > retired->active_ns + RETIREMENT_NS / 2)
			free_retired(engine, retired);
		has_retired |= !watch && retired;
		nb_engine_breathe(engine, index);
	}
	if (has_retired)
		nb_members_share_room(engine);
	if (is_full) {
		engine->full_poll_due_ns = engine->now_ns + IDLE_PERIOD_NS;
		nb_aborter_trim(&engine->aborter, engine->now_ns - CHANNEL_LIFE_NS);
	}
	engine->poll_due_ns = engine->now_ns + (engine->now_ns - engine->active_ns < ACTIVE_FOR_NS ?
							BUSY_PERIOD_NS :
							IDLE_PERIOD_NS);
}

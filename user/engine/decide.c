/* SPDX-License-Identifier: BSD-2-Clause */
/* Feeds outcomes to the breakers, and turns their steps into gates. */
#include "base/text.h"
#include "engine/engine.h"

struct nb_moment nb_watch_moment(const struct nb_engine *engine, const struct nb_watch *watch)
{
	/* Any well-mixed number will do for jitter, and this one costs no system call. */
	uint64_t mixed =
		(engine->now_ns + watch->index * 0x9e3779b97f4a7c15ULL) * 0xbf58476d1ce4e5b9ULL;

	return (struct nb_moment){
		.config = &nb_watch_settings(watch)->breaker,
		.now_ns = engine->now_ns,
		.random = (uint32_t)(((mixed ^ mixed >> 31) * 0x94d049bb133111ebULL) >> 32),
		.may_open = !(watch->override && watch->override->force == NB_FORCE_CLOSED) &&
			    nb_group_may_open(watch),
	};
}

void nb_watch_set_timed(struct nb_engine *engine, struct nb_watch *watch, bool timed)
{
	if (timed && !watch->is_timed)
		LIST_INSERT_HEAD(&engine->timed, watch, timed_link);
	else if (!timed && watch->is_timed)
		LIST_REMOVE(watch, timed_link);
	watch->is_timed = timed;
}

/* The memory goes first: a daemon that starts after a kill sets the gate from it. */
static void set_gate(struct nb_engine *engine, struct nb_watch *watch, uint16_t generation)
{
	const struct nb_memory *memory = nb_breaker_memory(watch->breaker);
	union nb_gate gate = {
		.state = memory->state,
		.generation = generation,
		.permits = memory->state == NB_HALF_OPEN ?
				   nb_watch_settings(watch)->breaker.probes :
				   0,
	};

	watch->circuit->memory = *memory;
	__atomic_store_n(&watch->circuit->gate.word, gate.word, __ATOMIC_SEQ_CST);
	nb_watch_set_timed(engine, watch, memory->state != NB_CLOSED);
	if (watch->is_timed)
		engine->timers_due_ns = NB_MIN(engine->timers_due_ns, memory->until_ns);
}

void nb_watch_publish_state(struct nb_engine *engine, struct nb_watch *watch)
{
	/* The fallback must be in place before the first rejection. */
	if (watch->group)
		nb_group_pair_siblings(engine, watch->group);
	nb_watch_publish_terms(engine, watch);
	watch->successes_fed = nb_watch_successes(engine, watch);
	set_gate(engine, watch, watch->circuit->gate.generation + 1);
	memset(watch->circuit->unreported, 0, sizeof(watch->circuit->unreported));
}

static void announce(struct nb_engine *engine, const struct nb_watch *watch, enum nb_state from)
{
	const struct nb_memory *memory = nb_breaker_memory(watch->breaker);
	struct nb_note *note = nb_engine_post(engine, NB_NOTE_TRANSITION);
	const struct nb_endpoint *to = nb_watch_endpoint(watch);

	if (!note)
		return;
	note->transition = (struct nb_transition){
		.wall_ns = nb_wall_ns(),
		.destination = to ? nb_endpoint_text(to) : (struct nb_short_text){ "*" },
		.from = from,
		.to = memory->state,
		.mode = nb_watch_settings(watch)->mode,
		.open_for_ns = memory->state == NB_OPEN ? memory->until_ns - memory->since_ns : 0,
		.cause = *nb_breaker_cause(watch->breaker),
	};
	NB_COPY(note->transition.workload, watch->planned->workload->name);
	NB_COPY(note->transition.instance, watch->member->instance);
	NB_COPY(note->transition.rule, watch->planned->rule->name);
}

static void act(struct nb_engine *engine, struct nb_watch *watch, enum nb_step step)
{
	const struct nb_memory *memory = nb_breaker_memory(watch->breaker);
	struct nb_circuit *circuit = watch->circuit;
	enum nb_state from = circuit->gate.state;

	if (step == NB_HELD_BACK && watch->group)
		watch->capped_ns = engine->now_ns;
	if (step == NB_REFILL)
		set_gate(engine, watch, circuit->gate.generation);
	if (step != NB_MOVE) {
		if (watch->group && memory->has_succeeded != circuit->memory.has_succeeded)
			watch->group->changed = true;
		if (memcmp(&circuit->memory, memory, sizeof(*memory)) != 0)
			circuit->memory = *memory;
		return;
	}
	watch->capped_ns = 0;
	watch->ramp_from_ns = nb_breaker_cause(watch->breaker)->trigger == NB_BY_PROBES_PASSED ?
				      engine->now_ns :
				      0;
	nb_watch_publish_state(engine, watch);
	if (from == memory->state)
		return;
	watch->transitions[memory->state]++;
	announce(engine, watch, from);
}

/* In half-open only probes count, and each of those is reported. */
static void feed_successes(struct nb_engine *engine, struct nb_watch *watch, uint64_t total)
{
	struct nb_moment moment;
	uint64_t count = total - watch->successes_fed;

	if (total <= watch->successes_fed)
		return;
	watch->successes_fed = total;
	if (!nb_watch_is_closed(watch))
		return;
	moment = nb_watch_moment(engine, watch);
	act(engine, watch, nb_breaker_pass(watch->breaker, count, watch->polled_ns, &moment));
}

static void feed(struct nb_engine *engine, struct nb_watch *watch, const struct nb_mishap *mishap)
{
	struct nb_moment moment = nb_watch_moment(engine, watch);
	bool is_probe = nb_breaker_memory(watch->breaker)->state == NB_HALF_OPEN;

	watch->probes_passed += is_probe && mishap->verdict == NB_PASSED;
	watch->probes_failed += is_probe &&
				(mishap->verdict == NB_FAILED || mishap->verdict == NB_LAGGED);
	if (mishap->verdict != NB_PASSED)
		act(engine, watch, nb_breaker_mishap(watch->breaker, mishap, &moment));
	else if (is_probe)
		act(engine, watch, nb_breaker_pass(watch->breaker, 1, mishap->dated_ns, &moment));
}

/* Successes wake nobody, unless the next one could complete min_calls and so open the circuit. */
static void watch_for_edge(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_moment moment = nb_watch_moment(engine, watch);
	bool on_edge = nb_watch_is_closed(watch) && nb_breaker_on_edge(watch->breaker, &moment);

	if (watch->circuit->watch_successes != on_edge)
		NB_WRITE(watch->circuit->watch_successes, on_edge);
}

/* Whether it was counted while it hung, and so dates from its start. */
static bool is_hang(const struct nb_outcome *outcome)
{
	return outcome->verdict == NB_LAGGED || outcome->reason == NB_FAIL_UNANSWERED ||
	       outcome->reason == NB_FAIL_UNACKNOWLEDGED ||
	       outcome->reason == NB_FAIL_CONNECT_TIMEOUT ||
	       outcome->reason == NB_FAIL_RESPONSE_TIMEOUT;
}

void nb_watch_outcome(struct nb_engine *engine, struct nb_watch *watch,
		      const struct nb_outcome *outcome)
{
	const struct nb_mishap mishap = {
		.verdict = outcome->verdict,
		.reason = outcome->reason,
		.status = outcome->status,
		.dated_ns = is_hang(outcome) ? outcome->began_ns : outcome->ended_ns,
		.lagged_ns = outcome->began_ns + nb_watch_settings(watch)->slow_call_ns,
		.retry_after_ns = outcome->retry_after_s * NB_SECOND,
	};

	nb_engine_stir(engine, watch);
	if (watch->group) /* its healthy siblings have sent no event */
		nb_watches_adopt(engine);
	if (outcome->generation == watch->circuit->gate.generation)
		feed_successes(engine, watch, outcome->successes);
	if (outcome->generation == watch->circuit->gate.generation) /* those may have opened it */
		feed(engine, watch, &mishap);
	watch_for_edge(engine, watch);
	nb_watch_adjust(engine, watch);
}

void nb_watch_count(struct nb_engine *engine, struct nb_watch *watch,
		    const struct nb_ending *ending)
{
	struct nb_outcome outcome;

	if (!nb_call_count(watch->circuit, watch->tallies, ending, &outcome))
		return;
	outcome.successes = nb_watch_successes(engine, watch);
	nb_watch_outcome(engine, watch, &outcome);
}

/*
 * The order of unreported outcomes is lost. The bad ones go first and are spread evenly among the
 * successes, so that a full ring cannot make a run of failures out of a scattering.
 */
void nb_watch_catch_up(struct nb_engine *engine, struct nb_watch *watch, uint64_t successes)
{
	struct nb_circuit *circuit = watch->circuit;
	uint16_t generation = circuit->gate.generation;

	for (int verdict = 0; verdict < NB_VERDICTS; verdict++) {
		uint32_t left = NB_READ(circuit->unreported[verdict]) ?
					NB_SWAP(circuit->unreported[verdict], 0) :
					0;
		const struct nb_mishap mishap = { .verdict = verdict,
						  .reason = circuit->unreported_reason };

		for (; left && circuit->gate.generation == generation; left--) {
			feed(engine, watch, &mishap);
			if (successes > watch->successes_fed)
				feed_successes(engine, watch,
					       watch->successes_fed +
						       (successes - watch->successes_fed + left -
							1) / left);
		}
	}
	feed_successes(engine, watch, successes);
	if (circuit->watch_successes)
		watch_for_edge(engine, watch);
}

void nb_watch_reassure(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_moment moment = nb_watch_moment(engine, watch);

	if (nb_watch_is_closed(watch))
		act(engine, watch, nb_breaker_pass(watch->breaker, 1, watch->polled_ns, &moment));
}

void nb_watch_reset(struct nb_engine *engine, struct nb_watch *watch)
{
	struct nb_moment moment = nb_watch_moment(engine, watch);

	act(engine, watch, nb_breaker_reset(watch->breaker, &moment));
}

void nb_engine_run_timers(struct nb_engine *engine)
{
	engine->timers_due_ns = UINT64_MAX;
	for (struct nb_watch *watch = LIST_FIRST(&engine->timed), *next; watch; watch = next) {
		next = LIST_NEXT(watch, timed_link);
		if (watch->circuit->memory.until_ns <= engine->now_ns) {
			struct nb_moment moment = nb_watch_moment(engine, watch);

			act(engine, watch, nb_breaker_tick(watch->breaker, &moment));
		}
		if (watch->is_timed)
			engine->timers_due_ns =
				NB_MIN(engine->timers_due_ns, watch->circuit->memory.until_ns);
	}
	/* Thousands of jittered deadlines would otherwise mean as many walks of the list. */
	engine->timers_due_ns = NB_MAX(engine->timers_due_ns, engine->now_ns + 5 * NB_MS);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Scans the slots for calls that hang. A hang makes no packet, so no hook sees it. Scans are never
 * further apart than the shortest deadline, so each call is seen in time to set a timer for it.
 */
#include "engine/engine.h"

/* Deadlines this close together are met by one scan. */
#define SHORTEST_PERIOD_NS (15 * NB_MS)
/* connect() goes from our hook to its SYN in microseconds, unless it has failed on the way. */
#define UNSENT_AFTER_NS (50 * NB_MS)
/* A connection that has been up this long with no answer owed is no longer a call in flight. */
#define SETTLED_AFTER_NS NB_SECOND

struct sighting {
	struct nb_engine *engine;
	struct nb_watch *watch;
	struct nb_slot *slot;
	uint64_t cookie;
	struct nb_ending seen;
};

/* Whether `after_ns` has passed since `since_ns`. If it is still to come, plans a scan for then. */
static bool is_past(const struct sighting *sighting, uint64_t since_ns, uint64_t after_ns)
{
	struct nb_engine *engine = sighting->engine;

	if (!after_ns)
		return false;
	if (engine->now_ns >= since_ns + after_ns)
		return true;
	engine->scan_due_ns = NB_MIN(engine->scan_due_ns, since_ns + after_ns);
	return false;
}

static bool is_older(const struct sighting *sighting, uint64_t age_ns)
{
	return is_past(sighting, sighting->seen.started_ns, age_ns);
}

/* Changes the call word and counts `reason`, unless the kernel has changed it since we looked. */
static bool claim(struct sighting *sighting, uint32_t clear, uint32_t set, enum nb_reason reason)
{
	uint32_t call = sighting->seen.call, changed = (call & ~clear) | set;

	if (!NB_CAS(sighting->slot->call, call, changed))
		return false;
	nb_limits_release(sighting->watch->circuit, call & clear);
	sighting->seen.reason = reason;
	if (reason != NB_NO_CALL)
		nb_watch_count(sighting->engine, sighting->watch, &sighting->seen);
	sighting->seen.call = changed;
	return true;
}

static void count_while_hanging(struct sighting *sighting, enum nb_reason reason)
{
	if (!(sighting->seen.call & NB_CALL_COUNTED))
		claim(sighting, 0, NB_CALL_COUNTED, reason);
}

static bool may_abort(const struct sighting *sighting)
{
	const struct nb_terms *terms = &sighting->watch->circuit->terms;
	const struct nb_control *control = sighting->engine->control;

	return terms->mode == NB_ENFORCE && terms->force != NB_FORCE_CLOSED && control->can_abort &&
	       !NB_READ(control->off);
}

static void time_out(struct sighting *sighting, enum nb_reason reason)
{
	struct nb_engine *engine = sighting->engine;

	if (!may_abort(sighting))
		count_while_hanging(sighting, reason);
	else if (claim(sighting, NB_CALL_OWN_BITS, 0, reason))
		nb_abort_overdue(&engine->aborter, engine->kernel, sighting->cookie);
}

static void check_call(struct sighting *sighting)
{
	const struct nb_settings *settings = nb_watch_settings(sighting->watch);
	uint32_t call = sighting->seen.call;
	bool is_dialing = call & NB_CALL_DIALING;
	bool answers = NB_READ(sighting->watch->circuit->answers);

	if (call & NB_CALL_UNSENT) {
		if (is_older(sighting, UNSENT_AFTER_NS))
			claim(sighting, NB_CALL_OWN_BITS | NB_HOLDS_CONNECTION, NB_UNCONNECTED,
			      NB_IGNORE_LOCAL);
		return;
	}
	if (!is_dialing && (!answers || call & NB_CALL_GREETED)) { /* a sink, or a handshake */
		if (!NB_READ(sighting->slot->unacked_since) && is_older(sighting, SETTLED_AFTER_NS))
			claim(sighting, NB_CALL_OWN_BITS, 0, NB_SUCCESS);
		return;
	}
	if (!is_dialing && !(call & NB_CALL_WAITING)) {
		if (call & NB_HOLDS_IN_FLIGHT && is_older(sighting, SETTLED_AFTER_NS))
			claim(sighting, NB_HOLDS_IN_FLIGHT, 0, NB_NO_CALL);
		return;
	}
	if (!(call & (NB_CALL_SLOW | NB_CALL_COUNTED)) &&
	    is_older(sighting, settings->slow_call_ns))
		claim(sighting, 0, NB_CALL_SLOW, NB_SLOW);
	if (is_older(sighting,
		     is_dialing ? settings->connect_timeout_ns : settings->response_timeout_ns))
		time_out(sighting, is_dialing ? NB_FAIL_CONNECT_TIMEOUT : NB_FAIL_RESPONSE_TIMEOUT);
	else if (is_dialing && is_older(sighting, settings->unreachable_after_ns))
		count_while_hanging(sighting, NB_FAIL_UNANSWERED);
}

/*
 * On a long-lived connection whose one call succeeded long ago, a stall is as much a failure as
 * any. Its recovery is no call, but the breaker must hear of it, or stalls that were weeks apart
 * would add up to a run.
 */
static void check_stall(struct sighting *sighting, bool is_stalled, uint64_t since_ns)
{
	struct nb_watch *watch = sighting->watch;
	struct nb_ending stall = sighting->seen;

	if (is_stalled == !!(stall.call & NB_STALLED) ||
	    !claim(sighting, NB_STALLED, is_stalled ? NB_STALLED : 0, NB_NO_CALL))
		return;
	if (!is_stalled) {
		nb_watch_reassure(sighting->engine, watch);
		return;
	}
	stall.reason = NB_FAIL_UNACKNOWLEDGED;
	stall.started_ns = since_ns;
	stall.generation = watch->circuit->gate.generation;
	if (!nb_watch_is_closed(watch) ||
	    (stall.generation && since_ns < watch->circuit->memory.since_ns))
		stall.call = NB_CALL_PASSING;
	nb_watch_count(sighting->engine, watch, &stall);
}

static void check_unacknowledged(struct sighting *sighting, uint32_t since)
{
	uint64_t now_ns = sighting->engine->now_ns;
	int32_t age = (int32_t)(nb_coarse(now_ns) - since);
	uint64_t since_ns = now_ns - ((uint64_t)NB_MAX(age, 0) << NB_COARSE_SHIFT);
	bool is_stalled = since &&
			  is_past(sighting, since_ns,
				  nb_watch_settings(sighting->watch)->unreachable_after_ns);

	/* Streams share their connection's stall, so it stays on record for each of them. */
	bool is_shared = sighting->slot->flags & (NB_SLOT_STREAM | NB_SLOT_BUSY);

	if (!(sighting->seen.call & NB_CALL_BEGUN)) {
		if (!is_shared)
			check_stall(sighting, is_stalled, since_ns);
	} else if (is_stalled && (is_shared || NB_CAS(sighting->slot->unacked_since, since, 0))) {
		count_while_hanging(sighting, NB_FAIL_UNACKNOWLEDGED);
	}
}

static bool can_stop(const struct sighting *sighting)
{
	enum nb_pooled pooled = sighting->watch->circuit->terms.pooled;
	enum nb_protocol protocol = sighting->slot->protocol;

	if (!sighting->engine->control->can_abort || pooled == NB_POOLED_OFF ||
	    sighting->seen.call & (NB_CALL_WAITING | NB_CALL_DIALING) ||
	    sighting->slot->flags & NB_SLOT_BUSY)
		return false;
	return pooled == NB_POOLED_ALL || protocol == NB_HTTP1 || protocol == NB_HTTP2 ||
	       protocol == NB_HTTPS;
}

/* A connection that is older than its limit counts towards it from now on, even above it. */
static void count_towards_limit(struct sighting *sighting)
{
	struct nb_circuit *circuit = sighting->watch->circuit;
	uint32_t call = sighting->seen.call;

	if (!circuit->terms.limit[NB_CONNECTIONS] || circuit->terms.mode != NB_ENFORCE ||
	    call & (NB_HOLDS_CONNECTION | NB_CALL_UNSENT))
		return;
	NB_ADD(circuit->use[NB_CONNECTIONS], 1);
	if (!claim(sighting, 0, NB_HOLDS_CONNECTION, NB_NO_CALL))
		NB_ADD(circuit->use[NB_CONNECTIONS], -1);
}

static void take_census(struct sighting *sighting)
{
	struct nb_watch *watch = sighting->watch;
	struct nb_census *census = &watch->census;
	uint32_t call = sighting->seen.call;

	if (census->round != sighting->engine->census_round)
		*census = (struct nb_census){ .round = sighting->engine->census_round };
	if (sighting->slot->protocol == NB_DIVERTED) {
		census->on_fallback++;
		return;
	}
	if (!(sighting->slot->flags & NB_SLOT_STREAM) && !(call & NB_UNCONNECTED)) {
		census->use[NB_CONNECTIONS]++;
		census->unstoppable += !can_stop(sighting) && !(call & NB_CALL_PROBE);
		count_towards_limit(sighting);
	}
	census->use[NB_CONNECTING] += !!(call & NB_CALL_DIALING);
	census->use[NB_IN_FLIGHT] += !!(call & (NB_CALL_DIALING | NB_CALL_WAITING));
	for (int limit = 0; limit < NB_LIMITS; limit++)
		watch->peak[limit] = NB_MAX(watch->peak[limit], census->use[limit]);
}

static void take_back(struct nb_engine *engine, struct nb_slot *slot, uint32_t circuit_index,
		      uint64_t cookie)
{
	struct nb_circuit *circuit = nb_kernel_circuit(engine->kernel, circuit_index);

	if (circuit->terms.has_timeouts)
		nb_abort_forget(engine->kernel, cookie);
	nb_slot_empty(slot, circuit, cookie);
	NB_ADD(engine->control->epoch, 1);
}

/* The cookie first and the word second: what is read after them is then no older than they are. */
static bool look_at(struct nb_engine *engine, struct nb_slot *slot, struct sighting *sighting)
{
	uint64_t cookie = __atomic_load_n(&slot->cookie, __ATOMIC_ACQUIRE);
	uint32_t call;

	if (!cookie || cookie == NB_SLOT_EMPTYING)
		return false;
	call = __atomic_load_n(&slot->call, __ATOMIC_ACQUIRE);
	*sighting = (struct sighting){ engine, NULL, slot, cookie,
				       nb_ending_of(slot, NB_NO_CALL, engine->now_ns) };
	sighting->seen.call = call;
	if (!sighting->seen.circuit || NB_READ(slot->cookie) != cookie)
		return false;
	sighting->watch = nb_watch_get(engine, sighting->seen.circuit);
	return true;
}

/* A stream that opened on one CPU while its connection was closing on another. */
static bool is_orphan(const struct nb_slot *slots, uint32_t span, const struct sighting *sighting)
{
	uint32_t connection = __atomic_load_n(&sighting->slot->connection, __ATOMIC_ACQUIRE);

	return NB_READ(sighting->slot->flags) & NB_SLOT_STREAM && connection && connection < span &&
	       NB_READ(slots[connection].cookie) != sighting->cookie;
}

static uint32_t unacked_since_of(const struct nb_slot *slots, uint32_t span, uint32_t index)
{
	uint32_t value = __atomic_load_n(&slots[index].unacked_since, __ATOMIC_ACQUIRE);

	if (!(NB_READ(slots[index].flags) & NB_SLOT_STREAM))
		return value;
	return value < span ? NB_READ(slots[value].unacked_since) : 0;
}

/* A connection that found no slot looks again at its next send, once for each scan. */
static void recall_the_unwatched(struct nb_engine *engine)
{
	uint64_t refused = NB_READ(engine->control->faults[NB_FAULT_SLOTS_FULL]);

	if (refused != engine->slots_refused)
		NB_ADD(engine->control->epoch, 1);
	engine->slots_refused = refused;
}

void nb_engine_scan(struct nb_engine *engine)
{
	uint32_t span = NB_READ(engine->control->slot_span), used = 0;
	struct nb_slot *slots = nb_kernel_slots(engine->kernel, span);
	uint64_t began_ns = engine->now_ns;
	struct sighting sighting;

	engine->census_round++;
	engine->scan_due_ns = began_ns + NB_MIN(engine->plan->shortest_deadline_ns, NB_SECOND);
	for (uint32_t index = 1; index < span; index++) {
		if (!look_at(engine, &slots[index], &sighting))
			continue;
		if (sighting.watch && is_orphan(slots, span, &sighting)) {
			nb_slot_empty(&slots[index], sighting.watch->circuit, sighting.cookie);
		} else if (sighting.watch) {
			uint32_t unacked_since = unacked_since_of(slots, span, index);

			take_census(&sighting);
			if (unacked_since || sighting.seen.call & NB_STALLED)
				check_unacknowledged(&sighting, unacked_since);
			if (sighting.seen.call & NB_CALL_BEGUN)
				check_call(&sighting);
		} else if (engine->watches[sighting.seen.circuit]) { /* retired */
			take_back(engine, &slots[index], sighting.seen.circuit, sighting.cookie);
		}
		nb_engine_read_urgent(engine, used++);
	}
	recall_the_unwatched(engine);
	engine->slots_used = used;
	engine->scanned_ns = began_ns;
	engine->scan_due_ns = NB_MAX(engine->scan_due_ns, began_ns + SHORTEST_PERIOD_NS);
}

void nb_engine_free_slots(struct nb_engine *engine, const struct nb_member *member)
{
	uint32_t span = NB_READ(engine->control->slot_span);
	struct nb_slot *slots = nb_kernel_slots(engine->kernel, span);
	struct sighting sighting;

	for (uint32_t index = 1; index < span; index++)
		if (look_at(engine, &slots[index], &sighting) && sighting.watch &&
		    sighting.watch->member == member)
			take_back(engine, &slots[index], sighting.seen.circuit, sighting.cookie);
}

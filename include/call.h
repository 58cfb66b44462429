/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A call under way, and how it comes to be counted exactly once.
 *
 * The kernel sees calls end; only the daemon can see them hang. Both run this code on the same
 * memory. Whoever changes a slot's `call` word does so atomically, and the bits that it found
 * there tell it what is now its to count and to give back.
 */
#pragma once

#include "events.h"

enum nb_call_bits {
	NB_CALL_BEGUN = 1 << 0,
	NB_CALL_UNSENT = 1 << 1, /* admitted, but no SYN yet: connect() may still fail locally */
	NB_CALL_DIALING = 1 << 2,
	NB_CALL_WAITING = 1 << 3, /* it is the peer's turn */
	NB_CALL_PROBE = 1 << 4,
	NB_CALL_PASSING = 1 << 5, /* going through a gate that did not admit it */
	NB_CALL_PROXIED = 1 << 6,
	NB_CALL_SLOW = 1 << 7, /* counted as slow */
	NB_CALL_COUNTED = 1 << 8, /* counted for good; it stays only to meet its timeout */
	NB_CALL_GREETED = 1 << 9, /* a TLS handshake: a success, unless a request takes its place */

	/* No call: bytes went unacknowledged between calls, and that has been counted. */
	NB_STALLED = 1 << 10,
	/*
	 * No call, and no connection: connect() has only just begun, failed here, or put its SYN
	 * off.
	 */
	NB_UNCONNECTED = 1 << 11,

	/* Its share of the bulkheads, in the order of enum nb_limit. */
	NB_HOLDS_CONNECTION = 1 << 12, /* belongs to the slot, and outlives the call */
	NB_HOLDS_CONNECTING = 1 << 13,
	NB_HOLDS_IN_FLIGHT = 1 << 14,

	/* The upper half counts calls, so that a claim on one cannot land on the next. */
	NB_CALL_TICKET = 1 << 16,
};

#define NB_HOLDS(limit) ((__u32)NB_HOLDS_CONNECTION << (limit))
#define NB_HOLDS_ALL (NB_HOLDS_CONNECTION | NB_HOLDS_CONNECTING | NB_HOLDS_IN_FLIGHT)
#define NB_CALL_OWN_BITS ((NB_CALL_TICKET - 1U) & ~(__u32)NB_HOLDS_CONNECTION)

enum nb_slot_flags {
	NB_SLOT_STREAM = 1 << 0, /* one of several calls on a connection that has its own slot */
	NB_SLOT_MULTIPLEXED = 1 << 1, /* such a connection, while its frames are followed */
	NB_SLOT_BUSY = 1 << 2, /* the same, while streams are under way */
};

/* An entry of nb_slots: a tracked connection and the oldest call on it. */
struct nb_slot {
	__u64 cookie; /* of the socket; 0 if free */
	__u64 started_ns; /* since when the peer has owed its answer */
	__u32 call; /* enum nb_call_bits */
	__u32 circuit; /* 0 until the slot is filled in */
	union {
		/* nb_coarse() of the last sign of life while bytes are unacknowledged; or 0 */
		__u32 unacked_since;
		__u32 connection; /* of a stream: the slot that has the above */
	};
	__u16 generation;
	enum nb_protocol protocol;
	__u8 flags;
};
NB_ASSERT_SIZE(struct nb_slot, 32);

/* Stands in a slot's cookie while it is being emptied, so that only one side empties it. */
#define NB_SLOT_EMPTYING (~0ULL)

/* Time in units of about a millisecond, never 0. */
#define NB_COARSE_SHIFT 20
NB_INLINE __u32 nb_coarse(__u64 ns)
{
	return (__u32)(ns >> NB_COARSE_SHIFT) | 1;
}

/* Few parties ever race for one word, and the verifier wants a bound. */
#define NB_CAS_TRIES 8

NB_INLINE union nb_gate nb_gate_read(const struct nb_circuit *circuit)
{
	return (union nb_gate){ .word = NB_READ(circuit->gate.word) };
}

/* Takes (-1) or returns (+1) a permit, unless the round of probes is over or has none left. */
NB_VERIFIED_ONCE int nb_gate_move_permit(struct nb_circuit *circuit, __u32 generation, int change)
{
	if (!circuit)
		return false;
	for (int i = 0; i < NB_CAS_TRIES; i++) {
		union nb_gate gate = nb_gate_read(circuit), moved = gate;

		if (gate.generation != generation || (change < 0 && !gate.permits))
			return false;
		moved.permits += change;
		if (NB_CAS(circuit->gate.word, gate.word, moved.word))
			return true;
	}
	return false;
}

NB_INLINE void nb_limits_release(struct nb_circuit *circuit, __u32 holdings)
{
	if (!(holdings & NB_HOLDS_ALL))
		return;
	for (int limit = 0; limit < NB_LIMITS; limit++)
		if (holdings & NB_HOLDS(limit))
			NB_ADD(circuit->use[limit], -1);
}

/* Clears bits of the call word and gives back the holdings among them. Returns the word before. */
NB_INLINE __u32 nb_call_clear(struct nb_slot *slot, struct nb_circuit *circuit, __u32 bits)
{
	__u32 was = __sync_fetch_and_and(&slot->call, ~bits);

	nb_limits_release(circuit, was & bits);
	return was;
}

/* A copy of a slot, taken by the one who claimed its call, and what that one saw. */
struct nb_ending {
	__u64 started_ns;
	__u64 now_ns;
	__u32 call;
	__u32 circuit;
	__u32 retry_after_s;
	__u16 generation;
	__u16 status;
	enum nb_reason reason;
};

NB_INLINE struct nb_ending nb_ending_of(const struct nb_slot *slot, enum nb_reason reason,
					__u64 now_ns)
{
	return (struct nb_ending){
		.started_ns = NB_READ(slot->started_ns),
		.now_ns = now_ns,
		.circuit = slot->circuit,
		.generation = slot->generation,
		.reason = reason,
	};
}

NB_INLINE __u64 nb_ending_age_ns(const struct nb_ending *ending)
{
	return ending->now_ns > ending->started_ns ? ending->now_ns - ending->started_ns : 0;
}

NB_INLINE enum nb_reason nb_reason_for_status(const struct nb_terms *terms, __u32 status,
					      bool proxied)
{
	bool failed = nb_status_in(&terms->failure_status, status);

	if (proxied && (failed || status >= 500))
		return NB_IGNORE_PROXIED;
	return failed ? NB_FAIL_HTTP : NB_SUCCESS;
}

/* What a forward proxy does to a request, short of vanishing, it may do on a site's behalf. */
NB_INLINE bool nb_reason_blames_site(enum nb_reason reason)
{
	return reason == NB_SLOW || (reason >= NB_FAIL_HTTP && reason <= NB_FAIL_GAVE_UP) ||
	       reason == NB_FAIL_RESPONSE_TIMEOUT;
}

/* The number of bounds that it exceeds, found without a branch. */
NB_INLINE void nb_tally_latency(struct nb_tally *tally, __u64 latency_ns)
{
	__u64 bucket = 0;

#pragma GCC unroll 16
	for (int i = 0; i < NB_LATENCY_BUCKETS - 1; i++)
		bucket += ((NB_LATENCY_FIRST_NS << 2 * i) - latency_ns) >> 63;
	NB_ADD_AT(tally->latency, bucket);
	NB_ADD(tally->latency_sum_ns, latency_ns);
}

/* The reason as it is to be counted, given what kind of call this was and when. */
NB_INLINE enum nb_reason nb_call_judge(const struct nb_circuit *circuit,
				       const struct nb_ending *ending)
{
	__u64 slow_ns = circuit->terms.slow_call_ms * NB_MS;
	enum nb_reason reason = ending->reason;

	if (ending->call & NB_CALL_COUNTED || reason == NB_NO_CALL)
		return NB_NO_CALL;
	if (ending->call & NB_CALL_GREETED)
		reason = NB_SUCCESS;
	if (reason == NB_SUCCESS && slow_ns && ending->call & NB_CALL_WAITING && circuit->answers &&
	    nb_ending_age_ns(ending) > slow_ns)
		reason = NB_SLOW;
	if (ending->call & NB_CALL_PROXIED && nb_reason_blames_site(reason))
		reason = NB_IGNORE_PROXIED;
	if (!nb_reason_is_ignored(reason) &&
	    (ending->call & NB_CALL_PASSING ||
	     ending->generation != NB_READ(circuit->gate.generation)))
		reason = NB_IGNORE_STALE;
	if (ending->call & NB_CALL_SLOW && !nb_reason_is_failure(reason))
		return NB_NO_CALL;
	return reason;
}

/*
 * Counts a call that the caller has claimed. True if the breaker must hear of it, in which case
 * `outcome` is filled in but for its `successes`.
 */
NB_INLINE bool nb_call_count(struct nb_circuit *circuit, struct nb_tally *tally,
			     const struct nb_ending *ending, struct nb_outcome *outcome)
{
	__u32 reason = nb_call_judge(circuit, ending), call = ending->call;
	enum nb_verdict verdict = NB_PASSED;

	if (call & NB_CALL_WAITING && (ending->reason == NB_SUCCESS || ending->status) &&
	    circuit->answers)
		nb_tally_latency(tally, nb_ending_age_ns(ending));

	if (call & NB_CALL_GREETED && reason != NB_NO_CALL)
		circuit->protocols |= 1U << NB_TLS;

	if (reason == NB_SUCCESS) {
		NB_ADD(tally->successes, 1);
		if (!(call & NB_CALL_PROBE) && !NB_READ(circuit->watch_successes))
			return false;
	} else {
		NB_ADD_AT(circuit->totals.outcomes, reason);
		if (reason != NB_SLOW && !nb_reason_is_failure(reason)) {
			if ((call & (NB_CALL_PROBE | NB_CALL_SLOW | NB_CALL_COUNTED)) ==
			    NB_CALL_PROBE)
				nb_gate_move_permit(circuit, ending->generation, +1);
			return false;
		}
		verdict = reason == NB_SLOW ? NB_LAGGED : NB_FAILED;
		if (call & NB_CALL_SLOW)
			verdict = NB_FAILED_LATE;
	}
	*outcome = (struct nb_outcome){
		.type = NB_EVENT_OUTCOME,
		.verdict = verdict,
		.reason = reason,
		.generation = ending->generation,
		.status = ending->status,
		.circuit = ending->circuit,
		.retry_after_s = ending->retry_after_s,
		.began_ns = ending->started_ns,
		.ended_ns = ending->now_ns,
	};
	return true;
}

/* Frees a slot if `cookie` still owns it. A call still on it is dropped uncounted. */
NB_INLINE void nb_slot_empty(struct nb_slot *slot, struct nb_circuit *circuit, __u64 cookie)
{
	__u32 was;

	if (!NB_CAS(slot->cookie, cookie, NB_SLOT_EMPTYING))
		return;
	NB_ADD(slot->call, NB_CALL_TICKET); /* a claim that the daemon is about to make must fail */
	was = nb_call_clear(slot, circuit, NB_CALL_TICKET - 1);
	if ((was & (NB_CALL_PROBE | NB_CALL_SLOW | NB_CALL_COUNTED)) == NB_CALL_PROBE)
		nb_gate_move_permit(circuit, slot->generation, +1);
	slot->circuit = 0;
	slot->unacked_since = 0;
	slot->protocol = NB_UNKNOWN;
	slot->flags = 0;
	/* Not a plain store: the next owner must find the fields above already cleared. */
	(void)NB_CAS(slot->cookie, NB_SLOT_EMPTYING, 0);
}

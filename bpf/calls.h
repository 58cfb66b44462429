/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Admitting, beginning and ending calls: what every protocol's code builds on. */
#pragma once

#include "maps.h"

/* What admission gave a call. It must end up on a slot, or go back through nb_pass_return(). */
struct nb_pass {
	__u32 bits; /* enum nb_call_bits */
	__u16 generation;
	enum nb_rejection why; /* if it was not admitted */
};

NB_INLINE bool nb_admits_all(const struct nb_circuit *circuit, union nb_gate gate)
{
	const struct nb_terms *terms = &circuit->terms;

	return !((__u32)gate.state | (__u32)terms->force | terms->shed_ppm |
		 terms->rate_interval_ns | terms->limit[NB_CONNECTIONS] |
		 terms->limit[NB_CONNECTING] | terms->limit[NB_IN_FLIGHT]);
}

/* Starts the clock of an admitted call. False if the slot already has one. */
NB_INLINE bool nb_call_start(struct nb_slot *slot, __u16 generation, __u32 bits)
{
	__u32 call = NB_READ(slot->call);

	if (call & NB_CALL_BEGUN)
		return false;
	/* The daemon reads these after the word, so they go first. */
	slot->started_ns = bpf_ktime_get_ns();
	slot->generation = generation;
	return NB_CAS(slot->call, call,
		      ((call + NB_CALL_TICKET) & ~NB_UNCONNECTED) | NB_CALL_BEGUN | bits);
}

/* gate.bpf.c */

/*
 * Decides on a call that would use the bulkheads in `holdings`. False means reject it, and then
 * count that with nb_count_rejection(). One that the caller could not stop always gets true.
 */
int nb_admit(struct nb_circuit *circuit, __u32 holdings, bool stoppable, struct nb_pass *pass);
int nb_pass_return(struct nb_circuit *circuit, const struct nb_pass *pass);
int nb_count_rejection(struct nb_circuit *circuit, __u32 why);
/* Whether anything may be rejected or held now. */
int nb_enforcing(void);

/* call.bpf.c */

/* The index of a new slot, or 0 if the table is full. */
int nb_slot_take(__u64 cookie, __u32 circuit);
int nb_slot_free(__u32 index, __u64 cookie);
/* Starts the clock. Returns the pass if the slot already has a call. */
int nb_call_begin(struct nb_slot *slot, const struct nb_pass *pass);
/* Does nothing if the slot has no call. */
int nb_call_end(struct nb_slot *slot, __u32 reason, __u32 status, __u32 retry_after_s);
/* Tells the caller's timeout from a cancellation. The call must then be ended with the result. */
int nb_call_give_up_reason(const struct nb_slot *slot, bool exiting);

NB_INLINE int nb_call_end_as(struct nb_slot *slot, enum nb_reason reason)
{
	return nb_call_end(slot, reason, 0, 0);
}

/* Sets bits on the slot's call, unless the daemon has ended it meanwhile. */
NB_INLINE void nb_call_mark(struct nb_slot *slot, __u32 bits)
{
	__u32 call = NB_READ(slot->call), found;

	if (!(call & NB_CALL_BEGUN))
		return;
	found = __sync_val_compare_and_swap(&slot->call, call, call | bits);
	if (found != call && found & NB_CALL_BEGUN) /* the daemon has marked it too */
		(void)NB_CAS(slot->call, found, found | bits);
}

/* Whether the call that connect() began, and its permit, still stand for a first request. */
NB_INLINE bool nb_call_still_stands(const struct nb_slot *slot, const struct nb_circuit *circuit,
				    __u32 call)
{
	if (call & (NB_CALL_DIALING | NB_CALL_SLOW | NB_CALL_COUNTED))
		return true;
	if (slot->generation != NB_READ(circuit->gate.generation))
		return false;
	return call & NB_CALL_PASSING ||
	       (circuit->terms.force != NB_FORCE_OPEN &&
		(!circuit->terms.limit[NB_IN_FLIGHT] || call & NB_HOLDS_IN_FLIGHT));
}

/* `probed` is when the connection was a probe, which must be left to say what it came for. */
NB_INLINE bool nb_pool_may_stop(const struct nb_circuit *circuit, __u16 probed)
{
	union nb_gate gate = nb_gate_read(circuit);

	return circuit->terms.pooled == NB_POOLED_ALL &&
	       !(gate.state == NB_HALF_OPEN && probed == gate.generation);
}

/*
 * Whether `pooled: all` stops a connection at its next turn, whatever else
 * it is in the middle of.
 */
NB_INLINE bool nb_pool_must_stop(const struct nb_circuit *circuit, __u16 probed)
{
	union nb_gate gate = nb_gate_read(circuit);

	return nb_pool_may_stop(circuit, probed) &&
	       (gate.state != NB_CLOSED || circuit->terms.force == NB_FORCE_OPEN);
}

/* Stores only when the value changes, so that the cache line stays shared between CPUs. */
#define NB_LEARN(place, value)             \
	do {                               \
		if ((place) != (value))    \
			(place) = (value); \
	} while (0)

NB_INLINE void nb_slot_speaks(struct nb_slot *slot, struct nb_circuit *circuit,
			      enum nb_protocol protocol)
{
	slot->protocol = protocol;
	NB_LEARN(circuit->protocols, (__u16)(circuit->protocols | 1U << protocol));
}

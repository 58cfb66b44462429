/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Slots, and the life of a call on one: its beginning, its end and its report to the daemon. */
#include "calls.h"

#define SLOT_TRIES 256
#define TRIES_PER_SPAN 8

/* A second give-up this soon is taken for a shutdown or a lost race, not for another timeout. */
#define GIVE_UP_ECHO_NS (100 * NB_MS)

struct slot_search {
	__u64 cookie;
	__u32 found;
};

/*
 * Random probing needs no free list, and so no lock and no line that every CPU writes. The span
 * doubles when it gets crowded, which keeps the part that the daemon must scan small.
 */
static long try_slot(__u32 attempt, struct slot_search *search)
{
	struct nb_control *control = nb_control_get();
	struct nb_slot *slot;
	__u32 span, index;

	if (!control)
		return 1;
	span = NB_READ(control->slot_span);
	index = bpf_get_prandom_u32() % span;
	slot = nb_slot_at(index);
	if (slot && !NB_READ(slot->cookie) && NB_CAS(slot->cookie, 0, search->cookie)) {
		search->found = index;
		return 1;
	}
	if (attempt % TRIES_PER_SPAN == TRIES_PER_SPAN - 1 && span < control->slot_limit)
		(void)NB_CAS(control->slot_span, span, NB_MIN(span * 2, control->slot_limit));
	return 0;
}

__noinline int nb_slot_take(__u64 cookie, __u32 circuit)
{
	struct slot_search search = { .cookie = cookie };
	struct nb_slot *slot;

	bpf_loop(SLOT_TRIES, try_slot, &search, 0);
	slot = nb_slot_at(search.found);
	if (!slot) {
		nb_count_fault(NB_FAULT_SLOTS_FULL);
		return 0;
	}
	/* Until its call begins, the daemon must not take it for an old connection to count. */
	NB_WRITE(slot->call, slot->call | NB_UNCONNECTED);
	NB_WRITE(slot->circuit, circuit);
	return (int)search.found;
}

__noinline int nb_slot_free(__u32 index, __u64 cookie)
{
	struct nb_slot *slot = nb_slot_owned(index, cookie);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (circuit)
		nb_slot_empty(slot, circuit, cookie);
	return 0;
}

__noinline int nb_call_begin(struct nb_slot *slot, const struct nb_pass *pass)
{
	if (!slot || !pass)
		return false;
	if (nb_call_start(slot, pass->generation, pass->bits))
		return true;
	nb_pass_return(nb_circuit_at(slot->circuit), pass);
	return false;
}

static __always_inline struct nb_tally *tally_at(__u32 index)
{
	return bpf_map_lookup_elem(&nb_tallies, &index);
}

struct success_sum {
	__u64 total;
	__u32 first;
};

static long add_successes(__u32 stripe, struct success_sum *sum)
{
	const struct nb_tally *tally = tally_at(sum->first + stripe);

	if (tally)
		sum->total += NB_READ(tally->successes);
	return 0;
}

/*
 * The wake-up is forced because a reader that has records waiting is otherwise never woken. One is
 * enough until the daemon clears `wake_pending`, which it does before it reads on.
 */
__noinline int nb_report_outcome(struct nb_circuit *circuit, struct nb_outcome *outcome)
{
	struct nb_control *control = nb_control_get();

	if (!control || !circuit || !outcome)
		return 0;

	struct success_sum sum = { .first = outcome->circuit * control->stripes };
	struct nb_outcome *record;

	bpf_loop(control->stripes, add_successes, &sum, 0);
	outcome->successes = sum.total;
	record = bpf_ringbuf_reserve(&nb_events, sizeof(*record), 0);
	if (record) {
		*record = *outcome;
		bpf_ringbuf_submit(record, NB_SWAP(circuit->wake_pending, 1) ? BPF_RB_NO_WAKEUP :
									       BPF_RB_FORCE_WAKEUP);
	} else {
		if (nb_reason_is_failure(outcome->reason))
			circuit->unreported_reason = outcome->reason;
		NB_ADD_AT(circuit->unreported, outcome->verdict);
		NB_ADD(control->faults[NB_FAULT_EVENT_LOST], 1);
	}
	return 0;
}

__noinline int nb_call_end(struct nb_slot *slot, __u32 reason, __u32 status, __u32 retry_after_s)
{
	const struct nb_control *control = nb_control_get();

	if (!control || !slot || !(NB_READ(slot->call) & NB_CALL_BEGUN))
		return 0;

	struct nb_ending ending = nb_ending_of(slot, reason, bpf_ktime_get_ns());
	struct nb_circuit *circuit = nb_circuit_at(ending.circuit);
	__u32 stripe = bpf_get_smp_processor_id() & (control->stripes - 1);
	struct nb_tally *tally = tally_at(ending.circuit * control->stripes + stripe);
	struct nb_outcome outcome;

	if (!circuit || !tally)
		return 0;
	ending.call = nb_call_clear(slot, circuit, NB_CALL_OWN_BITS);
	ending.status = status;
	ending.retry_after_s = retry_after_s;
	if (ending.call & NB_CALL_BEGUN && nb_call_count(circuit, tally, &ending, &outcome))
		nb_report_outcome(circuit, &outcome);
	return 0;
}

__noinline int nb_call_give_up_reason(const struct nb_slot *slot, bool exiting)
{
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return NB_NO_CALL;

	__u64 grace_ns = circuit->terms.cancel_grace_ms * NB_MS, now_ns, last_ns;
	__u32 call = NB_READ(slot->call);

	if (call & NB_CALL_UNSENT)
		return NB_IGNORE_LOCAL;
	if (!(call & NB_CALL_DIALING) && !circuit->answers)
		return NB_SUCCESS; /* a sink, of which no answer was to be expected */
	if (!(call & (NB_CALL_DIALING | NB_CALL_WAITING)))
		return NB_IGNORE_SILENT;
	now_ns = bpf_ktime_get_ns();
	if (exiting || !grace_ns || now_ns - slot->started_ns < grace_ns)
		return NB_IGNORE_CANCELLED;
	if (call & (NB_CALL_COUNTED | NB_CALL_PASSING | NB_CALL_PROXIED))
		return NB_FAIL_GAVE_UP; /* it will not count, so it must not mask one that would */
	last_ns = NB_READ(circuit->gave_up_ns);
	if (now_ns < last_ns + GIVE_UP_ECHO_NS || !NB_CAS(circuit->gave_up_ns, last_ns, now_ns))
		return NB_IGNORE_CANCELLED;
	return NB_FAIL_GAVE_UP;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Admission: the gate, the bulkheads and the rate. User space has chosen every number. */
#include "calls.h"

#define ADMITTED NB_REJECTIONS

char nb_license[] __weak SEC("license") = "Dual BSD/GPL";

/* Never exceeds the limit. The first test keeps a crowd at a full bulkhead from inflating it. */
__noinline int nb_take_holding(struct nb_circuit *circuit, __u64 which, struct nb_pass *pass)
{
	if (!circuit || !pass || which >= NB_LIMITS)
		return true;

	__u32 limit = circuit->terms.limit[which], use;

	if (!limit)
		return true;
	if (circuit->terms.force == NB_FORCE_CLOSED)
		limit = ~0U;
	if (NB_READ(circuit->use[which]) >= limit)
		return false;
	use = NB_ADD(circuit->use[which], 1) + 1;
	if (use > limit) {
		NB_ADD(circuit->use[which], -1);
		return false;
	}
	if (use > circuit->peak[which])
		circuit->peak[which] = use;
	pass->bits |= NB_HOLDS(which);
	return true;
}

/* The generic cell rate algorithm: each call moves the due time on by one interval. */
static __always_inline bool take_rate(struct nb_circuit *circuit)
{
	__u64 interval_ns = NB_READ(circuit->terms.rate_interval_ns), now_ns, due_ns, latest_ns;

	if (!interval_ns)
		return true;
	now_ns = bpf_ktime_get_ns();
	latest_ns = now_ns + NB_MAX(circuit->terms.rate_burst_ns, interval_ns) - interval_ns;
	due_ns = NB_READ(circuit->rate_due_ns);
	if (due_ns > latest_ns)
		return false;
	if (due_ns < now_ns && NB_CAS(circuit->rate_due_ns, due_ns, now_ns + interval_ns))
		return true;
	if (NB_ADD(circuit->rate_due_ns, interval_ns) <= latest_ns)
		return true;
	NB_ADD(circuit->rate_due_ns, -interval_ns);
	return false;
}

static __always_inline bool is_shed(const struct nb_terms *terms)
{
	return terms->shed_ppm && bpf_get_prandom_u32() % NB_WHOLE < terms->shed_ppm;
}

/* The reason to reject, or ADMITTED. Either way `pass` lists what was taken. */
static __always_inline int decide(struct nb_circuit *circuit, union nb_gate gate, __u32 holdings,
				  struct nb_pass *pass)
{
	const struct nb_terms *terms = &circuit->terms;

	if (terms->force == NB_FORCE_OPEN)
		return NB_REJECT_FORCED;
	if (gate.state != NB_CLOSED && !gate.permits)
		return NB_REJECT_OPEN;
	if (is_shed(terms))
		return terms->shed_reason;
	for (int which = 0; which < NB_LIMITS; which++)
		if (holdings & NB_HOLDS(which) && !nb_take_holding(circuit, which, pass))
			return which;
	if (!take_rate(circuit))
		return terms->rate_reason;
	if (gate.state == NB_CLOSED)
		return ADMITTED;
	if (!nb_gate_move_permit(circuit, gate.generation, -1))
		return NB_REJECT_OPEN;
	pass->bits |= NB_CALL_PROBE;
	return ADMITTED;
}

__noinline int nb_pass_return(struct nb_circuit *circuit, const struct nb_pass *pass)
{
	if (!circuit || !pass)
		return 0;
	nb_limits_release(circuit, pass->bits);
	if (pass->bits & NB_CALL_PROBE)
		nb_gate_move_permit(circuit, pass->generation, +1);
	return 0;
}

__noinline int nb_enforcing(void)
{
	const struct nb_control *control = nb_control_get();

	return control && !NB_READ(control->off) && nb_lease_held(control, bpf_ktime_get_ns());
}

/* The last word on a call that could be stopped and was not admitted. */
static __always_inline bool may_reject(struct nb_circuit *circuit, __u32 why)
{
	struct nb_control *control = nb_control_get();
	__u64 now_ns = bpf_ktime_get_ns();

	if (!control)
		return false;
	if (circuit->terms.mode != NB_ENFORCE || NB_READ(control->off)) {
		NB_ADD_AT(circuit->totals.would_reject, why);
		return false;
	}
	if (!nb_lease_held(control, now_ns)) {
		NB_ADD(control->faults[NB_FAULT_NO_LEASE], 1);
		return false;
	}
	circuit->rejected_ns = now_ns;
	return true;
}

__noinline int nb_admit(struct nb_circuit *circuit, __u32 holdings, bool stoppable,
			struct nb_pass *pass)
{
	if (!circuit || !pass)
		return true;

	union nb_gate gate = nb_gate_read(circuit);
	int why;

	*pass = (struct nb_pass){ .generation = gate.generation };
	if (nb_admits_all(circuit, gate))
		return true;
	why = decide(circuit, gate, holdings, pass);
	if (why == ADMITTED)
		return true;

	nb_limits_release(circuit, pass->bits);
	/* Only a probe's outcome may speak for a circuit that is not closed. */
	pass->bits = gate.state == NB_CLOSED && why != NB_REJECT_FORCED ? 0 : NB_CALL_PASSING;
	pass->why = why;
	return !stoppable || !may_reject(circuit, why);
}

__noinline int nb_count_rejection(struct nb_circuit *circuit, __u32 why)
{
	if (circuit)
		NB_ADD_AT(circuit->totals.rejected, why);
	return 0;
}

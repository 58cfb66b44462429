/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Admission inside TLS. A uprobe can decide but not drop, so it leaves a rejection to egress. */
#include "plain.h"

__noinline int nb_https_admit(struct nb_session *session, bool stoppable, struct nb_pass *pass)
{
	const struct nb_slot *slot = nb_session_slot(session);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	const struct nb_control *control = nb_control_get();

	/* Whatever is written behind a rejected request shares its fate. */
	if (!circuit || !control || !pass || NB_READ(session->rejected))
		return false;
	stoppable = stoppable && control->can_abort && !session->unstoppable;
	if (!nb_admit(circuit, NB_HOLDS_IN_FLIGHT, stoppable, pass)) {
		session->why = pass->why;
		NB_WRITE(session->rejected, true);
		return false;
	}
	if (pass->bits & NB_CALL_PROBE)
		session->probed = pass->generation;
	return true;
}

__noinline int nb_https_begin(struct nb_session *session, bool stoppable, __u32 bits)
{
	struct nb_slot *slot = nb_session_slot(session);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	struct nb_pass pass = { 0 };

	if (!circuit)
		return false;
	session->asked = true;
	session->arrived = false;
	session->paused_ns = 0;
	if (NB_READ(slot->call) & NB_CALL_BEGUN) { /* the connect's call, and perhaps its permit */
		__u32 call = nb_call_clear(slot, circuit, NB_CALL_GREETED);
		bool is_first = call & NB_CALL_GREETED ||
				(session->is_http2 && !session->http2.has_answered);

		if (is_first && nb_call_still_stands(slot, circuit, call)) {
			slot->started_ns = bpf_ktime_get_ns();
			nb_call_mark(slot, NB_CALL_WAITING | bits);
			return true;
		}
		nb_call_end_as(slot, NB_NO_CALL);
	}
	if (!nb_https_admit(session, stoppable, &pass))
		return false;
	pass.bits |= NB_CALL_WAITING | bits;
	return nb_call_begin(slot, &pass);
}

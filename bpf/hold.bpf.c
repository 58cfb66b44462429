/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Admission on established connections. No hook can fail a send(), so a rejected request is held,
 * by dropping it, until the daemon aborts its socket.
 *
 * Whoever deletes a socket's entry from nb_held decides its fate: the daemon in order to abort it,
 * or this code in order to let it go. So no request is both failed and delivered.
 */
#include "packet.h"

static __always_inline void report_held(__u64 cookie)
{
	struct nb_held_event event = { .type = NB_EVENT_HELD, .cookie = cookie };

	if (bpf_ringbuf_output(&nb_events, &event, sizeof(event), BPF_RB_FORCE_WAKEUP))
		nb_count_fault(NB_FAULT_EVENT_LOST); /* the next drop reports it again */
}

__noinline int nb_still_held(struct nb_conn *conn)
{
	if (!conn)
		return false;

	const struct nb_socket *socket = bpf_map_lookup_elem(&nb_held, NB_KEY(conn->cookie));

	if (socket && socket->spared)
		conn->unstoppable = true;
	/* A caller that has closed believes that the request failed, so it must never arrive. */
	if (conn->closed && conn->unstoppable) {
		bpf_map_delete_elem(&nb_held, NB_KEY(conn->cookie));
		return true;
	}
	if (conn->closed || (!conn->unstoppable && nb_enforcing())) {
		report_held(conn->cookie);
		return true;
	}
	conn->held = bpf_map_delete_elem(&nb_held, NB_KEY(conn->cookie));
	return conn->held;
}

__noinline int nb_list_socket(struct __sk_buff *skb, struct nb_conn *conn, bool held)
{
	struct bpf_sock *sk = skb->sk ? bpf_sk_fullsock(skb->sk) : NULL;
	struct tcp_sock *tcp = sk ? bpf_skc_to_tcp_sock(sk) : NULL;
	struct nb_socket socket;

	if (!conn || !tcp)
		return false;
	if (!held) {
		nb_conn_make_abortable(conn, sk, tcp);
		return true;
	}
	nb_socket_describe(&socket, sk, tcp);
	return !bpf_map_update_elem(&nb_held, NB_KEY(conn->cookie), &socket, BPF_ANY);
}

__noinline int nb_hold(struct __sk_buff *skb, struct nb_conn *conn, __u32 why)
{
	if (!conn || !nb_conn_slot(conn))
		return false;
	conn->held_for = why;
	conn->held = nb_list_socket(skb, conn, true);
	if (!conn->held) {
		nb_count_fault(NB_FAULT_CANNOT_ABORT);
		return false;
	}
	report_held(conn->cookie);
	return true;
}

__noinline int nb_admit_or_hold(struct __sk_buff *skb, struct nb_conn *conn, bool stoppable,
				struct nb_pass *pass)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	const struct nb_control *control = nb_control_get();

	if (!circuit || !control || !pass)
		return NB_PASS;
	stoppable = stoppable && control->can_abort && !conn->unstoppable;
	if (!nb_admit(circuit, NB_HOLDS_IN_FLIGHT, stoppable, pass) &&
	    nb_hold(skb, conn, pass->why))
		return NB_HOLD;
	if (pass->bits & NB_CALL_PROBE)
		conn->probed = pass->generation;
	return NB_PASS;
}

__noinline int nb_send_call(struct __sk_buff *skb, struct nb_conn *conn, bool stoppable, __u32 bits)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	struct nb_pass pass = { 0 };
	__u32 call;

	if (!circuit)
		return NB_PASS;
	if (circuit->terms.has_timeouts && !conn->abortable)
		nb_list_socket(skb, conn, false);

	call = NB_READ(slot->call);
	if (call & NB_CALL_BEGUN) {
		if (conn->has_sent && !conn->multiplexed)
			return NB_PASS;
		if (nb_call_still_stands(slot, circuit, call)) {
			if (!(call & (NB_CALL_DIALING | NB_CALL_SLOW)))
				slot->started_ns = bpf_ktime_get_ns();
			nb_call_mark(slot, NB_CALL_WAITING | bits);
			return NB_PASS;
		}
		nb_call_end_as(slot, NB_NO_CALL);
	}

	if (nb_admit_or_hold(skb, conn, stoppable, &pass) == NB_HOLD)
		return NB_HOLD;
	pass.bits |= NB_CALL_WAITING | bits;
	nb_call_begin(slot, &pass);
	return NB_PASS;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Outcomes that TCP itself shows: how a connect ends, and who ends a connection. */
#include <linux/errno.h>
#include <linux/in.h>

#include "conn.h"

#define REQUEST_PROTOCOLS (1U << NB_HTTP1 | 1U << NB_HTTP2 | 1U << NB_HTTPS | 1U << NB_TLS)

__noinline int nb_conn_untie(struct nb_conn *conn)
{
	if (!conn)
		return 0;

	const struct nb_slot *slot = conn->held ? nb_conn_slot(conn) : NULL;

	/* Only now is a held request rejected: until the socket ended, it could still go out. */
	if (slot)
		nb_count_rejection(nb_circuit_at(slot->circuit), conn->held_for);
	if (conn->slot)
		nb_slot_free(conn->slot, conn->cookie);
	if (conn->diverted_slot)
		nb_slot_free(conn->diverted_slot, conn->cookie);
	if (conn->abortable)
		bpf_map_delete_elem(&nb_abortable, NB_KEY(conn->cookie));
	if (conn->inspected)
		nb_session_delete(conn->session);
	conn->inspected = false;
	conn->slot = 0;
	conn->diverted_slot = 0;
	conn->abortable = false;
	conn->closed = true;
	return 0;
}

static __always_inline void end_streams(const struct nb_conn *conn, struct nb_slot *slot,
					enum nb_reason reason, __u64 race_ns)
{
	struct nb_sweep sweep = { conn->cookie, race_ns, conn->slot, .reason = reason };

	if (!(slot->flags & NB_SLOT_BUSY))
		return;
	slot->flags = NB_SLOT_MULTIPLEXED;
	nb_streams_sweep(&sweep);
}

/* Whether a peer owes an answer here, as opposed to being free to hang up instead. */
static __always_inline bool answer_is_due(const struct nb_conn *conn, const struct nb_slot *slot)
{
	if (slot->protocol == NB_TLS)
		return !conn->reused; /* to the ClientHello */
	return REQUEST_PROTOCOLS >> slot->protocol & 1;
}

static __always_inline enum nb_reason hang_up_reason(const struct nb_conn *conn,
						     const struct nb_slot *slot,
						     enum nb_reason failure, __u64 rtt_ns)
{
	const struct nb_circuit *circuit = nb_circuit_at(slot->circuit);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!circuit || conn->half_closed)
		return NB_IGNORE_CANCELLED; /* servers take our FIN to mean that we have left */
	/* It hung up before the request could leave, as a port forwarder to nothing does. */
	if (!conn->has_sent && now_ns - conn->established_ns < NB_RACE_NS && circuit->protocols &&
	    !(circuit->protocols & 1U << NB_OTHER))
		return failure;
	if (!(slot->call & NB_CALL_WAITING) || !answer_is_due(conn, slot))
		return NB_IGNORE_SILENT;
	if (conn->reused && now_ns - slot->started_ns < NB_RACE_NS + rtt_ns)
		return NB_IGNORE_RACE;
	return failure;
}

__noinline int nb_peer_hung_up(const struct nb_conn *conn, __u32 failure, __u64 rtt_ns)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;

	if (!slot)
		return 0;
	if (conn->multiplexed && conn->http2.is_retiring)
		failure = NB_IGNORE_RACE;
	if (NB_READ(slot->call) & NB_CALL_BEGUN)
		nb_call_end_as(slot, hang_up_reason(conn, slot, failure, rtt_ns));
	end_streams(conn, slot, conn->half_closed ? NB_IGNORE_CANCELLED : failure,
		    conn->reused ? NB_RACE_NS + rtt_ns : 0);
	return 0;
}

/*
 * An ICMP error that meets a locked socket does not close it. The caller reads the error, which
 * clears it, and closes at once: only the error queue then tells this from a cancellation.
 */
__noinline int nb_caller_left(const struct nb_conn *conn, bool met_icmp)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;

	if (!slot || !(NB_READ(slot->call) & NB_CALL_BEGUN || slot->flags & NB_SLOT_BUSY))
		return 0;
	if (met_icmp && slot->call & NB_CALL_DIALING)
		return nb_call_end_as(slot, NB_FAIL_UNREACHABLE);

	bool exiting = nb_task_is(PF_EXITING);

	nb_call_end_as(slot, nb_call_give_up_reason(slot, exiting));
	end_streams(conn, slot, exiting ? NB_IGNORE_CANCELLED : NB_FAIL_GAVE_UP, 0);
	return 0;
}

static __always_inline bool is_mid_request(const struct nb_conn *conn, const struct nb_slot *slot)
{
	const struct nb_session *session;

	if (slot->protocol == NB_HTTP1)
		return nb_http1_pending(&conn->http) <= 1 &&
		       (!nb_http1_between_messages(&conn->http.request) ||
			conn->send_wanted != conn->sent);
	if (slot->protocol != NB_HTTPS)
		return false;
	session = nb_session_find(conn->session);
	return session && !session->is_http2 && nb_http1_pending(&session->http) <= 1 &&
	       !nb_http1_between_messages(&session->http.request);
}

/*
 * The peer has taken all that the caller wrote, and has been waiting for the rest of the request,
 * as it does behind a proxy whose own client stalls. Whichever side gives up, no answer was due.
 */
__noinline int nb_upload_has_stalled(const struct nb_conn *conn, __u32 written)
{
	const struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;

	return slot && NB_READ(slot->call) & NB_CALL_BEGUN && written == conn->sent &&
	       !slot->unacked_since && is_mid_request(conn, slot) &&
	       bpf_ktime_get_ns() - slot->started_ns >= NB_STALL_NS;
}

static __always_inline void on_closed(struct nb_conn *conn, struct tcp_sock *tcp, bool dialing)
{
	struct nb_slot *slot = nb_conn_slot(conn);
	int error = nb_sock_of(tcp)->sk_err;

	if (error == ECONNABORTED)
		nb_call_end_as(slot, NB_IGNORE_LOCAL);
	else if (!error && dialing)
		nb_caller_left(conn, nb_sock_of(tcp)->sk_error_queue.qlen);
	else if (!error)
		nb_call_end_as(slot, NB_IGNORE_CANCELLED);
	else if (error == ECONNRESET || error == EPIPE)
		nb_peer_hung_up(conn, NB_FAIL_RESET, nb_sock_rtt_ns(tcp));
	else if (!dialing)
		nb_call_end_as(slot, NB_FAIL_UNACKNOWLEDGED);
	else if (error == ECONNREFUSED)
		nb_call_end_as(slot, NB_FAIL_REFUSED);
	else
		nb_call_end_as(slot, error == ETIMEDOUT ? NB_FAIL_UNANSWERED : NB_FAIL_UNREACHABLE);
	nb_streams_close(conn->slot, conn->cookie, NB_IGNORE_LOCAL);
	nb_conn_untie(conn);
}

/* Our connect hook has admitted it, and now there is a route and a port. */
__noinline int nb_dialing(struct nb_slot *slot, struct nb_circuit *circuit)
{
	struct nb_pass pass = { 0 };

	if (!slot || !circuit)
		return 0;
	if (nb_call_clear(slot, circuit, NB_CALL_UNSENT) & NB_CALL_BEGUN) {
		nb_call_mark(slot, NB_CALL_DIALING);
		return 0;
	}
	/* Fast Open put the SYN off until the first write, and the daemon has given up waiting. */
	nb_admit(circuit, NB_HOLDS_ALL, false, &pass);
	pass.bits |= NB_CALL_DIALING;
	return nb_call_begin(slot, &pass);
}

static __always_inline void on_established(struct nb_conn *conn, struct nb_slot *slot,
					   struct nb_circuit *circuit)
{
	conn->established_ns = bpf_ktime_get_ns();
	/* The wait for a greeting starts now, and so does the time that a sink must stay up. */
	if (circuit->greets || !circuit->answers)
		slot->started_ns = conn->established_ns;
	if (circuit->greets)
		nb_call_mark(slot, NB_CALL_WAITING);
	nb_call_clear(slot, circuit, NB_CALL_DIALING | NB_HOLDS_CONNECTING);
}

/* The flags are shared with every other program, which may also have cleared ours. */
static __always_inline void ask_for_state_changes(struct bpf_sock_ops *ops, struct nb_conn *conn)
{
	__u32 flags = ops->bpf_sock_ops_cb_flags;

	conn->hooked = flags & BPF_SOCK_OPS_STATE_CB_FLAG ||
		       !bpf_sock_ops_cb_flags_set(ops, (int)(flags | BPF_SOCK_OPS_STATE_CB_FLAG));
}

static __always_inline bool is_deferred(const struct nb_conn *conn, struct tcp_sock *tcp, __u32 to)
{
	int error = nb_sock_of(tcp)->sk_err;
	enum nb_reason reason = NB_NO_CALL;

	if (!conn->inspected || error == ECONNABORTED)
		return false;
	if (to == BPF_TCP_CLOSE_WAIT || error == ECONNRESET)
		reason = to == BPF_TCP_CLOSE_WAIT ? NB_FAIL_CLOSED : NB_FAIL_RESET;
	return nb_session_defer(conn, reason, tcp->write_seq, nb_sock_rtt_ns(tcp));
}

/* Bytes that came out of order, just before the FIN, may have held the answer. */
static __always_inline enum nb_reason fin_reason(const struct nb_conn *conn,
						 const struct tcp_sock *tcp)
{
	__s32 unread = (__s32)(tcp->rcv_nxt - 1 - NB_READ(conn->receive_wanted));

	return conn->has_heard && unread > 0 ? NB_IGNORE_UNFOLLOWED : NB_FAIL_CLOSED;
}

static __always_inline void on_state_change(struct bpf_sock_ops *ops, struct nb_conn *conn,
					    struct tcp_sock *tcp)
{
	/* args[0] holds the old state too, but another program's reply overwrites it. */
	__u32 from = ops->state, to = ops->args[1];

	if (is_deferred(conn, tcp, to))
		return;
	nb_excuse_stalled_upload(conn, tcp->write_seq);
	if (to == BPF_TCP_CLOSE)
		on_closed(conn, tcp, from == BPF_TCP_SYN_SENT);
	else if (to == BPF_TCP_CLOSE_WAIT)
		nb_peer_hung_up(conn, fin_reason(conn, tcp), nb_sock_rtt_ns(tcp));
	else if (to == BPF_TCP_FIN_WAIT1 && nb_sock_of(tcp)->sk_shutdown == SHUTDOWN_MASK)
		nb_caller_left(conn, false);
	else if (to == BPF_TCP_FIN_WAIT1)
		conn->half_closed = true;
}

/* Always returns 1: a 0 would discard the replies of other programs. */
SEC("sockops")
int nb_sockops(struct bpf_sock_ops *ops)
{
	__u32 op = ops->op;

	if (op != BPF_SOCK_OPS_TCP_CONNECT_CB && op != BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB &&
	    (op != BPF_SOCK_OPS_STATE_CB || ops->args[1] == BPF_TCP_ESTABLISHED))
		return 1;

	struct bpf_sock *sk = ops->sk;
	struct nb_conn *conn = sk ? bpf_sk_storage_get(&nb_conns, sk, NULL, 0) : NULL;
	struct tcp_sock *tcp = conn && !conn->closed ? bpf_skc_to_tcp_sock(sk) : NULL;

	if (!tcp)
		return 1;
	if (op == BPF_SOCK_OPS_STATE_CB) {
		on_state_change(ops, conn, tcp);
		return 1;
	}

	struct nb_slot *slot = nb_conn_slot(conn);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (slot || conn->diverted_slot)
		ask_for_state_changes(ops, conn);
	if (!circuit)
		return 1;
	if (op == BPF_SOCK_OPS_ACTIVE_ESTABLISHED_CB) {
		on_established(conn, slot, circuit);
	} else if (!(slot->call & NB_CALL_DIALING)) {
		if (circuit->terms.has_timeouts)
			nb_conn_make_abortable(conn, sk, tcp);
		nb_dialing(slot, circuit);
	}
	return 1;
}

/* The last close(), or an exit. The only end that a connect with no route has. */
SEC("cgroup/sock_release")
int nb_release(struct bpf_sock *sk)
{
	struct nb_conn *conn =
		sk->protocol == IPPROTO_TCP ? bpf_sk_storage_get(&nb_conns, sk, NULL, 0) : NULL;
	__u32 state = sk->state;

	if (!conn || conn->closed)
		return 1;
	if (conn->inspected)
		nb_session_settle(conn);
	nb_excuse_stalled_upload(conn, BPF_CORE_READ((struct tcp_sock *)sk, write_seq));
	/* The peer's leaving ended any call that it cut off, so this one began afterwards. */
	if (state == BPF_TCP_CLOSE_WAIT)
		nb_call_end_as(nb_conn_slot(conn), NB_IGNORE_RACE);
	else if (state == BPF_TCP_CLOSE)
		nb_call_end_as(nb_conn_slot(conn), NB_IGNORE_LOCAL);
	else
		nb_caller_left(conn, state == BPF_TCP_SYN_SENT &&
					     BPF_CORE_READ((struct sock *)sk, sk_error_queue.qlen));
	nb_streams_close(conn->slot, conn->cookie, NB_IGNORE_LOCAL);
	nb_conn_untie(conn);
	return 1;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a workload sends: finds out what each connection speaks, and where its calls start. */
#include "packet.h"

/*
 * An accepted socket keeps a copy of its listener's backlog. That is 0 only after listen(fd, 0),
 * so in the rare remaining case look for the listener itself.
 */
static __always_inline bool was_accepted(struct tcp_sock *tcp)
{
	return nb_sock_of(tcp)->sk_max_ack_backlog;
}

static __always_inline bool has_listener(struct __sk_buff *skb, const struct nb_socket *socket)
{
	struct bpf_sock_tuple tuple = { 0 };
	struct bpf_sock *listener;

	if (nb_addr_is_v4(&socket->local.addr)) {
		tuple.ipv4.daddr = socket->local.addr.words[3];
		tuple.ipv4.dport = bpf_htons(socket->local.port);
		listener =
			bpf_sk_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
	} else {
		__builtin_memcpy(tuple.ipv6.daddr, &socket->local.addr, sizeof(tuple.ipv6.daddr));
		tuple.ipv6.dport = bpf_htons(socket->local.port);
		listener =
			bpf_sk_lookup_tcp(skb, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
	}
	if (!listener)
		return false;
	bpf_sk_release(listener);
	return true;
}

/* Takes on an outbound connection that is older than our links. It is tied at its next send. */
__noinline int nb_adopt(struct __sk_buff *skb)
{
	const struct nb_selection *selection = nb_selection_get();
	struct bpf_sock *sk = skb->sk ? bpf_sk_fullsock(skb->sk) : NULL;
	struct tcp_sock *tcp = sk ? bpf_skc_to_tcp_sock(sk) : NULL;
	struct nb_socket socket;
	struct nb_conn *conn;

	if (!tcp || !selection->workload || sk->state != BPF_TCP_ESTABLISHED ||
	    nb_is_kernel_socket(tcp))
		return false;
	conn = bpf_sk_storage_get(&nb_conns, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	if (!conn)
		return false;
	nb_socket_describe(&socket, sk, tcp);
	conn->cookie = bpf_get_socket_cookie(skb);
	conn->level = selection->level;
	conn->key.to = socket.remote;
	nb_key_set_netns(&conn->key, tcp);
	conn->closed = has_listener(skb, &socket);
	return true;
}

/* Starts over on a stream of which we have not seen everything. */
static __always_inline void pick_up(struct nb_conn *conn, const struct nb_segment *segment)
{
	conn->http2 = (struct nb_http2){ 0 };
	conn->multiplexed = conn->opening = conn->has_early = false;
	conn->send_wanted = segment->seq;
	conn->receive_wanted = segment->ack;
	conn->adopted = conn->reused = conn->has_heard = true;
}

/* Looks for the circuit of a connection that has none, once after each change of policy. */
__noinline int nb_conn_tie(struct nb_conn *conn, const struct nb_segment *segment)
{
	const struct nb_selection *selection = nb_selection_get();
	const struct nb_control *control = nb_control_get();
	struct nb_slot *slot;
	__u32 circuit;

	if (!conn || !segment || !control || conn->epoch == NB_READ(control->epoch) ||
	    !selection->workload || !conn->key.to.port || conn->multipath)
		return false;
	conn->epoch = NB_READ(control->epoch);
	conn->key.workload = selection->workload;
	circuit = nb_circuit_find(&conn->key);
	conn->slot = circuit ? nb_slot_take(conn->cookie, circuit) : 0;
	slot = nb_slot_at(conn->slot);
	if (slot)
		__sync_fetch_and_and(&slot->call, ~NB_UNCONNECTED);
	pick_up(conn, segment);
	conn->sent = segment->seq;
	conn->has_sent = conn->peer_spoke = true;
	return conn->slot != 0;
}

static __always_inline bool is_tls_record(__u64 word, bool adopted)
{
	bool is_hello = (__u16)word == 0x0316 && (__u8)(word >> 40) == 1;

	return is_hello || (adopted && (word & 0xffffff) == 0x030317);
}

/* Looks at the first bytes of a turn. True if they may be HTTP/1. */
__noinline int nb_recognise(struct __sk_buff *skb, struct nb_conn *conn,
			    const struct nb_segment *segment)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	__u64 word;

	if (!circuit || !segment)
		return false;
	if (!conn->has_sent || conn->peer_spoke) {
		if (conn->adopted)
			pick_up(conn, segment);
		else
			NB_LEARN(circuit->greets, false);
		conn->reused = !nb_conn_is_fresh(conn, bpf_ktime_get_ns());
		if (conn->multipath) { /* its bytes may be spread over other subflows */
			nb_slot_speaks(slot, circuit, NB_OTHER);
			return false;
		}
		word = nb_segment_word(skb, segment);
		if (word == NB_WORD(NB_H2_PREFACE))
			return nb_http2_start(conn);
		if (is_tls_record(word, conn->adopted)) {
			/* Whether an inspected one is visible shows only after its handshake. */
			if (circuit->terms.inspect_tls && !conn->adopted &&
			    nb_session_open(skb, conn, segment))
				slot->protocol = NB_TLS;
			else
				nb_slot_speaks(slot, circuit, NB_TLS);
			NB_LEARN(circuit->answers, true);
			return false;
		}
	}
	return true;
}

/* Protocols that we cannot read have one call, their first exchange, unless the rule says more. */
__noinline int nb_send_opaque(struct __sk_buff *skb, struct nb_conn *conn)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit || (conn->has_sent && !conn->peer_spoke))
		return NB_PASS;

	const struct nb_terms *terms = &circuit->terms;
	bool is_first = !conn->has_sent && !conn->peer_spoke;
	bool is_tunnel = slot->protocol == NB_TUNNEL;

	if (!is_first && !(terms->turns && !is_tunnel) && !nb_pool_must_stop(circuit, conn->probed))
		return NB_PASS;
	if (terms->turns)
		NB_LEARN(circuit->answers, true);
	return nb_send_call(skb, conn, nb_pool_may_stop(circuit, conn->probed),
			    is_tunnel ? NB_CALL_PROXIED : 0);
}

/* An adopted connection may have been caught in mid-upload, so each turn gets another look. */
static __always_inline bool is_unrecognised(const struct nb_conn *conn, const struct nb_slot *slot)
{
	return slot->protocol == NB_UNKNOWN ||
	       (slot->protocol == NB_OTHER && conn->adopted && conn->peer_spoke);
}

static __always_inline int on_payload(struct __sk_buff *skb, struct nb_conn *conn,
				      const struct nb_segment *segment)
{
	struct nb_slot *slot = nb_conn_slot(conn);
	int verdict = NB_NOT_HTTP1;

	if (!slot) {
		slot = nb_conn_tie(conn, segment) ? nb_conn_slot(conn) : NULL;
		if (!slot)
			return NB_PASS;
	}
	if (!conn->has_sent)
		conn->sent = conn->send_wanted = segment->seq;
	if (!nb_seq_after(segment->end, conn->sent))
		return NB_PASS; /* a retransmission */

	if (slot->protocol == NB_HTTP1 && nb_seq_after(segment->seq, conn->sent))
		nb_http1_lose(conn);
	if (slot->protocol == NB_HTTP1 ||
	    (is_unrecognised(conn, slot) && nb_recognise(skb, conn, segment)))
		verdict = nb_http1_send(skb, conn, segment);
	else if (conn->inspected)
		verdict = nb_session_send(skb, conn, segment);
	else if (conn->multiplexed)
		verdict = nb_http2_send(skb, conn, segment);
	if (verdict == NB_LOST)
		nb_http2_lose(skb, conn);
	if (verdict == NB_NOT_HTTP1)
		verdict = nb_send_opaque(skb, conn);
	if (verdict == NB_HOLD)
		return NB_HOLD;

	conn->sent = segment->end;
	conn->has_sent = true;
	conn->peer_spoke = false;
	/* A SYN has its own deadline. The coarse clock lags by a tick, which is close enough. */
	if (!slot->unacked_since && !segment->syn)
		slot->unacked_since = nb_coarse(bpf_ktime_get_coarse_ns());
	return NB_PASS;
}

/* TCP has taken bytes that ingress had to ignore. One more than we expect may be a FIN. */
static __always_inline void check_nothing_missed(struct __sk_buff *skb, struct nb_conn *conn,
						 const struct nb_segment *segment)
{
	const struct nb_slot *slot;

	if (!segment->acks || !conn->has_heard ||
	    !nb_seq_after(segment->ack, NB_READ(conn->receive_wanted) + 1))
		return;
	slot = nb_conn_slot(conn);
	if (slot && slot->protocol == NB_HTTP1)
		nb_http1_lose(conn);
	else if (conn->multiplexed)
		nb_http2_lose(skb, conn);
	conn->receive_wanted = segment->ack;
}

SEC("cgroup_skb/egress")
int nb_egress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;
	struct nb_segment segment;
	struct nb_conn *conn;

	if (!sk)
		return NB_PASS;
	conn = bpf_sk_storage_get(&nb_conns, sk, NULL, 0);
	if (!conn) {
		struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);

		if (!tcp || was_accepted(tcp) || !nb_adopt(skb))
			return NB_PASS;
		conn = bpf_sk_storage_get(&nb_conns, sk, NULL, 0);
	}
	if (!conn || (conn->closed && !conn->held) || !nb_segment_read(skb, &segment))
		return NB_PASS;

	check_nothing_missed(skb, conn, &segment);
	/* Only payload is ever dropped, so that the RST of an abort gets out. */
	if (segment.seq == segment.end)
		return NB_PASS;
	if (conn->held && nb_still_held(conn))
		return NB_HOLD;
	return on_payload(skb, conn, &segment);
}

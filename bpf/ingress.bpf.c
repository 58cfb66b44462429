/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a workload receives: acknowledgements and answers. Nothing is ever dropped here. */
#include "packet.h"

#define SPOKEN_TO_FIRST (1U << NB_HTTP1 | 1U << NB_HTTP2 | 1U << NB_HTTPS | 1U << NB_TLS)

/* Any segment shows that the peer is reachable. A zero window is its right. */
static __always_inline void on_ack(const struct nb_conn *conn, struct nb_slot *slot,
				   const struct nb_segment *segment)
{
	bool settled = segment->zero_window || !nb_seq_after(NB_READ(conn->sent), segment->ack);

	slot->unacked_since = settled ? 0 : nb_coarse(bpf_ktime_get_coarse_ns());
}

/*
 * An HTTP response that beats the request. On a new connection it is an overloaded server's answer
 * to the request that is on its way. On an old one it only announces an idle timeout.
 */
static __always_inline void on_unasked_response(struct __sk_buff *skb, struct nb_conn *conn,
						struct nb_slot *slot, struct nb_circuit *circuit,
						const struct nb_segment *segment)
{
	if (nb_conn_is_fresh(conn, bpf_ktime_get_ns())) {
		nb_slot_speaks(slot, circuit, NB_HTTP1);
		conn->http.requests = 1;
		nb_http1_receive(skb, conn, segment);
	}
	nb_call_end_as(slot, NB_IGNORE_SILENT);
	slot->protocol = NB_UNFOLLOWED;
}

static __always_inline void on_opaque(struct __sk_buff *skb, struct nb_conn *conn,
				      struct nb_slot *slot, const struct nb_segment *segment)
{
	struct nb_circuit *circuit = nb_circuit_at(slot->circuit);

	if (!circuit)
		return;
	NB_LEARN(circuit->answers, true);
	if (slot->protocol == NB_UNKNOWN && !conn->has_sent) {
		if (nb_word_head(nb_segment_word(skb, segment), 7) == NB_WORD("HTTP/1.\0"))
			on_unasked_response(skb, conn, slot, circuit, segment);
		else if (!(circuit->protocols & SPOKEN_TO_FIRST))
			NB_LEARN(circuit->greets, true);
	}
	if (slot->protocol == NB_UNKNOWN)
		nb_slot_speaks(slot, circuit, NB_OTHER);
	conn->peer_spoke = conn->reused = true;
	nb_call_end_as(slot, NB_SUCCESS);
}

/* An HTTP/2 server need not wait for the preface to send SETTINGS: type 4, no flags, stream 0. */
static __always_inline bool greets_in_http2(const struct __sk_buff *skb,
					    const struct nb_segment *segment)
{
	__u64 word = nb_segment_word(skb, segment);

	return (word & ~0xff0000ULL) == NB_H2_SETTINGS << 24 && (__u8)(word >> 16) % 6 == 0;
}

static __always_inline void on_payload(struct __sk_buff *skb, struct nb_conn *conn,
				       struct nb_slot *slot, const struct nb_segment *segment)
{
	if (slot->protocol == NB_UNKNOWN && !conn->multipath && greets_in_http2(skb, segment))
		nb_http2_start(conn);
	if (slot->protocol == NB_HTTP1) {
		nb_http1_receive(skb, conn, segment);
	} else if (NB_READ(conn->multiplexed)) {
		if (nb_http2_receive(skb, conn, segment) == NB_LOST)
			nb_http2_lose(skb, conn);
	} else if (nb_seq_after(segment->end, conn->receive_wanted)) {
		if (!(conn->inspected && nb_session_receive(conn)) &&
		    (!conn->peer_spoke || slot->call & NB_CALL_BEGUN))
			on_opaque(skb, conn, slot, segment);
		conn->receive_wanted = segment->end;
	}
}

/*
 * Sockops is silent about a connection that we took on late, and its
 * caller may be slow to close.
 */
static __always_inline void on_hang_up(struct bpf_sock *sk, const struct nb_conn *conn,
				       struct nb_slot *slot, const struct nb_segment *segment)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);

	/*
	 * Beyond a gap, it may have overtaken the answer. A RST may follow a
	 * FIN, which takes one.
	 */
	if (!tcp || nb_seq_after(segment->end, NB_READ(conn->receive_wanted) + !segment->acks))
		return;
	nb_excuse_stalled_upload(conn, tcp->write_seq);
	slot->unacked_since = 0;
	if (!(nb_sock_of(tcp)->sk_shutdown & SEND_SHUTDOWN))
		nb_peer_hung_up(conn, segment->acks ? NB_FAIL_CLOSED : NB_FAIL_RESET,
				nb_sock_rtt_ns(tcp));
}

SEC("cgroup_skb/ingress")
int nb_ingress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;
	struct nb_conn *conn = sk ? bpf_sk_storage_get(&nb_conns, sk, NULL, 0) : NULL;
	struct nb_segment segment;
	struct nb_slot *slot;

	if (!conn) {
		const struct nb_control *control = nb_control_get();

		if (control && control->overhears_dns)
			nb_dns_overhear(skb);
		return NB_PASS;
	}
	slot = nb_conn_slot(conn);
	if (!slot)
		return NB_PASS;
	if (!nb_segment_read(skb, &segment)) { /* behind an IPv6 extension header */
		slot->unacked_since = 0;
		if (conn->multiplexed)
			nb_http2_lose(skb, conn);
		else if (slot->protocol != NB_UNFOLLOWED)
			nb_http1_lose(conn);
		return NB_PASS;
	}
	if (segment.syn && !conn->has_heard) {
		conn->receive_wanted = segment.seq;
		conn->has_heard = true;
	}
	if (slot->unacked_since && segment.acks)
		on_ack(conn, slot, &segment);
	if (segment.seq != segment.end)
		on_payload(skb, conn, slot, &segment);
	if (segment.hangs_up && !conn->hooked)
		on_hang_up(sk, conn, slot, &segment);
	return NB_PASS;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the HTTP/1 follower over segments, and turns what it finds into calls and outcomes. */
#include "packet.h"

/* Enough for the largest segment, full of tiny messages. Past it the stream counts as lost. */
#define MAX_WINDOWS 32768
/* Bodies are passed over in sequence space, where a longer stride would be ambiguous. */
#define MAX_STRIDE (1U << 30)

__noinline int nb_http1_lose(struct nb_conn *conn)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;

	return slot ? nb_http1_lose_call(slot, &conn->http) : 0;
}

static __always_inline int on_answered(struct nb_conn *conn, bool tunnel)
{
	struct nb_slot *slot = nb_conn_slot(conn);

	if (!slot)
		return 0;
	conn->reused = true;
	return nb_http1_end_call(slot, &conn->http, conn->generation, tunnel);
}

static __always_inline __u32 take_stride(struct nb_http1_side *side)
{
	__u32 stride = NB_MIN(side->skip, MAX_STRIDE);

	side->skip -= stride;
	return stride;
}

/*
 * Follows the segment through one window, or up to the first event. It ends no call itself, so that
 * the window is off the stack by the time that is done.
 */
static __always_inline int scan(struct __sk_buff *skb, struct nb_conn *conn,
				const struct nb_segment *segment, bool inbound)
{
	if (!conn || !segment)
		return NB_HTTP1_LOST;

	struct nb_http1 *http = &conn->http;
	struct nb_http1_side *side = inbound ? &http->response : &http->request;
	__u32 *wanted = inbound ? &conn->receive_wanted : &conn->send_wanted;
	struct nb_window window = { 0 };
	int event;

	if (!side->skip && !nb_window_load(&window, skb, segment, *wanted))
		return NB_HTTP1_LOST;
	event = nb_http1_read_window(http, &window, inbound);
	NB_WRITE(*wanted, *wanted + window.at + take_stride(side));
	return event;
}

__noinline int nb_http1_scan_request(struct __sk_buff *skb, struct nb_conn *conn,
				     const struct nb_segment *segment)
{
	return scan(skb, conn, segment, false);
}

__noinline int nb_http1_scan_response(struct __sk_buff *skb, struct nb_conn *conn,
				      const struct nb_segment *segment)
{
	return scan(skb, conn, segment, true);
}

static __always_inline bool holds_wanted(const struct nb_segment *segment, __u32 wanted)
{
	return wanted - segment->seq < segment->end - segment->seq;
}

struct walk {
	struct __sk_buff *skb;
	struct nb_conn *conn;
	const struct nb_segment *segment;
	bool followed;
};

static __always_inline long walk_on(struct walk *walk, bool inbound)
{
	struct nb_conn *conn = walk->conn;
	int event = inbound ? nb_http1_scan_response(walk->skb, conn, walk->segment) :
			      nb_http1_scan_request(walk->skb, conn, walk->segment);

	if (event == NB_HTTP1_LOST)
		return 1;
	if (inbound && event >= NB_HTTP1_RESPONSE)
		on_answered(conn, event == NB_HTTP1_TUNNEL);
	if (event != NB_HTTP1_TUNNEL &&
	    holds_wanted(walk->segment, inbound ? conn->receive_wanted : conn->send_wanted))
		return 0;
	walk->followed = true;
	return 1;
}

static long walk_request(__u32 index, struct walk *walk)
{
	return walk_on(walk, false);
}

static long walk_response(__u32 index, struct walk *walk)
{
	return walk_on(walk, true);
}

/* Follows a segment that holds the next wanted byte. False if the stream is lost. */
static __always_inline bool follow(struct __sk_buff *skb, struct nb_conn *conn,
				   const struct nb_segment *segment, bool inbound)
{
	struct walk walk = { skb, conn, segment, false };

	if (!walk_on(&walk, inbound)) /* one window is usually enough */
		bpf_loop(MAX_WINDOWS, inbound ? walk_response : walk_request, &walk, 0);
	return walk.followed;
}

/* Whether every earlier request has been answered, to the last byte. */
static __always_inline bool is_idle(const struct nb_conn *conn, const struct nb_segment *segment)
{
	const struct nb_http1 *http = &conn->http;

	return !nb_http1_pending(http) && conn->send_wanted == segment->seq &&
	       nb_http1_between_messages(&http->request) &&
	       nb_http1_between_messages(&http->response) && !NB_READ(conn->receiving) &&
	       !nb_seq_after(NB_READ(conn->receive_wanted), segment->ack);
}

__noinline int nb_http1_send(struct __sk_buff *skb, struct nb_conn *conn,
			     const struct nb_segment *segment)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit || !segment)
		return NB_PASS;

	struct nb_http1 *http = &conn->http;
	bool was_idle = is_idle(conn, segment);
	__u32 earlier = http->requests;
	bool followed = !holds_wanted(segment, conn->send_wanted) ||
			follow(skb, conn, segment, false);
	bool recognised = http->requests != earlier;
	int verdict = NB_PASS;
	__u32 bits;

	if (slot->protocol != NB_HTTP1) {
		if (!recognised) {
			if (!followed)
				nb_slot_speaks(slot, circuit, NB_OTHER);
			return NB_NOT_HTTP1;
		}
		nb_slot_speaks(slot, circuit, NB_HTTP1);
		NB_LEARN(circuit->answers, true);
	}
	if (!followed) {
		nb_http1_lose(conn);
		return NB_PASS;
	}

	if (NB_READ(slot->call) & NB_CALL_BEGUN && conn->has_sent) {
		union nb_gate gate = nb_gate_read(circuit);

		/*
		 * A pipelined request was never admitted, so it speaks only
		 * for a closed circuit.
		 */
		conn->generation = gate.generation - (gate.state != NB_CLOSED);
		if (nb_http1_pending(http) <= 1) { /* no answer is due while the upload goes on */
			slot->started_ns = bpf_ktime_get_ns();
			if (recognised && nb_http1_is_proxied(http))
				nb_call_mark(slot, NB_CALL_PROXIED);
		}
		return NB_PASS;
	}
	if (!recognised && !(was_idle && http->request.state != NB_H1_START))
		return NB_PASS;

	bits = recognised && nb_http1_is_proxied(http) ? NB_CALL_PROXIED : 0;
	if (!nb_send_call_freely(conn, slot, circuit, bits))
		verdict = nb_send_call(skb, conn,
				       was_idle && circuit->terms.pooled != NB_POOLED_OFF, bits);
	conn->generation = slot->generation - !!(slot->call & (NB_CALL_PROBE | NB_CALL_PASSING));
	if (verdict == NB_HOLD) { /* TCP will offer these bytes again, as if new */
		http->request = (struct nb_http1_side){ 0 };
		http->requests = earlier;
		conn->send_wanted = segment->seq;
	}
	return verdict;
}

__noinline int nb_http1_receive(struct __sk_buff *skb, struct nb_conn *conn,
				const struct nb_segment *segment)
{
	if (!conn || !segment)
		return 0;

	bool in_body = conn->http.response.flags & NB_H1_IN_BODY;

	if (nb_seq_after(segment->end, NB_READ(conn->receive_wanted))) {
		/*
		 * A segment that loses this race, or lies beyond a gap, is left for egress to
		 * notice.
		 */
		if (NB_SWAP(conn->receiving, 1))
			return 0;
		if ((holds_wanted(segment, conn->receive_wanted) || conn->http.response.skip) &&
		    !follow(skb, conn, segment, true))
			nb_http1_lose(conn);
		NB_WRITE(conn->receiving, 0);
	} else {
		in_body = true;
	}
	/* A pipelined request is not late while the response before it is still arriving. */
	if (in_body && nb_http1_pending(&conn->http)) {
		struct nb_slot *slot = nb_conn_slot(conn);

		if (slot)
			slot->started_ns = bpf_ktime_get_ns();
	}
	return 0;
}

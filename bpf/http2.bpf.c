/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the HTTP/2 follower over segments in clear text, and admits the streams that it finds. */
#include "early.h"

/* Enough for the largest segment, full of empty frames. Past it the stream counts as lost. */
#define MAX_STEPS 131072
/* Some tens of microseconds: the other CPU is in this same code, and is not preempted. */
#define LOCK_TRIES 4096

struct walk {
	struct __sk_buff *skb;
	struct nb_conn *conn;
	struct nb_http2_input input;
	bool is_early;
	int step;
};

static __always_inline long load(void *skb, __u32 offset, void *to, __u32 size)
{
	return bpf_skb_load_bytes(skb, offset, to, size);
}

static __always_inline long load_early(void *bytes, __u32 offset, void *to, __u32 size)
{
	return bpf_probe_read_kernel(to, size, bytes + (__u16)offset);
}

__noinline int nb_http2_start(struct nb_conn *conn)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return 0;
	nb_streams_start(&conn->http2, slot, conn->slot);
	NB_WRITE(conn->multiplexed, true);
	nb_slot_speaks(slot, circuit, NB_HTTP2);
	NB_LEARN(circuit->answers, true);
	NB_LEARN(circuit->greets, false);
	return 0;
}

__noinline int nb_http2_lose(struct __sk_buff *skb, struct nb_conn *conn)
{
	if (!conn)
		return 0;
	nb_early_drop(skb, conn);
	conn->multiplexed = false;
	nb_streams_lose(&conn->http2);
	return 0;
}

/* gRPC clients open no stream before the server's SETTINGS, so a hung server must show here. */
static __always_inline void await_settings(const struct nb_conn *conn, struct nb_slot *slot)
{
	struct nb_circuit *circuit = nb_circuit_at(slot->circuit);

	if (!circuit || NB_READ(conn->http2.response.past_settings))
		return;
	if (!(slot->call & NB_CALL_DIALING))
		slot->started_ns = bpf_ktime_get_ns();
	nb_call_mark(slot, NB_CALL_WAITING);
	if (NB_READ(conn->http2.response.past_settings)) /* they have just crossed the preface */
		nb_call_clear(slot, circuit, NB_CALL_WAITING);
}

/* An answer that is still unread counts as under way: at an abort, clients fail its stream too. */
static __always_inline bool is_idle(struct __sk_buff *skb, const struct nb_conn *conn)
{
	struct bpf_sock *sk = skb->sk;
	const struct tcp_sock *tcp = sk ? bpf_skc_to_tcp_sock(sk) : NULL;

	return tcp && nb_streams_idle(&conn->http2) && !NB_READ(conn->receiving) &&
	       !(conn->http2.has_answered &&
		 nb_seq_after(NB_READ(conn->http2.answered_to), tcp->copied_seq));
}

/* Admits the stream that is being opened. False if it is held. */
__noinline int nb_http2_open(struct __sk_buff *skb, struct nb_conn *conn)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return true;

	struct nb_http2 *h2 = &conn->http2;
	struct nb_pass pass = { 0 };
	__u32 index = conn->slot;
	bool stoppable;

	if (!h2->has_answered)
		conn->reused = !nb_conn_is_fresh(conn, bpf_ktime_get_ns());
	stoppable = circuit->terms.pooled != NB_POOLED_OFF &&
		    (is_idle(skb, conn) || nb_pool_must_stop(circuit, conn->probed));
	if (!NB_READ(h2->under_way)) {
		if (nb_send_call(skb, conn, stoppable, 0) == NB_HOLD)
			return false;
	} else {
		if (nb_admit_or_hold(skb, conn, stoppable, &pass) == NB_HOLD)
			return false;
		index = nb_streams_begin_beside(h2, &pass);
	}
	nb_streams_open(h2, index);
	return true;
}

__noinline int nb_http2_read_request(struct __sk_buff *skb, struct nb_http2 *h2,
				     struct nb_http2_input *input)
{
	return h2 && input ? nb_streams_read(h2, input, true, load, skb) : NB_HTTP2_LOST;
}

__noinline int nb_http2_read_response(struct __sk_buff *skb, struct nb_http2 *h2,
				      struct nb_http2_input *input)
{
	return h2 && input ? nb_streams_read(h2, input, false, load, skb) : NB_HTTP2_LOST;
}

__noinline int nb_http2_read_early(struct __sk_buff *skb, struct nb_http2 *h2,
				   struct nb_http2_input *input)
{
	struct nb_early *early = nb_early_get(skb, 0);

	return h2 && input && early ? nb_streams_read(h2, input, false, load_early, early->bytes) :
				      NB_HTTP2_LOST;
}

static long walk_request(__u32 round, struct walk *walk)
{
	struct nb_conn *conn = walk->conn;

	if (!conn->opening) {
		walk->step = nb_http2_read_request(walk->skb, &conn->http2, &walk->input);
		if (walk->step != NB_HTTP2_FRAME)
			return walk->step != NB_HTTP2_MORE;
		if (nb_streams_act(&conn->http2, true) != NB_HTTP2_OPENS)
			return 0;
	}
	conn->opening = false;
	if (nb_http2_open(walk->skb, conn))
		return 0;
	conn->opening = true;
	return 1;
}

static long walk_response(__u32 round, struct walk *walk)
{
	struct nb_http2 *h2 = &walk->conn->http2;

	walk->step = walk->is_early ? nb_http2_read_early(walk->skb, h2, &walk->input) :
				      nb_http2_read_response(walk->skb, h2, &walk->input);
	if (walk->step != NB_HTTP2_FRAME)
		return walk->step != NB_HTTP2_MORE;
	nb_streams_act(h2, false);
	return 0;
}

/*
 * Follows a segment from the next wanted byte on. What is left of a payload is then passed over in
 * sequence space, so that loss and reordering within it do no harm.
 */
static __always_inline int follow(struct __sk_buff *skb, struct nb_conn *conn,
				  const struct nb_segment *segment, bool inbound)
{
	struct nb_http2_side *side = inbound ? &conn->http2.response : &conn->http2.request;
	__u32 *wanted = inbound ? &conn->receive_wanted : &conn->send_wanted;
	__u32 from = segment->offset + *wanted - segment->seq;
	__u32 end = segment->offset + segment->end - segment->seq;
	struct walk walk = {
		.skb = skb,
		.conn = conn,
		.input = { .at = from, .end = NB_MAX(end, from) },
		.is_early = !segment->offset, /* a packet has headers before its payload */
		.step = NB_HTTP2_MORE,
	};

	bpf_loop(MAX_STEPS, inbound ? walk_response : walk_request, &walk, 0);
	NB_WRITE(*wanted, *wanted + walk.input.at - from + (side->piece_due ? 0 : side->skip));
	if (!side->piece_due)
		side->skip = 0;
	return walk.step;
}

__noinline int nb_http2_send(struct __sk_buff *skb, struct nb_conn *conn,
			     const struct nb_segment *segment)
{
	struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;

	if (!slot || !segment)
		return NB_PASS;
	if (!conn->has_sent && !conn->http2.request.past_preface)
		await_settings(conn, slot);
	if (slot->protocol != NB_UNFOLLOWED && !nb_seq_after(segment->seq, conn->send_wanted) &&
	    follow(skb, conn, segment, false) == NB_HTTP2_DONE)
		return NB_PASS;
	/* TCP will offer these bytes again, and the follower will go on from where it stands. */
	return conn->opening && conn->held ? NB_HOLD : NB_LOST;
}

static long try_lock(__u32 attempt, struct nb_conn **conn)
{
	return attempt == LOCK_TRIES - 1 || !NB_SWAP((*conn)->receiving, 1) ? 1 : 0;
}

/* The last try only ever ends the loop, so that its length tells whether the lock was won. */
__noinline int nb_http2_await_lock(struct nb_conn *conn)
{
	return conn && bpf_loop(LOCK_TRIES, try_lock, &conn, 0) < LOCK_TRIES;
}

/* Follows a segment, and then what had come ahead of it. False if the stream is lost. */
static __always_inline bool receive(struct __sk_buff *skb, struct nb_conn *conn,
				    const struct nb_segment *segment)
{
	const struct nb_early *early;
	struct nb_segment kept;
	bool followed;

	if (nb_seq_after(segment->seq, conn->receive_wanted)) {
		nb_early_keep(skb, conn, segment);
		return true;
	}
	if (follow(skb, conn, segment, true) != NB_HTTP2_DONE)
		return false;
	early = conn->has_early ? nb_early_get(skb, 0) : NULL;
	if (!early || nb_seq_after(early->seq, conn->receive_wanted))
		return true;
	kept = (struct nb_segment){ .seq = early->seq, .end = early->end };
	followed = follow(skb, conn, &kept, true) == NB_HTTP2_DONE;
	nb_early_drop(skb, conn);
	return followed;
}

__noinline int nb_http2_receive(struct __sk_buff *skb, struct nb_conn *conn,
				const struct nb_segment *segment)
{
	const struct nb_slot *slot = conn ? nb_conn_slot(conn) : NULL;
	bool may_answer, followed;

	if (!slot || !segment || !nb_seq_after(segment->end, NB_READ(conn->receive_wanted)))
		return NB_PASS;
	/* A segment that is left out, here or beyond a gap, is for egress to notice. */
	if (NB_SWAP(conn->receiving, 1) && !nb_http2_await_lock(conn))
		return NB_PASS;
	may_answer = NB_READ(conn->http2.under_way) || !conn->http2.has_answered;
	followed = slot->protocol != NB_UNFOLLOWED && receive(skb, conn, segment);
	if (may_answer)
		NB_WRITE(conn->http2.answered_to, conn->receive_wanted);
	NB_WRITE(conn->receiving, 0);
	if (conn->http2.has_answered)
		NB_LEARN(conn->reused, true);
	return followed ? NB_PASS : NB_LOST;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The streams of an HTTP/2 connection as calls, whether its bytes come from packets or from inside
 * TLS. A stream that finds no other under way puts its call on the connection's own slot; the
 * others each take one.
 */
#pragma once

#include "calls.h"
#include "streams.h"

/* All zero before nb_streams_start(). The two directions may run at the same time on two CPUs. */
struct nb_http2 {
	struct nb_http2_side request;
	struct nb_http2_side response;
	__u64 cookie;
	__u32 slot; /* the connection's */
	__u32 under_way; /* its entries in nb_streams */
	__u32 last_stream;
	__u32 first_unwelcome; /* after a GOAWAY, the first stream that will get no answer */
	__u32 answered_to; /* in clear text, the sequence number past the latest answer */
	bool has_answered; /* a piece has gone to the daemon, and none since has been lost */
	bool is_retiring; /* a graceful GOAWAY has announced that the server will close it */
	bool miscounted; /* a stream found no room, so it can never again be known to be idle */
};

struct nb_stream_key {
	__u64 cookie;
	__u32 stream;
	__u32 zero;
};

/* A deleted entry's memory is reused at once, so whoever takes the call also names the stream. */
union nb_stream_call {
	struct {
		__u32 stream;
		__u32 slot; /* 0 once it has begun to answer */
	};
	__u64 word;
};

struct nb_stream {
	union nb_stream_call call;
	__u32 connection; /* its slot */
	__u32 zero;
};

NB_SPARSE_MAP(nb_streams, BPF_MAP_TYPE_HASH, struct nb_stream_key, struct nb_stream, 1);

/* How streams end when no status ends them. */
struct nb_sweep {
	__u64 cookie;
	__u64 race_ns; /* a call younger than this has only lost a keep-alive race */
	__u32 connection;
	__u32 first; /* earlier streams stay */
	enum nb_reason reason; /* NB_FAIL_GAVE_UP is subject to cancel_grace */
};

/* multiplex.bpf.c */

/* Takes on the stream that was just opened. Its call has begun on this slot, unless that is 0. */
int nb_streams_open(struct nb_http2 *h2, __u32 index);
/* Begins the call of a stream that finds others under way. Returns its slot, or 0. */
int nb_streams_begin_beside(const struct nb_http2 *h2, struct nb_pass *pass);
/* These act on the latest frame, and give the enum nb_http2_step to go on with. */
int nb_streams_on_request(struct nb_http2 *h2);
int nb_streams_on_response(struct nb_http2 *h2);
/* Fills in the event for a piece of a header block, and returns the flags to submit it with. */
int nb_streams_on_piece(struct nb_http2 *h2, struct nb_stream_event *event, __u32 size);
/* Returns how many streams it ended. */
int nb_streams_sweep(const struct nb_sweep *sweep);
/* Ends the streams that are left, and tells the daemon that no more will come. */
int nb_streams_close(__u32 index, __u64 cookie, __u32 reason);
int nb_streams_uncount(struct nb_http2 *h2, __u32 count);

NB_INLINE void nb_streams_start(struct nb_http2 *h2, struct nb_slot *slot, __u32 index)
{
	h2->cookie = slot->cookie;
	h2->slot = index;
	if (!slot->flags)
		slot->flags = NB_SLOT_MULTIPLEXED;
}

/* Whether every stream so far has been answered, to the last byte. */
NB_INLINE bool nb_streams_idle(const struct nb_http2 *h2)
{
	return !NB_READ(h2->under_way) && !h2->miscounted && nb_http2_between_frames(&h2->response);
}

/* Also due when the daemon has set the slot's protocol to NB_UNFOLLOWED. */
NB_INLINE void nb_streams_lose(const struct nb_http2 *h2)
{
	struct nb_slot *slot = nb_slot_owned(h2->slot, h2->cookie);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit || !(slot->flags & NB_SLOT_MULTIPLEXED))
		return;
	nb_slot_speaks(slot, circuit, NB_UNFOLLOWED);
	NB_ADD(circuit->totals.unfollowed, 1);
	nb_call_end_as(slot, NB_IGNORE_UNFOLLOWED);
	nb_streams_close(h2->slot, h2->cookie, NB_IGNORE_UNFOLLOWED);
}

NB_INLINE void nb_streams_on_goaway(struct nb_http2 *h2)
{
	struct nb_sweep sweep = {
		.cookie = h2->cookie,
		.connection = h2->slot,
		.first = h2->response.stream + 1,
		.reason = nb_http2_reason_for_error(h2->response.error),
	};

	h2->is_retiring = sweep.reason == NB_IGNORE_RACE;
	(void)NB_SWAP(h2->first_unwelcome, sweep.first);
	if (NB_READ(h2->under_way) && NB_READ(h2->last_stream) >= sweep.first)
		nb_streams_uncount(h2, nb_streams_sweep(&sweep));
}

/* `room` is a constant, as the ring buffer demands. */
NB_INLINE enum nb_http2_step nb_streams_send_piece(struct nb_http2 *h2,
						   const struct nb_http2_input *input, __u32 room,
						   nb_http2_loader *load, void *source)
{
	struct nb_stream_event *event = bpf_ringbuf_reserve(&nb_events, sizeof(*event) + room, 0);
	__u64 last = input->piece - 1ULL;

	if (!event) {
		nb_count_fault(NB_FAULT_EVENT_LOST);
		return NB_HTTP2_LOST;
	}
	NB_OPAQUE(last);
	if (last < room && load(source, input->at - input->piece, event->block, last + 1)) {
		bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
		return NB_HTTP2_LOST;
	}
	bpf_ringbuf_submit(event, nb_streams_on_piece(h2, event, input->piece));
	return NB_HTTP2_MORE;
}

/*
 * Reads on, and passes header blocks to the daemon. Wrap it in a global function, and loop on that
 * while it gives NB_HTTP2_MORE. After NB_HTTP2_FRAME call nb_streams_act(); after NB_HTTP2_LOST,
 * nb_streams_lose().
 */
NB_INLINE enum nb_http2_step nb_streams_read(struct nb_http2 *h2, struct nb_http2_input *input,
					     bool from_client, nb_http2_loader *load, void *source)
{
	enum nb_http2_step step = nb_http2_step(from_client ? &h2->request : &h2->response, input,
						from_client, load, source);

	if (from_client || step != NB_HTTP2_PIECE)
		return step;
	/* Once the HPACK table is warm, most blocks are a byte for each header. */
	if (input->piece <= 24)
		return nb_streams_send_piece(h2, input, 24, load, source);
	if (input->piece <= 120)
		return nb_streams_send_piece(h2, input, 120, load, source);
	return nb_streams_send_piece(h2, input, NB_HTTP2_PIECE_MAX, load, source);
}

/* NB_HTTP2_MORE; or NB_HTTP2_OPENS, to have the stream admitted and nb_streams_open() called. */
NB_INLINE enum nb_http2_step nb_streams_act(struct nb_http2 *h2, bool from_client)
{
	if (from_client)
		return nb_streams_on_request(h2);
	if (h2->response.type != NB_H2_GOAWAY)
		return nb_streams_on_response(h2);
	nb_streams_on_goaway(h2);
	return NB_HTTP2_MORE;
}

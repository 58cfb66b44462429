/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the kernel tells the daemon of an HTTP/2 connection.
 *
 * The kernel sees that a stream is answered, and claims its call there and then, so that slots and
 * bulkheads are free at once. Only the daemon can read the answer, so the claimed call travels
 * with the header block, and the daemon counts it.
 */
#pragma once

#include "call.h"
#include "http2.h"

/* A caller that sends nothing for this long in the middle of a request has stalled. */
#define NB_STALL_NS (100 * NB_MS)

/* A stream's call waits only once its request has ended, and its age runs from the latest frame. */
NB_INLINE bool nb_stream_has_stalled(__u32 call, __u64 age_ns)
{
	return !(call & NB_CALL_WAITING) && age_ns >= NB_STALL_NS;
}

/* When a header block is to wake the daemon, which sets the alarm again after each wake-up. */
enum nb_streams_alarm { NB_ALARM_AT_ONCE, NB_ALARM_WHEN_CROWDED, NB_ALARM_RUNG };

enum nb_stream_news {
	NB_STREAM_PIECE = 1 << 0, /* `size` bytes of a header block follow */
	NB_STREAM_BLOCK_ENDS = 1 << 1,
	NB_STREAM_ENDS = 1 << 2,
	NB_STREAM_ALL_END = 1 << 3, /* the connection is closed, or no longer followed */
	NB_STREAM_RETIRING = 1 << 4, /* a graceful GOAWAY came before this piece */
};

/* Without NB_STREAM_PIECE the record stops short of `ending`. */
struct nb_stream_event {
	enum nb_event_type type;
	__u8 news; /* enum nb_stream_news */
	enum nb_reason reason; /* applies if the stream ends with no status */
	bool is_first; /* of its connection: a decoder that has missed a piece is of no use */
	__u32 size;
	__u32 slot; /* the connection's */
	__u32 stream; /* 0 for a block that answers no call, but still changes the decoder */
	__u64 cookie;
	struct nb_ending ending; /* where this block is the first answer to a call */
	__u8 block[];
};
NB_ASSERT_SIZE(struct nb_stream_event, 64);

NB_INLINE bool nb_stream_event_has_call(const struct nb_stream_event *event)
{
	return event->news & NB_STREAM_PIECE && event->ending.call & NB_CALL_BEGUN;
}

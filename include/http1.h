/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Follows both directions of an HTTP/1 connection (RFC 9112) far enough to pair each request with
 * its final status and to know where messages end. Input may be cut at any byte. It keeps none of
 * the text. When in doubt it answers NB_HTTP1_LOST, and must then not be called again.
 */
#pragma once

#include "http1_parts.h"

#define NB_HTTP1_DEPTH 32

/* All zero at the start. The two directions may be stepped at the same time on two CPUs. */
struct nb_http1 {
	struct nb_http1_side request;
	struct nb_http1_side response;
	__u32 requests;
	__u32 responses;
	/* A bit for each unanswered request, at its number modulo NB_HTTP1_DEPTH. */
	__u32 heads;
	__u32 connects;
	__u32 proxied;
	__u32 zero;
};

enum nb_http1_event {
	NB_HTTP1_MORE,
	NB_HTTP1_REQUEST, /* a request line was recognised */
	NB_HTTP1_RESPONSE, /* the head of a final response is complete */
	NB_HTTP1_TUNNEL, /* the same, and what follows is not HTTP/1 */
	NB_HTTP1_LOST,
};

NB_INLINE __u32 nb_http1_pending(const struct nb_http1 *http)
{
	return NB_READ(http->requests) - NB_READ(http->responses);
}

/* Whether the oldest unanswered request asks a forward proxy for another site. */
NB_INLINE bool nb_http1_is_proxied(const struct nb_http1 *http)
{
	return http->proxied >> (http->responses % NB_HTTP1_DEPTH) & 1;
}

NB_INLINE bool nb_http1_between_messages(const struct nb_http1_side *side)
{
	return side->state == NB_H1_START && !side->skip;
}

/* Sets out over a body. False if the head does not say where it ends. */
NB_INLINE bool nb_http1_start_body(struct nb_http1_side *side)
{
	if (side->flags & NB_H1_CHUNKED) {
		side->flags |= NB_H1_IN_BODY;
		nb_http1_expect(side, NB_H1_VALUE, NB_H1_CHUNK_SIZE);
		return true;
	}
	if ((side->flags & (NB_H1_HAS_LENGTH | NB_H1_HAS_CODING)) != NB_H1_HAS_LENGTH)
		return false;
	side->skip = side->length;
	return true;
}

NB_INLINE __u32 nb_http1_with_bit(__u32 bits, __u32 position, bool set)
{
	return (bits & ~(1U << position)) | (__u32)set << position;
}

NB_INLINE enum nb_http1_event nb_http1_queue_request(struct nb_http1 *http)
{
	__u32 flags = http->request.flags, position = http->requests % NB_HTTP1_DEPTH;

	/* Any number of ordinary requests may wait, since their bits are all alike. */
	if (nb_http1_pending(http) >= NB_HTTP1_DEPTH && (flags | http->heads | http->proxied))
		return NB_HTTP1_LOST;
	http->heads = nb_http1_with_bit(http->heads, position, flags & NB_H1_IS_HEAD);
	http->connects = nb_http1_with_bit(http->connects, position, flags & NB_H1_IS_CONNECT);
	http->proxied = nb_http1_with_bit(http->proxied, position, flags & NB_H1_IS_PROXIED);
	NB_WRITE(http->requests, http->requests + 1);
	http->request.state = NB_H1_LINE_REST;
	return NB_HTTP1_REQUEST;
}

/* Some programs put a line break after a body. */
NB_INLINE bool nb_http1_pass_break(struct nb_window *window)
{
	bool is_break = nb_http1_ends_line(nb_window_peek(window));

	window->at += is_break;
	return is_break;
}

/*
 * The two step functions read some of a window that is not yet exhausted. Each call consumes a
 * byte or changes state, so a loop over them ends.
 */
NB_VERIFIED_ONCE int nb_http1_step_request(struct nb_http1 *http, struct nb_window *window)
{
	if (!http || !window)
		return NB_HTTP1_LOST;

	struct nb_http1_side *side = &http->request;
	enum nb_http1_event event = NB_HTTP1_MORE;

	if (side->state == NB_H1_START) {
		if (nb_http1_pass_break(window))
			return NB_HTTP1_MORE;
		side->flags = 0;
		nb_http1_expect(
			side, (__u8)(nb_window_peek(window) - 'A') < 26 ? NB_H1_METHOD : NB_H1_LOST,
			0);
	}
	if (side->state == NB_H1_METHOD)
		nb_http1_read_method(side, window);
	if (nb_http1_ready(side, window, NB_H1_TARGET_START)) {
		__u8 c = nb_window_peek(window);

		if (c != '/' && c != '*')
			side->flags |= NB_H1_IS_PROXIED;
		side->state = c > ' ' ? NB_H1_TARGET : NB_H1_LOST;
	}
	if (nb_http1_ready(side, window, NB_H1_TARGET))
		nb_http1_read_target(side, window);
	if (side->token == NB_H1_VERSION && nb_http1_ready(side, window, NB_H1_TOKEN)) {
		nb_http1_read_version(side, window);
		if (side->state == NB_H1_VALUE)
			event = nb_http1_queue_request(http);
	}
	if (nb_http1_read_rest(side, window) && !nb_http1_start_body(side) &&
	    side->flags & NB_H1_HAS_CODING)
		return NB_HTTP1_LOST;
	/*
	 * What follows a request line in the same step leaves the byte that
	 * it lost us at unread.
	 */
	return side->state == NB_H1_LOST && event == NB_HTTP1_MORE ? NB_HTTP1_LOST : event;
}

NB_INLINE enum nb_http1_event nb_http1_end_response_head(struct nb_http1 *http)
{
	struct nb_http1_side *side = &http->response;
	__u32 bit = 1U << (http->responses % NB_HTTP1_DEPTH), status = side->status;

	if (status < 200 && status != 101)
		return NB_HTTP1_MORE;
	NB_WRITE(http->responses, http->responses + 1);
	if (status == 101 || (http->connects & bit && status < 300))
		return NB_HTTP1_TUNNEL;
	if (!(http->heads & bit) && status != 204 && status != 304 && !nb_http1_start_body(side))
		side->skip = ~0ULL; /* the body ends with the connection */
	return NB_HTTP1_RESPONSE;
}

NB_VERIFIED_ONCE int nb_http1_step_response(struct nb_http1 *http, struct nb_window *window)
{
	if (!http || !window)
		return NB_HTTP1_LOST;

	struct nb_http1_side *side = &http->response;

	if (side->state == NB_H1_START) {
		if (nb_http1_pass_break(window))
			return NB_HTTP1_MORE;
		side->flags = 0;
		side->status = 0;
		side->retry_after_s = 0;
		if (!nb_http1_pending(http))
			return NB_HTTP1_LOST;
		nb_http1_expect(side, NB_H1_TOKEN, NB_H1_VERSION);
	}
	if (side->token == NB_H1_VERSION) {
		if (side->state == NB_H1_TOKEN)
			nb_http1_read_version(side, window);
		if (nb_http1_ready(side, window, NB_H1_VALUE))
			nb_http1_read_status(side, window);
	}
	if (nb_http1_read_rest(side, window))
		return nb_http1_end_response_head(http);
	return side->state == NB_H1_LOST ? NB_HTTP1_LOST : NB_HTTP1_MORE;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Follows both directions of an HTTP/1 connection (RFC 9112) far enough to pair each request with
 * its final status and to know where messages end. Input may be cut at any byte. It keeps none of
 * the text. When in doubt it answers NB_HTTP1_LOST, and must then not be called again.
 */
#pragma once

#include "window.h"

enum NB_BYTE nb_http1_state {
	NB_H1_START, /* between messages */
	NB_H1_METHOD,
	NB_H1_TARGET_START,
	NB_H1_TARGET,
	NB_H1_TOKEN, /* part of the way through `token` */
	NB_H1_VALUE, /* in what follows `token` */
	NB_H1_LINE, /* at the start of a header or trailer line */
	NB_H1_LINE_REST,
	NB_H1_CHUNK_REST, /* past the size of a chunk */
	NB_H1_CHUNK_END, /* past its data */
	NB_H1_LOST,
};

enum NB_BYTE nb_http1_token {
	NB_H1_VERSION,
	NB_H1_LENGTH,
	NB_H1_CODING,
	NB_H1_RETRY_AFTER,
	NB_H1_CHUNK_SIZE, /* a value with no token before it */
};

enum nb_http1_flags {
	NB_H1_HAS_LENGTH = 1 << 0,
	NB_H1_HAS_CODING = 1 << 1,
	NB_H1_CHUNKED = 1 << 2,
	NB_H1_IN_BODY = 1 << 3, /* in the chunks or the trailers */
	NB_H1_IS_HEAD = 1 << 4,
	NB_H1_IS_CONNECT = 1 << 5,
	NB_H1_IS_PROXIED = 1 << 6,
	NB_H1_AFTER_CR = 1 << 7, /* at the start of a line */
};

struct nb_http1_side {
	__u64 skip; /* body bytes that the caller must pass over, and clear, before the next step */
	__u64 value; /* what is being read */
	__u64 length;
	enum nb_http1_state state;
	enum nb_http1_token token;
	__u8 count; /* bytes of the token or value so far */
	__u8 flags;
	__u16 status; /* of the latest response, from its status line on */
	__u16 retry_after_s;
};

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

#define NB_H1_LOWER_CASE NB_EACH_BYTE(0x20)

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

NB_INLINE void nb_http1_expect(struct nb_http1_side *side, enum nb_http1_state state,
			       enum nb_http1_token token)
{
	side->state = state;
	side->token = token;
	side->count = 0;
	side->value = 0;
}

NB_VERIFIED_ONCE int nb_http1_read_method(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;

	__u32 count = NB_MIN(nb_window_left(window), 8);
	__u64 word = nb_window_peek(window);

	for (__u32 i = 0; i < count; i++, word >>= 8) {
		__u8 c = word;

		window->at++;
		if (c == ' ' && side->count) {
			if (side->value == NB_WORD("DAEH\0\0\0\0"))
				side->flags = NB_H1_IS_HEAD;
			if (side->value == NB_WORD("TCENNOC\0"))
				side->flags = NB_H1_IS_CONNECT;
			side->state = NB_H1_TARGET_START;
			break;
		}
		if (((c < 'A' || c > '_') && c != '-') || ++side->count > 24) {
			nb_http1_expect(side, NB_H1_LOST, 0);
			break;
		}
		side->value = side->value << 8 | c;
	}
	return 0;
}

NB_VERIFIED_ONCE int nb_http1_read_target(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;

	__u64 at = window->at, len = window->len, marks = 0;

	for (int i = 0; i < NB_WINDOW_SIZE / 8 && at < len; i++, at += 8) {
		marks = nb_word_below(nb_window_word(window, at), ' ' + 1);
		if (marks)
			break;
	}
	at += nb_word_first(marks);
	if (!marks || at >= len) {
		window->at = len;
		return 0;
	}
	window->at = at + 1;
	nb_http1_expect(side, (__u8)nb_window_word(window, at) == ' ' ? NB_H1_TOKEN : NB_H1_LOST,
			NB_H1_VERSION);
	return 0;
}

/* Eight bytes of a token, from `offset` rounded down, and its length. */
NB_INLINE __u64 nb_http1_spelling(enum nb_http1_token token, __u32 offset, __u32 *length)
{
	if (token == NB_H1_VERSION) {
		*length = 7;
		return NB_WORD("HTTP/1.\0");
	}
	if (token == NB_H1_LENGTH) {
		*length = 15;
		return offset < 8 ? NB_WORD("content-") : NB_WORD("length:\0");
	}
	if (token == NB_H1_RETRY_AFTER) {
		*length = 12;
		return offset < 8 ? NB_WORD("retry-af") : NB_WORD("ter:\0\0\0\0");
	}
	*length = 18;
	if (offset < 16)
		return offset < 8 ? NB_WORD("transfer") : NB_WORD("-encodin");
	return NB_WORD("g:\0\0\0\0\0\0");
}

NB_VERIFIED_ONCE int nb_http1_read_token(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;

	__u32 length, done = side->count;
	__u64 wanted = nb_http1_spelling(side->token, done, &length) >> (done % 8 * 8);
	__u32 count = NB_MIN(NB_MIN(8 - done % 8, length - done), nb_window_left(window));
	bool is_version = side->token == NB_H1_VERSION;
	__u64 word = nb_window_peek(window) | (is_version ? 0 : NB_H1_LOWER_CASE);

	if (nb_word_head(word ^ wanted, count)) {
		side->state = is_version ? NB_H1_LOST : NB_H1_LINE_REST;
		return 0;
	}
	window->at += count;
	side->count += count;
	if (side->count == length)
		nb_http1_expect(side, NB_H1_VALUE, side->token);
	return 0;
}

/* What follows "HTTP/1." in a response: "1 200 ". */
NB_VERIFIED_ONCE int nb_http1_read_status(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;

	__u32 count = NB_MIN(6U - side->count, nb_window_left(window));

	side->value |= nb_word_head(nb_window_peek(window), count) << (side->count * 8 & 63);
	side->count += count;
	window->at += count;
	if (side->count < 6)
		return 0;
	window->at--; /* the blank after the status may be the end of the line */

	__u64 digits = side->value ^ NB_WORD("0 000\0\0\0");
	__u8 hundreds = digits >> 16, tens = digits >> 24, units = digits >> 32;

	if ((__u16)digits > 9 || !hundreds || hundreds > 9 || tens > 9 || units > 9 ||
	    side->value >> 40 > ' ') {
		side->state = NB_H1_LOST;
		return 0;
	}
	side->status = hundreds * 100 + tens * 10 + units;
	side->state = NB_H1_LINE_REST;
	return 0;
}

/* `c` is the first byte that is no part of the value. */
NB_VERIFIED_ONCE int nb_http1_end_value(struct nb_http1_side *side, __u32 c)
{
	if (!side)
		return 0;

	bool ends_line = c == '\r' || c == '\n';
	bool is_number = side->count && (ends_line || c == ' ' || c == '\t');

	side->state = NB_H1_LINE_REST;
	if (side->token == NB_H1_LENGTH) {
		if (!is_number || (side->flags & NB_H1_HAS_LENGTH && side->length != side->value))
			side->state = NB_H1_LOST;
		side->flags |= NB_H1_HAS_LENGTH;
		side->length = side->value;
	} else if (side->token == NB_H1_CHUNK_SIZE) {
		side->state = is_number || (side->count && c == ';') ? NB_H1_CHUNK_REST :
								       NB_H1_LOST;
	} else if (side->token == NB_H1_CODING) {
		side->flags = (side->flags & ~NB_H1_CHUNKED) | NB_H1_HAS_CODING;
		if (side->value == NB_WORD("deknuhc\0"))
			side->flags |= NB_H1_CHUNKED;
	} else if (is_number) {
		side->retry_after_s = NB_MIN(side->value, 0xffff);
	}
	return 0;
}

/* Takes one byte into the value, or refuses it. */
NB_VERIFIED_ONCE int nb_http1_extend_value(struct nb_http1_side *side, __u32 c)
{
	if (!side)
		return false;

	bool is_blank = c == ' ' || c == '\t';
	bool is_hex = side->token == NB_H1_CHUNK_SIZE;
	__u32 digit = c - '0';

	if (side->token == NB_H1_CODING) {
		/* Only the last coding of the list matters. */
		if (c == '\r' || c == '\n')
			return false;
		if (!is_blank)
			side->value = c == ',' ? 0 : side->value << 8 | c | 0x20;
		return true;
	}
	if (digit > 9) {
		digit = (c | 0x20) - 'a';
		if (!is_hex || digit > 5)
			return is_blank && !side->count && !is_hex;
		digit += 10;
	}
	if (side->value >> 58)
		return false;
	side->value = side->value * (is_hex ? 16 : 10) + digit;
	side->count = 1;
	return true;
}

NB_VERIFIED_ONCE int nb_http1_read_value(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;

	__u32 count = NB_MIN(nb_window_left(window), 8);
	__u64 word = nb_window_peek(window);

	for (__u32 i = 0; i < count; i++, word >>= 8, window->at++)
		if (!nb_http1_extend_value(side, (__u8)word))
			return nb_http1_end_value(side, (__u8)word);
	return 0;
}

NB_INLINE bool nb_http1_line_may_matter(__u64 word)
{
	__u64 lower = word | NB_H1_LOWER_CASE;

	return (__u8)word <= '\r' || lower == NB_WORD("content-") || lower == NB_WORD("transfer") ||
	       lower == NB_WORD("retry-af");
}

/*
 * Passes the end of this line and, if `greedy`, every following line that cannot matter. Most of
 * a message's bytes go through this loop alone. True if it stopped at the start of a line.
 */
NB_VERIFIED_ONCE int nb_http1_pass_lines(struct nb_window *window, bool greedy)
{
	if (!window)
		return false;

	/* The position goes through memory, or the verifier follows every sum that it could be. */
	for (int i = 0; i < NB_WINDOW_SIZE / 8 + 4; i++) {
		__u32 at = NB_READ(window->at), len = NB_READ(window->len);
		__u64 marks = nb_word_below(nb_window_word(window, at) ^ NB_EACH_BYTE('\n'), 1);

		at += marks ? nb_word_first(marks) + 1 : 8;
		window->at = at;
		if (at >= len) {
			window->at = len;
			return marks && at == len;
		}
		if (marks && (!greedy || at + 8 > len ||
			      nb_http1_line_may_matter(nb_window_word(window, at))))
			return true;
	}
	return false;
}

/* Looks at the start of a line. True if it is the empty one that ends a head. */
NB_VERIFIED_ONCE int nb_http1_start_line(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return false;

	__u64 word = nb_window_peek(window);
	__u8 letter = word | 0x20;

	if (side->flags & NB_H1_AFTER_CR) {
		side->flags &= ~NB_H1_AFTER_CR;
		letter = 0;
	} else if ((__u8)word == '\r') {
		word >>= 8;
		if (++window->at == window->len) {
			side->flags |= NB_H1_AFTER_CR;
			return false;
		}
		letter = 0;
	}
	if ((__u8)word == '\n') {
		window->at++;
		side->state = NB_H1_START;
		return !(side->flags & NB_H1_IN_BODY);
	}
	if (side->flags & NB_H1_IN_BODY)
		letter = 0;
	if (!letter && !(side->flags & NB_H1_IN_BODY))
		side->state = NB_H1_LOST; /* a CR that ends nothing */
	else if (letter == 'c')
		nb_http1_expect(side, NB_H1_TOKEN, NB_H1_LENGTH);
	else if (letter == 't')
		nb_http1_expect(side, NB_H1_TOKEN, NB_H1_CODING);
	else if (letter == 'r')
		nb_http1_expect(side, NB_H1_TOKEN, NB_H1_RETRY_AFTER);
	else
		side->state = NB_H1_LINE_REST;
	return false;
}

NB_INLINE bool nb_http1_ready(const struct nb_http1_side *side, const struct nb_window *window,
			      enum nb_http1_state state)
{
	return side->state == state && window->at < window->len;
}

NB_VERIFIED_ONCE int nb_http1_read_chunk(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;
	if (nb_http1_ready(side, window, NB_H1_CHUNK_END)) {
		__u8 c = nb_window_peek(window);

		window->at++;
		if (c != '\r')
			nb_http1_expect(side, c == '\n' ? NB_H1_VALUE : NB_H1_LOST,
					NB_H1_CHUNK_SIZE);
	} else if (nb_http1_ready(side, window, NB_H1_CHUNK_REST) &&
		   nb_http1_pass_lines(window, false)) {
		side->skip = side->value;
		side->state = side->value ? NB_H1_CHUNK_END : NB_H1_LINE;
	}
	return 0;
}

/* What requests and responses share after their first line. True when a head has just ended. */
NB_INLINE bool nb_http1_read_rest(struct nb_http1_side *side, struct nb_window *window)
{
	if (nb_http1_ready(side, window, NB_H1_TOKEN) && side->token != NB_H1_VERSION)
		nb_http1_read_token(side, window);
	if (nb_http1_ready(side, window, NB_H1_VALUE) && side->token != NB_H1_VERSION)
		nb_http1_read_value(side, window);
	if (side->state >= NB_H1_CHUNK_REST)
		return nb_http1_read_chunk(side, window);
	if (nb_http1_ready(side, window, NB_H1_LINE_REST) && nb_http1_pass_lines(window, true))
		side->state = NB_H1_LINE;
	return nb_http1_ready(side, window, NB_H1_LINE) && nb_http1_start_line(side, window);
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
	__u8 c = nb_window_peek(window);
	bool is_break = c == '\r' || c == '\n';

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

	if (side->state == NB_H1_START) {
		if (nb_http1_pass_break(window))
			return NB_HTTP1_MORE;
		side->flags = 0;
		nb_http1_expect(side, NB_H1_METHOD, 0);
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
		nb_http1_read_token(side, window);
		if (side->state == NB_H1_VALUE)
			return nb_http1_queue_request(http);
	}
	if (nb_http1_read_rest(side, window) && !nb_http1_start_body(side) &&
	    side->flags & NB_H1_HAS_CODING)
		return NB_HTTP1_LOST;
	return side->state == NB_H1_LOST ? NB_HTTP1_LOST : NB_HTTP1_MORE;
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
			nb_http1_read_token(side, window);
		if (nb_http1_ready(side, window, NB_H1_VALUE))
			nb_http1_read_status(side, window);
	}
	if (nb_http1_read_rest(side, window))
		return nb_http1_end_response_head(http);
	return side->state == NB_H1_LOST ? NB_HTTP1_LOST : NB_HTTP1_MORE;
}

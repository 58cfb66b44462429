/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Reads the parts of an HTTP/1 message: each function takes up one where the last window left off.
 *
 * Those that every message needs are inline. With the mitigations of some CPUs each return is a
 * mispredicted branch, which costs more than any of them does.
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

#define NB_H1_LOWER_CASE NB_EACH_BYTE(0x20)
#define NB_H1_LONGEST_METHOD 24

NB_INLINE void nb_http1_expect(struct nb_http1_side *side, enum nb_http1_state state,
			       enum nb_http1_token token)
{
	side->state = state;
	side->token = token;
	side->count = 0;
	side->value = 0;
}

NB_INLINE bool nb_http1_ready(const struct nb_http1_side *side, const struct nb_window *window,
			      enum nb_http1_state state)
{
	return side->state == state && window->at < window->len;
}

/* This only sifts: it is the version at the end of the line that proves a request. */
NB_INLINE void nb_http1_read_method(struct nb_http1_side *side, struct nb_window *window)
{
	__u64 word = nb_window_peek(window), marks = nb_word_below(word, ' ' + 1);
	__u32 left = nb_window_left(window), length = marks ? nb_word_first(marks) : 8;
	__u32 count = NB_MIN(length, left);
	__u64 letters = count ? nb_word_head(word, count) : 0;

	if (side->count < 8)
		side->value |= letters << side->count * 8;
	side->count += count;
	window->at += count;
	/* Lower case has both of bits 5 and 6. */
	if ((letters | (letters << 1 & letters << 2)) & NB_EACH_BYTE(0x80) ||
	    side->count > NB_H1_LONGEST_METHOD) {
		nb_http1_expect(side, NB_H1_LOST, 0);
		return;
	}
	if (!marks || length >= left)
		return;
	window->at++;
	if (side->value == NB_WORD("HEAD\0\0\0\0"))
		side->flags = NB_H1_IS_HEAD;
	if (side->value == NB_WORD("CONNECT\0"))
		side->flags = NB_H1_IS_CONNECT;
	nb_http1_expect(side, (__u8)(word >> length * 8) == ' ' ? NB_H1_TARGET_START : NB_H1_LOST,
			0);
}

/* Loops keep the position in memory, or the verifier follows every sum that it could be. */
NB_INLINE void nb_http1_read_target(struct nb_http1_side *side, struct nb_window *window)
{
	__u64 word = 0, marks = 0;
	__u32 at = 0;

	for (int i = 0; i < NB_WINDOW_SIZE / 16 && !marks; i++) {
		at = NB_READ(window->at);
		if (at >= NB_READ(window->len))
			break;
		word = nb_window_word(window, at);
		marks = nb_word_below(word, ' ' + 1);
		window->at = at + (marks ? nb_word_first(marks) + 1 : 8);
	}
	if (window->at > window->len)
		window->at = window->len;
	else if (marks)
		side->state = (__u8)(word >> nb_word_first(marks) * 8) == ' ' ? NB_H1_TOKEN :
										NB_H1_LOST;
}

/* Compares as much of a token as the window and one word of its `spelling` hold. */
NB_INLINE void nb_http1_match(struct nb_http1_side *side, struct nb_window *window, __u64 spelling,
			      __u32 length, bool is_name)
{
	__u32 done = side->count;
	__u32 count = NB_MIN(NB_MIN(8 - done % 8, length - done), nb_window_left(window));
	__u64 word = nb_window_peek(window) | (is_name ? NB_H1_LOWER_CASE : 0);

	if (nb_word_head(word ^ spelling >> done % 8 * 8, count)) {
		side->state = is_name ? NB_H1_LINE_REST : NB_H1_LOST;
		return;
	}
	window->at += count;
	side->count += count;
	if (done + count == length)
		nb_http1_expect(side, NB_H1_VALUE, side->token);
}

NB_INLINE void nb_http1_read_version(struct nb_http1_side *side, struct nb_window *window)
{
	nb_http1_match(side, window, NB_WORD("HTTP/1.\0"), 7, false);
}

NB_INLINE void nb_http1_read_length_name(struct nb_http1_side *side, struct nb_window *window)
{
	if (side->count < 8)
		nb_http1_match(side, window, NB_WORD("content-"), 15, true);
	if (nb_http1_ready(side, window, NB_H1_TOKEN) && side->count >= 8)
		nb_http1_match(side, window, NB_WORD("length:\0"), 15, true);
}

/* What follows "HTTP/1." in a response: "1 200 ". */
NB_INLINE void nb_http1_read_status(struct nb_http1_side *side, struct nb_window *window)
{
	__u32 count = NB_MIN(6U - side->count, nb_window_left(window));

	side->value |= nb_word_head(nb_window_peek(window), count) << (side->count * 8 & 63);
	side->count += count;
	window->at += count;
	if (side->count < 6)
		return;
	window->at--; /* the blank after the status may be the end of the line */

	__u64 digits = side->value ^ NB_WORD("0 000\0\0\0");
	__u8 hundreds = digits >> 16, tens = digits >> 24, units = digits >> 32;

	if ((__u16)digits > 9 || !hundreds || hundreds > 9 || tens > 9 || units > 9 ||
	    side->value >> 40 > ' ') {
		side->state = NB_H1_LOST;
		return;
	}
	side->status = hundreds * 100 + tens * 10 + units;
	side->state = NB_H1_LINE_REST;
}

NB_INLINE bool nb_http1_is_blank(__u8 c)
{
	return c == ' ' || c == '\t';
}

NB_INLINE bool nb_http1_ends_line(__u8 c)
{
	return c == '\r' || c == '\n';
}

/* Returns the byte that ends the number, or -1 if there is more to read. */
NB_INLINE int nb_http1_read_number(struct nb_http1_side *side, struct nb_window *window, __u32 base)
{
	for (int i = 0; i < 6 && NB_READ(window->at) < NB_READ(window->len); i++) {
		__u8 c = nb_window_peek(window);
		__u32 digit = c - '0';

		if (base == 16 && digit > 9)
			digit = (__u8)((c | 0x20) - 'a') + 10;
		if (digit < base && !(NB_READ(side->value) >> 58)) {
			side->value = side->value * base + digit;
			side->count = 1;
		} else if (NB_READ(side->count) || !nb_http1_is_blank(c)) {
			return c;
		}
		window->at++;
	}
	return -1;
}

NB_INLINE bool nb_http1_is_number(const struct nb_http1_side *side, __u8 end)
{
	return side->count && (nb_http1_ends_line(end) || nb_http1_is_blank(end));
}

NB_INLINE void nb_http1_read_length(struct nb_http1_side *side, struct nb_window *window)
{
	int end = nb_http1_read_number(side, window, 10);
	bool contradicts = side->flags & NB_H1_HAS_LENGTH && side->length != side->value;

	if (end < 0)
		return;
	side->state = nb_http1_is_number(side, end) && !contradicts ? NB_H1_LINE_REST : NB_H1_LOST;
	side->flags |= NB_H1_HAS_LENGTH;
	side->length = side->value;
}

/* Only the last coding of the list matters. */
NB_INLINE void nb_http1_read_coding(struct nb_http1_side *side, struct nb_window *window)
{
	for (int i = 0; i < 9 && NB_READ(window->at) < NB_READ(window->len); i++) {
		__u8 c = nb_window_peek(window);

		if (nb_http1_ends_line(c)) {
			side->flags = (side->flags & ~NB_H1_CHUNKED) | NB_H1_HAS_CODING;
			if (side->value == NB_WORD("deknuhc\0"))
				side->flags |= NB_H1_CHUNKED;
			side->state = NB_H1_LINE_REST;
			return;
		}
		if (!nb_http1_is_blank(c))
			side->value = c == ',' ? 0 : side->value << 8 | c | 0x20;
		window->at++;
	}
}

/* Transfer-Encoding, Retry-After or the size of a chunk. */
NB_VERIFIED_ONCE int nb_http1_read_other(struct nb_http1_side *side, struct nb_window *window)
{
	if (!side || !window)
		return 0;

	bool is_coding = side->token == NB_H1_CODING, is_size = side->token == NB_H1_CHUNK_SIZE;
	int end;

	if (side->state == NB_H1_TOKEN) {
		__u64 spelling = side->count < 8 ? NB_WORD("retry-af") : NB_WORD("ter:\0\0\0\0");

		if (is_coding)
			spelling = side->count < 8 ? NB_WORD("transfer") : NB_WORD("-encodin");
		if (side->count >= 16)
			spelling = NB_WORD("g:\0\0\0\0\0\0");
		nb_http1_match(side, window, spelling, is_coding ? 18 : 12, true);
		return 0;
	}
	if (is_coding) {
		nb_http1_read_coding(side, window);
		return 0;
	}
	end = nb_http1_read_number(side, window, is_size ? 16 : 10);
	if (end < 0)
		return 0;
	if (is_size) {
		side->state = nb_http1_is_number(side, end == ';' ? ' ' : end) ? NB_H1_CHUNK_REST :
										 NB_H1_LOST;
		return 0;
	}
	if (nb_http1_is_number(side, end))
		side->retry_after_s = NB_MIN(side->value, 0xffff);
	side->state = NB_H1_LINE_REST;
	return 0;
}

/* By the first eight bytes of a line at `at`, and for one crowded family of names the ninth. */
NB_INLINE bool nb_http1_line_may_matter(const struct nb_window *window, __u32 at)
{
	__u64 word = nb_window_word(window, at), lower = word | NB_H1_LOWER_CASE;

	if (lower == NB_WORD("content-"))
		return (__u8)(nb_window_word(window, at + 8) | 0x20) == 'l';
	return (__u8)word <= '\r' || lower == NB_WORD("transfer") || lower == NB_WORD("retry-af");
}

/*
 * Passes the end of this line and, among headers, every following line that cannot matter. Most of
 * a message's bytes go through this loop alone. True if it stopped at the start of a line.
 */
NB_INLINE bool nb_http1_pass_lines(const struct nb_http1_side *side, struct nb_window *window)
{
	for (int i = 0; i < NB_WINDOW_SIZE / 16 + 6; i++) {
		__u32 at = NB_READ(window->at), len = NB_READ(window->len);
		__u64 marks = nb_word_below(nb_window_word(window, at) ^ NB_EACH_BYTE('\n'), 1);

		if (!marks) {
			at += 8;
			marks = nb_word_below(nb_window_word(window, at) ^ NB_EACH_BYTE('\n'), 1);
		}
		at += marks ? nb_word_first(marks) + 1 : 8;
		if (at >= len) {
			window->at = len;
			return marks && at == len;
		}
		window->at = at;
		if (marks && (at + 9 > len || nb_http1_line_may_matter(window, at) ||
			      NB_READ(side->state) == NB_H1_CHUNK_REST))
			return true;
	}
	return false;
}

/* Looks at the start of a line. True if it is the empty one that ends a head. */
NB_INLINE bool nb_http1_start_line(struct nb_http1_side *side, struct nb_window *window)
{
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

/* What requests and responses share after their first line. True when a head has just ended. */
NB_INLINE bool nb_http1_read_rest(struct nb_http1_side *side, struct nb_window *window)
{
	if (side->token == NB_H1_LENGTH) {
		if (nb_http1_ready(side, window, NB_H1_TOKEN))
			nb_http1_read_length_name(side, window);
		if (nb_http1_ready(side, window, NB_H1_VALUE))
			nb_http1_read_length(side, window);
	} else if (side->token != NB_H1_VERSION &&
		   (side->state == NB_H1_TOKEN || side->state == NB_H1_VALUE)) {
		nb_http1_read_other(side, window);
	} else if (side->state == NB_H1_CHUNK_END) {
		__u8 c = nb_window_peek(window);

		window->at++;
		if (c != '\r')
			nb_http1_expect(side, c == '\n' ? NB_H1_VALUE : NB_H1_LOST,
					NB_H1_CHUNK_SIZE);
	}
	if ((side->state == NB_H1_LINE_REST || side->state == NB_H1_CHUNK_REST) &&
	    window->at < window->len && nb_http1_pass_lines(side, window)) {
		side->skip = NB_READ(side->state) == NB_H1_CHUNK_REST ? side->value : 0;
		side->state = side->skip ? NB_H1_CHUNK_END : NB_H1_LINE;
	}
	return nb_http1_ready(side, window, NB_H1_LINE) && nb_http1_start_line(side, window);
}

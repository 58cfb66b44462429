/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Follows the frames of one direction of an HTTP/2 connection (RFC 9113). Input may be cut at any
 * byte. It reads frame headers and the few fixed fields after them, points out the server's header
 * blocks, and passes over all else unread. After NB_HTTP2_LOST it must not be called again.
 */
#pragma once

#include "reasons.h"
#include "window.h"

enum NB_BYTE nb_http2_type {
	NB_H2_DATA,
	NB_H2_HEADERS,
	NB_H2_PRIORITY,
	NB_H2_RST_STREAM,
	NB_H2_SETTINGS,
	NB_H2_PUSH_PROMISE,
	NB_H2_PING,
	NB_H2_GOAWAY,
	NB_H2_WINDOW_UPDATE,
	NB_H2_CONTINUATION,
};

enum nb_http2_flags {
	NB_H2_END_STREAM = 0x01,
	NB_H2_END_HEADERS = 0x04,
	NB_H2_PADDED = 0x08,
	NB_H2_HAS_PRIORITY = 0x20,
};

enum nb_http2_error {
	NB_H2_NO_ERROR = 0x0,
	NB_H2_INTERNAL_ERROR = 0x2,
	NB_H2_REFUSED_STREAM = 0x7,
	NB_H2_CANCEL = 0x8,
	NB_H2_ENHANCE_YOUR_CALM = 0xb,
	NB_H2_HTTP_1_1_REQUIRED = 0xd,
};

#define NB_H2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define NB_H2_PREFACE_SIZE 24
#define NB_H2_HEAD_SIZE 9
#define NB_H2_STREAM_MASK 0x7fffffffU
/* A header block is pointed out in pieces of at most this size. */
#define NB_HTTP2_PIECE_MAX 504

/* All zero at the start. */
struct nb_http2_side {
	__u8 head[NB_H2_PREFACE_SIZE];
	__u32 block; /* bytes of a header block that come next */
	__u32 skip; /* bytes to pass over after those */

	/* The latest frame. A CONTINUATION leaves these as its HEADERS or PUSH_PROMISE set them. */
	__u32 stream; /* for GOAWAY, the last stream that may be answered */
	__u32 error;
	enum nb_http2_type type;
	__u8 flags;

	__u8 have; /* bytes in `head` */
	__u8 fields; /* how many belong there after the frame header */
	bool past_preface;
	bool past_settings;
	bool continues; /* only a CONTINUATION may follow */
	bool piece_due; /* even an empty one, which may end its block */
};

/* Bytes `at` to `end` of whatever the loader reads. */
struct nb_http2_input {
	__u32 at;
	__u32 end;
	__u32 piece; /* after NB_HTTP2_PIECE: its size. It ends at `at` */
};

/* Zero on success. It is inlined, so BPF needs no indirect call. */
typedef long nb_http2_loader(void *source, __u32 offset, void *to, __u32 size);

enum nb_http2_step {
	NB_HTTP2_DONE, /* the input is used up */
	NB_HTTP2_MORE,
	NB_HTTP2_FRAME, /* one other than a CONTINUATION has begun */
	NB_HTTP2_PIECE,
	NB_HTTP2_LOST,
	NB_HTTP2_OPENS, /* only from nb_streams_act(): the client opens a stream */
};

NB_INLINE __u32 nb_http2_be32(const __u8 *bytes)
{
	return (__u32)bytes[0] << 24 | (__u32)bytes[1] << 16 | (__u32)bytes[2] << 8 | bytes[3];
}

NB_INLINE bool nb_http2_between_frames(const struct nb_http2_side *side)
{
	return !(NB_READ(side->skip) | NB_READ(side->block) | side->have | side->continues);
}

/* After NB_HTTP2_PIECE. */
NB_INLINE bool nb_http2_block_is_whole(const struct nb_http2_side *side)
{
	return !side->block && !side->continues;
}

/* What it means when the server drops an unanswered stream, by RST_STREAM or GOAWAY. */
NB_INLINE enum nb_reason nb_http2_reason_for_error(__u32 error)
{
	switch (error) {
	case NB_H2_NO_ERROR:
	case NB_H2_REFUSED_STREAM:
	case NB_H2_ENHANCE_YOUR_CALM:
	case NB_H2_HTTP_1_1_REQUIRED:
		return NB_IGNORE_RACE; /* the client is told to ask again, later or elsewhere */
	case NB_H2_CANCEL:
		return NB_FAIL_GAVE_UP; /* as gRPC servers enforce the caller's own deadline */
	default:
		return NB_FAIL_RESET;
	}
}

NB_INLINE __u8 nb_http2_fields_of(enum nb_http2_type type, __u8 flags)
{
	__u8 pad_length = !!(flags & NB_H2_PADDED);

	if (type == NB_H2_HEADERS)
		return pad_length + (flags & NB_H2_HAS_PRIORITY ? 5 : 0);
	if (type == NB_H2_PUSH_PROMISE)
		return pad_length + 4;
	if (type == NB_H2_RST_STREAM)
		return 4;
	return type == NB_H2_GOAWAY ? 8 : 0;
}

NB_VERIFIED_ONCE int nb_http2_read_preface(struct nb_http2_side *side)
{
	__u64 differences;

	if (!side)
		return NB_HTTP2_LOST;
	/* By words, which are constants: a string would cost every program a map of its own. */
	differences = (NB_WORD(side->head) ^ NB_WORD(NB_H2_PREFACE)) |
		      (NB_WORD(&side->head[8]) ^ NB_WORD(&NB_H2_PREFACE[8])) |
		      (NB_WORD(&side->head[16]) ^ NB_WORD(&NB_H2_PREFACE[16]));
	side->have = 0;
	side->past_preface = true;
	return differences ? NB_HTTP2_LOST : NB_HTTP2_MORE;
}

/* `length` is what remains of a HEADERS, PUSH_PROMISE or CONTINUATION frame after its fields. */
NB_VERIFIED_ONCE int nb_http2_start_block(struct nb_http2_side *side, __u32 length,
					  bool from_client)
{
	if (!side)
		return NB_HTTP2_LOST;

	bool is_first = side->head[3] != NB_H2_CONTINUATION;
	__u8 flags = side->head[4];
	__u32 padding = is_first && flags & NB_H2_PADDED ? side->head[NB_H2_HEAD_SIZE] : 0;

	if (padding > length || !side->stream)
		return NB_HTTP2_LOST;
	side->continues = !(flags & NB_H2_END_HEADERS);
	if (!from_client) {
		side->block = length - padding;
		side->skip = padding;
		side->piece_due = true;
	}
	return is_first ? NB_HTTP2_FRAME : NB_HTTP2_MORE;
}

NB_VERIFIED_ONCE int nb_http2_read_head(struct nb_http2_side *side, bool from_client)
{
	if (!side)
		return NB_HTTP2_LOST;

	__u32 length = nb_http2_be32(side->head) >> 8;
	__u32 stream = nb_http2_be32(&side->head[5]) & NB_H2_STREAM_MASK;
	enum nb_http2_type type = side->head[3];
	__u8 fields = nb_http2_fields_of(type, side->head[4]);

	if (length < fields || side->continues != (type == NB_H2_CONTINUATION) ||
	    (!side->past_settings && (type != NB_H2_SETTINGS || stream || length % 6)))
		return NB_HTTP2_LOST;
	if (side->fields != fields) {
		side->fields = fields;
		return NB_HTTP2_MORE;
	}
	side->skip = length - fields;
	side->have = 0;
	side->fields = 0;
	side->past_settings = true;
	if (type == NB_H2_CONTINUATION)
		return stream == side->stream ? nb_http2_start_block(side, length, from_client) :
						NB_HTTP2_LOST;
	side->stream = stream;
	side->type = type;
	side->flags = side->head[4];
	if (type == NB_H2_HEADERS || type == NB_H2_PUSH_PROMISE)
		return nb_http2_start_block(side, length - fields, from_client);
	if (type == NB_H2_RST_STREAM)
		side->error = nb_http2_be32(&side->head[NB_H2_HEAD_SIZE]);
	if (type == NB_H2_GOAWAY) {
		side->stream = nb_http2_be32(&side->head[NB_H2_HEAD_SIZE]) & NB_H2_STREAM_MASK;
		side->error = nb_http2_be32(&side->head[NB_H2_HEAD_SIZE + 4]);
	}
	return NB_HTTP2_FRAME;
}

NB_INLINE enum nb_http2_step nb_http2_take_piece(struct nb_http2_side *side,
						 struct nb_http2_input *input)
{
	input->piece = NB_MIN(NB_MIN(side->block, input->end - input->at), NB_HTTP2_PIECE_MAX);
	if (side->block && !input->piece)
		return NB_HTTP2_DONE;
	input->at += input->piece;
	side->block -= input->piece;
	side->piece_due = side->block;
	return NB_HTTP2_PIECE;
}

/* Call it until NB_HTTP2_DONE, which takes at most as many steps as there are bytes, plus two. */
NB_INLINE enum nb_http2_step nb_http2_step(struct nb_http2_side *side, struct nb_http2_input *input,
					   bool from_client, nb_http2_loader *load, void *source)
{
	bool in_preface = from_client && !side->past_preface;
	__u32 whole = in_preface ? NB_H2_PREFACE_SIZE : NB_H2_HEAD_SIZE + side->fields;
	__u32 passed = NB_MIN(side->skip, input->end - input->at);
	__u64 have = side->have;
	__u64 size;

	if (side->piece_due)
		return nb_http2_take_piece(side, input);
	side->skip -= passed;
	input->at += passed;
	size = NB_MIN(whole - have, input->end - input->at);
	if (!size)
		return NB_HTTP2_DONE;
	size--;
	NB_OPAQUE(size);
	size = size % 32 + 1; /* the same value, in a form that the verifier bounds */
	if (load(source, input->at, &side->head[have % 32], size))
		return NB_HTTP2_LOST;
	input->at += size;
	side->have += size;
	if (side->have < whole)
		return NB_HTTP2_MORE;
	return in_preface ? nb_http2_read_preface(side) : nb_http2_read_head(side, from_client);
}

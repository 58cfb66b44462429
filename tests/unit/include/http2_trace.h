/* SPDX-License-Identifier: BSD-2-Clause */
/* Drives the HTTP/2 follower as the kernel does, and writes down what it reports. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "http2.h"

struct trace {
	struct nb_http2_side side;
	bool from_client;
	bool lost;
	FILE *out;
	char *text;
	size_t length;
};

static inline long load(void *source, __u32 offset, void *to, __u32 size)
{
	memcpy(to, (const char *)source + offset, size);
	return 0;
}

static inline void note_frame(struct trace *trace)
{
	const struct nb_http2_side *side = &trace->side;

	fprintf(trace->out, " %u/%x@%u", side->type, side->flags, side->stream);
	if (side->type == NB_H2_RST_STREAM || side->type == NB_H2_GOAWAY)
		fprintf(trace->out, "!%u", side->error);
}

static inline void trace_bytes(struct trace *trace, const __u8 *bytes, size_t size)
{
	struct nb_http2_input input = { .end = size };

	for (size_t steps = 1; !trace->lost; steps++) {
		enum nb_http2_step step = nb_http2_step(&trace->side, &input, trace->from_client,
							load, (void *)bytes);

		if (steps > size + 2 || input.at > size)
			abort();
		if (step == NB_HTTP2_DONE) {
			if (input.at != size)
				abort();
			return;
		}
		if (step == NB_HTTP2_FRAME)
			note_frame(trace);
		if (step == NB_HTTP2_PIECE) {
			if (input.piece > NB_HTTP2_PIECE_MAX)
				abort();
			fwrite(bytes + input.at - input.piece, 1, input.piece, trace->out);
			fputs(nb_http2_block_is_whole(&trace->side) ? "." : "", trace->out);
		}
		trace->lost = step == NB_HTTP2_LOST;
	}
}

/* Cuts the bytes after `first`, and then every `stride`. The caller frees the trace's text. */
static inline struct trace trace_of(bool from_client, const void *bytes, size_t size, size_t first,
				    size_t stride)
{
	struct trace trace = { .from_client = from_client };

	trace.out = open_memstream(&trace.text, &trace.length);
	for (size_t at = 0, step = first; at < size; at += step, step = stride) {
		step = NB_MIN(step, size - at);
		trace_bytes(&trace, (const __u8 *)bytes + at, step);
	}
	fputs(trace.lost ? " lost" : "", trace.out);
	fclose(trace.out);
	return trace;
}

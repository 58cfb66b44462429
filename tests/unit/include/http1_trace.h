/* SPDX-License-Identifier: BSD-2-Clause */
/* Drives the HTTP/1 follower as the kernel does, and writes down what it reports. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "http1.h"

struct trace {
	struct nb_http1 http;
	bool ended;
	bool was_proxied;
	size_t length;
	char text[2048];
};

static inline void note(struct trace *trace, enum nb_http1_event event)
{
	const struct nb_http1_side *response = &trace->http.response;
	char word[48] = "lost";

	if (event == NB_HTTP1_MORE)
		return;
	if (event == NB_HTTP1_REQUEST)
		snprintf(word, sizeof(word), "request");
	else if (event != NB_HTTP1_LOST)
		snprintf(word, sizeof(word), "%u%s%s%s%.0u", response->status,
			 trace->was_proxied ? "/proxied" : "",
			 event == NB_HTTP1_TUNNEL ? "/tunnel" : "",
			 response->retry_after_s ? "/retry=" : "", response->retry_after_s);
	trace->ended = event == NB_HTTP1_LOST || event == NB_HTTP1_TUNNEL;
	if (trace->length + sizeof(word) < sizeof(trace->text))
		trace->length += snprintf(trace->text + trace->length, sizeof(word), "%s%s",
					  trace->length ? " " : "", word);
}

static inline void trace_window(struct trace *trace, bool is_request, struct nb_window *window)
{
	struct nb_http1_side *side = is_request ? &trace->http.request : &trace->http.response;

	/* The kernel's loop is bounded, so a follower that marks time is at fault. */
	for (int steps = 0; window->at < window->len && !trace->ended; steps++) {
		__u32 passed = NB_MIN(side->skip, nb_window_left(window));

		if (steps > 2 * NB_WINDOW_SIZE)
			abort();
		side->skip -= passed;
		window->at += passed;
		if (passed)
			continue;
		trace->was_proxied = nb_http1_is_proxied(&trace->http);
		note(trace, is_request ? nb_http1_step_request(&trace->http, window) :
					 nb_http1_step_response(&trace->http, window));
	}
	if (window->at > window->len)
		abort();
}

/* `stale` fills the window past its length, where the kernel has whatever was there before. */
static inline void trace_bytes(struct trace *trace, bool is_request, const void *bytes, size_t size,
			       char stale)
{
	for (size_t done = 0; done < size; done += NB_WINDOW_SIZE) {
		struct nb_window window = { .len = NB_MIN(size - done, NB_WINDOW_SIZE) };

		memset(window.bytes, stale, sizeof(window.bytes));
		memcpy(window.bytes, (const char *)bytes + done, window.len);
		trace_window(trace, is_request, &window);
	}
}

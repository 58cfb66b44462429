/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A server of one request and one reply per connection, for the control socket and the metrics.
 * libevent's HTTP server bounds neither the number of connections nor their total time, so its
 * clients could use up the daemon's descriptors.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "base/base.h"

#define NB_EXCHANGE_MAX_CLIENTS 32 /* the oldest makes way, so stalled ones lock nobody out */
#define NB_EXCHANGE_MAX_SECONDS 10
#define NB_EXCHANGE_MAX_REQUEST_BYTES 8192

struct nb_exchange_hooks {
	bool (*admit)(int fd); /* NULL: everyone */
	/* Given all that has come so far. Leaves `reply` empty to wait for more. */
	void (*answer)(void *context, const char *request, size_t size, struct evbuffer *reply);
	void *context;
};

/* Takes over a non-blocking socket that listens. */
struct nb_exchange *nb_exchange_new(struct event_base *base, int fd,
				    const struct nb_exchange_hooks *hooks);
void nb_exchange_free(struct nb_exchange *exchange);

/* Queues memory from malloc() without copying it, and frees it once it is sent. */
void nb_exchange_hand_over(struct evbuffer *reply, void *bytes, size_t size);

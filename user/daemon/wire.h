/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The control protocol: one request and one reply per connection. Both ends are the same binary on
 * the same host, so structs travel as they lie in memory, and a stamp proves that they agree.
 */
#pragma once

#include <event2/buffer.h>

#include "daemon/report.h"

enum nb_verb { NB_ASK_REPORT, NB_ASK_RELOAD, NB_ASK_FORCE, NB_ASK_RESET, NB_VERBS };

struct nb_request {
	uint64_t stamp; /* set by the client */
	enum nb_verb verb;
	/* All of it for a force; `target` and `who` for a reset; `who` for a reload. */
	struct nb_override override;
};

struct nb_reply {
	int code; /* zero or a negative errno */
	struct nb_error error;
	struct nb_report report; /* empty unless one was asked for and `code` is zero */
};

/* Differs between releases, and between builds whose structs differ in size. */
uint64_t nb_wire_stamp(void);

/* Whether a request with the right stamp is safe to act on. */
bool nb_request_is_valid(const struct nb_request *request);

/* Queues the reply without copying its rows: `out` takes them over. */
void nb_reply_encode(struct nb_reply *reply, struct evbuffer *out);

/*
 * Returns -EPROTONOSUPPORT for another stamp, and -EBADMSG unless the bytes are one whole reply in
 * which every index and enum is in range and every string ends. The caller clears the report.
 */
int nb_reply_decode(const void *bytes, size_t size, struct nb_reply *reply);

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the HTTP/1 follower and turns its findings into outcomes, in clear text or inside TLS. */
#pragma once

#include "calls.h"
#include "http1.h"

#define NB_STEPS_PER_WINDOW 8

/* Reads on to a body or to the end of a response's head, but only a few steps at a time. */
NB_INLINE int nb_http1_read_window(struct nb_http1 *http, struct nb_window *window, bool inbound)
{
	const struct nb_http1_side *side = inbound ? &http->response : &http->request;
	int event = NB_HTTP1_MORE;

	for (int i = 0; i < NB_STEPS_PER_WINDOW && window->at < window->len && !side->skip; i++) {
		event = inbound ? nb_http1_step_response(http, window) :
				  nb_http1_step_request(http, window);
		if (event > NB_HTTP1_REQUEST)
			break;
	}
	return event;
}

/* Stops judging a connection. A status that was already read still counts. */
NB_INLINE int nb_http1_lose_call(struct nb_slot *slot, const struct nb_http1 *http)
{
	struct nb_circuit *circuit = nb_circuit_at(slot->circuit);

	if (!circuit)
		return 0;

	const struct nb_http1_side *side = &http->response;
	bool has_status = side->status >= 200 && side->state != NB_H1_START &&
			  side->state < NB_H1_CHUNK_REST && !(side->flags & NB_H1_IN_BODY);

	nb_slot_speaks(slot, circuit, NB_UNFOLLOWED);
	NB_ADD(circuit->totals.unfollowed, 1);
	if (!has_status)
		return nb_call_end_as(slot, NB_IGNORE_UNFOLLOWED);
	return nb_call_end(slot,
			   nb_reason_for_status(&circuit->terms, side->status,
						nb_http1_is_proxied(http)),
			   side->status, 0);
}

/* Ends the oldest call. With pipelining, the clock of the next one starts now. */
NB_INLINE int nb_http1_end_call(struct nb_slot *slot, const struct nb_http1 *http, __u16 generation,
				bool tunnel)
{
	struct nb_circuit *circuit = nb_circuit_at(slot->circuit);

	if (!circuit)
		return 0;

	__u32 status = http->response.status;

	nb_call_end(slot,
		    nb_reason_for_status(&circuit->terms, status, slot->call & NB_CALL_PROXIED),
		    status, http->response.retry_after_s);
	if (tunnel) {
		nb_slot_speaks(slot, circuit, NB_TUNNEL);
	} else if (nb_http1_pending(http)) {
		struct nb_pass pass = {
			.bits = NB_CALL_WAITING | (nb_http1_is_proxied(http) ? NB_CALL_PROXIED : 0),
			.generation = generation,
		};

		nb_call_begin(slot, &pass);
	}
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turns what the HTTP/1 follower has found into outcomes, in clear text and inside TLS alike. */
#pragma once

#include "calls.h"
#include "http1.h"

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

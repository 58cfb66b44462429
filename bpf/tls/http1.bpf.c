/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the HTTP/1 follower over what OpenSSL is given and gives back. */
#include "plain.h"

/* Enough for a buffer of 1 MiB in tiny chunks. Past it the stream counts as lost. */
#define MAX_WINDOWS (1 << 18)

/* Copies as much as fits. It fails if the page is not in memory. */
static __always_inline bool load(struct nb_window *window, const struct nb_plain *rest)
{
	__u64 len = nb_window_open(window, rest->end - rest->address);

	return !bpf_probe_read_user(window->bytes, len, (const void *)rest->address);
}

/*
 * Follows through one window, or up to the first event, and passes over a body without copying it.
 * It ends no call itself, so that the window is off the stack by the time that is done.
 */
__noinline int nb_https1_scan(struct nb_http1 *http, struct nb_plain *rest, bool inbound)
{
	if (!http || !rest)
		return NB_HTTP1_LOST;

	struct nb_http1_side *side = inbound ? &http->response : &http->request;
	struct nb_window window = { 0 };
	int event;
	__u64 stride;

	if (!side->skip && !load(&window, rest))
		return NB_HTTP1_LOST;
	event = nb_http1_read_window(http, &window, inbound);
	rest->address += window.at;
	stride = NB_MIN(side->skip, rest->end - rest->address);
	side->skip -= stride;
	rest->address += stride;
	return event;
}

struct perusal {
	struct nb_session *session;
	bool followed;
};

static __always_inline long read_on(struct perusal *perusal, bool inbound)
{
	struct nb_session *session = perusal->session;
	int event = nb_https1_scan(&session->http, &session->rest, inbound);
	struct nb_slot *slot = inbound && event >= NB_HTTP1_RESPONSE ? nb_session_slot(session) :
								       NULL;

	if (event == NB_HTTP1_LOST)
		return 1;
	if (slot) {
		nb_http1_end_call(slot, &session->http, session->generation,
				  event == NB_HTTP1_TUNNEL);
		/* The answer to a pipelined request may be right behind, for the next read. */
		if (nb_http1_pending(&session->http))
			nb_session_pause(session, slot);
	}
	perusal->followed = event == NB_HTTP1_TUNNEL || session->rest.address >= session->rest.end;
	return perusal->followed;
}

static long read_request(__u32 index, struct perusal *perusal)
{
	return read_on(perusal, false);
}

static long read_response(__u32 index, struct perusal *perusal)
{
	return read_on(perusal, true);
}

static __always_inline bool follow(struct nb_session *session, bool inbound)
{
	struct perusal perusal = { session, false };

	bpf_loop(MAX_WINDOWS, inbound ? read_response : read_request, &perusal, 0);
	return perusal.followed;
}

__noinline int nb_https1_receive(struct nb_session *session)
{
	return session && follow(session, true);
}

__noinline int nb_https1_send(struct nb_session *session)
{
	if (!session)
		return false;

	struct nb_http1 *http = &session->http;
	__u32 earlier = http->requests;
	bool was_idle = !nb_http1_pending(http) && nb_http1_between_messages(&http->request) &&
			nb_http1_between_messages(&http->response);

	if (!follow(session, false))
		return false;

	struct nb_slot *slot = nb_session_slot(session);
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	bool recognised = http->requests != earlier;

	if (!circuit)
		return false;
	if (!http->requests)
		return true; /* it may yet prove to be another protocol */
	if (was_idle ? recognised || http->request.state != NB_H1_START :
		       recognised && earlier == http->responses) {
		nb_https_begin(session, was_idle && circuit->terms.pooled != NB_POOLED_OFF,
			       recognised && nb_http1_is_proxied(http) ? NB_CALL_PROXIED : 0);
		session->generation =
			slot->generation - !!(slot->call & (NB_CALL_PROBE | NB_CALL_PASSING));
	} else if (recognised) {
		union nb_gate gate = nb_gate_read(circuit);

		/* A pipelined request is not admitted, so it speaks only for a closed circuit. */
		session->generation = gate.generation - (gate.state != NB_CLOSED);
	} else if (nb_http1_pending(http) == 1) {
		slot->started_ns = bpf_ktime_get_ns(); /* no answer is due during the upload */
	}
	return true;
}

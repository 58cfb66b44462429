/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the HTTP/1 follower over what OpenSSL is given and gives back. */
#include "plain.h"

/* Enough for a buffer of 64 KiB in tiny chunks. Past it the stream counts as lost. */
#define MAX_STEPS 32768

enum { GO_ON, DONE, LOST };

struct reader {
	struct nb_plain rest; /* from the window's first byte */
	__u32 result;
	bool inbound;
	struct nb_window window;
};

__noinline int nb_https1_answered(struct nb_session *session, bool tunnel)
{
	struct nb_slot *slot = nb_session_slot(session);

	if (!slot)
		return 0;
	return nb_http1_end_call(slot, &session->http, session->generation, tunnel);
}

/* Copies as much as fits. It fails if the page is not in memory. */
static __always_inline bool load(struct nb_window *window, const struct nb_plain *rest)
{
	__u64 len = NB_MIN(rest->end - rest->address, NB_WINDOW_SIZE);

	NB_OPAQUE(len);
	len = ((len - 1) & (NB_WINDOW_SIZE - 1)) + 1; /* in a form that the verifier bounds */
	window->at = 0;
	window->len = len;
	return !bpf_probe_read_user(window->bytes, len, (const void *)rest->address);
}

/* Moves the window on to the next byte that is needed. Bodies are never copied for their sake. */
static __always_inline int advance(struct reader *reader, struct nb_http1_side *side)
{
	struct nb_window *window = &reader->window;
	struct nb_plain *rest = &reader->rest;
	__u64 stride;

	if (side->skip && side->skip < nb_window_left(window)) {
		window->at += side->skip;
		side->skip = 0;
		return GO_ON;
	}
	rest->address += window->at;
	stride = NB_MIN(side->skip, rest->end - rest->address);
	side->skip -= stride;
	rest->address += stride;
	if (rest->address >= rest->end)
		return DONE;
	return load(window, rest) ? GO_ON : LOST;
}

__noinline int nb_https1_step(struct nb_session *session, struct reader *reader)
{
	if (!session || !reader)
		return LOST;

	struct nb_http1 *http = &session->http;
	struct nb_http1_side *side = reader->inbound ? &http->response : &http->request;
	int event;

	if (side->skip || reader->window.at >= reader->window.len) {
		reader->result = advance(reader, side);
		if (reader->result != GO_ON)
			return (int)reader->result;
	}
	event = reader->inbound ? nb_http1_step_response(http, &reader->window) :
				  nb_http1_step_request(http, &reader->window);
	if (event == NB_HTTP1_RESPONSE || event == NB_HTTP1_TUNNEL)
		nb_https1_answered(session, event == NB_HTTP1_TUNNEL);
	if (event == NB_HTTP1_LOST || event == NB_HTTP1_TUNNEL)
		reader->result = event == NB_HTTP1_LOST ? LOST : DONE;
	return (int)reader->result;
}

struct walk {
	struct nb_session *session;
	struct reader reader;
};

static long step(__u32 index, struct walk *walk)
{
	return nb_https1_step(walk->session, &walk->reader) != GO_ON;
}

static __always_inline bool follow(struct nb_session *session, const struct nb_plain *plain,
				   bool inbound)
{
	struct walk walk = { session, { .rest = *plain, .inbound = inbound } };

	bpf_loop(MAX_STEPS, step, &walk, 0);
	return walk.reader.result == DONE;
}

__noinline int nb_https1_receive(struct nb_session *session, const struct nb_plain *plain)
{
	return session && plain && follow(session, plain, true);
}

__noinline int nb_https1_send(struct nb_session *session, const struct nb_plain *plain)
{
	if (!session || !plain)
		return false;

	struct nb_http1 *http = &session->http;
	__u32 earlier = http->requests;
	bool was_idle = !nb_http1_pending(http) && nb_http1_between_messages(&http->request) &&
			nb_http1_between_messages(&http->response);

	if (!follow(session, plain, false))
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

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs the HTTP/2 follower over what OpenSSL is given and gives back. */
#include "plain.h"

/* Enough for a buffer of 1 MiB in empty frames. Past it the stream counts as lost. */
#define MAX_STEPS 131072

struct reading {
	struct nb_session *session;
	struct nb_http2_input input;
	int step;
};

static __always_inline long load(void *buffer, __u32 offset, void *to, __u32 size)
{
	return bpf_probe_read_user(to, size, buffer + offset);
}

__noinline int nb_https2_open(struct nb_session *session)
{
	const struct nb_slot *slot = nb_session_slot(session);
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return 0;

	struct nb_http2 *h2 = &session->http2;
	struct nb_pass pass = { 0 };
	bool stoppable = circuit->terms.pooled != NB_POOLED_OFF &&
			 (nb_streams_idle(h2) || nb_pool_must_stop(circuit, session->probed));
	__u32 index = 0;

	if (!NB_READ(h2->under_way))
		index = nb_https_begin(session, stoppable, 0) ? h2->slot : 0;
	else if (nb_https_admit(session, stoppable, &pass))
		index = nb_streams_begin_beside(h2, &pass);
	return nb_streams_open(h2, index);
}

__noinline int nb_https2_read(struct nb_session *session, struct nb_http2_input *input,
			      bool inbound)
{
	if (!session || !input)
		return NB_HTTP2_LOST;
	return nb_streams_read(&session->http2, input, !inbound, load,
			       (void *)session->rest.address);
}

static __always_inline long read_frame(struct reading *reading, bool inbound)
{
	reading->step = nb_https2_read(reading->session, &reading->input, inbound);
	if (reading->step != NB_HTTP2_FRAME)
		return reading->step != NB_HTTP2_MORE;
	if (nb_streams_act(&reading->session->http2, !inbound) == NB_HTTP2_OPENS && !inbound)
		nb_https2_open(reading->session);
	return 0;
}

static long read_client_frame(__u32 round, struct reading *reading)
{
	return read_frame(reading, false);
}

static long read_server_frame(__u32 round, struct reading *reading)
{
	return read_frame(reading, true);
}

static __always_inline bool follow(struct nb_session *session, bool inbound)
{
	__u64 size = session->rest.end - session->rest.address;
	struct reading reading = { session, { .end = size }, NB_HTTP2_MORE };

	if (size != reading.input.end)
		return false;
	bpf_loop(MAX_STEPS, inbound ? read_server_frame : read_client_frame, &reading, 0);
	return reading.step == NB_HTTP2_DONE;
}

__noinline int nb_https2_send(struct nb_session *session)
{
	return session && follow(session, false);
}

__noinline int nb_https2_receive(struct nb_session *session)
{
	return session && follow(session, true);
}

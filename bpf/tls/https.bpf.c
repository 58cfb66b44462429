/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Decides which sessions are followed, and which bytes of each call are new. */
#include "plain.h"

__noinline int nb_https_lose(struct nb_session *session)
{
	struct nb_slot *slot = nb_session_slot(session);

	if (!slot || slot->protocol != NB_HTTPS)
		return 0;
	if (session->is_http2)
		nb_streams_lose(&session->http2);
	else
		nb_http1_lose_call(slot, &session->http);
	return 0;
}

static __always_inline enum nb_entry enter(struct nb_session *session, __u64 ssl, __u32 library)
{
	if (session->ssl != ssl)
		return NB_ENTRY_FOREIGN;
	/* Two mounts of one image are two libraries to the daemon, and the probes of both fire. */
	if (session->inside == library + 1)
		return NB_ENTRY_LOST; /* the last call left unseen, with its bytes */
	if (!session->inside)
		session->inside = library + 1;
	return NB_ENTRY_NOTED;
}

__noinline int nb_https_before_read(struct nb_session *session, __u64 ssl, __u32 library)
{
	struct nb_slot *slot = nb_session_slot(session);
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	enum nb_entry entry = circuit && nb_session_is_read(session, slot, circuit) ?
				      enter(session, ssl, library) :
				      NB_ENTRY_FOREIGN;

	if (entry != NB_ENTRY_NOTED)
		return entry;
	NB_WRITE(session->reading, true);
	nb_session_resume(session, slot);
	return NB_ENTRY_NOTED;
}

static __always_inline bool may_start_request(__u64 word)
{
	return (__u8)word >= 'A' && (__u8)word <= 'Z' &&
	       nb_word_head(word, 5) != NB_WORD("HTTP/\0\0\0");
}

/*
 * Starts over at a write that looks like a request, which a server's never does. The object counts
 * as declined until a request has been recognised in that write.
 */
static __always_inline bool try_claim(struct nb_session *session, struct nb_slot *slot, __u64 ssl,
				      __u64 buffer, __u64 size)
{
	__u64 word = 0;

	if (session->declined_ssl == ssl || session->is_http2 ||
	    (slot->protocol != NB_TLS && slot->protocol != NB_HTTPS))
		return false;
	session->declined_ssl = ssl;
	if (size < sizeof(word) || bpf_probe_read_user(&word, sizeof(word), (const void *)buffer) ||
	    !may_start_request(word))
		return false;
	if (slot->protocol == NB_HTTPS) { /* what an earlier daemon's probes left */
		nb_call_end_as(slot, NB_IGNORE_UNFOLLOWED);
		slot->protocol = NB_TLS;
	}
	session->ssl = ssl;
	session->ahead = 0;
	session->inside = 0;
	session->reading = false;
	session->is_http2 = word == NB_WORD(NB_H2_PREFACE);
	if (session->is_http2) {
		session->http2 = (struct nb_http2){ 0 };
		nb_streams_start(&session->http2, slot, session->slot);
	} else {
		session->http = (struct nb_http1){ 0 };
	}
	return true;
}

/*
 * A request must be admitted before it can leave, so it is followed on the way in. OpenSSL may take
 * only part of it, and the caller then offers the rest again.
 */
__noinline int nb_https_before_write(struct nb_session *session, __u64 ssl, __u32 library,
				     __u64 buffer, __u64 size)
{
	struct nb_slot *slot = nb_session_slot(session);
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit || !circuit->terms.inspect_tls)
		return NB_ENTRY_FOREIGN;
	if (!nb_session_is_read(session, slot, circuit) &&
	    !try_claim(session, slot, ssl, buffer, size))
		return NB_ENTRY_FOREIGN;

	enum nb_entry entry = enter(session, ssl, library);

	if (entry != NB_ENTRY_NOTED)
		return entry;
	session->wrote = true;
	if (size <= session->ahead)
		return NB_ENTRY_NOTED;
	session->rest = (struct nb_plain){ buffer + session->ahead, buffer + size };
	session->ahead = size;
	return NB_ENTRY_FOLLOW;
}

__noinline int nb_https_confirm(struct nb_session *session)
{
	struct nb_slot *slot = nb_session_slot(session);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;
	const struct nb_control *control = nb_control_get();

	if (!circuit || !control)
		return 0;
	if (slot->protocol == NB_TLS && (session->is_http2 || session->http.requests)) {
		session->declined_ssl = 0;
		session->reader = control->tls_reader;
		nb_slot_speaks(slot, circuit, NB_HTTPS);
		nb_call_clear(slot, circuit, NB_CALL_GREETED); /* HTTP/2 may open no stream yet */
	}
	return 0;
}

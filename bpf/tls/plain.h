/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The plain text of a TLS session, where it lies: in the memory of the calling process. */
#pragma once

#include "../session.h"

NB_INLINE struct nb_slot *nb_session_slot(const struct nb_session *session)
{
	return session ? nb_slot_owned(session->slot, session->cookie) : NULL;
}

/* admit.bpf.c */

/*
 * Admits a request that is about to be written. If it is `stoppable` and rejected, egress will
 * hold it. This one then leaves `pass` to the caller, and is false if the request is rejected.
 */
int nb_https_admit(struct nb_session *session, bool stoppable, struct nb_pass *pass);
/* This one begins the call on the connection's own slot, with `bits` set. */
int nb_https_begin(struct nb_session *session, bool stoppable, __u32 bits);

/* http1.bpf.c and http2.bpf.c. They follow `session->rest`, and are false if they cannot. */

int nb_https1_send(struct nb_session *session);
int nb_https1_receive(struct nb_session *session);
int nb_https2_send(struct nb_session *session);
int nb_https2_receive(struct nb_session *session);

/* https.bpf.c */

enum nb_entry {
	NB_ENTRY_FOREIGN, /* not a session that we follow */
	NB_ENTRY_NOTED,
	NB_ENTRY_FOLLOW, /* `rest` is for nb_https_send() */
	NB_ENTRY_LOST,
};

/* These give an enum nb_entry. They leave the rest to the program: calls nest only 8 deep. */
int nb_https_before_read(struct nb_session *session, __u64 ssl, __u32 library);
int nb_https_before_write(struct nb_session *session, __u64 ssl, __u32 library, __u64 buffer,
			  __u64 size);
/* Completes the claim on a session, if its first write has proved to be HTTP. */
int nb_https_confirm(struct nb_session *session);
int nb_https_lose(struct nb_session *session);

NB_INLINE bool nb_https_send(struct nb_session *session)
{
	bool followed = session->is_http2 ? nb_https2_send(session) : nb_https1_send(session);

	nb_https_confirm(session);
	return followed;
}

NB_INLINE void nb_https_after_read(struct nb_session *session, __u64 buffer, __u64 count)
{
	NB_WRITE(session->reading, false);
	session->drained = !count;
	if (!count)
		return;
	session->heard = true;
	session->rest = (struct nb_plain){ buffer, buffer + count };
	if (!(session->is_http2 ? nb_https2_receive(session) : nb_https1_receive(session)))
		nb_https_lose(session);
}

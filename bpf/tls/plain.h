/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The plain text of a TLS session, where it lies: in the memory of the calling process. */
#pragma once

#include "../session.h"

struct nb_plain {
	__u64 address;
	__u64 end;
};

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

/* http1.bpf.c and http2.bpf.c. These are false if the bytes cannot be followed. */

int nb_https1_send(struct nb_session *session, const struct nb_plain *plain);
int nb_https1_receive(struct nb_session *session, const struct nb_plain *plain);
int nb_https2_send(struct nb_session *session, const struct nb_plain *plain);
int nb_https2_receive(struct nb_session *session, const struct nb_plain *plain);

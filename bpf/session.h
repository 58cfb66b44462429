/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An inspected TLS session: where the packet hooks, which know its socket, meet the uprobes, which
 * know its plain text. Both can see the random bytes of its ClientHello, and those are the key.
 */
#pragma once

#include "answers.h"
#include "multiplex.h"

struct nb_session_key {
	__u64 random[2]; /* the first half; it crosses the network in the clear */
};

/* Addresses in the memory of the calling process. */
struct nb_plain {
	__u64 address;
	__u64 end;
};

struct nb_session {
	__u64 cookie;
	__u32 slot;

	/* From the uprobes to the packet hooks. */
	__u32 reader; /* the nb_control.tls_reader under which it was claimed */
	bool rejected; /* the next payload to leave carries a request that must be held */
	enum nb_rejection why;
	bool asked; /* a call has begun since payload last left */
	bool wrote; /* anything at all has been written since then */
	bool reading; /* a thread is inside SSL_read */
	bool heard; /* a read has returned something */
	bool drained; /* since payload last came, a read has found nothing more */

	/* From the packet hooks to the uprobes. */
	bool unstoppable;
	bool arrived; /* payload has come since a call last began on the connection's slot */
	enum nb_reason hang_up;
	/* A round trip before the peer left behind bytes that may hold its answer; or 0. */
	__u64 hung_up_ns;
	__u64 paused_ns; /* since when the call's clock has stood still; or 0 */

	/*
	 * The uprobes' own. OpenSSL lets one thread at a time use a
	 * session, so there is no lock.
	 */
	__u64 ssl; /* the client's object: a server in the same workload has the same random */
	__u64 declined_ssl; /* an object that was seen to speak something else */
	struct nb_plain rest; /* what is still to be followed of the present call */
	__u64 ahead; /* bytes that were offered and followed, but that OpenSSL has not yet taken */
	__u16 generation; /* under which the latest pipelined request left */
	__u16 probed; /* the generation in which it was a probe */
	__u8 inside; /* 1 + the library through which a call has entered; or 0 */
	bool is_http2;
	union {
		struct nb_http1 http;
		struct nb_http2 http2;
	};
};

NB_SPARSE_MAP(nb_sessions, BPF_MAP_TYPE_HASH, struct nb_session_key, struct nb_session, 1);

/* By value, for the same reason as NB_KEY. */
NB_INLINE struct nb_session *nb_session_find(struct nb_session_key key)
{
	return bpf_map_lookup_elem(&nb_sessions, &key);
}

NB_INLINE void nb_session_delete(struct nb_session_key key)
{
	bpf_map_delete_elem(&nb_sessions, &key);
}

/* Whether the probes that are in place now have seen all of this session since they claimed it. */
NB_INLINE bool nb_session_is_read(const struct nb_session *session, const struct nb_slot *slot,
				  const struct nb_circuit *circuit)
{
	const struct nb_control *control = nb_control_get();

	return control && slot->protocol == NB_HTTPS && circuit->terms.inspect_tls &&
	       session->reader == NB_READ(control->tls_reader);
}

/*
 * Bytes have come, and only the caller can find out whether they are the answer. The time that it
 * takes to look is not the peer's, so the call neither ages nor hangs meanwhile.
 */
NB_INLINE void nb_session_pause(struct nb_session *session, struct nb_slot *slot)
{
	if (__sync_fetch_and_and(&slot->call, ~NB_CALL_WAITING) & NB_CALL_WAITING)
		NB_WRITE(session->paused_ns, bpf_ktime_get_ns());
}

NB_INLINE void nb_session_resume(struct nb_session *session, struct nb_slot *slot)
{
	__u64 paused_ns = NB_READ(session->paused_ns), now_ns;

	if (!paused_ns)
		return;
	session->paused_ns = 0;
	now_ns = bpf_ktime_get_ns();
	slot->started_ns = NB_MIN(slot->started_ns + (now_ns - paused_ns), now_ns);
	nb_call_mark(slot, NB_CALL_WAITING);
}

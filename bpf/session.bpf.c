/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The packet side of inspect_tls: opens sessions, and admits the requests that uprobes announce. */
#include <linux/errno.h>

#include "packet.h"

/* After the headers of the record and of the handshake message, and the version. */
#define RANDOM_OFFSET 11
/* No alert or key update is longer, under any cipher. */
#define MAX_CONTROL_RECORD 96

static __always_inline struct nb_session *session_of(const struct nb_conn *conn)
{
	return conn ? nb_session_find(conn->session) : NULL;
}

/* Ends the calls whose answers nobody will read: the probes have gone, or the HPACK decoder has. */
static __always_inline void check_still_read(const struct nb_session *session, struct nb_slot *slot,
					     struct nb_circuit *circuit)
{
	bool is_abandoned = slot->protocol == NB_HTTPS &&
			    !nb_session_is_read(session, slot, circuit);

	if (slot->flags && (is_abandoned || slot->protocol == NB_UNFOLLOWED)) {
		nb_streams_lose(&session->http2);
	} else if (is_abandoned) {
		nb_call_end_as(slot, NB_IGNORE_UNFOLLOWED);
		nb_slot_speaks(slot, circuit, NB_TLS);
	}
}

static long drop_if_orphan(void *map, const struct nb_session_key *key, struct nb_session *session,
			   void *context)
{
	if (!nb_slot_owned(session->slot, session->cookie))
		nb_session_delete(*key);
	return 0;
}

/* No hook sees a connection end once its workload has left the policy, so its session stays. */
static __always_inline int add_session(const struct nb_session_key *key,
				       const struct nb_session *session)
{
	int err = (int)bpf_map_update_elem(&nb_sessions, key, session, BPF_NOEXIST);

	if (err != -E2BIG)
		return err;
	bpf_for_each_map_elem(&nb_sessions, drop_if_orphan, NULL, 0);
	err = (int)bpf_map_update_elem(&nb_sessions, key, session, BPF_NOEXIST);
	if (err)
		nb_count_fault(NB_FAULT_SLOTS_FULL);
	return err;
}

__noinline int nb_session_open(struct __sk_buff *skb, struct nb_conn *conn,
			       const struct nb_segment *segment)
{
	struct nb_session_key key;

	if (!conn || !segment || conn->inspected ||
	    bpf_skb_load_bytes(skb, segment->offset + RANDOM_OFFSET, &key, sizeof(key)))
		return false;

	struct nb_session session = { .cookie = conn->cookie, .slot = conn->slot };

	/* A relay in the workload sends the same hello again. It stays with the first socket. */
	conn->session = key;
	conn->inspected = !add_session(&key, &session);
	return conn->inspected;
}

/* TLS 1.3 dresses alerts as data, but nothing else that OpenSSL sends unasked has their length. */
static __always_inline bool is_alert(__u64 word)
{
	return nb_word_head(word, 3) == 0x030315 || nb_word_head(word, 5) == 0x1300030317;
}

__noinline int nb_session_send(struct __sk_buff *skb, struct nb_conn *conn,
			       const struct nb_segment *segment)
{
	struct nb_session *session = session_of(conn);
	struct nb_slot *slot = session ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit || !segment)
		return NB_NOT_HTTP1;
	session->slot = conn->slot;
	if (NB_READ(session->rejected)) {
		session->rejected = false;
		if (nb_hold(skb, conn, session->why))
			return NB_HOLD;
	}
	check_still_read(session, slot, circuit);
	if (slot->protocol != NB_HTTPS)
		return slot->call & NB_CALL_GREETED ? NB_PASS : NB_NOT_HTTP1;

	if (session->asked) {
		conn->reused = session->heard || !nb_conn_is_fresh(conn, bpf_ktime_get_ns());
		if (circuit->terms.has_timeouts && !conn->abortable)
			nb_list_socket(skb, conn, false);
	} else if (!session->wrote && !session->hung_up_ns &&
		   is_alert(nb_segment_word(skb, segment))) {
		/* The caller is leaving, and if the peer closes first, that is only its reply. */
		conn->half_closed = true;
		nb_excuse_stalled_upload(conn, segment->seq);
		nb_call_end_as(slot, nb_call_give_up_reason(slot, false));
	} else if (segment->end - segment->seq > MAX_CONTROL_RECORD && !session->is_http2 &&
		   nb_http1_pending(&session->http) == 1) {
		slot->started_ns = bpf_ktime_get_ns(); /* the upload goes on */
	}
	session->unstoppable = conn->unstoppable;
	session->asked = session->wrote = false;
	return NB_PASS;
}

/*
 * A handshake that is answered would be a success, and a server that then says only 503 would
 * score 50%. So it waits for a request to take its place, unless no caller has ever shown one.
 */
static __always_inline bool await_request(struct nb_conn *conn, struct nb_slot *slot,
					  const struct nb_circuit *circuit)
{
	__u32 call = NB_READ(slot->call);

	if (call & NB_CALL_GREETED)
		return true;
	if (conn->reused || !(call & NB_CALL_BEGUN) || call & (NB_CALL_SLOW | NB_CALL_COUNTED) ||
	    (circuit->protocols & (1U << NB_TLS | 1U << NB_HTTPS)) == 1U << NB_TLS)
		return false;
	slot->started_ns = bpf_ktime_get_ns();
	conn->reused = true;
	return NB_CAS(slot->call, call, (call & ~NB_CALL_WAITING) | NB_CALL_GREETED);
}

__noinline int nb_session_receive(struct nb_conn *conn)
{
	struct nb_session *session = session_of(conn);
	struct nb_slot *slot = session ? nb_conn_slot(conn) : NULL;
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return false;
	check_still_read(session, slot, circuit);
	if (slot->protocol == NB_HTTPS) {
		session->drained = false;
		if (!NB_READ(session->reading))
			nb_session_pause(session, slot);
	} else if (slot->protocol != NB_TLS || !await_request(conn, slot, circuit)) {
		if (slot->call & NB_CALL_BEGUN)
			nb_slot_speaks(slot, circuit, slot->protocol);
		return false;
	}
	session->arrived = conn->peer_spoke = true;
	return true;
}

__noinline int nb_session_defer(const struct nb_conn *conn, __u32 failure, __u32 written,
				__u64 rtt_ns)
{
	struct nb_session *session = session_of(conn);
	struct nb_slot *slot = session ? nb_conn_slot(conn) : NULL;

	if (!slot || slot->protocol != NB_HTTPS ||
	    !(NB_READ(slot->call) & NB_CALL_BEGUN || slot->flags & NB_SLOT_BUSY))
		return false;
	if (!session->hung_up_ns && session->arrived && failure != NB_NO_CALL) {
		session->hang_up = nb_upload_has_stalled(conn, written) ? NB_IGNORE_SILENT :
									  failure;
		session->hung_up_ns = bpf_ktime_get_ns() - rtt_ns;
	}
	return session->hung_up_ns != 0;
}

__noinline int nb_session_settle(const struct nb_conn *conn)
{
	const struct nb_session *session = session_of(conn);
	enum nb_reason reason;

	if (!session || !session->hung_up_ns)
		return 0;
	reason = session->drained ? session->hang_up : NB_IGNORE_SILENT;
	if (session->is_http2 && session->http2.is_retiring)
		reason = NB_IGNORE_RACE;
	return nb_peer_hung_up(conn, reason, bpf_ktime_get_ns() - session->hung_up_ns);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What is kept with each outbound socket, and how a socket is tied to its circuit. */
#pragma once

#include "calls.h"
#include "http1.h"
#include "kernel.h"
#include "multiplex.h"
#include "route.h"
#include "session.h"

struct nb_conn {
	__u64 cookie;
	__u32 slot; /* 0 while no rule covers it */
	__u32 epoch; /* of the last search for its circuit */

	/* Sequence numbers. The first two belong to egress, the third to ingress. */
	__u32 sent; /* past the last byte seen leaving */
	__u32 send_wanted; /* the next byte that the follower needs; past `sent` within a body */
	__u32 receive_wanted;
	__u32 receiving; /* a lock: ingress can run for one socket on two CPUs */

	/* Bytes, not bits, because several hooks write them at once. */
	bool has_sent;
	bool has_heard; /* receive_wanted is set */
	bool peer_spoke; /* since we last sent */
	bool reused; /* the peer may have been about to close it as idle */
	bool adopted; /* we missed its start */
	bool hooked; /* sockops will tell us how it ends */
	bool half_closed;
	bool closed; /* by its owner */
	bool held;
	bool unstoppable;
	bool abortable; /* it is listed in nb_abortable */
	bool multipath;
	bool inspected; /* `session` is its entry in nb_sessions */
	bool multiplexed; /* `http2` is in use */
	bool has_early; /* nb_early holds bytes for it */
	bool opening; /* the HTTP/2 follower stands at a stream that was held */
	enum nb_rejection held_for;
	__u16 generation; /* under which the latest pipelined request left */
	__u16 probed; /* the generation in which it was a probe */

	union {
		struct nb_http1 http;
		struct nb_http2 http2; /* the larger */
	};

	/* As the connect hook saw it. Later hooks may see an address that someone has rewritten. */
	struct nb_circuit_key key;
	struct nb_session_key session;
	__u64 established_ns;
	__u32 level; /* of the cgroup that claimed it */
	__u32 diverted_slot; /* marks it, on the circuit that rejected it, as using a fallback */
};

NB_SPARSE_MAP(nb_conns, BPF_MAP_TYPE_SK_STORAGE, int, struct nb_conn, 0);
NB_SPARSE_MAP(nb_held, BPF_MAP_TYPE_HASH, __u64, struct nb_socket, NB_HELD_LIMIT);
NB_SPARSE_MAP(nb_abortable, BPF_MAP_TYPE_HASH, __u64, struct nb_socket, 1);
NB_SHARED_ARRAY(nb_workloads, struct nb_instance);

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_STORAGE);
	__type(key, __u64);
	__type(value, struct nb_selection);
} nb_cgroups __weak SEC(".maps");

/* A peer that closes a reused connection this soon after a request had not yet seen it. */
#define NB_RACE_NS (100 * NB_MS)
/* A connection that has been idle for this long may meet the peer's idle timeout. */
#define NB_FRESH_NS (500 * NB_MS)

/* circuit.bpf.c: the index of the circuit for a destination, made if need be; 0 if none. */
int nb_circuit_find(const struct nb_circuit_key *key);

/* tcp.bpf.c: frees all that a connection holds. Its call must have been ended. */
int nb_conn_untie(struct nb_conn *conn);
/* Ends its calls, now that the peer has closed or reset it. */
int nb_peer_hung_up(const struct nb_conn *conn, __u32 failure, __u64 rtt_ns);
/* Of HTTP/1, in clear text or not. `written` is the socket's write_seq. */
int nb_upload_has_stalled(const struct nb_conn *conn, __u32 written);

/*
 * session.bpf.c: the answer may be among the bytes that came before a peer left, which only the
 * caller can decrypt. If so the first is true, and the second judges when the caller closes.
 */
int nb_session_defer(const struct nb_conn *conn, __u32 failure, __u32 written, __u64 rtt_ns);
int nb_session_settle(const struct nb_conn *conn);

/* Of the cgroup that the running program is attached to. */
NB_INLINE const struct nb_selection *nb_selection_get(void)
{
	return bpf_get_local_storage(&nb_cgroups, 0);
}

NB_INLINE struct nb_instance *nb_instance_at(__u32 index)
{
	return index ? bpf_map_lookup_elem(&nb_workloads, &index) : NULL;
}

NB_INLINE struct nb_slot *nb_conn_slot(const struct nb_conn *conn)
{
	return nb_slot_owned(conn->slot, conn->cookie);
}

/* Due before a connection's end is judged. */
NB_INLINE void nb_excuse_stalled_upload(const struct nb_conn *conn, __u32 written)
{
	if (nb_upload_has_stalled(conn, written))
		nb_call_end_as(nb_conn_slot(conn), NB_IGNORE_SILENT);
}

NB_INLINE bool nb_conn_is_fresh(const struct nb_conn *conn, __u64 now_ns)
{
	return !conn->adopted &&
	       (!conn->established_ns || now_ns - conn->established_ns < NB_FRESH_NS);
}

NB_INLINE void nb_key_set_netns(struct nb_circuit_key *key, struct tcp_sock *tcp)
{
	key->netns = nb_addr_is_loopback(&key->to.addr) ? nb_sock_netns(tcp) : 0;
}

/* Context fields must be read one at a time, at constant offsets. */
#define NB_ADDR_FROM(addr, source)                      \
	do {                                            \
		(addr).words[0] = NB_READ((source)[0]); \
		(addr).words[1] = NB_READ((source)[1]); \
		(addr).words[2] = NB_READ((source)[2]); \
		(addr).words[3] = NB_READ((source)[3]); \
	} while (0)

/* The socket's own view of its addresses, which packets lose to NAT. */
NB_INLINE void nb_socket_describe(struct nb_socket *socket, struct bpf_sock *sk,
				  struct tcp_sock *tcp)
{
	*socket = (struct nb_socket){
		.local.port = sk->src_port,
		.remote.port = bpf_ntohs(sk->dst_port),
		.netns = nb_sock_netns(tcp),
		.ifindex = sk->bound_dev_if,
	};
	if (sk->family == AF_INET6) {
		NB_ADDR_FROM(socket->local.addr, sk->src_ip6);
		NB_ADDR_FROM(socket->remote.addr, sk->dst_ip6);
		barrier(); /* or the two branches share one load, at a variable offset */
	} else {
		nb_addr_set_v4(&socket->local.addr, NB_READ(sk->src_ip4));
		nb_addr_set_v4(&socket->remote.addr, NB_READ(sk->dst_ip4));
	}
}

/* Lists a socket that a timeout may have to abort. */
NB_INLINE void nb_conn_make_abortable(struct nb_conn *conn, struct bpf_sock *sk,
				      struct tcp_sock *tcp)
{
	struct nb_socket socket;

	nb_socket_describe(&socket, sk, tcp);
	conn->abortable =
		!bpf_map_update_elem(&nb_abortable, NB_KEY(conn->cookie), &socket, BPF_ANY);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The connect hooks: admit, reject, or divert to a fallback. */
#include <linux/errno.h>
#include <linux/in.h>

#include "conn.h"

#define ALLOW 1
#define REJECT 0

NB_SPARSE_MAP(nb_fallbacks, BPF_MAP_TYPE_HASH, struct nb_fallback_key, struct nb_endpoint, 1);

struct attempt {
	struct nb_circuit_key key; /* where it is going; a fallback changes this */
	struct nb_pass pass;
	__u32 circuit; /* that admitted it, or 0 */
	__u32 diverted_from; /* the circuit that rejected it, if a fallback took it */
	__u32 netns;
	bool reaches_v4;
	bool reaches_v6;
};

/* Prefers the family that the caller asked for, but an IPv6 socket can reach either. */
static __always_inline const struct nb_endpoint *find_fallback(const struct attempt *attempt,
							       const struct nb_terms *terms)
{
	struct nb_fallback_key key = {
		.owner = terms->fallback == NB_SIBLINGS ? attempt->circuit : terms->rule,
		.netns = terms->fallback == NB_RESPONDER ? attempt->netns : 0,
		.kind = terms->fallback,
		.is_v4 = nb_addr_is_v4(&attempt->key.to.addr),
	};
	const struct nb_endpoint *found = bpf_map_lookup_elem(&nb_fallbacks, &key);

	if (found || !attempt->reaches_v4 || !attempt->reaches_v6)
		return found;
	key.is_v4 = !key.is_v4;
	return bpf_map_lookup_elem(&nb_fallbacks, &key);
}

/* Sends a rejected attempt to the rule's fallback, unless the fallback's own circuit rejects it. */
__noinline int nb_divert(struct attempt *attempt, struct nb_circuit *primary)
{
	if (!attempt || !primary)
		return false;

	const struct nb_endpoint *to = find_fallback(attempt, &primary->terms);
	struct nb_circuit *circuit;

	if (!to)
		return false;
	attempt->key.to = *to;
	attempt->key.netns = nb_addr_is_loopback(&attempt->key.to.addr) ? attempt->netns : 0;
	attempt->diverted_from = attempt->circuit;
	attempt->circuit = primary->terms.fallback == NB_RESPONDER ? 0 :
								     nb_circuit_find(&attempt->key);
	if (attempt->circuit == attempt->diverted_from)
		return false;
	circuit = nb_circuit_at(attempt->circuit);
	if (circuit && !nb_admit(circuit, NB_HOLDS_ALL, true, &attempt->pass)) {
		nb_count_rejection(circuit, attempt->pass.why);
		return false;
	}
	NB_ADD(primary->totals.fallbacks, 1);
	return true;
}

/* Ties an admitted attempt to its socket. */
__noinline int nb_track(struct nb_conn *conn, struct attempt *attempt)
{
	if (!conn || !attempt)
		return 0;

	struct nb_circuit *circuit = nb_circuit_at(attempt->circuit);
	struct nb_slot *slot;

	conn->key = attempt->key;
	if (attempt->diverted_from) {
		conn->diverted_slot = nb_slot_take(conn->cookie, attempt->diverted_from);
		slot = nb_slot_at(conn->diverted_slot);
		if (slot)
			slot->protocol = NB_DIVERTED;
		if (!circuit)
			conn->key.to.port = 0; /* the responder is no dependency: never tie it */
	}
	if (!circuit)
		return 0;
	conn->slot = nb_slot_take(conn->cookie, attempt->circuit);
	slot = nb_slot_at(conn->slot);
	if (!slot)
		return nb_pass_return(circuit, &attempt->pass);
	if (attempt->pass.bits & NB_CALL_PROBE)
		conn->probed = attempt->pass.generation;
	attempt->pass.bits |= NB_CALL_UNSENT;
	return nb_call_begin(slot, &attempt->pass);
}

/*
 * The kernel's own connections (NFS, Ceph) are never ours to judge. An MPTCP subflow is a kernel
 * socket too, but the first one is opened on the caller's behalf, in its system call.
 */
static __always_inline bool is_callers_socket(struct tcp_sock *tcp)
{
	return !nb_is_kernel_socket(tcp) || (nb_is_mptcp(tcp) && !nb_task_is(PF_KTHREAD));
}

static __always_inline int admit_connect(struct bpf_sock_addr *ctx, struct attempt *attempt)
{
	const struct nb_selection *selection = nb_selection_get();
	const struct nb_control *control = nb_control_get();
	struct bpf_sock *sk = ctx->sk;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	struct nb_circuit *circuit;
	struct nb_conn *conn;
	__u32 epoch;

	/*
	 * Every program runs even after one has rejected. Leave its verdict
	 * and our permits alone.
	 */
	if (!tcp || !control || !selection->workload || bpf_get_retval() || !is_callers_socket(tcp))
		return ALLOW;

	/* A child cgroup's programs run before its parent's. */
	conn = bpf_sk_storage_get(&nb_conns, sk, NULL, 0);
	if (conn && conn->level > selection->level)
		return ALLOW;
	if (conn) {
		nb_call_end_as(nb_conn_slot(conn), NB_IGNORE_LOCAL);
		nb_conn_untie(conn);
		__builtin_memset(conn, 0, sizeof(*conn));
	}

	epoch = NB_READ(control->epoch);
	attempt->key.workload = selection->workload;
	attempt->key.to.port = bpf_ntohs(ctx->user_port);
	nb_addr_resolve_unspecified(&attempt->key.to.addr);
	nb_key_set_netns(&attempt->key, tcp);
	attempt->circuit = attempt->key.to.port ? nb_circuit_find(&attempt->key) : 0;
	circuit = nb_circuit_at(attempt->circuit);
	if (circuit && circuit->terms.fallback == NB_RESPONDER)
		NB_LEARN(circuit->caller_netns, nb_sock_netns(tcp));
	if (circuit && !nb_admit(circuit, NB_HOLDS_ALL, true, &attempt->pass)) {
		nb_count_rejection(circuit, attempt->pass.why);
		attempt->netns = nb_sock_netns(tcp);
		attempt->reaches_v4 =
			!BPF_CORE_READ_BITFIELD(nb_sock_of(tcp), __sk_common.skc_ipv6only);
		if (!circuit->terms.fallback || !nb_divert(attempt, circuit)) {
			bpf_set_retval(-(int)circuit->terms.reject_errno);
			return REJECT;
		}
	}

	/*
	 * Made even if no rule applies: it tells later hooks, and a
	 * parent's, that we have looked.
	 */
	conn = bpf_sk_storage_get(&nb_conns, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
	if (!conn) {
		nb_pass_return(nb_circuit_at(attempt->circuit), &attempt->pass);
		nb_count_fault(NB_FAULT_NO_MEMORY);
		return ALLOW;
	}
	conn->cookie = bpf_get_socket_cookie(ctx);
	conn->epoch = epoch;
	conn->level = selection->level;
	conn->multipath = conn->unstoppable = nb_is_kernel_socket(tcp);
	nb_track(conn, attempt);
	return ALLOW;
}

/* UDP sockets come here too: getaddrinfo() connects one to each result in order to sort them. */

SEC("cgroup/connect4")
int nb_connect4(struct bpf_sock_addr *ctx)
{
	struct attempt attempt = { 0 };

	if (ctx->protocol != IPPROTO_TCP || ctx->user_family != AF_INET)
		return ALLOW;
	nb_addr_set_v4(&attempt.key.to.addr, ctx->user_ip4);
	if (!admit_connect(ctx, &attempt))
		return REJECT;
	if (attempt.diverted_from) {
		ctx->user_ip4 = attempt.key.to.addr.words[3];
		ctx->user_port = bpf_htons(attempt.key.to.port);
	}
	return ALLOW;
}

SEC("cgroup/connect6")
int nb_connect6(struct bpf_sock_addr *ctx)
{
	struct attempt attempt = { .reaches_v6 = true };

	if (ctx->protocol != IPPROTO_TCP || ctx->user_family != AF_INET6)
		return ALLOW;
	NB_ADDR_FROM(attempt.key.to.addr, ctx->user_ip6);
	if (!admit_connect(ctx, &attempt))
		return REJECT;
	if (attempt.diverted_from) {
#pragma unroll
		for (int i = 0; i < 4; i++)
			NB_WRITE(ctx->user_ip6[i], attempt.key.to.addr.words[i]);
		ctx->user_port = bpf_htons(attempt.key.to.port);
	}
	return ALLOW;
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Bytes that arrive ahead of a lost segment. Ingress sees them only once, and one missed header
 * block would blind it to a connection that may live for days. So one short run of them waits with
 * the socket, as TCP's own copy does, and goes when the gap is filled.
 */
#pragma once

#include "packet.h"

/* The most that a segment may hold, and the most that may be waiting before it. */
#define NB_EARLY_SIZE 4000

struct nb_early {
	__u32 seq;
	__u32 end;
	__u8 bytes[2 * NB_EARLY_SIZE];
};

NB_SPARSE_MAP(nb_early, BPF_MAP_TYPE_SK_STORAGE, int, struct nb_early, 0);

NB_INLINE struct nb_early *nb_early_get(struct __sk_buff *skb, __u64 flags)
{
	struct bpf_sock *sk = skb->sk;

	return sk ? bpf_sk_storage_get(&nb_early, sk, NULL, flags) : NULL;
}

NB_INLINE void nb_early_keep(struct __sk_buff *skb, struct nb_conn *conn,
			     const struct nb_segment *segment)
{
	__u64 last = segment->end - segment->seq - 1, have;
	struct nb_early *early;

	NB_OPAQUE(last);
	early = last < NB_EARLY_SIZE ? nb_early_get(skb, BPF_SK_STORAGE_GET_F_CREATE) : NULL;
	if (!early)
		return;
	if (!conn->has_early)
		early->seq = early->end = segment->seq;
	conn->has_early = true;
	have = early->end - early->seq;
	NB_OPAQUE(have);
	if (segment->seq == early->end && have <= NB_EARLY_SIZE &&
	    !bpf_skb_load_bytes(skb, segment->offset, &early->bytes[have], last + 1))
		early->end = segment->end;
}

NB_INLINE void nb_early_drop(struct __sk_buff *skb, struct nb_conn *conn)
{
	struct bpf_sock *sk = skb->sk;

	conn->has_early = false;
	if (sk)
		bpf_sk_storage_delete(&nb_early, sk);
}

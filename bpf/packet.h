/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* TCP segments as the cgroup_skb hooks see them, and what those hooks share. */
#pragma once

#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>

#include "conn.h"

#define NB_PASS 1
/* Drop, and report congestion: TCP then tries again every 500 ms instead of backing off. */
#define NB_HOLD 2

struct nb_segment {
	__u32 seq; /* of the first byte of payload */
	__u32 end; /* past the last */
	__u32 ack;
	__u32 offset; /* of the payload in the packet */
	bool syn;
	bool acks;
	bool zero_window;
	bool hangs_up; /* a FIN, or a RST if it does not ack */
};

NB_INLINE bool nb_seq_after(__u32 a, __u32 b)
{
	return (__s32)(a - b) > 0;
}

/*
 * The transport header, which starts at `*offset`; NULL unless it
 * directly follows the IP header.
 */
NB_INLINE const void *nb_transport_header(const struct __sk_buff *skb, __u8 protocol, __u32 *offset)
{
	const void *data = (void *)(long)skb->data, *data_end = (void *)(long)skb->data_end;
	const struct ipv6hdr *v6 = data;
	const struct iphdr *v4 = data;

	if (data + sizeof(*v4) > data_end)
		return NULL;
	if (v4->version == 4) {
		*offset = v4->ihl * 4;
		return v4->protocol == protocol ? data + *offset : NULL;
	}
	*offset = sizeof(*v6);
	return v6->nexthdr == protocol ? data + sizeof(*v6) : NULL;
}

NB_INLINE bool nb_segment_read(const struct __sk_buff *skb, struct nb_segment *segment)
{
	__u32 offset = 0;
	const struct tcphdr *tcp = nb_transport_header(skb, IPPROTO_TCP, &offset);

	if (!tcp || (void *)(tcp + 1) > (void *)(long)skb->data_end)
		return false;
	segment->offset = offset + tcp->doff * 4;
	segment->syn = tcp->syn;
	segment->acks = tcp->ack && !tcp->rst;
	segment->hangs_up = tcp->fin | tcp->rst;
	segment->zero_window = !tcp->window;
	segment->ack = bpf_ntohl(tcp->ack_seq);
	segment->seq = bpf_ntohl(tcp->seq) + tcp->syn;
	/* The IP length is 0 with BIG TCP. What a RST carries is not part of the stream. */
	segment->end = segment->seq + (tcp->rst ? 0 : skb->len - segment->offset);
	return skb->len >= segment->offset;
}

/* Copies the payload from `seq` on, as much as fits. Payload is seldom in the linear part. */
NB_INLINE bool nb_window_load(struct nb_window *window, const struct __sk_buff *skb,
			      const struct nb_segment *segment, __u32 seq)
{
	__u64 len = nb_window_open(window, segment->end - seq);

	return !bpf_skb_load_bytes(skb, segment->offset + seq - segment->seq, window->bytes, len);
}

/* The first bytes of the payload, or 0 if there are fewer than eight. */
NB_INLINE __u64 nb_segment_word(const struct __sk_buff *skb, const struct nb_segment *segment)
{
	__u8 bytes[8];

	return bpf_skb_load_bytes(skb, segment->offset, bytes, sizeof(bytes)) ? 0 : NB_WORD(bytes);
}

/* hold.bpf.c */

/*
 * A call is about to leave on an established connection. Admits it and begins it, with `bits`
 * set, and returns NB_PASS; or, if it is `stoppable` and rejected, returns NB_HOLD.
 */
int nb_send_call(struct __sk_buff *skb, struct nb_conn *conn, bool stoppable, __u32 bits);
/* The same decision, for a call that the caller will begin with `pass` on another slot. */
int nb_admit_or_hold(struct __sk_buff *skb, struct nb_conn *conn, bool stoppable,
		     struct nb_pass *pass);
/* Holds a request that was rejected. False if it cannot be, and so goes out. */
int nb_hold(struct __sk_buff *skb, struct nb_conn *conn, __u32 why);
/* Lists the socket for the daemon, in nb_held or in nb_abortable. */
int nb_list_socket(struct __sk_buff *skb, struct nb_conn *conn, bool held);
/* Whether a connection whose request was held must stay held. */
int nb_still_held(struct nb_conn *conn);

/* What nb_send_call() comes to for nearly every call, without the cost of getting there. */
NB_INLINE bool nb_send_call_freely(const struct nb_conn *conn, struct nb_slot *slot,
				   const struct nb_circuit *circuit, __u32 bits)
{
	union nb_gate gate = nb_gate_read(circuit);

	return nb_admits_all(circuit, gate) && (!circuit->terms.has_timeouts || conn->abortable) &&
	       nb_call_start(slot, gate.generation, NB_CALL_WAITING | bits);
}

/* http1.bpf.c */

/* Follows new bytes that are leaving. NB_PASS or NB_HOLD; NB_NOT_HTTP1 if it is too soon to say. */
#define NB_NOT_HTTP1 (-1)
int nb_http1_send(struct __sk_buff *skb, struct nb_conn *conn, const struct nb_segment *segment);
int nb_http1_receive(struct __sk_buff *skb, struct nb_conn *conn, const struct nb_segment *segment);
/* Stops judging a connection whose stream cannot be followed. */
int nb_http1_lose(struct nb_conn *conn);

/* http2.bpf.c */

int nb_http2_start(struct nb_conn *conn);
/* These leave it to the caller to act on NB_LOST, as the chain of calls would be too deep. */
#define NB_LOST (-2)
int nb_http2_send(struct __sk_buff *skb, struct nb_conn *conn, const struct nb_segment *segment);
int nb_http2_receive(struct __sk_buff *skb, struct nb_conn *conn, const struct nb_segment *segment);
int nb_http2_lose(struct __sk_buff *skb, struct nb_conn *conn);

/* session.bpf.c */

/* Files a ClientHello's random, for the uprobes to find. False if it could not. */
int nb_session_open(struct __sk_buff *skb, struct nb_conn *conn, const struct nb_segment *segment);
/* For an inspected connection. NB_NOT_HTTP1 and false leave the bytes to count as any others. */
int nb_session_send(struct __sk_buff *skb, struct nb_conn *conn, const struct nb_segment *segment);
int nb_session_receive(struct nb_conn *conn);

/* dns.bpf.c */

int nb_dns_overhear(struct __sk_buff *skb);

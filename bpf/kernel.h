/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The few fields of the kernel's own structures that we read. CO-RE finds their offsets. */
#pragma once

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>

#include "types.h"

#define NB_RELOCATED __attribute__((preserve_access_index))

#define AF_INET 2
#define AF_INET6 10
#define SEND_SHUTDOWN 2
#define SHUTDOWN_MASK 3
#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000

struct ns_common {
	unsigned int inum;
} NB_RELOCATED;

struct net {
	struct ns_common ns;
} NB_RELOCATED;

typedef struct {
	struct net *net;
} NB_RELOCATED possible_net_t;

struct sock_common {
	unsigned char skc_ipv6only : 1;
	possible_net_t skc_net;
} NB_RELOCATED;

struct sk_buff_head {
	__u32 qlen;
} NB_RELOCATED;

struct sock {
	struct sock_common __sk_common;
	struct sk_buff_head sk_error_queue;
	__u8 sk_kern_sock : 1;
	__u8 sk_shutdown;
	int sk_err;
	__u32 sk_max_ack_backlog;
} NB_RELOCATED;

struct tcp_sock {
	__u32 srtt_us; /* times eight */
	__u32 rcv_nxt;
	__u32 copied_seq; /* past the last byte that the caller has read */
	__u32 snd_una;
	__u32 write_seq; /* past the last byte that the caller has written */
	bool is_mptcp;
} NB_RELOCATED;

struct task_struct {
	unsigned int flags;
} NB_RELOCATED;

/* A tcp_sock starts with its sock. */
NB_INLINE struct sock *nb_sock_of(struct tcp_sock *tcp)
{
	return (struct sock *)tcp;
}

NB_INLINE __u32 nb_sock_netns(struct tcp_sock *tcp)
{
	return nb_sock_of(tcp)->__sk_common.skc_net.net->ns.inum;
}

NB_INLINE __u64 nb_sock_rtt_ns(const struct tcp_sock *tcp)
{
	return tcp->srtt_us / 8 * NB_US;
}

NB_INLINE bool nb_is_kernel_socket(struct tcp_sock *tcp)
{
	return BPF_CORE_READ_BITFIELD(nb_sock_of(tcp), sk_kern_sock);
}

NB_INLINE bool nb_is_mptcp(struct tcp_sock *tcp)
{
	return bpf_core_field_exists(tcp->is_mptcp) && BPF_CORE_READ_BITFIELD(tcp, is_mptcp);
}

/* Meaningful only in hooks that a system call or an exit leads to. */
NB_INLINE bool nb_task_is(unsigned int flag)
{
	return bpf_get_current_task_btf()->flags & flag;
}

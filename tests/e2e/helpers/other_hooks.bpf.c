/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Connect hooks such as a firewall and a service mesh attach beside ours. */
#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define VIRTUAL_ADDRESS 0x7f000063 /* 127.0.0.99 */
#define REAL_ADDRESS 0x7f000001

SEC("cgroup/connect4")
int forbid(struct bpf_sock_addr *ctx)
{
	return 0;
}

SEC("cgroup/connect4")
int rewrite(struct bpf_sock_addr *ctx)
{
	if (ctx->user_ip4 == bpf_htonl(VIRTUAL_ADDRESS))
		ctx->user_ip4 = bpf_htonl(REAL_ADDRESS);
	return 1;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";

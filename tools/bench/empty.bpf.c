/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* netbreaker's six hooks with nothing in them: the least that any such tool can cost. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* Each is named as `bpftool cgroup attach` names its hook. */
#define EMPTY(hook, section)                 \
	SEC(section) int hook(void *context) \
	{                                    \
		return 1;                    \
	}

EMPTY(connect4, "cgroup/connect4")
EMPTY(connect6, "cgroup/connect6")
EMPTY(sock_ops, "sockops")
EMPTY(ingress, "cgroup_skb/ingress")
EMPTY(egress, "cgroup_skb/egress")
EMPTY(sock_release, "cgroup/sock_release")

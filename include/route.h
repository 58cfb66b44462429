/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Which rule covers a destination. */
#pragma once

#include "circuit.h"

/* The key of nb_routes, a longest-prefix trie. The fields before `is_v4` always match in full. */
struct nb_route_key {
	__u32 prefix_bits;
	__u32 workload[2]; /* nb_workload.id, in halves to avoid padding */
	__u16 port; /* 0: every port */
	__u8 zero;
	bool is_v4; /* before the address, so that ::/0 does not cover IPv4 */
	union nb_addr addr;
};
NB_ASSERT_SIZE(struct nb_route_key, 32);

#define NB_ROUTE_ANY_BITS 88U
#define NB_ROUTE_FAMILY_BITS 96U
#define NB_ROUTE_EXACT_BITS (NB_ROUTE_FAMILY_BITS + 128U)

struct nb_route {
	__u32 prefix_bits; /* as in the key, which a look-up does not return */
	__u32 host; /* a hash of the name that resolved to this address, or 0 */
	struct nb_terms terms;
};
NB_ASSERT_SIZE(struct nb_route, 136);

NB_INLINE struct nb_route_key nb_route_key(__u64 workload, const struct nb_endpoint *to)
{
	return (struct nb_route_key){
		.prefix_bits = NB_ROUTE_EXACT_BITS,
		.workload = { (__u32)workload, (__u32)(workload >> 32) },
		.port = to->port,
		.is_v4 = nb_addr_is_v4(&to->addr),
		.addr = to->addr,
	};
}

/*
 * Chooses between the longest match that names the port and the longest that does not. `any`
 * stays clear of name servers and of link-local addresses (cloud metadata, node-local DNS), which
 * a process needs in order to recover from anything else.
 */
NB_INLINE const struct nb_route *nb_route_choose(const struct nb_route *for_port,
						 const struct nb_route *for_every_port,
						 const struct nb_endpoint *to)
{
	const struct nb_route *best = for_port;

	if (for_every_port && (!for_port || for_every_port->prefix_bits > for_port->prefix_bits)) {
		best = for_every_port;
		if (best->prefix_bits == NB_ROUTE_ANY_BITS && to->port == 53)
			return NULL;
	}
	if (!best || best->terms.mode == NB_MODE_OFF)
		return NULL;
	if (best->prefix_bits == NB_ROUTE_ANY_BITS && nb_addr_is_link_local(&to->addr))
		return NULL;
	return best;
}

/* Turns a destination's key into that of its rule's one circuit. */
NB_INLINE void nb_circuit_key_per_rule(struct nb_circuit_key *key, __u64 rule)
{
	key->netns = 0;
	key->to = (struct nb_endpoint){ .addr.words = { (__u32)rule, (__u32)(rule >> 32) } };
}

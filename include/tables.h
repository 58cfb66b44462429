/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The small tables that kernel and daemon share: control, workloads, sockets and fallbacks. */
#pragma once

#include "circuit.h"

/* The version of everything that is pinned. Change it with any struct or enum that a map holds. */
#define NB_LAYOUT 1

#define NB_LEASE_NS (4 * NB_SECOND)

enum nb_switch {
	NB_ON,
	NB_OFF,
	NB_REMOVED, /* `cleanup` has run: off, and whoever still holds these maps must let go */
};

/* The only entry of nb_control. */
struct nb_control {
	/*
	 * In every layout these three stay put, so that any version's `off`
	 * can reach any other's.
	 */
	__u32 layout;
	enum nb_switch off;
	__u64 lease_until_ns;

	__u32 epoch; /* changes when a connection that has no circuit might now get one */
	__u32 stripes; /* tallies per circuit: a power of two, no fewer than the CPUs */
	__u32 slot_limit;
	__u32 slot_span; /* no slot at or past this one has been used */
	__u32 circuit_limit;
	__u32 fair_share; /* circuits that a workload can have, whatever the others use */
	__u32 common_room; /* circuits that all of them together can have beyond their shares */
	bool can_abort;
	bool overhears_dns;
	__u8 zero[14];
	__u32 tls_reader; /* names the uprobes that are at work; 0 if there are none */

	/* Written from the kernel, and so kept off the line that every call reads. */
	__u32 circuit_count;
	__u32 circuit_span; /* no circuit at or past this one has been used */
	__u32 circuit_cursor; /* where the search for a free one starts */
	__u32 streams_alarm; /* enum nb_streams_alarm */
	__u64 faults[NB_FAULTS];
	__u32 common_used;
	__u32 zero_too;
};
NB_ASSERT_SIZE(struct nb_control, 136);

NB_INLINE bool nb_lease_held(const struct nb_control *control, __u64 now_ns)
{
	return now_ns < NB_READ(control->lease_until_ns);
}

/* The value of nb_cgroups, which the kernel keeps with each cgroup that we attach to. */
struct nb_selection {
	__u32 workload; /* index into nb_workloads; 0 until every link is in place */
	__u32 level; /* of the cgroup: where a parent and a child are selected, the deeper wins */
};

/* An entry of nb_workloads: a workload, or one instance of one. Entry 0 is unused. */
struct nb_instance {
	__u64 id; /* nb_hash(workload, instance); 0 if free */
	__u64 workload; /* nb_workload.id, under which its routes are filed */
	__u32 circuits;
	bool overhears_dns;
	char name[107]; /* "workload" or "workload/instance", cut to fit, for people */
};
NB_ASSERT_SIZE(struct nb_instance, 128);

/* All that SOCK_DESTROY needs. The value of nb_held and nb_abortable, keyed by socket cookie. */
struct nb_socket {
	struct nb_endpoint local;
	struct nb_endpoint remote;
	__u32 netns;
	__u32 ifindex;
	bool spared; /* the daemon could not abort it, so the kernel must let it go */
	__u8 zero[3];
};
NB_ASSERT_SIZE(struct nb_socket, 52);

/* Requests held at one time. Past this they pass. */
#define NB_HELD_LIMIT 2048

/* The key of nb_fallbacks, whose value is a struct nb_endpoint. */
struct nb_fallback_key {
	__u64 owner; /* the rule's id; for siblings, the circuit's index */
	__u32 netns; /* for the responder, whose port means nothing in another namespace */
	enum nb_fallback kind;
	bool is_v4;
	__u16 zero;
};
NB_ASSERT_SIZE(struct nb_fallback_key, 16);

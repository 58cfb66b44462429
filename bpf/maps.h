/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The maps that any kind of program may use: none holds a lock or belongs to a socket. The loader
 * sets the sizes that are left out here, from the policy's `limits`.
 */
#pragma once

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "call.h"
#include "tables.h"

#define NB_SHARED_ARRAY(name, value_type)          \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, 1);            \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name __weak SEC(".maps")

#define NB_SPARSE_MAP(name, map_type, key_type, value_type, entries) \
	struct {                                                     \
		__uint(type, map_type);                              \
		__uint(map_flags, BPF_F_NO_PREALLOC);                \
		__uint(max_entries, entries);                        \
		__type(key, key_type);                               \
		__type(value, value_type);                           \
	} name __weak SEC(".maps")

NB_SHARED_ARRAY(nb_control, struct nb_control);
NB_SHARED_ARRAY(nb_circuits, struct nb_circuit);
NB_SHARED_ARRAY(nb_tallies, struct nb_tally);
NB_SHARED_ARRAY(nb_slots, struct nb_slot);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, NB_RING_SIZE);
} nb_events __weak SEC(".maps");

/* A copy on the stack: Linux 6.1 takes no key from behind a global function's argument. */
#define NB_KEY(value) (&(__u64){ (value) })

NB_INLINE struct nb_control *nb_control_get(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&nb_control, &only);
}

/* Index 0 of both arrays is never used, so that zeroed memory refers to nothing. */
NB_INLINE struct nb_circuit *nb_circuit_at(__u32 index)
{
	return index ? bpf_map_lookup_elem(&nb_circuits, &index) : NULL;
}

NB_INLINE struct nb_slot *nb_slot_at(__u32 index)
{
	return index ? bpf_map_lookup_elem(&nb_slots, &index) : NULL;
}

/* The daemon takes slots back when their circuit goes, so an index alone proves nothing. */
NB_INLINE struct nb_slot *nb_slot_owned(__u32 index, __u64 cookie)
{
	struct nb_slot *slot = nb_slot_at(index);

	return slot && NB_READ(slot->cookie) == cookie ? slot : NULL;
}

NB_INLINE void nb_count_fault(enum nb_fault fault)
{
	struct nb_control *control = nb_control_get();

	if (control)
		NB_ADD(control->faults[fault], 1);
}

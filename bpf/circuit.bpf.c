/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds a destination's circuit, and makes one on first use so that the first call counts. */
#include "conn.h"

NB_SPARSE_MAP(nb_index, BPF_MAP_TYPE_HASH, struct nb_circuit_key, __u32, 1);
NB_SPARSE_MAP(nb_routes, BPF_MAP_TYPE_LPM_TRIE, struct nb_route_key, struct nb_route, 1);

static __always_inline __u32 find_existing(const struct nb_circuit_key *key)
{
	const __u32 *index = bpf_map_lookup_elem(&nb_index, key);

	return index ? *index : 0;
}

static __always_inline const struct nb_route *find_route(__u64 workload,
							 const struct nb_endpoint *to)
{
	struct nb_route_key key = nb_route_key(workload, to);
	const struct nb_route *for_port = bpf_map_lookup_elem(&nb_routes, &key);

	key.port = 0;
	return nb_route_choose(for_port, bpf_map_lookup_elem(&nb_routes, &key), to);
}

struct circuit_search {
	__u32 start;
	__u32 limit;
	__u32 found;
};

static long try_circuit(__u32 step, struct circuit_search *search)
{
	__u32 index = (search->start + step) % search->limit;
	struct nb_circuit *circuit = nb_circuit_at(index);

	if (!circuit || NB_READ(circuit->life) != NB_FREE ||
	    !NB_CAS(circuit->life, NB_FREE, NB_CLAIMED))
		return 0;
	search->found = index;
	return 1;
}

/* One workload's crowd of destinations must not take the room of the others. */
static __always_inline bool has_room(const struct nb_control *control,
				     const struct nb_instance *instance)
{
	return NB_READ(control->circuit_count) + 1 < control->circuit_limit &&
	       (instance->circuits < control->fair_share ||
		control->common_used < control->common_room);
}

__noinline int nb_circuit_claim(struct nb_control *control)
{
	if (!control)
		return 0;

	struct circuit_search search = { control->circuit_cursor, control->circuit_limit, 0 };

	bpf_loop(search.limit, try_circuit, &search, 0);
	control->circuit_cursor = search.found + 1;
	for (int i = 0; i < NB_CAS_TRIES; i++) {
		__u32 span = NB_READ(control->circuit_span);

		if (span > search.found || NB_CAS(control->circuit_span, span, search.found + 1))
			break;
	}
	return (int)search.found;
}

__noinline int nb_circuit_make(const struct nb_circuit_key *key, const struct nb_terms *terms,
			       struct nb_instance *instance)
{
	struct nb_control *control = nb_control_get();

	if (!control || !key || !terms || !instance)
		return 0;

	__u32 index = has_room(control, instance) ? nb_circuit_claim(control) : 0;
	struct nb_circuit *circuit = nb_circuit_at(index);
	struct nb_circuit_key own = *key;

	if (!circuit) {
		NB_ADD(control->faults[NB_FAULT_CIRCUITS_FULL], 1);
		return 0;
	}
	/* The daemon zeroed the rest when it freed it. */
	circuit->key = own;
	circuit->terms = *terms;
	if (bpf_map_update_elem(&nb_index, &own, &index, BPF_NOEXIST)) {
		NB_WRITE(circuit->life, NB_FREE);
		index = find_existing(&own); /* another CPU was quicker */
		if (!index)
			NB_ADD(control->faults[NB_FAULT_NO_MEMORY], 1);
		return (int)index;
	}
	NB_ADD(control->circuit_count, 1);
	if (NB_ADD(instance->circuits, 1) >= control->fair_share)
		NB_ADD(control->common_used, 1);
	NB_WRITE(circuit->life, NB_LIVE);
	return (int)index;
}

__noinline int nb_circuit_find(const struct nb_circuit_key *key)
{
	if (!key)
		return 0;

	struct nb_circuit_key own = *key;
	const struct nb_route *route;
	struct nb_instance *instance;
	__u32 index = find_existing(&own);

	if (index)
		return (int)index;
	instance = nb_instance_at(own.workload);
	route = instance ? find_route(instance->workload, &own.to) : NULL;
	if (!route)
		return 0;
	if (route->terms.per_rule) {
		nb_circuit_key_per_rule(&own, route->terms.rule);
		index = find_existing(&own);
	}
	return index ? (int)index : nb_circuit_make(&own, &route->terms, instance);
}

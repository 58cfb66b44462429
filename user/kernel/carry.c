/* SPDX-License-Identifier: BSD-2-Clause */
/* Carries pinned circuits into tables of another size. Connections tie themselves again. */
#include "kernel/private.h"

static void carry_circuit(struct nb_kernel *kernel, struct nb_kernel *old, uint32_t old_index)
{
	const struct nb_tally *old_tallies = nb_kernel_tallies(old, old_index);
	struct nb_control *control = nb_kernel_control(kernel);
	uint32_t index = control->circuit_count + 1;
	struct nb_circuit *circuit = nb_kernel_circuit(kernel, index);
	struct nb_tally *tally = nb_kernel_tallies(kernel, index);

	*circuit = *nb_kernel_circuit(old, old_index);
	if (bpf_map_update_elem(NB_MAP_FD(kernel, nb_index), &circuit->key, &index, BPF_NOEXIST)) {
		memset(circuit, 0, sizeof(*circuit));
		return;
	}
	memset(circuit->use, 0, sizeof(circuit->use)); /* it was held by slots, which stay behind */
	for (uint32_t stripe = 0; stripe < nb_kernel_control(old)->stripes; stripe++) {
		tally->successes += old_tallies[stripe].successes;
		tally->latency_sum_ns += old_tallies[stripe].latency_sum_ns;
		for (int bucket = 0; bucket < NB_LATENCY_BUCKETS; bucket++)
			tally->latency[bucket] += old_tallies[stripe].latency[bucket];
	}
	control->circuit_count++;
	control->circuit_span = index + 1;
}

static void carry(struct nb_kernel *kernel, struct nb_kernel *old)
{
	const struct nb_control *old_control = nb_kernel_control(old);
	struct nb_control *control = nb_kernel_control(kernel);
	uint32_t instances = bpf_map__max_entries(kernel->bpf->maps.nb_workloads);
	size_t bytes = NB_MIN(instances * sizeof(struct nb_instance), old->workloads.size);
	size_t count;

	NB_AUTO_FREE struct nb_route_entry *routes = NULL;
	NB_AUTO_CLOSE int old_routes = nb_pins_open_map("nb_routes");

	memcpy(nb_view_reach(&kernel->workloads, 0, bytes),
	       nb_view_reach(&old->workloads, 0, bytes), bytes);
	/* They hold the addresses that host names had. */
	routes = nb_routes_read(old_routes, &count);
	for (size_t i = 0; i < count; i++)
		nb_kernel_set_route(kernel, &routes[i].key, &routes[i].route);

	/* If not all fit, those that are not closed go first. */
	for (int closed = 0; closed <= 1; closed++)
		for (uint32_t index = 1; index < old_control->circuit_span; index++) {
			const struct nb_circuit *circuit = nb_kernel_circuit(old, index);

			if (circuit->life == NB_LIVE &&
			    (circuit->gate.state == NB_CLOSED) == closed &&
			    circuit->key.workload < instances &&
			    control->circuit_count + 1 < control->circuit_limit)
				carry_circuit(kernel, old, index);
		}
	control->epoch = old_control->epoch + 1;
	control->off = old_control->off;
	memcpy(control->faults, old_control->faults, sizeof(control->faults));
}

int nb_carry_over(struct nb_kernel *kernel, struct nb_error *error)
{
	struct nb_kernel *old = nb_alloc(1, sizeof(*old));

	NB_AUTO_CLOSE int control = nb_pins_open_map("nb_control");
	NB_AUTO_CLOSE int circuits = nb_pins_open_map("nb_circuits");
	NB_AUTO_CLOSE int tallies = nb_pins_open_map("nb_tallies");
	NB_AUTO_CLOSE int workloads = nb_pins_open_map("nb_workloads");
	bool readable =
		!nb_view_open(&old->control, control) && !nb_view_open(&old->circuits, circuits) &&
		!nb_view_open(&old->tallies, tallies) && !nb_view_open(&old->workloads, workloads);

	if (readable)
		carry(kernel, old);
	nb_kernel_free(old);
	return readable ? 0 :
			  nb_fail(error, -EIO,
				  "some maps are missing from " NB_MAPS_DIR
				  ": run `netbreaker cleanup` to start afresh");
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Sizes the maps and loads the programs. */
#include <stdarg.h>
#include <sys/mman.h>

#include "kernel/private.h"

#define FIRST_SLOT_SPAN 256U
#define FEWEST_FALLBACKS 2048U /* rules have them too, not only circuits */

NB_PRINTF(2, 0)
static int print_debug(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

void nb_libbpf_quieten(void)
{
	libbpf_set_print(getenv("NETBREAKER_DEBUG") ? print_debug : NULL);
}

static uint32_t count_stripes(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	uint32_t stripes = 1;

	while (stripes < cpus)
		stripes *= 2;
	return stripes;
}

/* Arrays have one more entry than their limit, because index 0 is never used. */
static void set_sizes(struct nb_bpf *bpf, const struct nb_limits *limits, uint32_t stripes)
{
	bpf_map__set_max_entries(bpf->maps.nb_circuits, limits->circuits + 1);
	bpf_map__set_max_entries(bpf->maps.nb_tallies, (limits->circuits + 1) * stripes);
	bpf_map__set_max_entries(bpf->maps.nb_index, limits->circuits);
	bpf_map__set_max_entries(bpf->maps.nb_fallbacks,
				 NB_MAX(limits->circuits, FEWEST_FALLBACKS));
	bpf_map__set_max_entries(bpf->maps.nb_slots, limits->connections + 1);
	bpf_map__set_max_entries(bpf->maps.nb_streams, NB_MAX(limits->connections / 4, 1));
	bpf_map__set_max_entries(bpf->maps.nb_abortable, limits->connections);
	bpf_map__set_max_entries(bpf->maps.nb_sessions, NB_MAX(limits->connections / 4, 1));
	bpf_map__set_max_entries(bpf->maps.nb_workloads, limits->cgroups + 1);
	/*
	 * A reload adds the new routes before it deletes the old. Empty room
	 * costs a trie nothing.
	 */
	bpf_map__set_max_entries(bpf->maps.nb_routes, limits->routes * 2);
}

static int open_views(struct nb_kernel *kernel)
{
	int code = nb_view_open(&kernel->control, NB_MAP_FD(kernel, nb_control));

	code = code ?: nb_view_open(&kernel->circuits, NB_MAP_FD(kernel, nb_circuits));
	code = code ?: nb_view_open(&kernel->tallies, NB_MAP_FD(kernel, nb_tallies));
	code = code ?: nb_view_open(&kernel->slots, NB_MAP_FD(kernel, nb_slots));
	return code ?: nb_view_open(&kernel->workloads, NB_MAP_FD(kernel, nb_workloads));
}

static int explain_load_failure(int code, struct nb_error *error)
{
	if (code == -ENOMEM || code == -E2BIG)
		return nb_fail(
			error, code,
			"the kernel has no room for tables of this size: lower `limits` in the policy");
	return nb_fail(
		error, code,
		"the kernel refused the BPF programs (%s): run `netbreaker doctor`, or set NETBREAKER_DEBUG=1 for the verifier's log",
		strerror(-code));
}

/* The embedded object is the larger part of the binary, and is not read again. */
static void release_object(const struct bpf_object_skeleton *skeleton)
{
	size_t page = (size_t)getpagesize(), lead = -(uintptr_t)skeleton->data % page;

	madvise((char *)skeleton->data + lead, (skeleton->data_sz - lead) / page * page,
		MADV_DONTNEED);
}

static int load(struct nb_kernel *kernel, const struct nb_limits *limits, struct nb_error *error)
{
	uint32_t stripes = count_stripes();
	struct nb_control *control;
	int resized = 0, code;

	kernel->bpf = nb_bpf__open();
	if (!kernel->bpf)
		return explain_load_failure(-errno, error);
	set_sizes(kernel->bpf, limits, stripes);
	if (kernel->pinned)
		resized = nb_pins_prepare(error) ?: nb_pins_reuse(kernel->bpf, error);
	if (resized < 0)
		return resized;
	code = nb_bpf__load(kernel->bpf) ?: open_views(kernel);
	if (code)
		return explain_load_failure(code, error);
	release_object(kernel->bpf->skeleton);

	control = nb_kernel_control(kernel);
	if (!control->layout)
		*control = (struct nb_control){
			.layout = NB_LAYOUT,
			.epoch = 1,
			.stripes = stripes,
			.slot_limit = limits->connections + 1,
			.slot_span = NB_MIN(FIRST_SLOT_SPAN, limits->connections + 1),
			.circuit_limit = limits->circuits + 1,
			.common_room = limits->circuits,
		};
	code = resized ? nb_carry_over(kernel, error) : 0;
	return code || !kernel->pinned ? code : nb_pins_publish(kernel->bpf, error);
}

int nb_kernel_load(const struct nb_limits *limits, bool pinned, struct nb_kernel **kernel,
		   struct nb_error *error)
{
	int code;

	nb_libbpf_quieten();
	*kernel = nb_alloc(1, sizeof(**kernel));
	(*kernel)->pinned = pinned;
	code = load(*kernel, limits, error);
	if (code) {
		nb_kernel_free(*kernel);
		*kernel = NULL;
	}
	return code;
}

void nb_kernel_free(struct nb_kernel *kernel)
{
	if (!kernel)
		return;
	ring_buffer__free(kernel->ring);
	nb_view_close(&kernel->control);
	nb_view_close(&kernel->circuits);
	nb_view_close(&kernel->tallies);
	nb_view_close(&kernel->slots);
	nb_view_close(&kernel->workloads);
	nb_bpf__destroy(kernel->bpf);
	free(kernel);
}

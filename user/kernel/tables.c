/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes the maps. */
#include <sys/mman.h>

#include "kernel/private.h"

#define EVENT_BATCH 1024

static size_t whole_pages(size_t size)
{
	size_t page = (size_t)getpagesize();

	return (size + page - 1) / page * page;
}

int nb_view_open(struct nb_view *view, int fd)
{
	struct bpf_map_info info = { 0 };
	uint32_t length = sizeof(info);
	size_t size;
	void *base;

	if (bpf_obj_get_info_by_fd(fd, &info, &length))
		return -errno;
	size = whole_pages((size_t)info.value_size * info.max_entries);
	base = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (base == MAP_FAILED)
		return -errno;
	*view = (struct nb_view){ .base = base, .size = size, .fd = fd };
	return 0;
}

void nb_view_close(struct nb_view *view)
{
	if (view->base)
		munmap(view->base, view->size);
}

void *nb_view_reach(struct nb_view *view, size_t offset, size_t size)
{
	if (offset + size > view->mapped) {
		size_t end = NB_MIN(whole_pages(NB_MAX(offset + size, view->mapped * 5 / 4)),
				    view->size);

		if (offset + size > end ||
		    mmap(view->base + view->mapped, end - view->mapped, PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_FIXED, view->fd, (off_t)view->mapped) == MAP_FAILED) {
			nb_log("cannot map a kernel table: %m");
			abort(); /* as when memory runs out */
		}
		view->mapped = end;
	}
	return view->base + offset;
}

struct nb_control *nb_kernel_control(struct nb_kernel *kernel)
{
	return nb_view_reach(&kernel->control, 0, sizeof(struct nb_control));
}

struct nb_circuit *nb_kernel_circuit(struct nb_kernel *kernel, uint32_t index)
{
	size_t size = sizeof(struct nb_circuit);

	return nb_view_reach(&kernel->circuits, index * size, size);
}

struct nb_tally *nb_kernel_tallies(struct nb_kernel *kernel, uint32_t circuit)
{
	size_t size = nb_kernel_control(kernel)->stripes * sizeof(struct nb_tally);

	return nb_view_reach(&kernel->tallies, circuit * size, size);
}

struct nb_slot *nb_kernel_slots(struct nb_kernel *kernel, uint32_t count)
{
	return nb_view_reach(&kernel->slots, 0, count * sizeof(struct nb_slot));
}

struct nb_instance *nb_kernel_instance(struct nb_kernel *kernel, uint32_t index)
{
	size_t size = sizeof(struct nb_instance);

	return nb_view_reach(&kernel->workloads, index * size, size);
}

void nb_kernel_unindex(struct nb_kernel *kernel, const struct nb_circuit_key *key)
{
	bpf_map_delete_elem(NB_MAP_FD(kernel, nb_index), key);
}

struct nb_route_entry *nb_routes_read(int fd, size_t *count)
{
	struct nb_route_entry *entries = NULL;
	struct nb_route_key key;

	*count = 0;
	while (!bpf_map_get_next_key(fd, *count ? &entries[*count - 1].key : NULL, &key)) {
		struct nb_route_entry *entry = NB_PUSH(entries, *count);

		entry->key = key;
		bpf_map_lookup_elem(fd, &key, &entry->route);
	}
	return entries;
}

struct nb_route_entry *nb_kernel_routes(struct nb_kernel *kernel, size_t *count)
{
	return nb_routes_read(NB_MAP_FD(kernel, nb_routes), count);
}

int nb_kernel_set_route(struct nb_kernel *kernel, const struct nb_route_key *key,
			const struct nb_route *route)
{
	int fd = NB_MAP_FD(kernel, nb_routes);

	return route ? bpf_map_update_elem(fd, key, route, BPF_ANY) : bpf_map_delete_elem(fd, key);
}

void nb_kernel_set_fallback(struct nb_kernel *kernel, const struct nb_fallback_key *key,
			    const struct nb_endpoint *to)
{
	int fd = NB_MAP_FD(kernel, nb_fallbacks);

	if (!to)
		bpf_map_delete_elem(fd, key);
	else if (bpf_map_update_elem(fd, key, to, BPF_ANY))
		NB_ADD(nb_kernel_control(kernel)->faults[NB_FAULT_CIRCUITS_FULL], 1);
}

void nb_kernel_clear_fallbacks(struct nb_kernel *kernel)
{
	int fd = NB_MAP_FD(kernel, nb_fallbacks);
	struct nb_fallback_key key;

	while (!bpf_map_get_next_key(fd, NULL, &key) && !bpf_map_delete_elem(fd, &key))
		;
}

static int on_record(void *context, void *data, size_t size)
{
	struct nb_kernel *kernel = context;

	kernel->handler(kernel->handler_context, data, size);
	/* libbpf reads until the ring is empty, which under a flood is never. */
	return --kernel->batch_left ? 0 : -EAGAIN;
}

int nb_kernel_listen(struct nb_kernel *kernel, nb_event_handler *handler, void *context)
{
	kernel->handler = handler;
	kernel->handler_context = context;
	kernel->ring = ring_buffer__new(NB_MAP_FD(kernel, nb_events), on_record, kernel, NULL);
	return kernel->ring ? NB_MAP_FD(kernel, nb_events) : -errno;
}

bool nb_kernel_read_events(struct nb_kernel *kernel)
{
	kernel->batch_left = EVENT_BATCH;
	return ring_buffer__consume(kernel->ring) == -EAGAIN;
}

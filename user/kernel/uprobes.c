/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads the programs behind inspect_tls onto the main object's maps, and attaches them. */
#include "kernel/uprobes.h"

#include <fcntl.h>
#include <nb_tls_bpf.skel.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "kernel/private.h"

/* A storm of new processes must leave the service loop time for its other work. */
#define CALLERS_PER_TURN 32

struct nb_uprobes {
	struct nb_kernel *kernel;
	struct nb_tls_bpf *bpf;
	struct ring_buffer *callers;
	nb_caller_fn *caller;
	void *context;
	unsigned int callers_left;
};

/* The first entry is mapped from the start, so this is safe beside the thread that decides. */
static void set_reader(struct nb_kernel *kernel, uint32_t reader)
{
	NB_WRITE(((struct nb_control *)kernel->control.base)->tls_reader, reader);
}

void nb_uprobes_disown(struct nb_kernel *kernel)
{
	set_reader(kernel, 0);
}

static int share_maps(struct nb_tls_bpf *bpf, const struct nb_bpf *from)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, bpf->obj) {
		int fd = bpf_object__find_map_fd_by_name(from->obj, bpf_map__name(map));

		if (fd >= 0 && !bpf_map__is_internal(map) && bpf_map__reuse_fd(map, fd))
			return -errno;
	}
	return bpf_map__set_max_entries(bpf->maps.nb_ssl_cgroups,
					bpf_map__max_entries(from->maps.nb_workloads));
}

static int on_caller(void *context, void *record, size_t size)
{
	struct nb_uprobes *uprobes = context;

	uprobes->caller(uprobes->context, *(const pid_t *)record);
	return --uprobes->callers_left ? 0 : -EAGAIN;
}

static int load(struct nb_uprobes *uprobes)
{
	struct stat pid_namespace;
	int err;

	uprobes->bpf = nb_tls_bpf__open();
	if (!uprobes->bpf || stat("/proc/self/ns/pid", &pid_namespace))
		return -errno;
	uprobes->bpf->rodata->nb_pid_namespace = pid_namespace.st_ino;
	uprobes->bpf->rodata->nb_reader = nb_coarse(nb_now_ns());
	err = share_maps(uprobes->bpf, uprobes->kernel->bpf) ?: nb_tls_bpf__load(uprobes->bpf);
	if (err)
		return err;
	uprobes->callers = ring_buffer__new(bpf_map__fd(uprobes->bpf->maps.nb_ssl_callers),
					    on_caller, uprobes, NULL);
	if (!uprobes->callers)
		return -errno;
	set_reader(uprobes->kernel, uprobes->bpf->rodata->nb_reader);
	return 0;
}

int nb_uprobes_load(struct nb_kernel *kernel, nb_caller_fn *caller, void *context,
		    struct nb_uprobes **uprobes, struct nb_error *error)
{
	int err;

	*uprobes = nb_alloc(1, sizeof(**uprobes));
	**uprobes = (struct nb_uprobes){ .kernel = kernel, .caller = caller, .context = context };
	err = load(*uprobes);
	if (!err)
		return 0;
	nb_uprobes_free(*uprobes);
	*uprobes = NULL;
	return nb_fail(error, err,
		       "inspect_tls is off: the kernel refused its programs (%s); "
		       "NETBREAKER_DEBUG=1 shows why",
		       strerror(-err));
}

void nb_uprobes_free(struct nb_uprobes *uprobes)
{
	nb_uprobes_disown(uprobes->kernel);
	ring_buffer__free(uprobes->callers);
	nb_tls_bpf__destroy(uprobes->bpf);
	free(uprobes);
}

int nb_uprobes_callers_fd(const struct nb_uprobes *uprobes)
{
	return ring_buffer__epoll_fd(uprobes->callers);
}

void nb_uprobes_read_callers(struct nb_uprobes *uprobes)
{
	uprobes->callers_left = CALLERS_PER_TURN;
	ring_buffer__consume(uprobes->callers);
}

int nb_uprobes_select(struct nb_uprobes *uprobes, uint64_t cgroup_id, bool inspects)
{
	int err = bpf_map_update_elem(NB_MAP_FD(uprobes, nb_ssl_cgroups), &cgroup_id, &inspects,
				      BPF_ANY);

	NB_ADD(uprobes->bpf->bss->nb_selections, 1);
	return err;
}

void nb_uprobes_deselect(struct nb_uprobes *uprobes, uint64_t cgroup_id)
{
	bpf_map_delete_elem(NB_MAP_FD(uprobes, nb_ssl_cgroups), &cgroup_id);
	NB_ADD(uprobes->bpf->bss->nb_selections, 1);
}

static int keep(struct bpf_link *link, struct nb_link_set *links)
{
	if (!link)
		return -errno;
	*NB_PUSH(links->items, links->count) = link;
	return 0;
}

int nb_uprobes_watch_callers(struct nb_uprobes *uprobes, int cgroup_fd, struct nb_link_set *links)
{
	return keep(bpf_program__attach_cgroup(uprobes->bpf->progs.nb_ssl_caller, cgroup_fd),
		    links);
}

void nb_uprobes_prepare_library(struct nb_uprobes *uprobes, unsigned int library)
{
	uprobes->bpf->bss->nb_random_offsets[library] = 0;
}

int nb_uprobes_place(struct nb_uprobes *uprobes, int file_fd, uint64_t offset,
		     union nb_ssl_site site, bool is_exit, struct nb_link_set *links)
{
	/* By descriptor, so that the file that is probed is the very one that was read. */
	NB_AUTO_FREE char *path = nb_format("/proc/self/fd/%d", file_fd);
	struct bpf_uprobe_opts options = { .sz = sizeof(options), .bpf_cookie = site.cookie };
	const struct bpf_program *program = is_exit ? uprobes->bpf->progs.nb_ssl_leave :
						      uprobes->bpf->progs.nb_ssl_enter;

	return keep(bpf_program__attach_uprobe_opts(program, -1, path, offset, &options), links);
}

void nb_link_set_close(struct nb_link_set *links)
{
	for (size_t i = 0; i < links->count; i++)
		bpf_link__destroy(links->items[i]);
	free(links->items);
	*links = (struct nb_link_set){ 0 };
}

/* Keeps the links and nothing else until the pipe closes. Exiting then takes them down. */
static void hold_until_closed(const struct nb_link_set *links, int pipe_end)
{
	int highest = pipe_end;
	char nothing;

	for (size_t i = 0; i < links->count; i++)
		highest = NB_MAX(highest, bpf_link__fd(links->items[i]));
	closefrom(highest + 1);
	for (int fd = 0; fd < highest; fd++) {
		bool needed = fd == pipe_end;

		for (size_t i = 0; i < links->count; i++)
			needed |= fd == bpf_link__fd(links->items[i]);
		if (!needed)
			close(fd);
	}
	while (read(pipe_end, &nothing, 1) < 0 && errno == EINTR)
		;
}

/*
 * Whoever closes the last descriptor of a uprobe waits for it, even in exit(). So an orphan does,
 * and neither the service loop nor the caller of `run`. Without one, we wait after all.
 */
void nb_link_set_close_later(struct nb_link_set *links)
{
	int ends[2] = { -1, -1 };
	pid_t child = links->count && !pipe2(ends, O_CLOEXEC) ? fork() : -1;
	NB_AUTO_CLOSE int theirs = ends[0];
	NB_AUTO_CLOSE __attribute__((unused)) int ours = ends[1];

	if (!child) {
		if (!fork())
			hold_until_closed(links, theirs);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
	nb_link_set_close(links);
}

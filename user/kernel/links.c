/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaches, updates, checks and detaches links. */
#include "kernel/links.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "kernel/private.h"

/* Whatever ends a call goes in before whatever begins one, and comes out after it. */
static const char *const programs[NB_HOOKS] = {
	"nb_release", "nb_sockops", "nb_ingress", "nb_egress", "nb_connect4", "nb_connect6",
};

static char *pin_path(uint64_t cgroup_id, const char *program)
{
	return nb_format(NB_LINKS_DIR "/%" PRIu64 "/%s", cgroup_id, program);
}

/* A descriptor of our own for the link, or a negative errno. */
static int open_link(const struct nb_kernel *kernel, const struct nb_links *links, int hook)
{
	NB_AUTO_FREE char *path = pin_path(links->cgroup_id, programs[hook]);

	if (kernel->pinned)
		return bpf_obj_get(path);
	return links->fds[hook] ? dup(links->fds[hook]) : -ENOENT;
}

static bool is_attached(int link, uint64_t cgroup_id)
{
	struct bpf_link_info info = { 0 };
	uint32_t length = sizeof(info);

	return link >= 0 && !bpf_obj_get_info_by_fd(link, &info, &length) &&
	       info.cgroup.cgroup_id == cgroup_id;
}

static int keep_link(const struct nb_kernel *kernel, struct nb_links *links, int hook, int *link)
{
	NB_AUTO_FREE char *directory = pin_path(links->cgroup_id, "");
	NB_AUTO_FREE char *path = pin_path(links->cgroup_id, programs[hook]);

	if (!kernel->pinned) {
		if (links->fds[hook])
			close(links->fds[hook]);
		links->fds[hook] = nb_take_fd(link);
		return 0;
	}
	/* Any of these may exist already. If one cannot be made, pinning says why. */
	mkdir(NB_PIN_DIR, 0700);
	mkdir(NB_LINKS_DIR, 0700);
	mkdir(directory, 0700);
	unlink(path);
	return bpf_obj_pin(*link, path);
}

static int attach_hook(struct nb_kernel *kernel, struct nb_links *links, int hook, int cgroup_fd)
{
	struct bpf_program *program =
		bpf_object__find_program_by_name(kernel->bpf->obj, programs[hook]);
	NB_AUTO_CLOSE int old = open_link(kernel, links, hook);
	NB_AUTO_CLOSE int link = -1;

	if (is_attached(old, links->cgroup_id)) {
		if (!bpf_link_update(old, bpf_program__fd(program), NULL))
			return 0;
		bpf_link_detach(old); /* it belongs to maps that are no longer pinned */
	}
	link = bpf_link_create(bpf_program__fd(program), cgroup_fd,
			       bpf_program__expected_attach_type(program), NULL);
	return link < 0 ? link : keep_link(kernel, links, hook, &link);
}

int nb_links_attach(struct nb_kernel *kernel, struct nb_links *links, int cgroup_fd,
		    const struct nb_selection *selection, struct nb_error *error)
{
	int code = 0;

	for (int hook = 0; hook < NB_HOOKS && !code; hook++)
		code = attach_hook(kernel, links, hook, cgroup_fd);
	if (!code)
		code = bpf_map_update_elem(NB_MAP_FD(kernel, nb_cgroups), &links->cgroup_id,
					   selection, BPF_ANY);
	if (!code)
		return 0;
	nb_links_detach(kernel, links);
	if (code == -EPERM)
		return nb_fail(
			error, code,
			"another tool has attached a BPF program exclusively, here or above: find it with `bpftool cgroup tree`");
	return nb_fail(error, code, "cannot attach: %s", strerror(-code));
}

/* Unpinning alone would leave a link attached for as long as anyone holds it open. */
static void detach_pinned(uint64_t cgroup_id)
{
	NB_AUTO_FREE char *directory = pin_path(cgroup_id, "");

	for (int hook = NB_HOOKS - 1; hook >= 0; hook--) {
		NB_AUTO_FREE char *path = pin_path(cgroup_id, programs[hook]);
		NB_AUTO_CLOSE int link = bpf_obj_get(path);

		if (link >= 0)
			bpf_link_detach(link);
	}
	nb_pins_remove(directory);
}

void nb_links_detach(struct nb_kernel *kernel, struct nb_links *links)
{
	if (kernel->pinned)
		detach_pinned(links->cgroup_id);
	for (int hook = NB_HOOKS - 1; hook >= 0; hook--) {
		if (links->fds[hook])
			close(links->fds[hook]);
		links->fds[hook] = 0;
	}
}

bool nb_links_intact(struct nb_kernel *kernel, const struct nb_links *links)
{
	for (int hook = 0; hook < NB_HOOKS; hook++) {
		NB_AUTO_CLOSE int link = open_link(kernel, links, hook);

		if (!is_attached(link, links->cgroup_id))
			return false;
	}
	return true;
}

void nb_links_sweep(bool (*keep)(uint64_t cgroup_id, void *context), void *context)
{
	struct dirent **entries;
	int count = scandir(NB_LINKS_DIR, &entries, NULL, NULL);

	for (int i = 0; i < count; i++) {
		uint64_t cgroup_id = strtoull(entries[i]->d_name, NULL, 10);

		if (cgroup_id && !(keep && keep(cgroup_id, context)))
			detach_pinned(cgroup_id);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
}

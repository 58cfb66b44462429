/* SPDX-License-Identifier: BSD-2-Clause */
/* `off`, `on` and `cleanup`. */
#include "kernel/switch.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

#include "kernel/abort.h"
#include "kernel/links.h"
#include "kernel/private.h"

#define OFF_MARKER NB_STATE_DIR "/off"

static char *registration_path(const char *name)
{
	return nb_format(NB_RUN_DIR "/%s.maps", name);
}

static struct bpf_map_info describe(int fd)
{
	struct bpf_map_info info = { 0 };
	uint32_t length = sizeof(info);

	bpf_obj_get_info_by_fd(fd, &info, &length);
	return info;
}

int nb_switch_register(struct nb_kernel *kernel, const char *name, const char *cgroup_directory,
		       struct nb_error *error)
{
	NB_AUTO_FREE char *path = registration_path(name);
	NB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0 || dprintf(fd, "%u %u %s", describe(NB_MAP_FD(kernel, nb_control)).id,
			      describe(NB_MAP_FD(kernel, nb_held)).id, cgroup_directory) < 0)
		return nb_fail(error, -errno, "cannot write %s: %m", path);
	return 0;
}

void nb_switch_unregister(const char *name)
{
	NB_AUTO_FREE char *path = registration_path(name);

	unlink(path);
}

void nb_switch_restore(struct nb_kernel *kernel)
{
	NB_WRITE(nb_kernel_control(kernel)->off, access(OFF_MARKER, F_OK) ? NB_ON : NB_OFF);
}

static bool set_position(int control_fd, int held_fd, enum nb_switch position)
{
	struct bpf_map_info control = describe(control_fd);
	struct nb_aborter aborter = { 0 };
	struct nb_view view;

	if (strcmp(control.name, "nb_control") != 0 || !(control.map_flags & BPF_F_MMAPABLE) ||
	    nb_view_open(&view, control_fd))
		return false;

	struct nb_control *shared = nb_view_reach(&view, 0, offsetof(struct nb_control, epoch));

	if (shared->off != NB_REMOVED)
		NB_WRITE(shared->off, position);
	nb_view_close(&view);
	if (position != NB_ON && describe(held_fd).value_size == sizeof(struct nb_socket))
		nb_abort_all_in(&aborter, held_fd);
	nb_aborter_clear(&aborter);
	return true;
}

static bool set_for_run(const char *path, enum nb_switch position)
{
	NB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[PATH_MAX + 32] = "", *rest = text;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return false;

	NB_AUTO_CLOSE int control = bpf_map_get_fd_by_id((uint32_t)strtoul(rest, &rest, 10));
	NB_AUTO_CLOSE int held = bpf_map_get_fd_by_id((uint32_t)strtoul(rest, &rest, 10));

	if (set_position(control, held, position))
		return true;
	/* It was killed. Its cgroup can go once its command has. */
	if (*rest && (!rmdir(rest + 1) || errno == ENOENT))
		unlink(path);
	return false;
}

static int store_position(enum nb_switch position, struct nb_error *error)
{
	if (position == NB_ON && unlink(OFF_MARKER) && errno != ENOENT)
		return nb_fail(error, -errno, "cannot remove " OFF_MARKER ": %m");
	if (position != NB_OFF)
		return 0;
	mkdir(NB_STATE_DIR, 0700);

	NB_AUTO_CLOSE int fd = open(OFF_MARKER, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return nb_fail(error, -errno,
			       "it is off, but only until a restart: cannot write " OFF_MARKER
			       ": %m");
	return 0;
}

int nb_switch_set(enum nb_switch position, struct nb_error *error)
{
	/* First, so that a process that is starting sees either the marker or our write. */
	int code = store_position(position, error);

	NB_AUTO_CLOSE int control = nb_pins_open_map("nb_control");
	NB_AUTO_CLOSE int held = nb_pins_open_map("nb_held");
	int reached = set_position(control, held, position);
	glob_t runs;

	if (!glob(NB_RUN_DIR "/*.maps", 0, NULL, &runs)) {
		for (size_t i = 0; i < runs.gl_pathc; i++)
			reached += set_for_run(runs.gl_pathv[i], position);
		globfree(&runs);
	}
	return code ? code : reached;
}

int nb_switch_remove_pins(struct nb_error *error)
{
	int code;

	nb_links_sweep(NULL, NULL);
	code = nb_pins_remove(NB_PIN_DIR);
	return code ? nb_fail(error, code, "cannot remove " NB_PIN_DIR ": %s", strerror(-code)) : 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks into a workload's file system, which it controls, from a process that is root. */
#include "workload/view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/netns.h"
#include "workload/cgroup.h"

#define MAX_PROCESSES 32 /* looked at, in one cgroup */
#define MAX_FILE_MIB 4

static const char *const paths[] = {
	[NB_RESOLV_CONF] = "/etc/resolv.conf", [NB_HOSTS] = "/etc/hosts"
};

static int open_root(pid_t pid)
{
	NB_AUTO_FREE char *path = nb_format("/proc/%d/root", pid);

	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/*
 * Links cannot lead out of `root`. O_PATH finds the file without opening it, which for a device
 * or a FIFO would have effects of its own.
 */
static int find_file(int root, enum nb_view_file which, struct stat *status)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	NB_AUTO_CLOSE int fd = (int)syscall(SYS_openat2, root, paths[which], &how, sizeof(how));

	if (fd < 0 || fstat(fd, status) || !S_ISREG(status->st_mode))
		return -ENOENT;
	return nb_take_fd(&fd);
}

static bool identify(pid_t pid, struct nb_view *view)
{
	NB_AUTO_CLOSE int root = open_root(pid);
	static bool warned;

	if (root < 0 && errno == EACCES && !warned) {
		nb_log("cannot see how process %d resolves names: that takes CAP_SYS_PTRACE", pid);
		warned = true;
	}
	*view = (struct nb_view){ .id.netns = nb_netns_of(pid), .pid = pid };
	for (int i = 0; root >= 0 && i < NB_VIEW_FILES; i++) {
		struct stat status;
		NB_AUTO_CLOSE int fd = find_file(root, i, &status);

		if (fd < 0)
			continue;
		view->id.files[i].device = status.st_dev;
		view->id.files[i].inode = status.st_ino;
		view->id.files[i].size = (uint64_t)status.st_size;
		view->id.files[i].changed_ns = (uint64_t)status.st_ctim.tv_sec * NB_SECOND +
					       (uint64_t)status.st_ctim.tv_nsec;
	}
	return root >= 0 && view->id.netns;
}

struct survey {
	struct nb_view *views;
	size_t count, processes;
};

static bool survey_process(pid_t pid, void *context)
{
	struct survey *survey = context;
	struct nb_view *view = &survey->views[survey->count];
	bool is_new = identify(pid, view);

	for (size_t i = 0; is_new && i < survey->count; i++)
		is_new = memcmp(&survey->views[i].id, &view->id, sizeof(view->id)) != 0;
	survey->count += is_new;
	return survey->count < NB_MAX_VIEWS && ++survey->processes < MAX_PROCESSES;
}

size_t nb_view_survey(const char *cgroup, struct nb_view views[NB_MAX_VIEWS])
{
	struct survey survey = { .views = views };

	nb_cgroup_each_process(cgroup, survey_process, &survey);
	/* This thread, since another may be visiting a workload's namespace. */
	if (!survey.count)
		survey_process(gettid(), &survey);
	return survey.count;
}

/* Reads no more than the size that it was told, which for the endless files of /proc is 0. */
static FILE *copy_file(int found, size_t size)
{
	NB_AUTO_FREE char *path = nb_format("/proc/self/fd/%d", found);
	NB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	NB_AUTO_FREE char *text = nb_alloc(size, 1);
	ssize_t length = fd < 0 ? -1 : read(fd, text, size);
	FILE *copy = length > 0 ? fmemopen(NULL, (size_t)length + 1, "w+") : NULL;

	if (copy) {
		fwrite(text, 1, (size_t)length, copy);
		rewind(copy);
	}
	return copy;
}

FILE *nb_view_read(const struct nb_view *view, enum nb_view_file which)
{
	NB_AUTO_CLOSE int root = open_root(view->pid);
	struct stat status;
	NB_AUTO_CLOSE int found = find_file(root, which, &status);

	if (found < 0 || !status.st_size)
		return NULL;
	if (status.st_size <= (off_t)MAX_FILE_MIB << 20)
		return copy_file(found, (size_t)status.st_size);
	nb_log("ignoring %s of process %d: it is over %d MiB", paths[which], view->pid,
	       MAX_FILE_MIB);
	return NULL;
}

int nb_view_open_netns(const struct nb_view *view)
{
	NB_AUTO_FREE char *path = nb_format("/proc/%d/ns/net", view->pid);
	NB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == view->id.netns)
		return nb_take_fd(&fd);
	return nb_netns_open((uint32_t)view->id.netns);
}

bool nb_view_holds(const struct nb_view *view)
{
	struct nb_view now;

	return identify(view->pid, &now) && !memcmp(&now.id, &view->id, sizeof(now.id));
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The cgroup v2 tree: where it is, and which processes are in it. */
#include "workload/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

static bool is_cgroup2(const char *directory)
{
	struct statfs status;

	return !statfs(directory, &status) && status.f_type == CGROUP2_SUPER_MAGIC;
}

static void find_mount(char *mount, size_t size)
{
	/* These come first because another mount may show only a part of the tree. */
	static const char *const usual[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	struct mntent *entry;
	FILE *mounts;

	for (size_t i = 0; i < NB_COUNT(usual); i++) {
		if (is_cgroup2(usual[i])) {
			nb_copy(mount, size, usual[i]);
			return;
		}
	}
	mounts = setmntent("/proc/self/mounts", "re");
	if (!mounts)
		return;
	while (!*mount && (entry = getmntent(mounts)))
		if (!strcmp(entry->mnt_type, "cgroup2") && is_cgroup2(entry->mnt_dir))
			nb_copy(mount, size, entry->mnt_dir);
	endmntent(mounts);
}

const char *nb_cgroup_mount(struct nb_error *error)
{
	static char mount[PATH_MAX];

	if (!*mount)
		find_mount(mount, sizeof(mount));
	if (*mount)
		return mount;
	nb_error_set(error, "cgroup v2 is not mounted; mount it with "
			    "`mount -t cgroup2 none /sys/fs/cgroup`");
	return NULL;
}

char *nb_cgroup_file(const char *path, const char *file)
{
	struct nb_error error;
	const char *mount = nb_cgroup_mount(&error);

	return mount ? nb_format("%s%s/%s", mount, path, file) : nb_strdup("");
}

int nb_cgroup_open(const char *path)
{
	NB_AUTO_FREE char *directory = nb_cgroup_file(path, "");
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

char *nb_cgroup_of(pid_t pid)
{
	NB_AUTO_FREE char *path = nb_format("/proc/%d/cgroup", pid ? pid : getpid());
	NB_AUTO_FCLOSE FILE *file = fopen(path, "re");
	NB_AUTO_FREE char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (!strncmp(line, "0::", 3))
			return nb_strdup(line + 3);
	}
	return NULL;
}

static bool visit_members(const char *directory, bool (*visit)(pid_t pid, void *context),
			  void *context)
{
	NB_AUTO_FREE char *path = nb_format("%s/cgroup.procs", directory);
	NB_AUTO_FCLOSE FILE *file = fopen(path, "re");
	char line[32];

	while (file && fgets(line, sizeof(line), file)) {
		/* A process outside our PID namespace is listed as 0. */
		pid_t pid = (pid_t)strtol(line, NULL, 10);

		if (pid > 0 && !visit(pid, context))
			return false;
	}
	return true;
}

void nb_cgroup_each_process(const char *path, bool (*visit)(pid_t pid, void *context),
			    void *context)
{
	NB_AUTO_FREE char *top = nb_cgroup_file(path, "");
	char *tops[] = { top, NULL };
	FTS *tree = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	FTSENT *entry;

	if (!tree)
		return;
	while ((entry = fts_read(tree)))
		if (entry->fts_info == FTS_D && !visit_members(entry->fts_path, visit, context))
			break;
	fts_close(tree);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Network namespaces, known by their inode numbers. */
#include "base/netns.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/base.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/net"

static uint32_t inode_of(const char *path)
{
	struct stat status;

	return stat(path, &status) ? 0 : (uint32_t)status.st_ino;
}

uint32_t nb_netns_of(pid_t pid)
{
	NB_AUTO_FREE char *path = pid ? nb_format("/proc/%d/ns/net", pid) : NULL;

	return inode_of(path ? path : OWN_NAMESPACE);
}

static int open_matching(const char *pattern, uint32_t inode)
{
	int found = -ENOENT;
	glob_t paths;

	if (glob(pattern, GLOB_NOSORT, NULL, &paths))
		return found;
	for (size_t i = 0; i < paths.gl_pathc && found < 0; i++) {
		NB_AUTO_CLOSE int fd = open(paths.gl_pathv[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		struct stat status;

		if (fd >= 0 && !fstat(fd, &status) && status.st_ino == inode)
			found = nb_take_fd(&fd);
	}
	globfree(&paths);
	return found;
}

int nb_netns_open(uint32_t inode)
{
	/* From the cheapest search to the dearest. */
	static const char *const places[] = { OWN_NAMESPACE, "/run/netns/*", "/proc/[0-9]*/ns/net",
					      "/proc/[0-9]*/task/*/ns/net" };
	int fd = -ENOENT;

	for (size_t i = 0; i < NB_COUNT(places) && fd < 0; i++)
		fd = open_matching(places[i], inode);
	return fd;
}

int nb_netns_socket(int netns_fd, int domain, int type, int protocol)
{
	NB_AUTO_CLOSE int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
	int fd;

	if (home < 0 || setns(netns_fd, CLONE_NEWNET))
		return -errno;
	fd = socket(domain, type | SOCK_CLOEXEC, protocol);
	if (fd < 0)
		fd = -errno;
	/* A thread stranded in a workload's namespace would open every later socket there. */
	if (setns(home, CLONE_NEWNET))
		abort();
	return fd;
}

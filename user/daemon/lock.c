/* SPDX-License-Identifier: BSD-2-Clause */
/* The lock that keeps it to one daemon at a time. */
#include "daemon/lock.h"

#include <fcntl.h>

#define LOCK_FILE NB_RUN_DIR "/daemon.lock"

pid_t nb_lock_holder(void)
{
	NB_AUTO_CLOSE int fd = open(LOCK_FILE, O_RDONLY | O_CLOEXEC);
	struct flock lock = { .l_type = F_WRLCK };

	if (fd < 0 || fcntl(fd, F_GETLK, &lock) || lock.l_type == F_UNLCK)
		return 0;
	return lock.l_pid > 0 ? lock.l_pid : -1;
}

int nb_lock_take(struct nb_error *error)
{
	NB_AUTO_CLOSE int fd = open(LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return nb_fail(error, -errno, "cannot open " LOCK_FILE ": %m");
	if (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }))
		return nb_fail(
			error, -EBUSY,
			"a daemon is already running (pid %d): stop it first, or use `netbreaker reload`",
			nb_lock_holder());
	return nb_take_fd(&fd);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling the service manager how the daemon is, in the protocol of sd_notify(3). */
#include "daemon/notify.h"

#include <stdarg.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

static int send_datagram(const char *path, const char *message)
{
	static const struct timeval patience = { .tv_sec = 1 };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);
	NB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (length >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
	    sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
		   offsetof(struct sockaddr_un, sun_path) + length) < 0)
		return -errno;
	return 0;
}

void nb_notify(const char *format, ...)
{
	/* The watchdog would repeat a lasting failure every second. */
	static int last_result;
	const char *path = getenv("NOTIFY_SOCKET");
	char message[1024];
	va_list arguments;
	int result;

	if (!path || !*path)
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	result = send_datagram(path, message);
	if (result && result != last_result)
		nb_log("cannot notify the service manager at %s: %s", path, strerror(-result));
	last_result = result;
}

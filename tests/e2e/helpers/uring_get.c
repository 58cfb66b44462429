/* SPDX-License-Identifier: BSD-2-Clause */
/* One request to a loopback port, through io_uring. Prints the status, or the error's name. */
#include <arpa/inet.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char request[] = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";

static int complete(struct io_uring *ring)
{
	struct io_uring_cqe *done;
	int result = io_uring_submit(ring);

	if (result >= 0)
		result = io_uring_wait_cqe(ring, &done);
	if (result < 0)
		return result;
	result = done->res;
	io_uring_cqe_seen(ring, done);
	return result;
}

int main(int argc, char **argv)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0), result;
	struct io_uring ring;
	char reply[256] = "";

	if (argc != 2 || fd < 0 || io_uring_queue_init(1, &ring, 0)) {
		fputs("usage: uring_get PORT, on a kernel that allows io_uring\n", stderr);
		return 1;
	}
	to.sin_port = htons(strtoul(argv[1], NULL, 10));
	io_uring_prep_connect(io_uring_get_sqe(&ring), fd, (struct sockaddr *)&to, sizeof(to));
	result = complete(&ring);
	if (result >= 0) {
		io_uring_prep_send(io_uring_get_sqe(&ring), fd, request, strlen(request), 0);
		result = complete(&ring);
	}
	if (result >= 0) {
		io_uring_prep_recv(io_uring_get_sqe(&ring), fd, reply, sizeof(reply) - 1, 0);
		result = complete(&ring);
	}
	if (result < 0)
		puts(strerrorname_np(-result));
	else
		printf("%.3s\n", reply + strlen("HTTP/1.1 "));
	return 0;
}

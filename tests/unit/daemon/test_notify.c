/* SPDX-License-Identifier: BSD-2-Clause */
/* What a service manager receives, at either kind of address. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/notify.h"

#include <cmocka.h>

static void assert_delivered_to(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	NB_AUTO_CLOSE int manager = socket(AF_UNIX, SOCK_DGRAM, 0);
	char received[64] = "";

	NB_COPY(address.sun_path, path);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	assert_return_code(bind(manager, (struct sockaddr *)&address,
				offsetof(struct sockaddr_un, sun_path) + strlen(path)),
			   errno);
	setenv("NOTIFY_SOCKET", path, 1);

	nb_notify("READY=1\nSTATUS=%d workloads", 3);

	assert_return_code(recv(manager, received, sizeof(received) - 1, MSG_DONTWAIT), errno);
	assert_string_equal(received, "READY=1\nSTATUS=3 workloads");
}

static void test_a_socket_in_the_file_system(void **state)
{
	NB_AUTO_FREE char *path = nb_format("/tmp/netbreaker-notify-%d", getpid());

	assert_delivered_to(path);
	unlink(path);
}

static void test_an_abstract_socket(void **state)
{
	NB_AUTO_FREE char *path = nb_format("@netbreaker-notify-%d", getpid());

	assert_delivered_to(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_socket_in_the_file_system),
		cmocka_unit_test(test_an_abstract_socket),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The fallback responder, over real sockets in a network namespace of the test's own. */
#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "daemon/responder.h"

#include <cmocka.h>

#define GET "GET / HTTP/1.1\r\nHost: x\r\n\r\n"

static struct event_base *base;
static struct nb_responder *responder;
static const struct nb_settings busy = {
	.breaker.open_for_ns = 2500 * NB_MS,
	.fallback = { .status = 503, .body = "busy" },
};

static int enter_namespace(void **state)
{
	struct ifreq up = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	NB_AUTO_CLOSE int fd = -1;

	assert_return_code(unshare(CLONE_NEWNET | (geteuid() ? CLONE_NEWUSER : 0)), errno);
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	return ioctl(fd, SIOCSIFFLAGS, &up);
}

static int start(void **state)
{
	NB_AUTO_CLOSE int netns_fd = open("/proc/self/ns/net", O_RDONLY);
	struct nb_error error;

	base = event_base_new();
	return nb_responder_new(base, netns_fd, &busy, &responder, &error);
}

static int stop(void **state)
{
	nb_responder_free(responder);
	event_base_free(base);
	return 0;
}

static void put(int fd, const char *text)
{
	assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
	for (int turn = 0; turn < 4; turn++)
		event_base_loop(base, EVLOOP_NONBLOCK);
}

static int call(int family, const char *text)
{
	struct nb_endpoint to = nb_responder_endpoint(responder, family);
	struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_port = htons(to.port) };
	int fd = socket(AF_INET6, SOCK_STREAM, 0);

	memcpy(&address.sin6_addr, &to.addr, sizeof(to.addr));
	assert_return_code(connect(fd, (struct sockaddr *)&address, sizeof(address)), errno);
	put(fd, text);
	return fd;
}

/* All that arrives before the responder ends the connection, which it must do at once. */
static const char *answer_on(int fd)
{
	static char text[1024];
	uint64_t deadline_ns = nb_now_ns() + (NB_RESPONDER_MAX_SECONDS - 1) * NB_SECOND;
	size_t length = 0;
	ssize_t size;

	do {
		assert_true(nb_now_ns() < deadline_ns);
		event_base_loop(base, EVLOOP_NONBLOCK);
		size = recv(fd, text + length, sizeof(text) - 1 - length, MSG_DONTWAIT);
		length += (size_t)NB_MAX(size, 0);
	} while (size > 0 || (size < 0 && errno == EAGAIN));
	text[length] = '\0';
	close(fd);
	return text;
}

static void test_answers_on_both_families(void **state)
{
	static const char expected[] = "HTTP/1.1 503 Netbreaker Fallback\r\n"
				       "Netbreaker-Fallback: true\r\n"
				       "Retry-After: 3\r\n"
				       "Cache-Control: no-store\r\n"
				       "Connection: close\r\n"
				       "Content-Type: text/plain; charset=utf-8\r\n"
				       "Content-Length: 4\r\n\r\nbusy";

	assert_string_equal(answer_on(call(AF_INET, GET)), expected);
	assert_string_equal(answer_on(call(AF_INET6, "\r\nM-SEARCH * HTTP/1.0\n\n")), expected);
}

static void test_head_in_single_bytes_gets_a_length_and_no_body(void **state)
{
	int fd = call(AF_INET, "H");

	for (const char *rest = "EAD / HTTP/1.1\r\n\r\n"; *rest; rest++)
		put(fd, (char[]){ *rest, '\0' });
	assert_string_equal(strstr(answer_on(fd), "Content-Length"), "Content-Length: 4\r\n\r\n");
}

static void test_an_upload_is_taken_whole(void **state)
{
	int fd = call(AF_INET, "PUT / HTTP/1.1\r\ncontent-length: 8192000\r\n\r\n");
	char piece[8193] = "";

	memset(piece, 'x', sizeof(piece) - 1);
	for (int i = 0; i < 1000; i++)
		put(fd, piece);
	shutdown(fd, SHUT_WR);
	assert_non_null(strstr(answer_on(fd), "\r\n\r\nbusy"));
}

static void test_other_protocols_are_closed_without_a_word(void **state)
{
	static const char *const openings[] = { "\x16\x03\x01", "*1\r\n$4\r\nPING", "GET key\r\n",
						"PRI * HTTP/2.0\r\n\r\n" };

	for (size_t i = 0; i < NB_COUNT(openings); i++)
		assert_string_equal(answer_on(call(AF_INET, openings[i])), "");
}

static void test_an_endless_head_is_closed(void **state)
{
	NB_AUTO_FREE char *head = nb_format("GET /%0*d", (int)NB_RESPONDER_MAX_HEAD_BYTES, 0);

	assert_string_equal(answer_on(call(AF_INET, head)), "");
}

static void test_stalled_clients_make_room_for_a_new_one(void **state)
{
	int stalled[NB_RESPONDER_MAX_CONNECTIONS];

	for (size_t i = 0; i < NB_COUNT(stalled); i++)
		stalled[i] = call(AF_INET, "GET / HTTP/1.1\r\n");
	assert_non_null(strstr(answer_on(call(AF_INET, GET)), "busy"));
	assert_string_equal(answer_on(stalled[0]), "");
	for (size_t i = 1; i < NB_COUNT(stalled); i++) {
		put(stalled[i], "\r\n");
		assert_non_null(strstr(answer_on(stalled[i]), "busy"));
	}
}

static void test_a_reload_changes_the_answer(void **state)
{
	struct nb_settings settings = { .fallback = { .status = 200, .body = "{\"items\": []}" } };
	int under_way = call(AF_INET, "GET / HTTP/1.1\r\n");

	nb_responder_update(responder, &settings);
	put(under_way, "\r\n");
	assert_non_null(strstr(answer_on(under_way), "Content-Type: application/json\r\n"));
	settings.fallback.status = 204;
	nb_responder_update(responder, &settings);
	assert_string_equal(strstr(answer_on(call(AF_INET, GET)), "close"), "close\r\n\r\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_answers_on_both_families),
		TEST(test_head_in_single_bytes_gets_a_length_and_no_body),
		TEST(test_an_upload_is_taken_whole),
		TEST(test_other_protocols_are_closed_without_a_word),
		TEST(test_an_endless_head_is_closed),
		TEST(test_stalled_clients_make_room_for_a_new_one),
		TEST(test_a_reload_changes_the_answer),
	};

	return cmocka_run_group_tests(tests, enter_namespace, NULL);
}

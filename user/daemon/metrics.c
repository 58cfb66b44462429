/* SPDX-License-Identifier: BSD-2-Clause */
/* The HTTP endpoint that Prometheus scrapes. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "daemon/exchange.h"
#include "daemon/exposition.h"
#include "daemon/service.h"

/*
 * A page is served again for this many times as long as it took to make, so that no flood of
 * scrapes takes more than a fifth of the service loop.
 */
#define REUSE_FACTOR 4

struct nb_metrics_server {
	struct nb_service service;
	struct nb_exchange *exchange;
	struct nb_ledger ledger;
	struct evbuffer *page; /* or NULL; replies share its bytes */
	struct event *page_expiry;
};

static void drop_page(int fd, short what, void *context)
{
	struct nb_metrics_server *server = context;

	if (server->page)
		evbuffer_free(server->page);
	server->page = NULL;
}

static void make_page(struct nb_metrics_server *server)
{
	uint64_t began_ns = nb_now_ns();
	struct nb_report report = {};
	uint64_t reuse_us;
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	server->service.report(server->service.context, &report);
	nb_expose_report(&report, &server->ledger, out);
	nb_report_clear(&report);
	fclose(out);
	server->page = evbuffer_new();
	nb_exchange_hand_over(server->page, text, size);
	reuse_us = (nb_now_ns() - began_ns) * REUSE_FACTOR / NB_US;
	event_base_update_cache_time(event_get_base(server->page_expiry));
	event_add(server->page_expiry, &(struct timeval){ (time_t)(reuse_us / 1000000),
							  (suseconds_t)(reuse_us % 1000000) });
}

static void add_head(struct evbuffer *reply, const char *status, size_t length)
{
	evbuffer_add_printf(reply,
			    "HTTP/1.1 %s\r\n"
			    "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
			    "Content-Length: %zu\r\n"
			    "Allow: GET, HEAD\r\n"
			    "Connection: close\r\n\r\n",
			    status, length);
}

/* Takes `word` off the front of what is left of a request. */
static bool skip(const char **next, const char *end, const char *word)
{
	size_t length = strlen(word);

	if ((size_t)(end - *next) < length || memcmp(*next, word, length) != 0)
		return false;
	*next += length;
	return true;
}

static void answer(void *context, const char *request, size_t size, struct evbuffer *reply)
{
	struct nb_metrics_server *server = context;
	const char *end = memmem(request, size, "\n\r\n", 3) ?: memmem(request, size, "\n\n", 2);
	bool wants_body;

	if (!end)
		return;
	wants_body = skip(&request, end, "GET ");
	if (!wants_body && !skip(&request, end, "HEAD ")) {
		add_head(reply, "405 Method Not Allowed", 0);
	} else if (!skip(&request, end, "/metrics ") && !skip(&request, end, "/metrics?")) {
		add_head(reply, "404 Only /metrics Is Here", 0);
	} else {
		if (!server->page)
			make_page(server);
		add_head(reply, "200 OK", evbuffer_get_length(server->page));
		if (wants_body)
			evbuffer_add_buffer_reference(reply, server->page);
	}
}

static int listen_on(const struct sockaddr *address, int size)
{
	NB_AUTO_CLOSE int fd =
		socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || evutil_make_listen_socket_reuseable(fd) || bind(fd, address, size) ||
	    listen(fd, SOMAXCONN))
		return -errno;
	return nb_take_fd(&fd);
}

/* As Prometheus's own programs take it: no host means every IPv4 address. */
static char *numeric_address(const char *address)
{
	const char *port = address;

	if (skip(&port, address + strlen(address), "localhost:"))
		return nb_format("127.0.0.1:%s", port);
	return nb_format("%s%s", *address == ':' && address[1] != ':' ? "0.0.0.0" : "", address);
}

int nb_metrics_server_new(struct event_base *base, const char *address,
			  const struct nb_service *service, struct nb_metrics_server **server,
			  struct nb_error *error)
{
	NB_AUTO_FREE char *numeric = numeric_address(address);
	struct sockaddr_in6 parsed = {}; /* or a sockaddr_in, whose port lies at the same place */
	int size = sizeof(parsed);
	int fd;

	if (evutil_parse_sockaddr_port(numeric, (struct sockaddr *)&parsed, &size) ||
	    !parsed.sin6_port)
		return nb_fail(error, -EINVAL,
			       "--metrics needs ADDRESS:PORT, such as 127.0.0.1:9464, not '%s'",
			       address);
	fd = listen_on((struct sockaddr *)&parsed, size);
	if (fd < 0)
		return nb_fail(error, fd, "cannot serve metrics on %s: %s", address, strerror(-fd));
	*server = nb_alloc(1, sizeof(**server));
	(*server)->service = *service;
	(*server)->page_expiry = evtimer_new(base, drop_page, *server);
	(*server)->exchange =
		nb_exchange_new(base, fd, &(struct nb_exchange_hooks){ NULL, answer, *server });
	return 0;
}

void nb_metrics_server_free(struct nb_metrics_server *server)
{
	if (!server)
		return;
	nb_exchange_free(server->exchange);
	event_free(server->page_expiry);
	drop_page(-1, 0, server);
	nb_ledger_clear(&server->ledger);
	free(server);
}

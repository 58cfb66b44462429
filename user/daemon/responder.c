/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The built-in HTTP server behind `fallback: {status, body}`.
 *
 * It answers as soon as a request's head has ended, which also settles `Expect: 100-continue`, and
 * then discards what the client sends until the client closes: closing on unread bytes would send
 * a reset that overtakes the answer. libevent's HTTP server does not fit, as it buffers bodies,
 * knows only some methods, and bounds neither connections nor their total time.
 */
#include "daemon/responder.h"

#include <ctype.h>
#include <jansson.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#include "base/netns.h"

#define VERSION_TEXT " HTTP/1.x"

enum progress { NOT_HTTP = -1, UNFINISHED, FINISHED };

/* What must be known of a request's head. Nothing else of it is kept. */
struct head {
	char start[20]; /* of the present line */
	char end[sizeof(VERSION_TEXT) - 1];
	size_t line_length;
	bool past_method;
	bool past_request_line;
	bool wants_body; /* not a HEAD request */
	bool sends_body;
};

struct client {
	TAILQ_ENTRY(client) link;
	struct nb_responder *responder;
	struct event *readable, *writable, *deadline;
	int fd;
	struct head head;
	size_t received;
	size_t sent, to_send; /* to_send is 0 until the head has ended */
};

struct listener {
	struct nb_responder *responder;
	struct nb_endpoint endpoint;
	struct event *acceptable;
};

struct nb_responder {
	struct event_base *base;
	struct listener v4, v6;
	char *answer;
	size_t head_size;
};

/* Oldest first. One list for the process, since its descriptors are what the limit protects. */
static TAILQ_HEAD(, client) clients = TAILQ_HEAD_INITIALIZER(clients);
static size_t client_count;

static bool line_starts_with(const struct head *head, const char *text)
{
	return head->line_length >= strlen(text) && !strncasecmp(head->start, text, strlen(text));
}

static enum progress end_line(struct head *head)
{
	if (!head->line_length)
		return head->past_request_line ? FINISHED : UNFINISHED;
	if (!head->past_request_line) {
		if (memcmp(head->end, VERSION_TEXT, sizeof(head->end) - 1) != 0)
			return NOT_HTTP;
		head->wants_body = !line_starts_with(head, "HEAD ");
		head->past_request_line = true;
	}
	if (line_starts_with(head, "Content-Length:") ||
	    line_starts_with(head, "Transfer-Encoding:"))
		head->sends_body = true;
	head->line_length = 0;
	return UNFINISHED;
}

static enum progress take_byte(struct head *head, char byte)
{
	if (byte == '\r')
		return UNFINISHED;
	if (byte == '\n')
		return end_line(head);
	if (byte == ' ' && head->line_length)
		head->past_method = true;
	if (!head->past_method && !isalnum((unsigned char)byte) && byte != '-' && byte != '_')
		return NOT_HTTP;
	if (head->line_length < sizeof(head->start))
		head->start[head->line_length] = byte;
	head->line_length++;
	memmove(head->end, head->end + 1, sizeof(head->end) - 1);
	head->end[sizeof(head->end) - 1] = byte;
	return UNFINISHED;
}

static void drop(struct client *client)
{
	TAILQ_REMOVE(&clients, client, link);
	client_count--;
	event_free(client->readable);
	event_free(client->writable);
	event_free(client->deadline);
	close(client->fd);
	free(client);
}

static void on_deadline(evutil_socket_t fd, short what, void *client)
{
	drop(client);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
	struct client *client = context;
	ssize_t sent = send(fd, client->responder->answer + client->sent,
			    client->to_send - client->sent, MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN) {
		drop(client);
		return;
	}
	client->sent += (size_t)NB_MAX(sent, 0);
	if (client->sent < client->to_send)
		event_add(client->writable, NULL);
	else if (!client->head
			  .sends_body) /* some clients take a FIN during an upload as an error */
		shutdown(fd, SHUT_WR);
}

static void read_head(struct client *client, const char *bytes, size_t size)
{
	const struct nb_responder *responder = client->responder;
	enum progress progress = UNFINISHED;

	for (size_t i = 0; i < size && progress == UNFINISHED; i++)
		progress = take_byte(&client->head, bytes[i]);
	if (progress == FINISHED) {
		client->to_send = client->head.wants_body ? strlen(responder->answer) :
							    responder->head_size;
		on_writable(client->fd, EV_WRITE, client);
	} else if (progress == NOT_HTTP || client->received >= NB_RESPONDER_MAX_HEAD_BYTES) {
		drop(client);
	}
}

/* One read for each turn of the loop, so that a fast sender cannot keep the loop to itself. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct client *client = context;
	char bytes[32 << 10];
	ssize_t size = recv(fd, bytes, sizeof(bytes), 0);

	if (size < 0 && errno == EAGAIN)
		return;
	client->received += (size_t)NB_MAX(size, 0);
	if (!size && client->sent < client->to_send) {
		/* It has half-closed, so the end of the answer may close the connection. */
		client->head.sends_body = false;
		event_del(client->readable);
	} else if (size <= 0 || client->received > NB_RESPONDER_MAX_REQUEST_BYTES) {
		drop(client);
	} else if (!client->to_send) {
		read_head(client, bytes, (size_t)size);
	}
}

static void serve(struct nb_responder *responder, int fd)
{
	struct client *client = nb_alloc(1, sizeof(*client));

	if (client_count == NB_RESPONDER_MAX_CONNECTIONS)
		drop(TAILQ_FIRST(&clients));
	TAILQ_INSERT_TAIL(&clients, client, link);
	client_count++;
	client->responder = responder;
	client->fd = fd;
	client->readable =
		event_new(responder->base, fd, EV_READ | EV_PERSIST, on_readable, client);
	client->writable = event_new(responder->base, fd, EV_WRITE, on_writable, client);
	client->deadline = evtimer_new(responder->base, on_deadline, client);
	event_add(client->readable, NULL);
	event_add(client->deadline, &(struct timeval){ .tv_sec = NB_RESPONDER_MAX_SECONDS });
}

static void on_acceptable(evutil_socket_t fd, short what, void *context)
{
	struct listener *listener = context;
	int accepted = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (accepted >= 0)
		serve(listener->responder, accepted);
	else if (errno != EAGAIN && errno != ECONNABORTED)
		/* Out of descriptors, the socket stays readable: do not spin on it. */
		usleep(1000);
}

static int listen_on_loopback(struct nb_responder *responder, struct listener *listener,
			      int netns_fd, int family)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	struct sockaddr *address = family == AF_INET ? (void *)&v4 : (void *)&v6;
	socklen_t size = family == AF_INET ? sizeof(v4) : sizeof(v6);
	NB_AUTO_CLOSE int fd = nb_netns_socket(netns_fd, family, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return fd;
	/* A burst that has connected but not yet written waits in the kernel, evicting nobody. */
	if (setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, address, size) || listen(fd, SOMAXCONN) || getsockname(fd, address, &size))
		return -errno;
	if (family == AF_INET)
		nb_addr_set_v4(&listener->endpoint.addr, v4.sin_addr.s_addr);
	else
		memcpy(&listener->endpoint.addr, &v6.sin6_addr, sizeof(v6.sin6_addr));
	listener->endpoint.port = ntohs(family == AF_INET ? v4.sin_port : v6.sin6_port);
	listener->responder = responder;
	listener->acceptable = event_new(responder->base, nb_take_fd(&fd), EV_READ | EV_PERSIST,
					 on_acceptable, listener);
	event_add(listener->acceptable, NULL);
	return 0;
}

static void stop_listening(struct listener *listener)
{
	int fd;

	if (!listener->acceptable)
		return;
	fd = event_get_fd(listener->acceptable);
	event_free(listener->acceptable);
	close(fd);
}

static const char *content_type(const char *body)
{
	json_t *json = json_loads(body, 0, NULL);
	const char *type = json ? "application/json" : "text/plain; charset=utf-8";

	json_decref(json);
	return type;
}

/* The reason phrase is free text that clients put in their error messages: say who answered. */
static char *format_answer(const struct nb_settings *settings)
{
	unsigned int status = settings->fallback.status;
	bool has_body = status != 204 && status != 304;
	const char *body = has_body && settings->fallback.body ? settings->fallback.body : "";
	NB_AUTO_FREE char *framing = nb_format("Content-Type: %s\r\nContent-Length: %zu\r\n",
					       content_type(body), strlen(body));

	return nb_format("HTTP/1.1 %u Netbreaker Fallback\r\n"
			 "Netbreaker-Fallback: true\r\n"
			 "Retry-After: %llu\r\n"
			 "Cache-Control: no-store\r\n"
			 "Connection: close\r\n"
			 "%s\r\n%s",
			 status, (settings->breaker.open_for_ns + NB_SECOND - 1) / NB_SECOND,
			 has_body ? framing : "", body);
}

static void drop_clients(const struct nb_responder *responder, bool only_half_answered)
{
	for (struct client *client = TAILQ_FIRST(&clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		if (client->responder == responder &&
		    (!only_half_answered || client->sent < client->to_send))
			drop(client);
	}
}

void nb_responder_update(struct nb_responder *responder, const struct nb_settings *settings)
{
	char *answer = format_answer(settings);

	if (responder->answer && strcmp(responder->answer, answer) != 0)
		drop_clients(responder, true);
	free(responder->answer);
	responder->answer = answer;
	responder->head_size = (size_t)(strstr(answer, "\r\n\r\n") - answer) + 4;
}

int nb_responder_new(struct event_base *base, int netns_fd, const struct nb_settings *settings,
		     struct nb_responder **responder, struct nb_error *error)
{
	struct nb_responder *fresh = nb_alloc(1, sizeof(*fresh));
	int status;

	fresh->base = base;
	nb_responder_update(fresh, settings);
	status = listen_on_loopback(fresh, &fresh->v4, netns_fd, AF_INET);
	if (!status) {
		status = listen_on_loopback(fresh, &fresh->v6, netns_fd, AF_INET6);
		if (status == -EAFNOSUPPORT || status == -EADDRNOTAVAIL)
			status = 0;
	}
	if (status) {
		nb_responder_free(fresh);
		return nb_fail(error, status,
			       "cannot listen for fallback calls on the workload's loopback: %s",
			       strerror(-status));
	}
	*responder = fresh;
	return 0;
}

void nb_responder_free(struct nb_responder *responder)
{
	if (!responder)
		return;
	drop_clients(responder, false);
	stop_listening(&responder->v4);
	stop_listening(&responder->v6);
	free(responder->answer);
	free(responder);
}

struct nb_endpoint nb_responder_endpoint(const struct nb_responder *responder, int family)
{
	return family == AF_INET ? responder->v4.endpoint : responder->v6.endpoint;
}

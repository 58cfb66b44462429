/* SPDX-License-Identifier: BSD-2-Clause */
/* A server that never blocks, bounded in clients, bytes and time. */
#include "daemon/exchange.h"

#include <sys/queue.h>
#include <sys/socket.h>

#define ACCEPT_PAUSE_US 100000

struct caller {
	TAILQ_ENTRY(caller) link;
	struct nb_exchange *exchange;
	int fd;
	struct event *ready; /* to read, and once there is a reply, to write */
	struct event *deadline;
	struct evbuffer *reply;
	size_t received;
	char request[NB_EXCHANGE_MAX_REQUEST_BYTES];
};

struct nb_exchange {
	struct nb_exchange_hooks hooks;
	struct event *acceptable;
	struct event *pause;
	TAILQ_HEAD(, caller) callers; /* oldest first */
	unsigned int caller_count;
};

static void hang_up(struct nb_exchange *exchange, struct caller *caller)
{
	TAILQ_REMOVE(&exchange->callers, caller, link);
	exchange->caller_count--;
	evbuffer_free(caller->reply);
	event_free(caller->deadline);
	event_free(caller->ready);
	close(caller->fd);
	free(caller);
}

static void on_writable(int fd, short what, void *context)
{
	struct caller *caller = context;
	struct evbuffer_iovec part;
	ssize_t sent;

	/* Not evbuffer_write(), which raises SIGPIPE. */
	evbuffer_peek(caller->reply, -1, NULL, &part, 1);
	sent = send(fd, part.iov_base, part.iov_len, MSG_NOSIGNAL);
	if (sent > 0)
		evbuffer_drain(caller->reply, sent);
	if (!evbuffer_get_length(caller->reply) || (sent < 0 && errno != EAGAIN))
		hang_up(caller->exchange, caller);
}

static void on_readable(int fd, short what, void *context)
{
	struct caller *caller = context;
	const struct nb_exchange_hooks *hooks = &caller->exchange->hooks;
	ssize_t got = read(fd, caller->request + caller->received,
			   sizeof(caller->request) - caller->received);

	if (got < 0 && errno == EAGAIN)
		return;
	if (got > 0) {
		caller->received += got;
		hooks->answer(hooks->context, caller->request, caller->received, caller->reply);
	}
	if (evbuffer_get_length(caller->reply)) {
		event_del(caller->ready);
		event_assign(caller->ready, event_get_base(caller->ready), fd,
			     EV_WRITE | EV_PERSIST, on_writable, caller);
		event_add(caller->ready, NULL);
	} else if (got <= 0 || caller->received == sizeof(caller->request)) {
		hang_up(caller->exchange, caller);
	}
}

static void on_deadline(int fd, short what, void *context)
{
	struct caller *caller = context;

	hang_up(caller->exchange, caller);
}

static void welcome(struct nb_exchange *exchange, int fd)
{
	struct event_base *base = event_get_base(exchange->acceptable);
	struct caller *caller = nb_alloc(1, sizeof(*caller));

	caller->exchange = exchange;
	caller->fd = fd;
	caller->reply = evbuffer_new();
	caller->ready = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, caller);
	caller->deadline = evtimer_new(base, on_deadline, caller);
	event_add(caller->ready, NULL);
	evtimer_add(caller->deadline, &(struct timeval){ .tv_sec = NB_EXCHANGE_MAX_SECONDS });
	TAILQ_INSERT_TAIL(&exchange->callers, caller, link);
	if (++exchange->caller_count > NB_EXCHANGE_MAX_CLIENTS)
		hang_up(exchange, TAILQ_FIRST(&exchange->callers));
}

static void on_acceptable(int listener, short what, void *context)
{
	struct nb_exchange *exchange = context;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0 && (!exchange->hooks.admit || exchange->hooks.admit(fd))) {
		welcome(exchange, fd);
	} else if (fd >= 0) {
		close(fd);
	} else if (errno != EAGAIN && errno != ECONNABORTED) {
		/* Out of descriptors, the socket stays readable and the loop would spin. */
		event_del(exchange->acceptable);
		evtimer_add(exchange->pause, &(struct timeval){ .tv_usec = ACCEPT_PAUSE_US });
	}
}

static void on_pause_over(int fd, short what, void *acceptable)
{
	event_add(acceptable, NULL);
}

struct nb_exchange *nb_exchange_new(struct event_base *base, int fd,
				    const struct nb_exchange_hooks *hooks)
{
	struct nb_exchange *exchange = nb_alloc(1, sizeof(*exchange));

	exchange->hooks = *hooks;
	TAILQ_INIT(&exchange->callers);
	exchange->acceptable = event_new(base, fd, EV_READ | EV_PERSIST, on_acceptable, exchange);
	exchange->pause = evtimer_new(base, on_pause_over, exchange->acceptable);
	event_add(exchange->acceptable, NULL);
	return exchange;
}

void nb_exchange_free(struct nb_exchange *exchange)
{
	int fd = event_get_fd(exchange->acceptable);

	for (struct caller *next, *caller = TAILQ_FIRST(&exchange->callers); caller;
	     caller = next) {
		next = TAILQ_NEXT(caller, link);
		hang_up(exchange, caller);
	}
	event_free(exchange->pause);
	event_free(exchange->acceptable);
	close(fd);
	free(exchange);
}

static void free_sent(const void *data, size_t size, void *bytes)
{
	free(bytes);
}

void nb_exchange_hand_over(struct evbuffer *reply, void *bytes, size_t size)
{
	if (!size || evbuffer_add_reference(reply, bytes, size, free_sent, bytes))
		free(bytes);
}

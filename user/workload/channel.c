/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins c-ares to the loop, and makes its sockets where the workload would make them. */
#include "workload/channel.h"

#include <arpa/nameser.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/netns.h"
#include "workload/timer.h"

/* A channel is some 75 kB, and keeps its namespace alive, so it lasts for one look-up only. */
#define MAX_CHANNELS 16
#define TIMEOUT_MS 1000 /* doubled for the second try */

static unsigned int open_channels;

struct nb_channel {
	ares_channel ares;
	int netns; /* or -1 for ours */
	struct event *timer;
	struct event *sockets[2 * NB_MAX_SERVERS]; /* UDP and TCP */
	void (*idle)(void *context);
	void *context;
};

static ares_socket_t make_socket(int domain, int type, int protocol, void *context)
{
	const struct nb_channel *channel = context;
	int fd;

	if (channel->netns < 0)
		return socket(domain, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	fd = nb_netns_socket(channel->netns, domain, type | SOCK_NONBLOCK, protocol);
	if (fd >= 0)
		return fd;
	errno = -fd;
	return ARES_SOCKET_BAD;
}

/* c-ares takes all five calls or none. */
static int close_socket(ares_socket_t fd, void *context)
{
	return close(fd);
}

static int connect_socket(ares_socket_t fd, const struct sockaddr *to, ares_socklen_t size,
			  void *context)
{
	return connect(fd, to, size);
}

static ares_ssize_t receive(ares_socket_t fd, void *buffer, size_t size, int flags,
			    struct sockaddr *from, ares_socklen_t *from_size, void *context)
{
	return recvfrom(fd, buffer, size, flags, from, from_size);
}

static ares_ssize_t transmit(ares_socket_t fd, const struct iovec *parts, int count, void *context)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count };

	return sendmsg(fd, &message, MSG_NOSIGNAL);
}

/* c-ares has a timeout exactly while it has a question. */
static bool await_timeout(struct nb_channel *channel)
{
	struct timeval delay;

	if (!ares_timeout(channel->ares, NULL, &delay))
		return false;
	evtimer_add(channel->timer, &delay);
	return true;
}

static void on_event(evutil_socket_t fd, short what, void *context)
{
	struct nb_channel *channel = context;

	ares_process_fd(channel->ares, what & EV_READ ? fd : ARES_SOCKET_BAD,
			what & EV_WRITE ? fd : ARES_SOCKET_BAD);
	if (!await_timeout(channel))
		channel->idle(channel->context);
}

static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
{
	short wanted = (short)((readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
	struct nb_channel *channel = context;
	struct event **spare = NULL;

	for (size_t i = 0; i < NB_COUNT(channel->sockets); i++) {
		struct event **event = &channel->sockets[i];

		if (*event && event_get_fd(*event) == fd) {
			event_free(*event);
			*event = NULL;
		}
		if (!*event)
			spare = event;
	}
	if (!wanted || !spare)
		return;
	*spare = event_new(event_get_base(channel->timer), fd, (short)(wanted | EV_PERSIST),
			   on_event, channel);
	event_add(*spare, NULL);
}

static int set_servers(ares_channel ares, const struct nb_resolv_conf *conf)
{
	struct ares_addr_node nodes[NB_MAX_SERVERS] = { 0 };

	for (size_t i = 0; i < conf->server_count; i++) {
		const union nb_addr *server = &conf->servers[i];

		nodes[i].next = i + 1 < conf->server_count ? &nodes[i + 1] : NULL;
		nodes[i].family = nb_addr_is_v4(server) ? AF_INET : AF_INET6;
		if (nb_addr_is_v4(server))
			nodes[i].addr.addr4.s_addr = server->words[3];
		else
			memcpy(&nodes[i].addr.addr6, server, sizeof(*server));
	}
	return ares_set_servers(ares, nodes);
}

static int start_ares(struct nb_channel *channel, const struct nb_resolv_conf *conf)
{
	static const struct ares_socket_functions calls = { make_socket, close_socket,
							    connect_socket, receive, transmit };
	struct ares_options options = { .timeout = TIMEOUT_MS,
					.tries = 2,
					.lookups = "b",
					.resolvconf_path = "/dev/null",
					.sock_state_cb = on_socket_state,
					.sock_state_cb_data = channel };

	if (ares_init_options(&channel->ares, &options,
			      ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
				      ARES_OPT_LOOKUPS | ARES_OPT_RESOLVCONF |
				      ARES_OPT_SOCK_STATE_CB))
		return -EIO;
	ares_set_socket_functions(channel->ares, &calls, channel);
	return set_servers(channel->ares, conf) ? -EIO : 0;
}

int nb_channel_open(struct event_base *base, const struct nb_view *view,
		    const struct nb_resolv_conf *conf, void (*idle)(void *context), void *context,
		    struct nb_channel **channel)
{
	struct nb_channel *made;
	int netns = -1, failed;

	if (open_channels == MAX_CHANNELS)
		return -EBUSY;
	if (view->id.netns != nb_netns_of(0)) {
		netns = nb_view_open_netns(view);
		if (netns < 0)
			return netns;
	}
	if (!open_channels++)
		ares_library_init(ARES_LIB_INIT_ALL);
	made = nb_alloc(1, sizeof(*made));
	*made = (struct nb_channel){ .netns = netns, .idle = idle, .context = context };
	made->timer = evtimer_new(base, on_event, made);
	failed = start_ares(made, conf);
	if (failed)
		nb_channel_close(made);
	else
		*channel = made;
	return failed;
}

void nb_channel_close(struct nb_channel *channel)
{
	if (!channel)
		return;
	if (channel->ares)
		ares_destroy(channel->ares);
	if (!--open_channels)
		ares_library_cleanup();
	event_free(channel->timer);
	nb_cleanup_close(&channel->netns);
	free(channel);
}

void nb_channel_ask(struct nb_channel *channel, const char *name, int type, ares_callback answered,
		    void *context)
{
	ares_query(channel->ares, name, ns_c_in, type, answered, context);
	if (!await_timeout(channel))
		nb_timer_set(channel->timer, 0);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The control socket: root's alone, and bounded in clients, bytes and time. */
#include <event2/listener.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/service.h"
#include "daemon/wire.h"

/* Each may hold a report. The oldest makes way, so that stalled ones cannot lock root out. */
#define MAX_CLIENTS 32
#define CLIENT_SECONDS 10

struct client {
	TAILQ_ENTRY(client) link;
	struct nb_control_server *server;
	int fd;
	struct event *ready;
	struct event *deadline;
	struct nb_request request;
	size_t received;
	struct evbuffer *reply;
};

struct nb_control_server {
	struct nb_service service;
	struct sockaddr_un address;
	struct evconnlistener *listener;
	TAILQ_HEAD(, client) clients;
	unsigned int client_count;
};

static void drop(struct client *client)
{
	TAILQ_REMOVE(&client->server->clients, client, link);
	client->server->client_count--;
	event_free(client->ready);
	event_free(client->deadline);
	evbuffer_free(client->reply);
	close(client->fd);
	free(client);
}

static int serve(const struct nb_service *service, const struct nb_request *request,
		 struct nb_reply *reply)
{
	const struct nb_override *override = &request->override;

	if (request->stamp != nb_wire_stamp() || !nb_request_is_valid(request))
		return nb_fail(&reply->error, -EBADMSG, "the request is malformed");
	switch (request->verb) {
	case NB_ASK_RELOAD:
		return service->reload(service->context, override->who, &reply->error);
	case NB_ASK_FORCE:
		return service->force(service->context, override, &reply->error);
	case NB_ASK_RESET:
		return service->reset(service->context, &override->target, override->who,
				      &reply->error);
	default:
		service->report(service->context, &reply->report);
		return 0;
	}
}

static void on_writable(int fd, short what, void *context)
{
	struct client *client = context;
	struct evbuffer_iovec part;
	ssize_t sent;

	/* Not evbuffer_write(): it raises SIGPIPE, which `run` leaves as its command needs it. */
	evbuffer_peek(client->reply, -1, NULL, &part, 1);
	sent = send(fd, part.iov_base, part.iov_len, MSG_NOSIGNAL);
	if (sent > 0)
		evbuffer_drain(client->reply, sent);
	if (!evbuffer_get_length(client->reply) || (sent < 0 && errno != EAGAIN))
		drop(client);
}

/* Another release's request may be shorter than ours, so its stamp alone earns the reply. */
static bool request_is_in(const struct client *client)
{
	return client->received == sizeof(client->request) ||
	       (client->received >= sizeof(client->request.stamp) &&
		client->request.stamp != nb_wire_stamp());
}

static void on_readable(int fd, short what, void *context)
{
	struct client *client = context;
	struct nb_reply reply = {};
	ssize_t got = read(fd, (char *)&client->request + client->received,
			   sizeof(client->request) - client->received);

	if (got <= 0) {
		if (!got || errno != EAGAIN)
			drop(client);
		return;
	}
	client->received += got;
	if (!request_is_in(client))
		return;
	reply.code = serve(&client->server->service, &client->request, &reply);
	nb_reply_encode(&reply, client->reply);
	event_del(client->ready);
	event_assign(client->ready, event_get_base(client->ready), fd, EV_WRITE | EV_PERSIST,
		     on_writable, client);
	event_add(client->ready, NULL);
}

static void on_deadline(int fd, short what, void *client)
{
	drop(client);
}

static bool peer_is_root(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == 0;
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *address, int size,
		      void *context)
{
	struct event_base *base = evconnlistener_get_base(listener);
	struct nb_control_server *server = context;
	struct client *client;

	if (!peer_is_root(fd)) {
		close(fd);
		return;
	}
	if (server->client_count == MAX_CLIENTS)
		drop(TAILQ_FIRST(&server->clients));
	client = nb_alloc(1, sizeof(*client));
	client->server = server;
	client->fd = fd;
	client->reply = evbuffer_new();
	client->ready = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, client);
	client->deadline = evtimer_new(base, on_deadline, client);
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	server->client_count++;
	event_add(client->ready, NULL);
	evtimer_add(client->deadline, &(struct timeval){ .tv_sec = CLIENT_SECONDS });
}

static bool is_served(const struct sockaddr_un *address)
{
	NB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return !connect(fd, (const struct sockaddr *)address, sizeof(*address)) || errno == EAGAIN;
}

/* The socket gets its name only once it listens: a name that refuses means a dead owner. */
static int listen_on(const struct sockaddr_un *address)
{
	NB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	NB_AUTO_FREE char *staged_path = nb_format("%s.new", address->sun_path);
	struct sockaddr_un staged = { .sun_family = AF_UNIX };

	if (fd < 0)
		return -errno;
	if (is_served(address))
		return -EADDRINUSE;
	NB_COPY(staged.sun_path, staged_path);
	unlink(staged_path);
	if (bind(fd, (struct sockaddr *)&staged, sizeof(staged)) || chmod(staged_path, 0600) ||
	    listen(fd, SOMAXCONN) || rename(staged_path, address->sun_path))
		return -errno;
	return nb_take_fd(&fd);
}

int nb_control_server_new(struct event_base *base, const char *name,
			  const struct nb_service *service, struct nb_control_server **server,
			  struct nb_error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd;

	snprintf(address.sun_path, sizeof(address.sun_path), NB_RUN_DIR "/%s.sock", name);
	fd = listen_on(&address);
	if (fd < 0)
		return nb_fail(error, fd, "cannot listen on %s: %s", address.sun_path,
			       strerror(-fd));
	*server = nb_alloc(1, sizeof(**server));
	(*server)->service = *service;
	(*server)->address = address;
	TAILQ_INIT(&(*server)->clients);
	(*server)->listener = evconnlistener_new(
		base, on_accept, *server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
	return 0;
}

void nb_control_server_free(struct nb_control_server *server)
{
	if (!server)
		return;
	unlink(server->address.sun_path);
	evconnlistener_free(server->listener);
	for (struct client *next, *client = TAILQ_FIRST(&server->clients); client; client = next) {
		next = TAILQ_NEXT(client, link);
		drop(client);
	}
	free(server);
}

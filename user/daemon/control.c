/* SPDX-License-Identifier: BSD-2-Clause */
/* The control socket, which is root's alone. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "daemon/exchange.h"
#include "daemon/service.h"
#include "daemon/wire.h"

struct nb_control_server {
	struct nb_service service;
	struct sockaddr_un address;
	struct nb_exchange *exchange;
};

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

void nb_control_answer(void *service, const char *bytes, size_t size, struct evbuffer *out)
{
	struct nb_request request = {};
	struct nb_reply reply = {};

	memcpy(&request, bytes, NB_MIN(size, sizeof(request)));
	/*
	 * Another release's request may be shorter than ours, so its stamp
	 * alone earns the reply.
	 */
	if (size < sizeof(request.stamp) ||
	    (size < sizeof(request) && request.stamp == nb_wire_stamp()))
		return;
	reply.code = serve(service, &request, &reply);
	nb_reply_encode(&reply, out);
}

static bool peer_is_root(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == 0;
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
	(*server)->exchange =
		nb_exchange_new(base, fd,
				&(struct nb_exchange_hooks){ peer_is_root, nb_control_answer,
							     &(*server)->service });
	return 0;
}

void nb_control_server_free(struct nb_control_server *server)
{
	if (!server)
		return;
	unlink(server->address.sun_path);
	nb_exchange_free(server->exchange);
	free(server);
}

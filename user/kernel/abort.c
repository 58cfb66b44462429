/* SPDX-License-Identifier: BSD-2-Clause */
/* Aborts sockets through SOCK_DESTROY. */
#include "kernel/abort.h"

#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/in.h>

#include "base/netns.h"
#include "kernel/private.h"

struct nb_abort_channel {
	uint32_t netns;
	uint64_t used_ns;
	struct mnl_socket *netlink;
};

static struct mnl_socket *open_netlink(uint32_t netns)
{
	if (netns == nb_netns_of(0))
		return mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);

	NB_AUTO_CLOSE int netns_fd = nb_netns_open(netns);
	int fd = netns_fd < 0 ? netns_fd :
				nb_netns_socket(netns_fd, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);

	return fd < 0 ? NULL : mnl_socket_fdopen(fd);
}

static struct mnl_socket *channel_to(struct nb_aborter *aborter, uint32_t netns)
{
	struct nb_abort_channel *channel = NULL;

	for (size_t i = 0; i < aborter->count && !channel; i++)
		if (aborter->channels[i].netns == netns)
			channel = &aborter->channels[i];
	if (!channel) {
		channel = NB_PUSH(aborter->channels, aborter->count);
		*channel = (struct nb_abort_channel){ netns, nb_now_ns(), open_netlink(netns) };
	}
	/*
	 * A failed search is remembered too, until it is trimmed: it is too
	 * slow to repeat at once.
	 */
	if (channel->netlink)
		channel->used_ns = nb_now_ns();
	return channel->netlink;
}

void nb_aborter_trim(struct nb_aborter *aborter, uint64_t before_ns)
{
	for (size_t i = aborter->count; i--;) {
		struct nb_abort_channel *channel = &aborter->channels[i];

		if (channel->used_ns >= before_ns)
			continue;
		if (channel->netlink)
			mnl_socket_close(channel->netlink);
		*channel = aborter->channels[--aborter->count];
	}
}

void nb_aborter_clear(struct nb_aborter *aborter)
{
	nb_aborter_trim(aborter, UINT64_MAX);
	free(aborter->channels);
	aborter->channels = NULL;
}

static void copy_address(__be32 *to, const union nb_addr *addr, bool is_v4)
{
	memcpy(to, is_v4 ? &addr->words[3] : addr->words, is_v4 ? sizeof(*to) : sizeof(*addr));
}

/* The cookie matters: without it, a tuple that is gone would match a listener, or its successor. */
static int destroy(struct nb_aborter *aborter, uint64_t cookie, const struct nb_socket *socket)
{
	struct mnl_socket *netlink = channel_to(aborter, socket->netns);
	bool is_v4 = nb_addr_is_v4(&socket->remote.addr);
	_Alignas(struct nlmsghdr) char buffer[512];
	struct nlmsghdr *header = mnl_nlmsg_put_header(buffer);
	struct inet_diag_req_v2 *request = mnl_nlmsg_put_extra_header(header, sizeof(*request));
	ssize_t size;

	if (!netlink)
		return -ENETUNREACH;
	header->nlmsg_type = SOCK_DESTROY;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	request->sdiag_family = is_v4 ? AF_INET : AF_INET6;
	request->sdiag_protocol = IPPROTO_TCP;
	request->idiag_states = UINT32_MAX;
	request->id = (struct inet_diag_sockid){
		.idiag_sport = htons(socket->local.port),
		.idiag_dport = htons(socket->remote.port),
		.idiag_if = socket->ifindex,
		.idiag_cookie = { (uint32_t)cookie, (uint32_t)(cookie >> 32) },
	};
	copy_address(request->id.idiag_src, &socket->local.addr, is_v4);
	copy_address(request->id.idiag_dst, &socket->remote.addr, is_v4);
	if (mnl_socket_sendto(netlink, header, header->nlmsg_len) < 0)
		return -errno;
	size = mnl_socket_recvfrom(netlink, buffer, sizeof(buffer));
	return size < 0 || mnl_cb_run(buffer, (size_t)size, 0, 0, NULL, NULL) < 0 ? -errno : 0;
}

/* False if the socket is still there. */
static bool is_gone(int code)
{
	return !code || code == -ENOENT || code == -ESTALE;
}

/* Deleting the entry is what claims the socket: see bpf/hold.bpf.c. */
static bool abort_held(struct nb_aborter *aborter, int held_fd, uint64_t cookie)
{
	struct nb_socket socket;
	bool was_spared;

	if (bpf_map_lookup_and_delete_elem(held_fd, &cookie, &socket) ||
	    is_gone(destroy(aborter, cookie, &socket)))
		return true;
	was_spared = socket.spared;
	socket.spared = true;
	/* However often it is reported: without an entry to delete, the kernel never lets go. */
	bpf_map_update_elem(held_fd, &cookie, &socket, BPF_ANY);
	return was_spared;
}

static void count_failure(struct nb_kernel *kernel)
{
	NB_ADD(nb_kernel_control(kernel)->faults[NB_FAULT_CANNOT_ABORT], 1);
}

void nb_abort_held(struct nb_aborter *aborter, struct nb_kernel *kernel, uint64_t cookie)
{
	if (!abort_held(aborter, NB_MAP_FD(kernel, nb_held), cookie))
		count_failure(kernel);
}

void nb_abort_all_in(struct nb_aborter *aborter, int held_fd)
{
	NB_AUTO_FREE uint64_t *cookies = NULL;
	size_t count = 0;
	uint64_t cookie;

	/* The bound is for a walk that restarts because the kernel deletes entries under it. */
	while (count < 4 * (size_t)NB_HELD_LIMIT &&
	       !bpf_map_get_next_key(held_fd, count ? &cookies[count - 1] : NULL, &cookie))
		*NB_PUSH(cookies, count) = cookie;
	for (size_t i = 0; i < count; i++)
		abort_held(aborter, held_fd, cookies[i]);
}

void nb_abort_all_held(struct nb_aborter *aborter, struct nb_kernel *kernel)
{
	nb_abort_all_in(aborter, NB_MAP_FD(kernel, nb_held));
}

void nb_abort_overdue(struct nb_aborter *aborter, struct nb_kernel *kernel, uint64_t cookie)
{
	struct nb_socket socket;

	if (bpf_map_lookup_and_delete_elem(NB_MAP_FD(kernel, nb_abortable), &cookie, &socket) ||
	    !is_gone(destroy(aborter, cookie, &socket)))
		count_failure(kernel);
}

void nb_abort_forget(struct nb_kernel *kernel, uint64_t cookie)
{
	bpf_map_delete_elem(NB_MAP_FD(kernel, nb_abortable), &cookie);
}

/* A listener will do, and one that is bound only to the device needs no address on it. */
int nb_abort_self_test(struct nb_error *error)
{
	NB_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct nb_socket own = { .netns = nb_netns_of(0), .ifindex = if_nametoindex("lo") };
	struct sockaddr_in address = { 0 };
	socklen_t address_size = sizeof(address), cookie_size = sizeof(uint64_t);
	struct nb_aborter aborter = { 0 };
	uint64_t cookie;
	int code;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof("lo")) ||
	    listen(fd, 1) || getsockname(fd, (struct sockaddr *)&address, &address_size) ||
	    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &cookie_size))
		return nb_fail(error, -errno, "cannot open a socket on the loopback device: %m");
	nb_addr_set_v4(&own.local.addr, 0);
	nb_addr_set_v4(&own.remote.addr, 0);
	own.local.port = ntohs(address.sin_port);
	code = destroy(&aborter, cookie, &own);
	nb_aborter_clear(&aborter);
	if (code)
		return nb_fail(
			error, code,
			"this kernel cannot abort sockets (%s), so pooled connections pass an open circuit "
			"and timeouts only count: it needs CONFIG_INET_DIAG_DESTROY and the tcp_diag module",
			strerror(-code));
	return 0;
}

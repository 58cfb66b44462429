/* SPDX-License-Identifier: BSD-2-Clause */
/* The last check of `doctor`: trips and recovers a real circuit, against a server of its own. */
#include "cli/drill.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define PATIENCE_S 10
#define PAUSE_US 5000
#define CALLS_TO_TRUST 10
#define REQUEST "GET / HTTP/1.1\r\nHost: drill\r\n\r\n"
#define REPLY(status) "HTTP/1.1 " status "\r\nContent-Length: 0\r\n\r\n"

/* No kernel gives this errno for a loopback address, so it can only be our rejection. */
#define REJECTED (-EHOSTUNREACH)

static const char *const command[] = { "netbreaker",	    "run",
				       "--user=0",	    "--set=reject_with=EHOSTUNREACH",
				       "--set=min_calls=5", "--set=open_for=500ms",
				       "--set=probes=2",    "--",
				       "/proc/self/exe",    "doctor",
				       "--drill",	    NULL };

struct server {
	int fd;
	struct sockaddr_in address;
};

/* No call on it waits for ever, nor on a socket accepted from it. */
static int bounded_socket(void)
{
	static const struct timeval limit = { .tv_sec = PATIENCE_S };
	NB_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)))
		return -1;
	return nb_take_fd(&fd);
}

static int pass(int from, int to, const char *text)
{
	char received[128];

	if (send(from, text, strlen(text), MSG_NOSIGNAL) < 0 ||
	    recv(to, received, strlen(text), MSG_WAITALL) < 0)
		return -errno;
	return 0;
}

static int call(const struct server *server, const char *reply)
{
	NB_AUTO_CLOSE int client = bounded_socket();
	NB_AUTO_CLOSE int peer = -1;
	int result;

	if (client < 0 ||
	    connect(client, (const struct sockaddr *)&server->address, sizeof(server->address)))
		return -errno;
	peer = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC);
	if (peer < 0)
		return -errno;
	result = pass(client, peer, REQUEST);
	return result ? result : pass(peer, client, reply);
}

/* Calls until `count` in a row end as wanted. One that the opening circuit cuts off does not. */
static bool call_until(const struct server *server, const char *reply, int wanted, int count)
{
	uint64_t deadline_ns = nb_now_ns() + PATIENCE_S * NB_SECOND;

	for (int streak = 0; streak < count; usleep(PAUSE_US)) {
		if (nb_now_ns() > deadline_ns)
			return false;
		streak = call(server, reply) == wanted ? streak + 1 : 0;
	}
	return true;
}

int nb_drill_perform(struct nb_error *error)
{
	NB_AUTO_CLOSE int fd = bounded_socket();
	struct server server = { fd, { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	struct sockaddr *address = (struct sockaddr *)&server.address;
	socklen_t length = sizeof(server.address);

	if (fd < 0 || bind(fd, address, length) || listen(fd, 1) ||
	    getsockname(fd, address, &length))
		return nb_fail(error, -errno, "cannot listen on loopback: %m");
	if (!call_until(&server, REPLY("200 OK"), 0, CALLS_TO_TRUST))
		return nb_fail(
			error, -EIO,
			"calls to a healthy server fail; look for a firewall on this cgroup with `bpftool cgroup tree`");
	if (!call_until(&server, REPLY("503 Service Unavailable"), REJECTED, 1))
		return nb_fail(
			error, -EIO,
			"calls answered with 503 were never rejected; look for a program that interferes with `bpftool cgroup tree`");
	if (!call_until(&server, REPLY("200 OK"), 0, CALLS_TO_TRUST))
		return nb_fail(
			error, -EIO,
			"the circuit did not close once the server was healthy; please report this");
	return 0;
}

/* The drill sends nothing on the host's network, shows in no `status` and ignores `off`. */
static int isolate(void)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	NB_AUTO_CLOSE int fd = -1;

	if (unshare(CLONE_NEWNET | CLONE_NEWNS) ||
	    mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) ||
	    mount("tmpfs", "/run", "tmpfs", 0, "mode=755") ||
	    mount("tmpfs", "/var/lib", "tmpfs", 0, "mode=755"))
		return -1;
	fd = bounded_socket();
	return ioctl(fd, SIOCSIFFLAGS, &loopback);
}

static __attribute__((noreturn)) void become_run(int log_fd)
{
	dup2(log_fd, STDERR_FILENO);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (!isolate())
		execv("/proc/self/exe", (char *const *)command);
	nb_log("cannot start in namespaces of its own: %m; run as root, on the host");
	_exit(1);
}

/* `run` reports transitions and totals too; the cause of a failure is among its lines. */
int nb_drill_conduct(struct nb_error *error)
{
	NB_AUTO_CLOSE int log_fd = memfd_create("drill", MFD_CLOEXEC);
	char log[sizeof(error->text)] = "";
	pid_t child = log_fd < 0 ? -1 : fork();
	int status;

	if (!child)
		become_run(log_fd);
	if (child < 0 || waitpid(child, &status, 0) < 0 ||
	    pread(log_fd, log, sizeof(log) - 1, 0) < 0)
		return nb_fail(error, -errno, "cannot start `netbreaker run`: %m");
	if (status)
		return nb_fail(error, -EIO, "%s", *log ? log : "`netbreaker run` was killed");
	return 0;
}

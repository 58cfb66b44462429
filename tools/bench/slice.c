/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs one slice of a benchmark inside a cgroup, and prints the calls made and the ns per call.
 *
 * Each slice is a new process with new sockets. Where its memory happens to lie is worth as much as
 * the hooks cost, so that must vary from round to round, as noise, and not stay with one contender.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/base.h"

#define USAGE                                                                                  \
	"usage: slice CGROUP requests|connects|refusals|hold ADDRESS PORT SPREAD CALLS PATH\n" \
	"       slice CGROUP exec COMMAND..."
#define LIFETIME_SECONDS 120
#define MAX_SPREAD 10000

/* Calls go in turn to `spread` consecutive addresses. */
struct job {
	uint32_t address;
	uint16_t port;
	long spread;
	long calls;
	char *request;
	int listener;
	int connections[MAX_SPREAD];
};

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static struct sockaddr_in address_of(uint32_t address, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(address) }, { 0 } };
}

static int new_socket(void)
{
	return (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");
}

static int dial(const struct job *job, int fd, long call)
{
	struct sockaddr_in to = address_of(job->address + call % job->spread, job->port);

	return connect(fd, (struct sockaddr *)&to, sizeof(to));
}

static void send_request(const struct job *job, int fd)
{
	must(send(fd, job->request, strlen(job->request), MSG_NOSIGNAL), "send");
}

static void read_answer(int fd)
{
	static char bytes[256 << 10];
	long size = must(recv(fd, bytes, sizeof(bytes) - 1, 0), "recv");
	const char *length, *body;

	bytes[size] = '\0';
	body = strstr(bytes, "\r\n\r\n");
	length = strstr(bytes, "ength: "); /* HAProxy writes header names in lower case */
	if (strncmp(bytes, "HTTP/1.1 200", 12) != 0 || !body || !length)
		errx(1, "unexpected answer: %.80s", bytes);
	for (long left = strtol(length + 7, NULL, 10) - (bytes + size - body - 4); left;
	     left -= size) {
		size = must(recv(fd, bytes, sizeof(bytes), 0), "recv");
		if (!size)
			errx(1, "the answer ended %ld bytes short", left);
	}
}

/* Each kind of work makes `calls` calls and returns the time that counts. */
static uint64_t requests(struct job *job, long calls)
{
	uint64_t start_ns = nb_now_ns();

	for (long call = 0; call < calls; call++) {
		int *fd = &job->connections[call % job->spread];

		if (!*fd) {
			*fd = new_socket();
			must(dial(job, *fd, call), "connect");
		}
		send_request(job, *fd);
		read_answer(*fd);
	}
	return nb_now_ns() - start_ns;
}

static uint64_t connects(struct job *job, long calls)
{
	uint64_t start_ns = nb_now_ns();

	for (long call = 0; call < calls; call++) {
		int fd = new_socket(), accepted;

		must(dial(job, fd, call), "connect");
		accepted = (int)must(accept(job->listener, NULL, NULL), "accept");
		close(fd);
		close(accepted);
	}
	return nb_now_ns() - start_ns;
}

/* Only connect() is timed: making and closing the socket cost the same whatever the verdict. */
static uint64_t refusals(struct job *job, long calls)
{
	uint64_t total_ns = 0;

	for (long call = 0; call < calls; call++) {
		NB_AUTO_CLOSE int fd = new_socket();
		uint64_t start_ns = nb_now_ns();

		if (!dial(job, fd, call) || errno != ECONNREFUSED)
			errx(1, "a connect was not refused");
		total_ns += nb_now_ns() - start_ns;
	}
	return total_ns;
}

/*
 * Leaves requests in flight until the cgroup is killed. Prints when it was
 * about to send the last.
 */
static void hold(const struct job *job)
{
	/* One source address has too few ports for all the holders together. */
	struct sockaddr_in from = address_of(0x7f800000 | (uint32_t)getpid(), 0);
	uint64_t last_ns = 0;

	for (long call = 0; call < job->calls; call++) {
		int fd = new_socket();

		must(setsockopt(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int)),
		     "setsockopt");
		must(bind(fd, (struct sockaddr *)&from, sizeof(from)), "bind");
		must(dial(job, fd, call), "connect");
		last_ns = nb_now_ns();
		send_request(job, fd);
	}
	printf("%ld %llu\n", job->calls, (unsigned long long)last_ns);
	fclose(stdout);
	fclose(stderr);
	pause();
}

static void measure(struct job *job, uint64_t (*work)(struct job *, long))
{
	long warm_up = NB_MAX(job->calls / 4, job->spread);

	work(job, warm_up);
	printf("%ld %.1f\n", warm_up + job->calls,
	       (double)work(job, job->calls) / (double)job->calls);
}

static int listen_on(uint16_t port)
{
	struct sockaddr_in any = address_of(INADDR_ANY, port);
	int fd = new_socket();

	must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)), "setsockopt");
	must(bind(fd, (struct sockaddr *)&any, sizeof(any)), "bind");
	must(listen(fd, 16), "listen");
	return fd;
}

/* Returns in a child that is born in the cgroup. Moving a process there takes milliseconds. */
static void enter(const char *cgroup, bool wait_for_child)
{
	struct clone_args args = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = (uint64_t)must(open(cgroup, O_DIRECTORY | O_CLOEXEC), cgroup),
	};
	int status = 0;

	if (!must(syscall(SYS_clone3, &args, sizeof(args)), "clone3")) {
		alarm(LIFETIME_SECONDS);
		return;
	}
	if (wait_for_child)
		must(wait(&status), "wait");
	exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

static void parse_job(char **words, struct job *job)
{
	job->address = inet_network(words[0]);
	job->port = (uint16_t)strtol(words[1], NULL, 10);
	job->spread = strtol(words[2], NULL, 10);
	job->calls = strtol(words[3], NULL, 10);
	job->request = nb_format("GET %s HTTP/1.1\r\nHost: bench\r\nUser-Agent: slice\r\n"
				 "Accept: */*\r\n\r\n",
				 words[4]);
	if (job->address >> 24 != 127 || job->spread < 1 || job->spread > MAX_SPREAD ||
	    job->calls < 1)
		errx(2, "need a loopback address, a spread of 1 to %d, and some calls", MAX_SPREAD);
}

int main(int count, char **words)
{
	static struct job job;
	const char *work = count > 3 ? words[2] : "";

	if (!strcmp(work, "exec")) {
		enter(words[1], true);
		must(execvp(words[3], words + 3), words[3]);
	}
	if (count != 8)
		errx(2, USAGE);
	parse_job(words + 3, &job);
	/* Accepted sockets belong to the listener's cgroup, and the server is not the workload. */
	if (!strcmp(work, "connects"))
		job.listener = listen_on(job.port);
	enter(words[1], strcmp(work, "hold") != 0);
	if (!strcmp(work, "requests"))
		measure(&job, requests);
	else if (!strcmp(work, "connects"))
		measure(&job, connects);
	else if (!strcmp(work, "refusals"))
		measure(&job, refusals);
	else if (!strcmp(work, "hold"))
		hold(&job);
	else
		errx(2, USAGE);
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The client of the control sockets. */
#include "cli/client.h"

#include <dirent.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.h"
#include "cli/command.h"

#define DAEMON "daemon"
#define SUFFIX ".sock"
#define REPORT_PATIENCE_MS 2000
#define CHANGE_PATIENCE_MS 10000
#define FIRST_BUFFER_SIZE (64UL << 10)
#define MAX_REPLY_SIZE (2UL << 30)

struct inbox {
	char *bytes;
	size_t size;
	size_t capacity;
};

static int is_socket_name(const struct dirent *entry)
{
	const char *dot = strrchr(entry->d_name, '.');

	return dot && !strcmp(dot, SUFFIX) && dot - entry->d_name < NB_NAME_SIZE;
}

static void give_up(struct nb_answer *answer, int code, const char *why)
{
	answer->reply.code = nb_fail(&answer->reply.error, code, "%s%s %s",
				     strcmp(answer->name, DAEMON) ? "" : "the ", answer->name, why);
}

/* Returns the socket on which the reply will come. */
static int send_request(const char *name, const struct nb_request *request, struct nb_error *death)
{
	NB_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct nb_request stamped = *request;
	int code;

	stamped.stamp = nb_wire_stamp();
	snprintf(address.sun_path, sizeof(address.sun_path), NB_RUN_DIR "/%s" SUFFIX, name);
	if (fd >= 0 && !connect(fd, (struct sockaddr *)&address, sizeof(address)) &&
	    send(fd, &stamped, sizeof(stamped), MSG_NOSIGNAL) >= 0)
		return nb_take_fd(&fd);
	code = -errno;
	if (code == -ECONNREFUSED && !strcmp(name, DAEMON)) {
		nb_error_set(death,
			     "the daemon has died; from 5s later, every call is let through");
	} else if (code == -ECONNREFUSED) {
		/* The next daemon replaces a dead one's socket, but nothing follows a `run`. */
		if (!*death->text)
			nb_error_set(death, "%s has died; its command is no longer protected",
				     name);
		unlink(address.sun_path);
	}
	return code;
}

static void decode(const struct inbox *inbox, struct nb_answer *answer)
{
	int code = nb_reply_decode(inbox->bytes, inbox->size, &answer->reply);

	answer->answered = !code;
	if (code == -EPROTONOSUPPORT)
		give_up(answer, code, "is another version of netbreaker; restart it");
	else if (code)
		give_up(answer, code, "sent an incomplete or malformed reply");
}

/* Returns false once no more will come. */
static bool receive(int fd, struct inbox *inbox)
{
	ssize_t got;

	if (inbox->size == inbox->capacity) {
		if (inbox->capacity == MAX_REPLY_SIZE)
			return false;
		inbox->capacity = NB_MAX(inbox->capacity * 2, FIRST_BUFFER_SIZE);
		/* Equal counts: the new part is about to be overwritten, so it is not zeroed. */
		inbox->bytes = nb_resize(inbox->bytes, inbox->capacity, inbox->capacity, 1);
	}
	got = read(fd, inbox->bytes + inbox->size, inbox->capacity - inbox->size);
	if (got > 0)
		inbox->size += got;
	return got > 0 || (got < 0 && errno == EAGAIN);
}

static bool any_open(const struct pollfd *polls, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (polls[i].fd >= 0)
			return true;
	return false;
}

/* Reads until each has answered, or all that remain have been silent for `patience_ms`. */
static void collect(struct nb_answers *answers, struct pollfd *polls, int patience_ms)
{
	NB_AUTO_FREE struct inbox *inboxes = nb_alloc(answers->count, sizeof(*inboxes));
	NB_AUTO_FREE char *silent = nb_format(
		"did not answer within %s; `netbreaker off` stops all rejections without it",
		nb_duration_text(patience_ms * NB_MS).text);

	while (any_open(polls, answers->count)) {
		int ready = poll(polls, answers->count, patience_ms);

		if (!ready || (ready < 0 && errno != EINTR))
			break;
		for (size_t i = 0; ready > 0 && i < answers->count; i++) {
			if (!polls[i].revents || receive(polls[i].fd, &inboxes[i]))
				continue;
			close(nb_take_fd(&polls[i].fd));
			decode(&inboxes[i], &answers->items[i]);
		}
	}
	for (size_t i = 0; i < answers->count; i++) {
		if (polls[i].fd >= 0) {
			give_up(&answers->items[i], -ETIMEDOUT, silent);
			close(polls[i].fd);
		}
		free(inboxes[i].bytes);
	}
}

static void ask(const char *name, const struct nb_request *request, struct nb_answers *answers,
		struct pollfd *polls)
{
	int fd = send_request(name, request, &answers->death);
	struct nb_answer *answer;

	if (fd == -ECONNREFUSED || fd == -ENOENT)
		return;
	polls[answers->count] = (struct pollfd){ .fd = fd, .events = POLLIN };
	answer = NB_PUSH(answers->items, answers->count);
	NB_COPY(answer->name, name);
	if (fd < 0) {
		NB_AUTO_FREE char *why = nb_format("cannot be reached: %s", strerror(-fd));

		give_up(answer, fd, why);
	}
}

int nb_client_ask(const struct nb_request *request, struct nb_answers *answers,
		  struct nb_error *error)
{
	NB_AUTO_FREE struct dirent **entries = NULL;
	NB_AUTO_FREE struct pollfd *polls = NULL;
	int count;

	*answers = (struct nb_answers){};
	if (geteuid())
		return nb_fail(error, -EACCES, "only root may use this command; run it with sudo");
	count = scandir(NB_RUN_DIR, &entries, is_socket_name, versionsort);
	if (count < 0)
		return errno == ENOENT ? 0 :
					 nb_fail(error, -errno, "cannot read " NB_RUN_DIR ": %m");
	polls = nb_alloc(count, sizeof(*polls));
	for (int i = 0; i < count; i++) {
		char *name = entries[i]->d_name;

		name[strlen(name) - strlen(SUFFIX)] = '\0';
		if (request->verb != NB_ASK_RELOAD || !strcmp(name, DAEMON))
			ask(name, request, answers, polls);
		free(entries[i]);
	}
	collect(answers, polls,
		request->verb == NB_ASK_REPORT ? REPORT_PATIENCE_MS : CHANGE_PATIENCE_MS);
	return 0;
}

void nb_answers_clear(struct nb_answers *answers)
{
	for (size_t i = 0; i < answers->count; i++)
		nb_report_clear(&answers->items[i].reply.report);
	free(answers->items);
	*answers = (struct nb_answers){};
}

int nb_client_gather(struct nb_answers *answers)
{
	struct nb_error error;
	int status = 0;

	if (nb_client_ask(&(struct nb_request){ .verb = NB_ASK_REPORT }, answers, &error)) {
		nb_log("%s", error.text);
		return NB_EXIT_FAILURE;
	}
	if (*answers->death.text)
		nb_log("%s", answers->death.text);
	if (!answers->count) {
		nb_log("nothing is running: no daemon and no `netbreaker run`");
		return NB_EXIT_NOT_RUNNING;
	}
	for (size_t i = 0; i < answers->count; i++) {
		if (answers->items[i].reply.code) {
			nb_log("%s", answers->items[i].reply.error.text);
			status = NB_EXIT_FAILURE;
		}
	}
	return status;
}

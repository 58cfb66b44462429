/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker explain: works out which addresses the question is about. */
#include "cli/explain.h"

#include <netdb.h>

#include "cli/command.h"

static void add_address(struct nb_question *question, const union nb_addr *addr)
{
	*NB_PUSH(question->addrs, question->addr_count) = *addr;
}

/* What the workloads made of the name. Returns false if no policy names it. */
static bool recall_host(struct nb_question *question, const struct nb_report *report)
{
	bool named = false;

	for (size_t i = 0; i < report->name_count; i++)
		named |= !strcmp(report->names[i].host, question->host);
	for (size_t i = 0; i < report->prefix_count; i++) {
		const struct nb_prefix_row *row = &report->prefixes[i];

		if (row->name != NB_NO_ROW &&
		    !strcmp(report->names[row->name].host, question->host))
			add_address(question, &row->to.addr);
	}
	return named;
}

/* A workload under `to: any` calls by name too, and the name is all that its logs show. */
static void look_up_host(struct nb_question *question)
{
	const struct addrinfo hints = { .ai_family = AF_INET6,
					.ai_socktype = SOCK_STREAM,
					.ai_flags = AI_V4MAPPED | AI_ALL };
	struct addrinfo *found;
	int code = getaddrinfo(question->host, NULL, &hints, &found);

	if (code) {
		question->unresolved = gai_strerror(code);
		return;
	}
	for (const struct addrinfo *each = found; each; each = each->ai_next)
		add_address(question,
			    (const void *)&((struct sockaddr_in6 *)each->ai_addr)->sin6_addr);
	freeaddrinfo(found);
}

static struct nb_question question_of(const char *text, const struct nb_destination *to,
				      const struct nb_answers *answers)
{
	struct nb_question question = { text, to->host, to->endpoint.port, .prefix_len = 128 };
	bool named = false;

	if (!to->host) {
		add_address(&question, &to->endpoint.addr);
		nb_addr_resolve_unspecified(question.addrs);
		question.prefix_len = to->kind == NB_TO_ANY ? 0 : to->prefix_len;
		return question;
	}
	for (size_t i = 0; i < answers->count; i++)
		named |= recall_host(&question, &answers->items[i].reply.report);
	if (!named && answers->count)
		look_up_host(&question);
	return question;
}

/* People paste what the error message gave them, which is often a URL. */
static char *without_url(const char *text)
{
	const char *scheme_end = strstr(text, "://");
	const char *start = scheme_end ? scheme_end + strlen("://") : text;
	size_t length = scheme_end ? strcspn(start, "/?#") : strlen(start);
	const char *login_end = memrchr(start, '@', length);

	if (login_end)
		return nb_format("%.*s", (int)(start + length - login_end - 1), login_end + 1);
	return nb_format("%.*s", (int)length, start);
}

static int explain(int argc, char **argv)
{
	NB_AUTO_ANSWERS struct nb_answers answers = {};
	NB_AUTO_FREE char *text = NULL;
	struct nb_destination to = {};
	struct nb_question question;
	struct nb_error error;
	int status;

	nb_next_option(argc, argv, "", (const struct option[]){ {} });
	if (argc - optind != 1)
		return nb_usage_error("name one address, address:port or host");
	text = without_url(argv[optind]);
	if (nb_destination_parse(text, &to, &error))
		return nb_usage_error("%s", error.text);
	status = nb_client_gather(&answers);
	if (answers.count || status == NB_EXIT_NOT_RUNNING) {
		question = question_of(text, &to, &answers);
		nb_explain_print(&question, &answers, stdout);
		free(question.addrs);
	}
	free(to.host);
	return status;
}

NB_COMMAND(
	explain, .order = 21, .arguments = "DEST",
	.summary = "Say whether a destination is rejected, why, and how to stop it",
	.help = "DEST is an address, a prefix or a host name, with or without :PORT, or a URL.\n\n"
		"Exit status: 0 answered, 1 something hangs, 3 nothing is running.\n",
	.run = explain);

/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker suggest */
#include "cli/suggest.h"

#include "cli/command.h"
#include "cli/phrases.h"

/* The daemon and a `run` read different kinds of file, so one policy is for one of them. */
static const struct nb_answer *choose(const struct nb_answers *answers, const char *name)
{
	struct nb_phrase names = { "" };

	if (!name && (answers->count == 1 || !strcmp(answers->items->name, "daemon")))
		return answers->items;
	for (size_t i = 0; i < answers->count; i++) {
		if (name && !strcmp(answers->items[i].name, name))
			return &answers->items[i];
		nb_phrase_add(&names, ", ", "%s", answers->items[i].name);
	}
	nb_usage_error("name one of: %s", names.text);
	return NULL;
}

static int suggest(int argc, char **argv)
{
	NB_AUTO_ANSWERS struct nb_answers answers = {};
	const struct nb_answer *answer;
	int status;

	nb_next_option(argc, argv, "", (const struct option[]){ {} });
	if (argc - optind > 1)
		return nb_usage_error("unexpected '%s'", argv[optind + 1]);
	status = nb_client_gather(&answers);
	if (!answers.count)
		return status;
	answer = choose(&answers, argv[optind]);
	if (!answer)
		return NB_EXIT_USAGE;
	if (answer->reply.code)
		return NB_EXIT_FAILURE;
	nb_suggest_print(&answer->reply.report, stdout);
	return 0;
}

NB_COMMAND(suggest, .order = 51, .arguments = "[run-PID]",
	   .summary = "Print a policy drawn from the traffic seen so far",
	   .help = "It is for the daemon, or for the `run` that is named or is the only one.\n",
	   .run = suggest);

/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker reload */
#include "cli/client.h"
#include "cli/command.h"

static int reload(int argc, char **argv)
{
	struct nb_request request = { .verb = NB_ASK_RELOAD };
	NB_AUTO_ANSWERS struct nb_answers answers = {};
	struct nb_error error;

	nb_next_option(argc, argv, "", (const struct option[]){ {} });
	if (optind < argc)
		return nb_usage_error("reload takes no file: the daemon reads its own again");
	NB_COPY(request.override.who, nb_operator_name());
	if (nb_client_ask(&request, &answers, &error))
		return nb_command_failed(&error);
	if (!answers.count) {
		nb_log("%s",
		       *answers.death.text ? answers.death.text : "the daemon is not running");
		return NB_EXIT_NOT_RUNNING;
	}
	if (answers.items[0].reply.code) {
		nb_command_failed(&answers.items[0].reply.error);
		if (answers.items[0].answered)
			nb_log("nothing changed: the daemon keeps the policy that it had");
		return NB_EXIT_FAILURE;
	}
	puts("Policy reloaded.");
	return 0;
}

NB_COMMAND(reload, .order = 32, .arguments = "",
	   .summary = "Apply the daemon's policy file again, keeping state",
	   .help = "Exit status: 0 applied, 1 refused and nothing changed, 3 no daemon.\n",
	   .run = reload);

/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker status */
#include "cli/status.h"

#include <locale.h>

#include "cli/command.h"
#include "daemon/view.h"

static bool all_are_deciding(const struct nb_answers *answers)
{
	for (size_t i = 0; i < answers->count; i++) {
		const struct nb_health *health = &answers->items[i].reply.report.health;

		if (!health->off && !nb_health_holds_lease(health))
			return false;
	}
	return true;
}

static int status(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' },
						 { "all", no_argument, NULL, 'a' },
						 {} };
	NB_AUTO_ANSWERS struct nb_answers answers = {};
	bool json = false;
	bool all = false;
	int code;

	while ((code = nb_next_option(argc, argv, "a", options)) != -1)
		*(code == 'j' ? &json : &all) = true;
	if (optind < argc)
		return nb_usage_error("unexpected '%s'; `netbreaker explain` takes a destination",
				      argv[optind]);
	code = nb_client_gather(&answers);
	if (code == NB_EXIT_FAILURE && !answers.count)
		return code;
	if (json) {
		nb_status_print_json(&answers, stdout);
	} else if (answers.count) {
		setlocale(LC_CTYPE, "C.UTF-8"); /* for the widths of names */
		nb_status_print_table(&answers, all, stdout);
	}
	return code ?: all_are_deciding(&answers) ? 0 : NB_EXIT_FAILURE;
}

NB_COMMAND(
	status, .order = 20, .arguments = "[--json] [--all]",
	.summary = "Show circuits and workloads, and what is not protected",
	.help = "  --json     everything, as one object\n"
		"  -a, --all  every row of the tables, not only the worst\n\n"
		"Exit status: 0 attached and deciding, 1 something hangs, 3 nothing is running.\n",
	.run = status);

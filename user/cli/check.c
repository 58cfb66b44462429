/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker check: validates a policy and prints what it comes to. */
#include "cli/command.h"
#include "policy/policy.h"

static int check(int argc, char **argv)
{
	static const struct option options[] = { { 0 } };
	struct nb_policy_source source = { .either_kind = true };
	struct nb_policy *policy;
	struct nb_error error;

	nb_next_option(argc, argv, "", options);
	if (argc - optind != 1)
		return nb_usage_error("name one policy file, such as " NB_DEFAULT_POLICY);
	source.path = argv[optind];
	if (nb_policy_load(&source, &policy, &error)) {
		NB_AUTO_FREE char *safe = nb_printable(error.text);

		/* Bare, as a compiler's, so that editors can jump to the place. */
		fprintf(stderr, "%s\n", safe);
		return NB_EXIT_FAILURE;
	}
	nb_policy_print(policy, stdout);
	nb_policy_free(policy);
	return 0;
}

NB_COMMAND(
	check, .order = 33, .arguments = "FILE",
	.summary = "Validate a policy and print it with every default filled in",
	.help = "FILE may be for the daemon or for `run`. It needs no privileges and no daemon.\n\n"
		"Exit status: 0 if valid; 1 if not, with FILE:LINE:COLUMN: cause on stderr.\n",
	.run = check);

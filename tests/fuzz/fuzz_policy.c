/* SPDX-License-Identifier: BSD-2-Clause */
/* Any bytes are either refused with their place, or a policy that loads back from its print. */
#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct nb_policy_source as_check = { .path = "p.yaml", .either_kind = true };

/* NULL if it is refused. */
static char *reprint(const char *text, size_t size, struct nb_error *error)
{
	struct nb_policy *policy;
	char *print;
	FILE *out;

	if (nb_policy_parse(&as_check, text, size, &policy, error))
		return NULL;
	out = open_memstream(&print, &size);
	nb_policy_print(policy, out);
	fclose(out);
	nb_policy_free(policy);
	return print;
}

static void try_as_option(const char *text)
{
	const struct nb_policy_source source = { .sets = &text, .set_count = 1, .command = text };
	struct nb_policy *policy = NULL;
	struct nb_error error;

	nb_policy_load(&source, &policy, &error);
	nb_policy_free(policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	NB_AUTO_FREE char *text = memcpy(nb_alloc(size + 1, 1), data, size);
	NB_AUTO_FREE char *first = NULL;
	NB_AUTO_FREE char *second = NULL;
	struct nb_error error = { "" };

	if (!strchr(text, '\n'))
		try_as_option(text);
	first = reprint(text, size, &error);
	if (first)
		second = reprint(first, strlen(first), &error);
	if (first ? second && !strcmp(first, second) : !strncmp(error.text, "p.yaml:", 7))
		return 0;
	fprintf(stderr, "%s\n%s\n", error.text, first ?: "");
	abort();
}

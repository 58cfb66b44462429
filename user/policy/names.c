/* SPDX-License-Identifier: BSD-2-Clause */
/* The names of workloads and rules, and the register that keeps two from claiming one thing. */
#include <inttypes.h>
#include <search.h>

#include "policy/loader.h"

struct claim {
	size_t scope;
	const char *kind;
	const struct nb_node *at;
	char text[];
};

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left;
	const struct claim *b = right;

	if (a->scope != b->scope)
		return a->scope < b->scope ? -1 : 1;
	return strcmp(a->kind, b->kind) ?: strcmp(a->text, b->text);
}

int nb_loader_claim(struct nb_loader *loader, size_t scope, const char *kind, const char *text,
		    const struct nb_node *at)
{
	size_t size = strlen(text) + 1;
	struct claim *fresh = nb_alloc(1, sizeof(*fresh) + size);
	struct claim **found;

	*fresh = (struct claim){ .scope = scope, .kind = kind, .at = at };
	memcpy(fresh->text, text, size);
	found = tsearch(fresh, &loader->claims, compare_claims);
	if (!found)
		abort();
	if (*found == fresh)
		return 0;
	free(fresh);
	if (at->line && (*found)->at->line == at->line && (*found)->at->column == at->column)
		return nb_node_fail(at, loader->reader.error,
				    "duplicate %s '%s': an alias repeats it", kind, text);
	if (!at->line)
		return nb_node_fail(at, loader->reader.error, "duplicate %s '%s'", kind, text);
	return nb_node_fail(at, loader->reader.error, "duplicate %s '%s', first on line %u", kind,
			    text, (*found)->at->line);
}

int nb_read_name(struct nb_reader *reader, const struct nb_node *value, char **name)
{
	int err = nb_read_label(reader, "name", value, NB_NAME_SIZE, name);

	if (!err && strchr(*name, '/'))
		return nb_node_fail(value, reader->error,
				    "name may not hold '/', which parts a workload from its rule");
	return err;
}

char *nb_derive_name(struct nb_reader *reader, const char *text)
{
	char *name = nb_reader_keep(reader, nb_printable(text));
	size_t keep = NB_NAME_SIZE - sizeof("~12345678");

	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '_';
	if (strlen(name) >= NB_NAME_SIZE) {
		while (!nb_utf8_length(name + keep))
			keep--;
		snprintf(name + keep, NB_NAME_SIZE - keep, "~%08" PRIx32,
			 (uint32_t)nb_hash(0, text));
	}
	return name;
}

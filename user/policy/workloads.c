/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads workloads and their selectors. */
#include <ctype.h>
#include <limits.h>

#include "policy/loader.h"

const char *const nb_selector_names[] = {
	[NB_SELECT_CGROUP] = "cgroup",
	[NB_SELECT_UNIT] = "unit",
	[NB_SELECT_CONTAINER] = "container",
};

/* Gives each cgroup one spelling. NULL if the path climbs. */
static char *tidy_cgroup(struct nb_reader *reader, char *path)
{
	char *tidy = nb_reader_keep(reader, nb_alloc(strlen(path) + 2, 1));
	char *end = tidy;

	*tidy = '/';
	for (const char *part; (part = strsep(&path, "/"));) {
		if (!strcmp(part, ".."))
			return NULL;
		if (*part && strcmp(part, ".") != 0)
			end = stpcpy(stpcpy(end, "/"), part);
	}
	return tidy;
}

static int read_pattern(struct nb_reader *reader, const struct nb_node *value,
			struct nb_workload *workload)
{
	static const char mount[] = "/sys/fs/cgroup/";
	const char *name = nb_selector_names[workload->selector];
	bool is_cgroup = workload->selector == NB_SELECT_CGROUP;

	if (nb_read_label(reader, name, value, is_cgroup ? PATH_MAX / 2 : NB_TEXT_SIZE,
			  &workload->pattern))
		return -EINVAL;
	/* `docker inspect` prints names with a slash before them. */
	if (workload->selector == NB_SELECT_CONTAINER && value->text[0] == '/' &&
	    isalnum((unsigned char)value->text[1]))
		workload->pattern++;
	if (!is_cgroup)
		return strchr(workload->pattern, '/') ?
			       nb_node_fail(value, reader->error,
					    "%s takes a name; for a path write 'cgroup:'", name) :
			       0;
	workload->pattern = tidy_cgroup(reader, workload->pattern);
	if (!workload->pattern)
		return nb_node_fail(value, reader->error, "cgroup may not hold '..'");
	if (!strncmp(workload->pattern, mount, strlen(mount)))
		return nb_node_fail(value, reader->error,
				    "cgroup is a path below the cgroup root; write %s",
				    workload->pattern + strlen(mount) - 1);
	return 0;
}

/* "web" and "web.service" are one unit. */
static int claim_pattern(struct nb_loader *loader, const struct nb_node *at,
			 const struct nb_workload *workload)
{
	NB_AUTO_FREE char *pattern = nb_strdup(workload->pattern);
	char *type = strrchr(pattern, '.');

	if (workload->selector == NB_SELECT_UNIT && type && !strcmp(type, ".service"))
		*type = '\0';
	return nb_loader_claim(loader, 0, nb_selector_names[workload->selector], pattern, at);
}

static int read_selector(struct nb_loader *loader, const struct nb_node *map,
			 struct nb_workload *workload)
{
	const struct nb_node *chosen = NULL;

	for (size_t selector = 0; selector < NB_COUNT(nb_selector_names); selector++) {
		const struct nb_node *value = nb_node_get(map, nb_selector_names[selector]);

		if (!value)
			continue;
		if (chosen)
			return nb_node_fail(
				value, loader->reader.error,
				"a workload has one selector, but here are %s and %s (line %u)",
				nb_selector_names[selector], nb_selector_names[workload->selector],
				chosen->line);
		chosen = value;
		workload->selector = selector;
	}
	if (!chosen)
		return nb_node_fail(map, loader->reader.error,
				    "a workload needs 'cgroup', 'unit' or 'container'");
	return read_pattern(&loader->reader, chosen, workload) ?:
		       claim_pattern(loader, chosen, workload);
}

static int read_workload_name(struct nb_loader *loader, const struct nb_node *map,
			      struct nb_workload *workload)
{
	const struct nb_node *name = nb_node_get(map, "name");
	struct nb_reader *reader = &loader->reader;
	struct nb_destination as_address;
	struct nb_error ignored;

	if (!name)
		return nb_node_fail(map, reader->error, "a workload needs a 'name'");
	if (nb_read_name(reader, name, &workload->name))
		return -EINVAL;
	if (!nb_destination_parse(workload->name, &as_address, &ignored)) {
		free(as_address.host);
		if (nb_destination_is_endpoint(&as_address))
			return nb_node_fail(name, reader->error,
					    "name: force and reset would take '%s' for an address",
					    workload->name);
	}
	workload->id = nb_hash(0, workload->name);
	return nb_loader_claim(loader, 0, "workload name", workload->name, name);
}

static int add_workload(struct nb_loader *loader, const struct nb_node *map)
{
	static const char *const names[] = { "name", "cgroup", "unit", "container", "rules", NULL };
	struct nb_reader *reader = &loader->reader;
	struct nb_workload *workload =
		NB_PUSH(reader->policy->workloads, reader->policy->workload_count);
	struct nb_layer *layer = &loader->layers.at[NB_ON_WORKLOAD];

	workload->line = map->line;
	if (nb_read_map(reader, "a workload", map, names, nb_rule_keys) ||
	    read_workload_name(loader, map, workload) || read_selector(loader, map, workload) ||
	    nb_layer_open(reader, layer, map) ||
	    nb_load_rules(loader, workload, nb_node_get(map, "rules")))
		return -EINVAL;
	return nb_layer_close(reader, layer);
}

int nb_load_workloads(struct nb_loader *loader, const struct nb_node *list)
{
	int err = 0;

	if (list->kind == NB_NODE_TEXT || list->kind == NB_NODE_MAP)
		return nb_node_fail(list, loader->reader.error,
				    "workloads must be a list: start each workload with '- '");
	if (list->count > NB_MAX_RULES)
		return nb_node_fail(list, loader->reader.error, "more than %d workloads",
				    NB_MAX_RULES);
	for (unsigned int i = 0; !err && i < list->count; i++)
		err = add_workload(loader, list->items[i]);
	return err;
}

int nb_load_command(struct nb_loader *loader, const char *command, const struct nb_node *rules)
{
	struct nb_policy *policy = loader->reader.policy;
	struct nb_workload *workload = NB_PUSH(policy->workloads, policy->workload_count);

	workload->name =
		nb_derive_name(&loader->reader, *basename(command) ? basename(command) : "run");
	workload->id = nb_hash(0, workload->name);
	return nb_load_rules(loader, workload, rules);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads workloads and their rules, and sees that no two of them claim the same thing. */
#include <inttypes.h>
#include <limits.h>
#include <search.h>

#include "policy/loader.h"

#define MAX_RULES 100000

const char *const nb_selector_names[] = {
	[NB_SELECT_CGROUP] = "cgroup",
	[NB_SELECT_UNIT] = "unit",
	[NB_SELECT_CONTAINER] = "container",
};

struct claim {
	size_t scope;
	const char *kind;
	unsigned int line;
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

/* `scope` is 0 for the whole policy, or else the number of a workload. */
static int claim(struct nb_loader *loader, size_t scope, const char *kind, const char *text,
		 const struct nb_node *at)
{
	size_t size = strlen(text) + 1;
	struct claim *fresh = nb_alloc(1, sizeof(*fresh) + size);
	struct claim **found;

	*fresh = (struct claim){ .scope = scope, .kind = kind, .line = at->line };
	memcpy(fresh->text, text, size);
	found = tsearch(fresh, &loader->claims, compare_claims);
	if (!found)
		abort();
	if (*found == fresh)
		return 0;
	free(fresh);
	if (!at->line)
		return nb_node_fail(at, loader->reader.error, "duplicate %s '%s'", kind, text);
	return nb_node_fail(at, loader->reader.error, "duplicate %s '%s', first on line %u", kind,
			    text, (*found)->line);
}

static int read_name(struct nb_reader *reader, const struct nb_node *value, char **name)
{
	int err = nb_read_label(reader, "name", value, NB_NAME_SIZE, name);

	if (!err && strchr(*name, '/'))
		return nb_node_fail(value, reader->error,
				    "name may not hold '/', which parts a workload from its rule");
	return err;
}

/* Makes a name of any text. A long one keeps a hash of the whole, and so stays distinct. */
static char *derive_name(struct nb_reader *reader, const char *text)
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

static int read_destinations(struct nb_loader *loader, const struct nb_node *to,
			     struct nb_rule *rule)
{
	struct nb_reader *reader = &loader->reader;
	const struct nb_node *list = to ? nb_read_list(reader, "to", to) : NULL;
	int err = 0;

	if (!to) {
		NB_PUSH(rule->to, rule->to_count)->kind = NB_TO_ANY;
		return 0;
	}
	if (!list)
		return -EINVAL;
	if (!list->count)
		return nb_node_fail(to, reader->error, "to lists no destination");
	for (unsigned int i = 0; !err && i < list->count; i++) {
		struct nb_destination *next = NB_PUSH(rule->to, rule->to_count);

		err = nb_read_destination(reader, "to", list->items[i], next) ?:
			      claim(loader, reader->policy->workload_count, "destination",
				    nb_destination_text(next).text, list->items[i]);
	}
	return err;
}

/* An implied rule has an empty `map`, on line 0. */
static int add_rule(struct nb_loader *loader, struct nb_workload *workload,
		    const struct nb_node *map)
{
	struct nb_rule *rule = NB_PUSH(workload->rules, workload->rule_count);
	const struct nb_node *to = loader->to_option ?: nb_node_get(map, "to");
	const struct nb_node *name = nb_node_get(map, "name");
	struct nb_layer *layer = &loader->layers.at[NB_ON_RULE];
	struct nb_reader *reader = &loader->reader;

	rule->line = map->line;
	if (!to && map->line)
		return nb_node_fail(map, reader->error, "a rule needs 'to', such as 'to: any'");
	if (read_destinations(loader, to, rule) || (name && read_name(reader, name, &rule->name)))
		return -EINVAL;
	if (!name)
		rule->name = derive_name(reader, nb_destination_text(rule->to).text);
	rule->id = nb_hash(workload->id, rule->name);
	if (claim(loader, reader->policy->workload_count, "rule name", rule->name, name ?: map) ||
	    nb_layer_open(reader, layer, map) ||
	    nb_layers_resolve(reader, &loader->layers, to, rule))
		return -EINVAL;
	return nb_layer_close(reader, layer);
}

static int add_rules(struct nb_loader *loader, struct nb_workload *workload,
		     const struct nb_node *list)
{
	static const char *const names[] = { "name", "to", NULL };
	static const struct nb_node implied = { .origin = "" };
	struct nb_error *error = loader->reader.error;
	int err = 0;

	if (!list)
		return add_rule(loader, workload, &implied);
	if (list->kind != NB_NODE_LIST || !list->count)
		return nb_node_fail(
			list, error,
			"rules must list at least one rule, each after '- '; leave it out for 'to: any'");
	if (loader->to_option && list->count > 1)
		return nb_node_fail(
			loader->to_option, error,
			"the file has %u rules, and cannot give all the same destination",
			list->count);
	loader->rule_count += list->count;
	if (loader->rule_count > MAX_RULES)
		return nb_node_fail(list, error, "more than %d rules", MAX_RULES);
	for (unsigned int i = 0; !err && i < list->count; i++)
		err = nb_read_map(&loader->reader, "a rule", list->items[i], names, nb_rule_keys) ?:
			      add_rule(loader, workload, list->items[i]);
	return err;
}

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
		       claim(loader, 0, nb_selector_names[workload->selector], workload->pattern,
			     chosen);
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
	if (read_name(reader, name, &workload->name))
		return -EINVAL;
	if (!nb_destination_parse(workload->name, &as_address, &ignored)) {
		free(as_address.host);
		if (nb_destination_is_endpoint(&as_address))
			return nb_node_fail(name, reader->error,
					    "name: force and reset would take '%s' for an address",
					    workload->name);
	}
	workload->id = nb_hash(0, workload->name);
	return claim(loader, 0, "workload name", workload->name, name);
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
	    add_rules(loader, workload, nb_node_get(map, "rules")))
		return -EINVAL;
	return nb_layer_close(reader, layer);
}

int nb_load_workloads(struct nb_loader *loader, const struct nb_node *list)
{
	int err = 0;

	if (list->kind == NB_NODE_TEXT || list->kind == NB_NODE_MAP)
		return nb_node_fail(list, loader->reader.error,
				    "workloads must be a list: start each workload with '- '");
	if (list->count > MAX_RULES)
		return nb_node_fail(list, loader->reader.error, "more than %d workloads",
				    MAX_RULES);
	for (unsigned int i = 0; !err && i < list->count; i++)
		err = add_workload(loader, list->items[i]);
	return err;
}

int nb_load_command(struct nb_loader *loader, const char *command, const struct nb_node *rules)
{
	struct nb_policy *policy = loader->reader.policy;
	struct nb_workload *workload = NB_PUSH(policy->workloads, policy->workload_count);

	workload->name =
		derive_name(&loader->reader, *basename(command) ? basename(command) : "run");
	workload->id = nb_hash(0, workload->name);
	return add_rules(loader, workload, rules);
}

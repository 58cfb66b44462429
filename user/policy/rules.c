/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a workload's rules. */
#include "policy/loader.h"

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
			      nb_loader_claim(loader, reader->policy->workload_count, "destination",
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
	if (read_destinations(loader, to, rule) ||
	    (name && nb_read_name(reader, name, &rule->name)))
		return -EINVAL;
	if (!name)
		rule->name = nb_derive_name(reader, nb_destination_text(rule->to).text);
	rule->id = nb_hash(workload->id, rule->name);
	if (nb_loader_claim(loader, reader->policy->workload_count, "rule name", rule->name,
			    name ?: map) ||
	    nb_layer_open(reader, layer, map) ||
	    nb_layers_resolve(reader, &loader->layers, to, rule))
		return -EINVAL;
	return nb_layer_close(reader, layer);
}

int nb_load_rules(struct nb_loader *loader, struct nb_workload *workload,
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
	if (loader->rule_count > NB_MAX_RULES)
		return nb_node_fail(list, error, "more than %d rules", NB_MAX_RULES);
	for (unsigned int i = 0; !err && i < list->count; i++)
		err = nb_read_map(&loader->reader, "a rule", list->items[i], names, nb_rule_keys) ?:
			      add_rule(loader, workload, list->items[i]);
	return err;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the top level of a policy and the --set options. */
#include <search.h>

#include "policy/file.h"
#include "policy/loader.h"

#define FORMAT_VERSION "1"
#define LIMITS_PREFIX "limits."

static const char *const no_names[] = { NULL };

static int read_limits(struct nb_reader *reader, const struct nb_node *map)
{
	int err = nb_read_map(reader, "limits", map, no_names, nb_limit_keys);

	for (unsigned int i = 0; !err && i < map->count; i += 2)
		err = nb_key_parse(reader, nb_key_find(nb_limit_keys, map->items[i]->text),
				   map->items[i + 1], &reader->policy->limits);
	return err;
}

/* A value is plain text unless it is a whole YAML list or map, so [::1]:80 needs no quotes. */
static int read_option_value(struct nb_reader *reader, const struct nb_node *at, const char *text,
			     struct nb_node **value)
{
	const struct nb_node *older = reader->nodes.newest;
	int err = -EINVAL;

	if (*text == '[' || *text == '{')
		err = nb_node_parse(&reader->nodes, at->origin, text, strlen(text), value,
				    reader->error);
	for (struct nb_node *node = reader->nodes.newest; node != older; node = node->older)
		node->line = 0;
	if (err && *text == '{')
		return nb_node_fail(at, reader->error, "expected {key: value, key: value}");
	if (err)
		*value = nb_node_text(&reader->nodes, at, text, strlen(text));
	return 0;
}

static int read_option(struct nb_loader *loader, const char *option)
{
	static const char *const names[] = { "to", NULL };
	struct nb_reader *reader = &loader->reader;
	const struct nb_node at = { .origin =
					    nb_reader_keep(reader, nb_format("--set %s", option)) };
	bool is_limit = !strncmp(option, LIMITS_PREFIX, strlen(LIMITS_PREFIX));
	const char *name = is_limit ? option + strlen(LIMITS_PREFIX) : option;
	const char *equals = strchr(name, '=');
	struct nb_node *pair[2];
	const struct nb_node map = { .kind = NB_NODE_MAP, .count = 2, .items = pair };

	if (!equals)
		return nb_node_fail(&at, reader->error, "expected KEY=VALUE");
	pair[0] = nb_node_text(&reader->nodes, &at, name, equals - name);
	if (read_option_value(reader, &at, equals + 1, &pair[1]))
		return -EINVAL;
	if (is_limit)
		return read_limits(reader, &map);
	if (!strcmp(pair[0]->text, "to"))
		loader->to_option = pair[1];
	return nb_read_map(reader, "a rule", &map, names, nb_rule_keys) ?:
		       nb_layer_open(reader, &loader->layers.at[NB_BY_OPTION], &map);
}

/* All that the rules depend on. */
static int read_preamble(struct nb_loader *loader, const struct nb_policy_source *source,
			 const struct nb_node *root)
{
	static const char *const names[] = { "version",	  "limits", "defaults",
					     "workloads", "rules",  NULL };
	const struct nb_node *version = nb_node_get(root, "version");
	const struct nb_node *limits = nb_node_get(root, "limits");
	const struct nb_node *defaults = nb_node_get(root, "defaults");
	struct nb_reader *reader = &loader->reader;
	int err;

	if (version && !nb_is_word(version->text, FORMAT_VERSION))
		return nb_node_fail(version, reader->error,
				    "this netbreaker reads policies of version " FORMAT_VERSION);
	for (const struct nb_key *key = nb_limit_keys; key->name; key++)
		nb_key_preset(key, &reader->policy->limits);
	err = nb_read_map(reader, "the policy", root, names, NULL);
	if (!err && limits)
		err = read_limits(reader, limits);
	if (!err && defaults)
		err = nb_read_map(reader, "defaults", defaults, no_names, nb_rule_keys) ?:
			      nb_layer_open(reader, &loader->layers.at[NB_IN_DEFAULTS], defaults);
	for (size_t i = 0; !err && i < source->set_count; i++)
		err = read_option(loader, source->sets[i]);
	return err;
}

/* Blames the key, since a block's value starts on a later line. */
static const struct nb_node *key_of(const struct nb_node *map, const struct nb_node *value)
{
	unsigned int i = 0;

	while (map->items[i + 1] != value)
		i += 2;
	return map->items[i];
}

static int read_body(struct nb_loader *loader, const struct nb_policy_source *source,
		     const struct nb_node *root)
{
	const struct nb_node *workloads = nb_node_get(root, "workloads");
	const struct nb_node *rules = nb_node_get(root, "rules");
	struct nb_error *error = loader->reader.error;

	if (source->command && workloads)
		return nb_node_fail(
			key_of(root, workloads), error,
			"'workloads' is for the daemon; for `netbreaker run` write 'rules' at the top level");
	if (source->command)
		return nb_load_command(loader, source->command, rules);
	if (source->either_kind && !workloads && (rules || nb_node_get(root, "defaults")))
		return nb_load_command(loader, "", rules);
	if (rules)
		return nb_node_fail(
			key_of(root, rules), error,
			"top-level 'rules' are for `netbreaker run`; for the daemon put them in one of the 'workloads'");
	return workloads ? nb_load_workloads(loader, workloads) : 0;
}

int nb_policy_parse(const struct nb_policy_source *source, const char *text, size_t size,
		    struct nb_policy **policy, struct nb_error *error)
{
	struct nb_loader loader = { .reader = { .policy = nb_alloc(1, sizeof(**policy)),
						.error = error } };
	struct nb_reader *reader = &loader.reader;
	struct nb_node *root;
	int err = 0;

	if (source->path)
		reader->policy->path = nb_reader_keep(reader, nb_strdup(source->path));
	nb_layers_init(&loader.layers);
	if (nb_node_parse(&reader->nodes, source->path ?: "policy", text, size, &root, error) ||
	    read_preamble(&loader, source, root) || read_body(&loader, source, root) ||
	    nb_layer_close(reader, &loader.layers.at[NB_BY_OPTION]) ||
	    nb_layer_close(reader, &loader.layers.at[NB_IN_DEFAULTS]))
		err = -EINVAL;
	tdestroy(loader.claims, free);
	nb_layers_free(&loader.layers);
	nb_nodes_free(&reader->nodes);
	if (err)
		nb_policy_free(reader->policy);
	else
		*policy = reader->policy;
	return err;
}

int nb_policy_load(const struct nb_policy_source *source, struct nb_policy **policy,
		   struct nb_error *error)
{
	NB_AUTO_FREE char *text = NULL;
	size_t size = 0;
	int err = source->path ? nb_policy_read_file(source, &text, &size, error) : 0;

	return err ?: nb_policy_parse(source, text ?: "", size, policy, error);
}

void nb_policy_free(struct nb_policy *policy)
{
	if (!policy)
		return;
	for (size_t i = 0; i < policy->workload_count; i++) {
		struct nb_workload *workload = &policy->workloads[i];

		for (size_t k = 0; k < workload->rule_count; k++)
			free(workload->rules[k].to);
		free(workload->rules);
	}
	for (size_t i = 0; i < policy->text_count; i++)
		free(policy->texts[i]);
	free(policy->texts);
	free(policy->workloads);
	free(policy);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes values out of the tree, and complains about those of the wrong shape. */
#include "policy/keys.h"

char *nb_reader_keep(struct nb_reader *reader, char *text)
{
	if (text)
		*NB_PUSH(reader->policy->texts, reader->policy->text_count) = text;
	return text;
}

int nb_read_text(struct nb_reader *reader, const char *name, const struct nb_node *value)
{
	if (value->kind == NB_NODE_EMPTY)
		return nb_node_fail(value, reader->error, "%s has no value", name);
	if (value->kind != NB_NODE_TEXT)
		return nb_node_fail(value, reader->error, "%s: expected one value, not a %s", name,
				    value->kind == NB_NODE_LIST ? "list" : "map");
	return 0;
}

int nb_read_label(struct nb_reader *reader, const char *name, const struct nb_node *value,
		  size_t size, char **label)
{
	int err = nb_read_text(reader, name, value);

	if (err)
		return err;
	if (strlen(value->text) >= size)
		return nb_node_fail(value, reader->error, "%s is longer than %zu bytes", name,
				    size - 1);
	*label = nb_reader_keep(reader, nb_printable(value->text));
	if (strcmp(*label, value->text) != 0)
		return nb_node_fail(value, reader->error, "%s: '%s' holds a control character",
				    name, value->text);
	return 0;
}

int nb_read_destination(struct nb_reader *reader, const char *name, const struct nb_node *value,
			struct nb_destination *to)
{
	struct nb_error cause;

	if (nb_destination_parse(value->text, to, &cause))
		return nb_node_fail(value, reader->error, "%s: %s", name, cause.text);
	nb_reader_keep(reader, to->host);
	return 0;
}

static const struct nb_node *split_at_commas(struct nb_reader *reader, const struct nb_node *value)
{
	struct nb_node *list = nb_node_text(&reader->nodes, value, "", 0);

	list->kind = NB_NODE_LIST;
	for (const char *rest = value->text; *rest; rest += strspn(rest, ", ")) {
		size_t length = strcspn(rest, ",");
		struct nb_node *item = nb_node_text(&reader->nodes, value, rest, length);

		item->column += rest - value->text;
		*NB_PUSH(list->items, list->count) = item;
		rest += length;
	}
	return list;
}

const struct nb_node *nb_read_list(struct nb_reader *reader, const char *name,
				   const struct nb_node *value)
{
	if (value->kind != NB_NODE_LIST) {
		if (nb_read_text(reader, name, value))
			return NULL;
		value = split_at_commas(reader, value);
	}
	for (unsigned int i = 0; i < value->count; i++)
		if (nb_read_text(reader, name, value->items[i]))
			return NULL;
	return value;
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && strcmp(*names, name) != 0)
		names++;
	return *names;
}

static int fail_unknown(struct nb_reader *reader, const char *what, const struct nb_node *key,
			const char *const *names, const struct nb_key *keys)
{
	struct nb_guess guess = { .typed = key->text };

	if (!keys && is_among("defaults", names) && nb_key_find(nb_rule_keys, key->text))
		return nb_node_fail(key, reader->error,
				    "'%s' belongs under defaults, a workload or a rule", key->text);
	if (!strcmp(key->text, "to"))
		return nb_node_fail(key, reader->error, "'to' belongs in a rule, under 'rules:'");
	/* The nearest spellings, probe_timeout and per, would be accepted and do something else. */
	if (keys == nb_rule_keys && !strcmp(key->text, "timeout"))
		return nb_node_fail(key, reader->error,
				    "say which timeout: connect_timeout or response_timeout");
	if (keys == nb_rule_keys && (!strcmp(key->text, "port") || !strcmp(key->text, "host")))
		return nb_node_fail(key, reader->error,
				    "write the %s in a rule's 'to', as HOST:PORT", key->text);
	for (; *names; names++)
		nb_guess_offer(&guess, *names);
	for (; keys && keys->name; keys++)
		nb_guess_offer(&guess, keys->name);
	return nb_node_fail(key, reader->error, "unknown key '%.80s' in %s%s", key->text, what,
			    nb_guess_text(&guess).text);
}

int nb_read_map(struct nb_reader *reader, const char *what, const struct nb_node *map,
		const char *const *names, const struct nb_key *keys)
{
	if (map->kind == NB_NODE_TEXT || map->kind == NB_NODE_LIST)
		return nb_node_fail(
			map, reader->error,
			"%s must hold 'key: value' pairs, with a space after each colon", what);
	for (unsigned int i = 0; i < map->count; i += 2) {
		const struct nb_node *key = map->items[i];

		if (!is_among(key->text, names) && !(keys && nb_key_find(keys, key->text)))
			return fail_unknown(reader, what, key, names, keys);
	}
	return 0;
}

const struct nb_key *nb_key_find(const struct nb_key *keys, const char *name)
{
	while (keys->name && strcmp(keys->name, name) != 0)
		keys++;
	return keys->name ? keys : NULL;
}

int nb_key_parse(struct nb_reader *reader, const struct nb_key *key, const struct nb_node *value,
		 void *base)
{
	void *field = memset((char *)base + key->offset, 0, key->size);

	if (key->may_be_off && nb_is_off(value->text))
		return 0;
	return key->type->parse(reader, key, value, field);
}

void nb_key_preset(const struct nb_key *key, void *base)
{
	const struct nb_node at = { .origin = "default" };
	struct nb_error error;
	struct nb_reader reader = { .error = &error };

	memset((char *)base + key->offset, 0, key->size);
	if (key->preset &&
	    nb_key_parse(&reader, key,
			 nb_node_text(&reader.nodes, &at, key->preset, strlen(key->preset)), base))
		abort();
	nb_nodes_free(&reader.nodes);
}

bool nb_key_is_off(const struct nb_key *key, const void *base)
{
	static const struct nb_settings zeroes;

	return key->may_be_off && !memcmp((const char *)base + key->offset, &zeroes, key->size);
}

const struct nb_idleness *nb_key_idle(const struct nb_key *key, const struct nb_rule *rule)
{
	return key->idle && !nb_key_is_off(key, &rule->settings) ? key->idle(rule) : NULL;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Inheritance, defaults that adapt, and the settings that cannot work together. */
#include "policy/layers.h"

struct resolution {
	struct nb_reader *reader;
	struct nb_layers *layers;
	const struct nb_node *to;
	struct nb_rule *rule;
	enum nb_level level[NB_MAX_KEYS]; /* where each key's value comes from */
};

void nb_layers_init(struct nb_layers *layers)
{
	memset(layers, 0, sizeof(*layers));
	for (const struct nb_key *key = nb_rule_keys; key->name; key++)
		nb_key_preset(key, &layers->at[NB_BUILT_IN].settings);
}

static void empty(struct nb_layer *layer)
{
	for (size_t i = 0; i < NB_MAX_KEYS; i++)
		free(layer->written[i].complaint);
	memset(layer, 0, sizeof(*layer));
}

void nb_layers_free(struct nb_layers *layers)
{
	for (size_t level = 0; level < NB_LEVELS; level++)
		empty(&layers->at[level]);
}

int nb_layer_open(struct nb_reader *reader, struct nb_layer *layer, const struct nb_node *map)
{
	int err = 0;

	for (unsigned int i = 0; !err && i < map->count; i += 2) {
		const struct nb_key *key = nb_key_find(nb_rule_keys, map->items[i]->text);

		if (!key)
			continue;
		layer->written[key - nb_rule_keys].value = map->items[i + 1];
		err = nb_key_parse(reader, key, map->items[i + 1], &layer->settings);
	}
	return err;
}

int nb_layer_close(struct nb_reader *reader, struct nb_layer *layer)
{
	for (size_t i = 0; i < NB_MAX_KEYS; i++) {
		const struct nb_written *written = &layer->written[i];

		if (written->complaint && !written->took_effect)
			return nb_node_fail(written->value, reader->error, "%s",
					    written->complaint);
	}
	empty(layer);
	return 0;
}

static size_t index_of(const char *name)
{
	return nb_key_find(nb_rule_keys, name) - nb_rule_keys;
}

static struct nb_written *written_at(const struct resolution *r, size_t index)
{
	return &r->layers->at[r->level[index]].written[index];
}

static const struct nb_node *value_of(const struct resolution *r, const char *name)
{
	return strcmp(name, "to") ? written_at(r, index_of(name))->value : r->to;
}

/* "response_timeout: 2s (line 8)" */
static struct nb_long_text cite(const struct resolution *r, const char *name)
{
	const struct nb_node *value = value_of(r, name);
	const struct nb_key *key = nb_key_find(nb_rule_keys, name);
	struct nb_short_text place = { "--set" };
	struct nb_long_text out;

	if (!value)
		NB_COPY(place.text, "the default");
	else if (value->line)
		snprintf(place.text, sizeof(place.text), "line %u", value->line);
	if (value && value->kind != NB_NODE_TEXT)
		snprintf(out.text, sizeof(out.text), "%s (%s)", name, place.text);
	else
		snprintf(out.text, sizeof(out.text), "%s: %.80s (%s)", name,
			 value ? value->text : (key ? key->preset : "any"), place.text);
	return out;
}

/* Turning a feature off for one rule is no reason to unsay how it is tuned for the others. */
static bool turned_off_further_in(const struct resolution *r, size_t index,
				  const struct nb_idleness *idleness)
{
	for (size_t i = 0; i < NB_COUNT(idleness->causes) && idleness->causes[i]; i++) {
		const struct nb_key *cause = nb_key_find(nb_rule_keys, idleness->causes[i]);

		if (cause && r->level[cause - nb_rule_keys] > r->level[index] &&
		    nb_key_is_off(cause, &r->rule->settings))
			return true;
	}
	return false;
}

static char *complain(const struct resolution *r, const char *name,
		      const struct nb_idleness *idleness)
{
	NB_AUTO_FREE char *causes = nb_strdup(cite(r, idleness->causes[0]).text);

	for (size_t i = 1; i < NB_COUNT(idleness->causes) && idleness->causes[i]; i++) {
		NB_AUTO_FREE char *before = NULL;

		if (!value_of(r, idleness->causes[i]))
			continue;
		before = causes;
		causes = nb_format("%s and %s", before, cite(r, idleness->causes[i]).text);
	}
	return nb_format("%s can never take effect with %s: %s", cite(r, name).text, causes,
			 idleness->because);
}

static void inherit(struct resolution *r, size_t index, enum nb_level level)
{
	const struct nb_key *key = &nb_rule_keys[index];

	r->level[index] = level;
	memcpy((char *)&r->rule->settings + key->offset,
	       (const char *)&r->layers->at[level].settings + key->offset, key->size);
}

/* Takes one idle key out of the rule, so that nothing acts on it; false if there is none. */
static bool drop_idle_key(struct resolution *r)
{
	for (size_t i = 0; nb_rule_keys[i].name; i++) {
		const struct nb_key *key = &nb_rule_keys[i];
		struct nb_written *written = written_at(r, i);
		const struct nb_idleness *idleness = written->value ? nb_key_idle(key, r->rule) :
								      NULL;

		if (!idleness)
			continue;
		if (!written->complaint && !turned_off_further_in(r, i, idleness))
			written->complaint = complain(r, key->name, idleness);
		inherit(r, i, NB_BUILT_IN);
		if (key->may_be_off)
			memset((char *)&r->rule->settings + key->offset, 0, key->size);
		return true;
	}
	return false;
}

static int contradict(const struct resolution *r, const char *name, const char *relation,
		      const char *other)
{
	return nb_node_fail(value_of(r, name), r->reader->error, "%s is %s %s", cite(r, name).text,
			    relation, cite(r, other).text);
}

/* Only written addresses with ports can be counted: a name or a prefix may stand for any number. */
static bool lets_no_endpoint_open(const struct nb_rule *rule)
{
	for (size_t i = 0; i < rule->to_count; i++)
		if (!nb_destination_is_endpoint(&rule->to[i]))
			return false;
	return (uint64_t)rule->settings.max_open_endpoints_ppm * rule->to_count < NB_WHOLE;
}

/* A default gives way to what was written. Two written values that disagree are an error. */
static int reconcile(const struct resolution *r)
{
	struct nb_settings *settings = &r->rule->settings;
	struct nb_breaker_config *breaker = &settings->breaker;
	uint64_t interval_ns = settings->rate_interval_ns;

	if (breaker->window_calls && breaker->min_calls > breaker->window_calls) {
		if (value_of(r, "min_calls"))
			return contradict(r, "min_calls", "more than fit in", "window");
		breaker->min_calls = breaker->window_calls;
	}
	if (breaker->open_for_max_ns < breaker->open_for_ns) {
		if (value_of(r, "open_for_max"))
			return contradict(r, "open_for_max", "shorter than", "open_for");
		breaker->open_for_max_ns = breaker->open_for_ns;
	}
	if (value_of(r, "max_open_endpoints") && lets_no_endpoint_open(r->rule))
		return contradict(r, "max_open_endpoints", "less than one of the endpoints in",
				  "to");
	if (interval_ns && !settings->burst)
		settings->burst = NB_MAX((NB_SECOND + interval_ns / 2) / interval_ns, 1);
	return 0;
}

int nb_layers_resolve(struct nb_reader *reader, struct nb_layers *layers, const struct nb_node *to,
		      struct nb_rule *rule)
{
	struct resolution r = { .reader = reader, .layers = layers, .to = to, .rule = rule };

	for (size_t i = 0; nb_rule_keys[i].name; i++) {
		enum nb_level level = NB_LEVELS - 1;

		while (level != NB_BUILT_IN && !layers->at[level].written[i].value)
			level--;
		inherit(&r, i, level);
	}
	while (drop_idle_key(&r))
		continue;
	for (size_t i = 0; nb_rule_keys[i].name; i++)
		written_at(&r, i)->took_effect = true;
	return reconcile(&r);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds the tree from libyaml's events, within limits that hold whatever the input. */
#include "policy/node.h"

#include <assert.h>
#include <search.h>
#include <stdarg.h>
#include <yaml.h>

#include "base/text.h"
#include "policy/syntax.h"

#define MAX_DEPTH 16
#define MAX_KEYS 64
#define NODE_WEIGHT 8
#define MAX_WEIGHT (2 * (size_t)NB_POLICY_MAX_BYTES)

struct anchor {
	struct nb_node *node;
	char name[];
};

struct builder {
	struct nb_nodes *nodes;
	struct nb_error *error;
	struct nb_node *open[MAX_DEPTH];
	unsigned int depth;
	size_t weight;
	void *anchors;
	struct nb_node *root;
};

void nb_node_blame(const struct nb_node *node, struct nb_error *error, const char *format, ...)
{
	NB_AUTO_FREE char *safe = NULL;
	struct nb_error cause;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause.text, sizeof(cause.text), format, arguments);
	va_end(arguments);
	if (node->line)
		nb_error_set(error, "%s:%u:%u: %s", node->origin, node->line, node->column,
			     cause.text);
	else
		nb_error_set(error, "%.200s: %s", node->origin, cause.text);
	safe = nb_printable(error->text);
	NB_COPY(error->text, safe);
}

struct nb_node *nb_node_text(struct nb_nodes *nodes, const struct nb_node *at, const char *text,
			     size_t length)
{
	struct nb_node *node = nb_alloc(1, sizeof(*node) + length + 1);

	node->kind = length ? NB_NODE_TEXT : NB_NODE_EMPTY;
	node->origin = at->origin;
	node->line = at->line;
	node->column = at->column;
	node->weight = NODE_WEIGHT + length;
	memcpy(node->text, text, length);
	node->older = nodes->newest;
	nodes->newest = node;
	return node;
}

void nb_nodes_free(struct nb_nodes *nodes)
{
	while (nodes->newest) {
		struct nb_node *node = nodes->newest;

		nodes->newest = node->older;
		free(node->items);
		free(node);
	}
}

static struct nb_node *const *find_pair(const struct nb_node *map, const char *key)
{
	for (unsigned int i = 0; i < map->count; i += 2)
		if (!strcmp(map->items[i]->text, key))
			return &map->items[i];
	return NULL;
}

const struct nb_node *nb_node_get(const struct nb_node *map, const char *key)
{
	struct nb_node *const *pair = map->kind == NB_NODE_MAP ? find_pair(map, key) : NULL;

	return pair ? pair[1] : NULL;
}

static int append(struct builder *builder, struct nb_node *parent, struct nb_node *node)
{
	if (parent->kind == NB_NODE_MAP && parent->count % 2 == 0) {
		struct nb_node *const *first = find_pair(parent, node->text);

		if (node->kind != NB_NODE_TEXT)
			return nb_node_fail(node, builder->error,
					    "expected a key; an IPv6 address needs quotes");
		if (first)
			return nb_node_fail(node, builder->error,
					    "duplicate key '%.80s', first set on line %u",
					    node->text, first[0]->line);
		if (parent->count == 2 * MAX_KEYS)
			return nb_node_fail(node, builder->error, "more than %d keys", MAX_KEYS);
	}
	*NB_PUSH(parent->items, parent->count) = node;
	return 0;
}

/* Replaces `<<: *other` by those pairs of the other maps that this one lacks. */
static int merge(struct builder *builder, struct nb_node *map)
{
	struct nb_node **pair = (struct nb_node **)find_pair(map, "<<");
	struct nb_node *value = pair ? pair[1] : NULL;
	bool several = value && value->kind == NB_NODE_LIST;
	int err = 0;

	if (!value)
		return 0;
	map->count -= 2;
	pair[0] = map->items[map->count];
	pair[1] = map->items[map->count + 1];
	for (unsigned int i = 0; i < (several ? value->count : 1); i++) {
		const struct nb_node *other = several ? value->items[i] : value;

		if (other->kind != NB_NODE_MAP)
			return nb_node_fail(other, builder->error, "'<<' merges only maps");
		for (unsigned int k = 0; !err && k < other->count; k += 2)
			if (!find_pair(map, other->items[k]->text))
				err = append(builder, map, other->items[k]) ?:
					      append(builder, map, other->items[k + 1]);
	}
	return err;
}

static int attach(struct builder *builder, struct nb_node *node)
{
	if (!builder->depth) {
		/* A stray `---` at either end makes an empty document, which says nothing. */
		if (builder->root->kind == NB_NODE_EMPTY)
			builder->root = node;
		else if (node->kind != NB_NODE_EMPTY)
			return nb_node_fail(node, builder->error,
					    "a second document; a policy is one: remove the '---'");
		return 0;
	}
	builder->open[builder->depth - 1]->weight += node->weight;
	return append(builder, builder->open[builder->depth - 1], node);
}

static int compare_anchors(const void *a, const void *b)
{
	return strcmp(((const struct anchor *)a)->name, ((const struct anchor *)b)->name);
}

/* Finds the anchor, or makes one that names no node. */
static struct anchor *anchor_named(struct builder *builder, const yaml_char_t *name)
{
	size_t size = strlen((const char *)name) + 1;
	struct anchor *fresh = nb_alloc(1, sizeof(*fresh) + size);
	struct anchor **found;

	memcpy(fresh->name, name, size);
	found = tsearch(fresh, &builder->anchors, compare_anchors);
	if (!found)
		abort();
	if (*found != fresh)
		free(fresh);
	return *found;
}

static int on_alias(struct builder *builder, const struct nb_node *at, const yaml_char_t *name)
{
	struct nb_node *node = anchor_named(builder, name)->node;

	if (!node)
		return nb_node_fail(at, builder->error,
				    "YAML reads *%.80s as an alias; put a pattern in quotes", name);
	for (unsigned int i = 0; i < builder->depth; i++)
		if (builder->open[i] == node)
			return nb_node_fail(at, builder->error, "an alias inside its own anchor");
	builder->weight += node->weight;
	return attach(builder, node);
}

static struct nb_node *add_node(struct builder *builder, const struct nb_node *at,
				const yaml_char_t *anchor, const char *text)
{
	struct nb_node *node = nb_node_text(builder->nodes, at, text, strlen(text));

	builder->weight += node->weight;
	if (anchor)
		anchor_named(builder, anchor)->node = node;
	return node;
}

static int on_scalar(struct builder *builder, const struct nb_node *at, const yaml_event_t *event)
{
	const char *text = (const char *)event->data.scalar.value;
	bool is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
		       (!strcmp(text, "~") || !strcasecmp(text, "null"));

	if (strlen(text) != event->data.scalar.length)
		return nb_node_fail(at, builder->error, "text may not hold a NUL");
	return attach(builder,
		      add_node(builder, at, event->data.scalar.anchor, is_null ? "" : text));
}

static int on_start(struct builder *builder, const struct nb_node *at, const yaml_char_t *anchor,
		    enum nb_node_kind kind)
{
	if (builder->depth == MAX_DEPTH)
		return nb_node_fail(at, builder->error, "nested more than %d deep", MAX_DEPTH);
	builder->open[builder->depth] = add_node(builder, at, anchor, "");
	builder->open[builder->depth++]->kind = kind;
	return 0;
}

static int on_end(struct builder *builder)
{
	struct nb_node *node;

	assert(builder->depth);
	node = builder->open[--builder->depth];
	return (node->kind == NB_NODE_MAP ? merge(builder, node) : 0) ?: attach(builder, node);
}

static int on_event(struct builder *builder, const struct nb_node *at, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_ALIAS_EVENT:
		return on_alias(builder, at, event->data.alias.anchor);
	case YAML_SCALAR_EVENT:
		return on_scalar(builder, at, event);
	case YAML_SEQUENCE_START_EVENT:
		return on_start(builder, at, event->data.sequence_start.anchor, NB_NODE_LIST);
	case YAML_MAPPING_START_EVENT:
		return on_start(builder, at, event->data.mapping_start.anchor, NB_NODE_MAP);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		return on_end(builder);
	default:
		return 0;
	}
}

int nb_node_parse(struct nb_nodes *nodes, const char *origin, const char *text, size_t size,
		  struct nb_node **root, struct nb_error *error)
{
	struct builder builder = { .nodes = nodes, .error = error };
	struct nb_node at = { .origin = origin, .line = 1, .column = 1 };
	yaml_parser_t parser;
	bool done = false;
	int err = 0;

	/* libyaml takes time quadratic in their number, before it yields any event. */
	if (memmem(text, size, "\n%TAG", strlen("\n%TAG")))
		return nb_node_fail(&at, error, "a policy has no use for %%TAG directives");
	if (!yaml_parser_initialize(&parser))
		abort();
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
	builder.root = nb_node_text(nodes, &at, "", 0);
	while (!err && !done) {
		yaml_event_t event;

		if (yaml_parser_parse(&parser, &event)) {
			at.line = event.start_mark.line + 1;
			at.column = event.start_mark.column + 1;
			done = event.type == YAML_STREAM_END_EVENT;
			err = on_event(&builder, &at, &event);
			if (!err && builder.weight > MAX_WEIGHT)
				err = nb_node_fail(
					&at, error,
					"too many values, counting those that aliases repeat");
			yaml_event_delete(&event);
		} else {
			err = nb_syntax_fail(&parser, origin, text, error);
		}
	}
	tdestroy(builder.anchors, free);
	yaml_parser_delete(&parser);
	*root = builder.root;
	return err;
}

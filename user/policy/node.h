/* SPDX-License-Identifier: BSD-2-Clause */
/* A YAML document as a tree that remembers where each part was written. */
#pragma once

#include "base/base.h"

#define NB_POLICY_MAX_BYTES (16U << 20)

enum nb_node_kind { NB_NODE_EMPTY, NB_NODE_TEXT, NB_NODE_LIST, NB_NODE_MAP };

struct nb_node {
	enum nb_node_kind kind;
	unsigned int line; /* 0 outside a file */
	unsigned int column;
	unsigned int count;
	size_t weight; /* roughly the bytes that it would take with its aliases written out */
	const char *origin; /* a file's name, or the option that gave it */
	struct nb_node **items; /* of a map: keys, which are text, and their values in turn */
	struct nb_node *older;
	char text[];
};

/* Owns nodes, which aliases may share. */
struct nb_nodes {
	struct nb_node *newest;
};

void nb_nodes_free(struct nb_nodes *nodes);

/* Text that did not come from a document. It takes the place of `at`. */
struct nb_node *nb_node_text(struct nb_nodes *nodes, const struct nb_node *at, const char *text,
			     size_t length);

/* Aliases and merge keys are resolved, and no map holds a key twice. `text` ends with a NUL. */
int nb_node_parse(struct nb_nodes *nodes, const char *origin, const char *text, size_t size,
		  struct nb_node **root, struct nb_error *error);

/* The value of a key, or NULL. */
const struct nb_node *nb_node_get(const struct nb_node *map, const char *key);

/* Yields -EINVAL, with ORIGIN:LINE:COLUMN before the cause. */
#define nb_node_fail(node, error, ...) (nb_node_blame((node), (error), __VA_ARGS__), -EINVAL)
void nb_node_blame(const struct nb_node *node, struct nb_error *error, const char *format, ...)
	NB_PRINTF(3, 4);

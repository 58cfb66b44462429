/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of one load, shared by the readers of the policy's sections. */
#pragma once

#include "policy/layers.h"

#define NB_MAX_RULES 100000

struct nb_loader {
	struct nb_reader reader;
	struct nb_layers layers;
	const struct nb_node *to_option; /* from --set, or NULL */
	void *claims; /* a tree of the names, selectors and destinations taken */
	size_t rule_count;
};

/* Adds the workloads of a list. */
int nb_load_workloads(struct nb_loader *loader, const struct nb_node *list);
/* Adds the one workload of `run`. `rules` may be NULL. */
int nb_load_command(struct nb_loader *loader, const char *command, const struct nb_node *rules);
/* Adds the rules of a list, or with no list the one rule `to: any`. */
int nb_load_rules(struct nb_loader *loader, struct nb_workload *workload,
		  const struct nb_node *list);

/* Fails if `text` is taken. `scope` is 0 for the whole policy, or else the number of a workload. */
int nb_loader_claim(struct nb_loader *loader, size_t scope, const char *kind, const char *text,
		    const struct nb_node *at);
int nb_read_name(struct nb_reader *reader, const struct nb_node *value, char **name);
/* Makes a name of any text. A long one keeps a hash of the whole, and so stays distinct. */
char *nb_derive_name(struct nb_reader *reader, const char *text);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of one load, shared by the readers of the policy's sections. */
#pragma once

#include "policy/layers.h"

struct nb_loader {
	struct nb_reader reader;
	struct nb_layers layers;
	const struct nb_node *to_option; /* from --set, or NULL */
	void *claims; /* a tree of the names, selectors and destinations taken */
	size_t rule_count;
};

extern const char *const nb_selector_names[3]; /* by enum nb_selector */

/* Adds the workloads of a list. */
int nb_load_workloads(struct nb_loader *loader, const struct nb_node *list);
/* Adds the one workload of `run`. `rules` may be NULL. */
int nb_load_command(struct nb_loader *loader, const char *command, const struct nb_node *rules);

/* SPDX-License-Identifier: BSD-2-Clause */
/* How a rule's settings come from the places where keys may be written. */
#pragma once

#include "policy/keys.h"

/* A later one wins. */
enum nb_level { NB_BUILT_IN, NB_IN_DEFAULTS, NB_ON_WORKLOAD, NB_ON_RULE, NB_BY_OPTION, NB_LEVELS };

struct nb_layer {
	struct nb_settings settings;
	struct nb_written {
		const struct nb_node *value; /* NULL if the key is not written here */
		bool took_effect;
		char *complaint; /* about the first rule on which it had none */
	} written[NB_MAX_KEYS];
};

struct nb_layers {
	struct nb_layer at[NB_LEVELS];
};

void nb_layers_init(struct nb_layers *layers);
void nb_layers_free(struct nb_layers *layers);

/* Takes the rule keys of a map, and passes over its others. */
int nb_layer_open(struct nb_reader *reader, struct nb_layer *layer, const struct nb_node *map);
/* Empties it after its last rule. Fails if a key of it had an effect on none of its rules. */
int nb_layer_close(struct nb_reader *reader, struct nb_layer *layer);

/* Fills in the settings of a rule that has its destinations. `to` gave those, or is NULL. */
int nb_layers_resolve(struct nb_reader *reader, struct nb_layers *layers, const struct nb_node *to,
		      struct nb_rule *rule);

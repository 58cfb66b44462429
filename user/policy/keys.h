/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of keys, which drive parsing, defaults, --set and printing, and the keys' types. */
#pragma once

#include <yaml.h>

#include "policy/node.h"
#include "policy/notation.h"

#define NB_MAX_KEYS 40

/* What reading any part of a policy needs. */
struct nb_reader {
	struct nb_policy *policy;
	struct nb_nodes nodes;
	struct nb_error *error;
};

struct nb_key;

struct nb_type {
	/* `field` starts out zeroed. */
	int (*parse)(struct nb_reader *reader, const struct nb_key *key,
		     const struct nb_node *value, void *field);
	void (*print)(yaml_emitter_t *out, const struct nb_key *key, const void *field);
	/* For the types that are one number. */
	int (*scan)(const char *text, uint64_t *number, struct nb_error *error);
	struct nb_short_text (*notation)(uint64_t number);
};

/* Why a key can have no effect on a rule. */
struct nb_idleness {
	const char *because;
	const char *causes[3]; /* the keys that make it so */
};

struct nb_choice {
	const char *word;
	int value;
};

struct nb_key {
	const char *name;
	size_t offset;
	size_t size;
	const struct nb_type *type;
	const char *preset; /* the default, in the policy's notation */
	uint64_t min;
	uint64_t max;
	const struct nb_choice *choices;
	bool may_be_off; /* which zeroes the field */
	const struct nb_idleness *(*idle)(const struct nb_rule *rule);
};

/* Each ends with a row that has no name. */
extern const struct nb_key nb_rule_keys[]; /* fields of struct nb_settings */
extern const struct nb_key nb_limit_keys[]; /* fields of struct nb_limits */

extern const struct nb_type nb_count_type, nb_duration_type, nb_share_type, nb_rate_type,
	nb_choice_type, nb_window_type, nb_link_type, nb_status_type, nb_grpc_type,
	nb_fallback_type;

const struct nb_key *nb_key_find(const struct nb_key *keys, const char *name);
/* `base` is the struct that the key's table describes. */
int nb_key_parse(struct nb_reader *reader, const struct nb_key *key, const struct nb_node *value,
		 void *base);
/* Sets the default; zero if that depends on other keys. */
void nb_key_preset(const struct nb_key *key, void *base);
bool nb_key_is_off(const struct nb_key *key, const void *base);
/* NULL if the key is off or can take effect. */
const struct nb_idleness *nb_key_idle(const struct nb_key *key, const struct nb_rule *rule);

/* Hands a string to the policy, which frees it. Takes NULL too. */
char *nb_reader_keep(struct nb_reader *reader, char *text);
/* Fails unless the value of key `name` is one piece of text. */
int nb_read_text(struct nb_reader *reader, const char *name, const struct nb_node *value);
/* The same, for text that fits `size` bytes and that a terminal can show. */
int nb_read_label(struct nb_reader *reader, const char *name, const struct nb_node *value,
		  size_t size, char **label);
int nb_read_destination(struct nb_reader *reader, const char *name, const struct nb_node *value,
			struct nb_destination *to);
/* The items of a list, or of text with commas between them. All are text. NULL on failure. */
const struct nb_node *nb_read_list(struct nb_reader *reader, const char *name,
				   const struct nb_node *value);
/* Fails unless it is empty, or a map of `names` (which ends with NULL) and `keys` (or NULL). */
int nb_read_map(struct nb_reader *reader, const char *what, const struct nb_node *map,
		const char *const *names, const struct nb_key *keys);

void nb_emit_text(yaml_emitter_t *out, const char *text);
void nb_emit_open(yaml_emitter_t *out, enum nb_node_kind kind, bool on_one_line);
void nb_emit_close(yaml_emitter_t *out, enum nb_node_kind kind);

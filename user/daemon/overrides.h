/* SPDX-License-Identifier: BSD-2-Clause */
/* The operator's overrides, and the file that carries them across restarts. */
#pragma once

#include "policy/policy.h"

#define NB_MAX_OVERRIDES 256

/* A workload, one of its rules, or an address and port in every workload. */
struct nb_target {
	char workload[NB_NAME_SIZE]; /* "" for an address */
	char rule[NB_NAME_SIZE]; /* "" for every rule */
	struct nb_endpoint endpoint;
};

struct nb_override {
	struct nb_target target;
	enum nb_force force;
	uint32_t shed_ppm;
	uint64_t since_wall_ns;
	uint64_t until_wall_ns;
	char who[NB_NAME_SIZE];
	char reason[NB_TEXT_SIZE];
};

struct nb_overrides {
	struct nb_override *items;
	size_t count;
};

struct nb_target_text {
	char text[2 * NB_NAME_SIZE];
};

extern const char *const nb_force_names[NB_FORCE_SHED + 1]; /* NULL for NB_UNFORCED */
/* NB_UNFORCED if the word is none of those. */
enum nb_force nb_force_parse(const char *word);

int nb_target_parse(const char *text, struct nb_target *target, struct nb_error *error);
struct nb_target_text nb_target_text(const struct nb_target *target);
/* `endpoint` is NULL for a circuit that has no single address. */
bool nb_target_covers(const struct nb_target *target, const char *workload, const char *rule,
		      const struct nb_endpoint *endpoint);

/* A missing file holds none. One that cannot be read is an error, and is left as it is. */
int nb_overrides_load(struct nb_overrides *overrides, struct nb_error *error);
int nb_overrides_save(const struct nb_overrides *overrides, struct nb_error *error);
void nb_overrides_clear(struct nb_overrides *overrides);

/* Replaces any override of the same target. Fails past NB_MAX_OVERRIDES. */
int nb_overrides_put(struct nb_overrides *overrides, const struct nb_override *override,
		     struct nb_error *error);
/* Removes those on the target or within it, and returns their number. */
size_t nb_overrides_remove(struct nb_overrides *overrides, const struct nb_target *target);
/* Removes one that has expired into `expired`; false if there is none. */
bool nb_overrides_expire(struct nb_overrides *overrides, uint64_t wall_ns,
			 struct nb_override *expired);

/* The most specific one that applies (address, then rule, then workload), or NULL. */
const struct nb_override *nb_overrides_find(const struct nb_overrides *overrides,
					    const char *workload, const char *rule,
					    const struct nb_endpoint *endpoint);

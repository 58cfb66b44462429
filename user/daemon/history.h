/* SPDX-License-Identifier: BSD-2-Clause */
/* The bounded record of transitions and operators' actions that `events` prints. */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "daemon/overrides.h"

struct nb_transition {
	uint64_t wall_ns;
	char workload[NB_NAME_SIZE];
	char instance[NB_TEXT_SIZE];
	char rule[NB_NAME_SIZE];
	struct nb_short_text destination;
	enum nb_state from;
	enum nb_state to;
	enum nb_mode mode;
	uint64_t open_for_ns;
	struct nb_cause cause;
};

/* The line for the log, to be freed. */
char *nb_transition_text(const struct nb_transition *transition);

/* These append under NB_STATE_DIR, from any process. A failure is logged once and survived. */
void nb_history_transition(const struct nb_transition *transition);
/* `action` is force, reset, expire, off, on, reload or reload_failed. The others may be NULL. */
void nb_history_action(const char *action, const char *target, const char *who, const char *detail);

/* A record of any version as a sentence, or as a line of JSON. Both are to be freed. */
char *nb_history_describe(const json_t *record);
char *nb_history_encode(const json_t *record);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The answer to "did netbreaker reject this?" */
#pragma once

#include "cli/phrases.h"

struct nb_question {
	const char *text; /* as it was typed */
	const char *host; /* or NULL */
	uint16_t port; /* 0: any */
	union nb_addr *addrs;
	size_t addr_count;
	uint8_t prefix_len; /* of each address, in the 128-bit form */
	const char *unresolved; /* why this host could not look `host` up, or NULL */
};

bool nb_question_covers(const struct nb_question *question, const struct nb_endpoint *to);
/* Whether an override on `target` would apply to a call that the question is about. */
bool nb_question_meets(const struct nb_question *question, const struct nb_report *report,
		       const struct nb_target *target);
/* The circuits that bear on it, worst first. */
void nb_question_find(const struct nb_question *question, const struct nb_answers *answers,
		      struct nb_views *views);

void nb_explain_print(const struct nb_question *question, const struct nb_answers *answers,
		      FILE *out);

/* Whether it rejects calls now, in this mode and with this lease. */
bool nb_explain_is_rejecting(const struct nb_view *view);
/* One paragraph. `exact` says that the question already names its destination in full. */
void nb_explain_circuit(const struct nb_view *view, bool exact, FILE *out);
/* A line of a paragraph; nothing if the text is empty. */
void nb_explain_line(FILE *out, const char *label, const char *text);
/* The command that lifts an override. */
struct nb_phrase nb_explain_reset(const struct nb_override *override);

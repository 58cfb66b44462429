/* SPDX-License-Identifier: BSD-2-Clause */
/* The words in which status, explain and top speak of a report. */
#pragma once

#include "cli/client.h"
#include "daemon/view.h"

struct nb_phrase {
	char text[1024];
};

/* Appends, after `separator` unless the phrase is empty. */
void nb_phrase_add(struct nb_phrase *phrase, const char *separator, const char *format, ...)
	NB_PRINTF(3, 4);

/* Prints a line in which nothing can act on a terminal. */
void nb_print_line(FILE *out, const char *format, ...) NB_PRINTF(2, 3);

/* "1 call", "1,204 calls" */
struct nb_short_text nb_counted(uint64_t count, const char *noun);
/* Local time, with the date unless it is today's. */
struct nb_short_text nb_clock_phrase(const struct nb_health *health, uint64_t wall_ns);

struct nb_phrase nb_workload_phrase(const struct nb_workload_row *workload); /* web[shop-web-1] */
struct nb_phrase nb_destination_phrase(const struct nb_view *view); /* with its host name */
struct nb_phrase nb_state_phrase(const struct nb_view *view); /* "open (observe)" */
struct nb_phrase nb_visible_phrase(const struct nb_view *view);
/* "38 HTTP status, 3 connect refused": the counts that are not zero. */
struct nb_phrase nb_reasons_phrase(const __u64 *counts, const struct nb_word *words, size_t count);
struct nb_phrase nb_override_phrase(const struct nb_health *health,
				    const struct nb_override *override);
struct nb_phrase nb_limits_phrase(const struct nb_view *view); /* those that are set */
/* Whatever else makes its state say less than it seems to; empty if nothing does. */
struct nb_phrase nb_caveats_phrase(const struct nb_view *view);

/* Calls `hear` with a sentence for each thing that the process does not protect or cannot see. */
void nb_warnings_each(const struct nb_answer *answer, void (*hear)(void *context, const char *text),
		      void *context);

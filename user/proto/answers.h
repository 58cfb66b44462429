/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns the events of one HTTP/2 connection into outcomes. Pure, and blind to TLS. */
#pragma once

#include <stdint.h>

#include "streams.h"

/* Each call that an event brings in leaves through here exactly once. */
typedef void nb_answer_sink(void *context, const struct nb_ending *ending);

struct nb_answers;

struct nb_answers *nb_answers_new(nb_answer_sink *sink, void *context);
/* Calls that still wait for their trailers end as not followed. */
void nb_answers_free(struct nb_answers *answers);

/* False from the moment that statuses can no longer be read. Later events must still be given. */
bool nb_answers_take(struct nb_answers *answers, const struct nb_stream_event *event,
		     const struct nb_terms *terms, uint64_t now_ns);

/* Probes whose streams have been answering since `since_ns` or earlier count as successes. */
void nb_answers_pass_probes(struct nb_answers *answers, uint64_t since_ns);

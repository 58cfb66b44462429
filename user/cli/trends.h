/* SPDX-License-Identifier: BSD-2-Clause */
/* How each circuit has fared from one report to the next, for `top`. */
#pragma once

#include "cli/client.h"
#include "daemon/view.h"

#define NB_TREND_SAMPLES 16
#define NB_NO_CALLS (-1.0F)

struct nb_trend {
	struct nb_view view;
	float call_rate; /* a second */
	float reject_rate; /* what was rejected, or would have been */
	float failing[NB_TREND_SAMPLES]; /* the share failed or slow, or NB_NO_CALLS; latest first
					  */
	uint64_t p50_ns, p99_ns; /* bounds, from the latest interval that had answers; or 0 */
};

struct nb_trends {
	struct nb_answers answers; /* which the views point into */
	struct nb_trend *items;
	size_t count;
};

/* Takes the answers over. The items come out in no useful order, and may be sorted. */
void nb_trends_update(struct nb_trends *trends, struct nb_answers *answers);
void nb_trends_clear(struct nb_trends *trends);

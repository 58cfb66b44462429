/* SPDX-License-Identifier: BSD-2-Clause */
/* The sliding window of a closed circuit, over time or over a number of calls. Pure. */
#pragma once

#include "breaker/breaker.h"

#define NB_WINDOW_BUCKETS 10

/* The calls of some stretch that did not simply succeed. */
struct nb_evidence {
	uint32_t failed;
	uint32_t slow;
	uint32_t undecided; /* slow, and may yet fail */
	uint32_t reasons[NB_FAILURES];
	uint16_t status;
	bool statuses_differ;
};

/* For NB_FAILED_LATE, `evidence` must hold an undecided call. */
void nb_evidence_add(struct nb_evidence *evidence, const struct nb_mishap *mishap);

/* Successes are only counted, so a window without mishaps owns no other memory. */
struct nb_window {
	uint64_t bucket_ns; /* 0 in a count window */
	uint32_t size; /* 0 in a time window */
	uint64_t head; /* the newest bucket's number, or how many calls there have been */
	uint32_t calls[NB_WINDOW_BUCKETS];
	struct nb_evidence *buckets;
	struct nb_marks *marks;
};

/* Empties a window, or a zeroed one, and gives it the configured shape. */
void nb_window_start(struct nb_window *window, const struct nb_moment *at);
void nb_window_release(struct nb_window *window);
bool nb_window_has_shape(const struct nb_window *window, const struct nb_breaker_config *config);

/* Lets time pass. The functions below act at the time last given here. */
void nb_window_slide(struct nb_window *window, uint64_t now_ns);
void nb_window_pass(struct nb_window *window, uint64_t count);
void nb_window_mishap(struct nb_window *window, const struct nb_mishap *mishap);
struct nb_window_counts nb_window_count(const struct nb_window *window);
struct nb_evidence nb_window_evidence(const struct nb_window *window);

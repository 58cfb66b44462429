/* SPDX-License-Identifier: BSD-2-Clause */
/* What follows from a report's rows, worked out once for every command and for the metrics. */
#pragma once

#include "base/text.h"
#include "daemon/report.h"

/* How much attention a circuit deserves, most first. */
enum nb_concern {
	NB_CONCERN_OPEN,
	NB_CONCERN_HALF_OPEN,
	NB_CONCERN_HINDERED, /* closed, but limiting, overridden, degraded or in doubt */
	NB_CONCERN_TRIPPED_BEFORE,
	NB_CONCERN_FAILING,
	NB_CONCERN_NONE,
};

/* A circuit with its rows joined and its totals summed. Valid as long as the report is. */
struct nb_view {
	const struct nb_report *report;
	const struct nb_circuit_row *row;
	const struct nb_workload_row *workload;
	const struct nb_rule_row *rule;
	const struct nb_override *override; /* or NULL */
	const char *host; /* or NULL */
	uint64_t failures, ignored, rejected, would_reject;
	uint64_t calls; /* every outcome */
	enum nb_concern concern;
	bool turning_away; /* it rejected a call in the last few seconds, and has not closed since
			    */
	bool degraded; /* a fallback serves its callers */
	bool mostly_cancelled;
};

struct nb_views {
	struct nb_view *items;
	size_t count;
};

void nb_views_add(struct nb_views *views, const struct nb_report *report);
/* By concern, then the busiest. */
void nb_views_sort_worst_first(struct nb_views *views);
void nb_views_clear(struct nb_views *views);

#define NB_AUTO_VIEWS __attribute__((cleanup(nb_views_clear)))

int nb_view_compare_destinations(const struct nb_view *a, const struct nb_view *b);
/* By workload, instance, rule and destination. */
int nb_view_compare_names(const struct nb_view *a, const struct nb_view *b);
/* "*" for a `per: rule` circuit. */
struct nb_short_text nb_view_destination(const struct nb_view *view);
/* Whether an override holds it open, whatever its breaker thinks. */
bool nb_view_is_forced_open(const struct nb_view *view);
/* How long callers have met it open or half-open; 0 if it is closed. */
uint64_t nb_view_open_ns(const struct nb_view *view);
/* Whether the status of every answer can be read, so that a success means a good answer. */
bool nb_view_sees_status(const struct nb_view *view);

/* 0 if `now` is the earlier. */
uint64_t nb_elapsed_ns(uint64_t then, uint64_t now);
bool nb_health_holds_lease(const struct nb_health *health);
/* A time on the decision clock as time since 1970. */
uint64_t nb_health_wall_ns(const struct nb_health *health, uint64_t ns);

/* The end of a latency bucket; UINT64_MAX for the last. */
uint64_t nb_latency_bound_ns(int bucket);
/* The end of the bucket in which `ppm` of the answers have been reached; 0 if there are none. */
uint64_t nb_latency_quantile_ns(const uint64_t latency[NB_LATENCY_BUCKETS], uint32_t ppm);

uint64_t nb_latency_count(const uint64_t latency[NB_LATENCY_BUCKETS]);

extern const char *const nb_mode_words[NB_MODE_OFF + 1];

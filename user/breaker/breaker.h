/* SPDX-License-Identifier: BSD-2-Clause */
/* The state machine of one circuit. Pure: time and randomness are passed in. */
#pragma once

#include <stdint.h>

#include "circuit.h"

struct nb_breaker_config {
	uint64_t window_ns; /* exactly one of these two is set */
	uint32_t window_calls;
	uint32_t min_calls;
	uint32_t failure_rate_ppm; /* 0: off */
	uint32_t slow_rate_ppm; /* 0: off */
	uint32_t consecutive_failures; /* 0: off */
	uint64_t consecutive_span_ns;
	uint64_t open_for_ns;
	uint64_t open_for_max_ns;
	uint32_t jitter_ppm;
	uint32_t probes;
	uint64_t probe_timeout_ns;
};

/* The world as a breaker may know it. */
struct nb_moment {
	const struct nb_breaker_config *config;
	uint64_t now_ns; /* never earlier than in the call before */
	uint32_t random;
	bool may_open; /* false keeps a closed circuit closed, with its window intact */
};

/* One call that did not simply succeed. */
struct nb_mishap {
	enum nb_verdict verdict; /* not NB_PASSED */
	enum nb_reason reason; /* of a failure */
	uint16_t status; /* HTTP or gRPC, or 0 */
	uint64_t dated_ns; /* when an error was seen; when a call counted while it hangs began */
	uint64_t lagged_ns; /* NB_LAGGED, NB_FAILED_LATE: its deadline, which pairs the two */
	uint64_t retry_after_ns;
};

/* What the caller must now do. */
enum nb_step {
	NB_STAY,
	NB_MOVE, /* the state changed: start a new generation, with `probes` permits if half-open */
	NB_REFILL, /* still half-open: issue `probes` fresh permits in the same generation */
	NB_HELD_BACK, /* it would have opened, but for may_open */
};

struct nb_window_counts {
	uint32_t calls;
	uint32_t failed;
	uint32_t slow;
};

struct nb_breaker;

/* `memory` is zeroed for a new circuit, or is what nb_breaker_memory() gave before a restart. */
struct nb_breaker *nb_breaker_new(const struct nb_memory *memory, const struct nb_moment *at);
void nb_breaker_free(struct nb_breaker *breaker);

/* `count` successes, none earlier than `not_before_ns`. Takes constant time whatever the count. */
enum nb_step nb_breaker_pass(struct nb_breaker *breaker, uint64_t count, uint64_t not_before_ns,
			     const struct nb_moment *at);
enum nb_step nb_breaker_mishap(struct nb_breaker *breaker, const struct nb_mishap *mishap,
			       const struct nb_moment *at);
/* Due at nb_breaker_memory()->until_ns unless closed. Harmless at any other time. */
enum nb_step nb_breaker_tick(struct nb_breaker *breaker, const struct nb_moment *at);
/* Closes it, with an empty window and no back-off. */
enum nb_step nb_breaker_reset(struct nb_breaker *breaker, const struct nb_moment *at);
/* After a reload. Keeps the state and its deadline, and the window if its shape is the same. */
void nb_breaker_reconfigure(struct nb_breaker *breaker, const struct nb_moment *at);

const struct nb_memory *nb_breaker_memory(const struct nb_breaker *breaker);
/* The cause of the latest NB_MOVE. */
const struct nb_cause *nb_breaker_cause(const struct nb_breaker *breaker);
struct nb_window_counts nb_breaker_window(struct nb_breaker *breaker, const struct nb_moment *at);
/* Whether successes alone could now open it, by bringing the window up to min_calls. */
bool nb_breaker_on_edge(struct nb_breaker *breaker, const struct nb_moment *at);

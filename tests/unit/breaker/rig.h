/* SPDX-License-Identifier: BSD-2-Clause */
/* A breaker with the default settings and a clock of its own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "breaker/breaker.h"

struct rig {
	struct nb_breaker_config config;
	struct nb_moment at;
	struct nb_breaker *breaker;
};

static const struct nb_breaker_config default_config = {
	.window_ns = 10 * NB_SECOND,
	.min_calls = 20,
	.failure_rate_ppm = 500000,
	.slow_rate_ppm = 800000,
	.consecutive_failures = 10,
	.consecutive_span_ns = NB_SECOND,
	.open_for_ns = 5 * NB_SECOND,
	.open_for_max_ns = 30 * NB_SECOND,
	.probes = 5,
	.probe_timeout_ns = 5 * NB_SECOND,
};

static inline void rig_start(struct rig *rig, const struct nb_breaker_config *config)
{
	rig->config = *config;
	rig->at = (struct nb_moment){ &rig->config, 1000 * NB_SECOND, 0, true };
	rig->breaker = nb_breaker_new(&(struct nb_memory){ 0 }, &rig->at);
}

static inline enum nb_state state_of(const struct rig *rig)
{
	return nb_breaker_memory(rig->breaker)->state;
}

static inline enum nb_step pass(struct rig *rig, uint64_t count)
{
	return nb_breaker_pass(rig->breaker, count, rig->at.now_ns, &rig->at);
}

static inline enum nb_step feed(struct rig *rig, struct nb_mishap mishap)
{
	return nb_breaker_mishap(rig->breaker, &mishap, &rig->at);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The call rate that a retry budget allows, and the share that a ramp sheds. Pure. */
#pragma once

#include <stdint.h>

#include "types.h"

struct nb_rate {
	uint64_t interval_ns; /* 0: no limit */
	uint64_t burst_ns; /* burst * interval_ns */
};

struct nb_budget;

struct nb_budget *nb_budget_new(uint64_t now_ns);
void nb_budget_free(struct nb_budget *budget);

/*
 * Takes the calls that ended, and those that the budget turned away, since the last update, and
 * gives the limit to apply now. Called on each failure and at least twice a second.
 */
struct nb_rate nb_budget_update(struct nb_budget *budget, uint32_t budget_ppm, uint64_t successes,
				uint64_t failures, uint64_t throttled, uint64_t now_ns);

/* The share of calls to reject, `elapsed_ns` after a circuit closed. */
uint32_t nb_ramp_shed_ppm(uint64_t ramp_ns, uint64_t elapsed_ns);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Totals by rule that never fall, although circuits are evicted or move to another rule. */
#pragma once

#include "daemon/report.h"

/* Every counter of a circuit. */
union nb_counts {
	struct {
		__u64 successes;
		struct nb_totals totals;
		__u64 transitions[NB_STATES];
		__u64 probes_passed;
		__u64 probes_failed;
		uint64_t latency[NB_LATENCY_BUCKETS];
		__u64 latency_sum_ns;
	};
	__u64 words[sizeof(struct nb_totals) / sizeof(__u64) + NB_STATES + NB_LATENCY_BUCKETS + 4];
};

struct nb_ledger {
	struct nb_ledger_entry *circuits; /* by id: the counts that are already booked */
	size_t circuit_count;
	struct nb_ledger_entry *rules; /* sorted by key */
	size_t rule_count;
	uint64_t round;
};

union nb_counts nb_counts_of(const struct nb_circuit_row *row);

/* Books what each circuit has counted since the report before, and forgets rules that are gone. */
void nb_ledger_update(struct nb_ledger *ledger, const struct nb_report *report);
/* `rule` is of the latest report. */
const union nb_counts *nb_ledger_total(const struct nb_ledger *ledger,
				       const struct nb_rule_row *rule);
void nb_ledger_clear(struct nb_ledger *ledger);

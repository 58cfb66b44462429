/* SPDX-License-Identifier: BSD-2-Clause */
/* Totals by rule that never fall. */
#include "daemon/ledger.h"

struct nb_ledger_entry {
	uint64_t key;
	uint64_t round; /* in which it was last seen */
	union nb_counts counts;
};

_Static_assert(sizeof(((union nb_counts *)0)->words) == sizeof(union nb_counts),
	       "words must cover every counter");

union nb_counts nb_counts_of(const struct nb_circuit_row *row)
{
	union nb_counts counts = { .successes = row->successes,
				   .totals = row->totals,
				   .probes_passed = row->probes_passed,
				   .probes_failed = row->probes_failed,
				   .latency_sum_ns = row->latency_sum_ns };

	memcpy(counts.transitions, row->transitions, sizeof(counts.transitions));
	memcpy(counts.latency, row->latency, sizeof(counts.latency));
	return counts;
}

static uint64_t rule_key(const struct nb_rule_row *rule)
{
	return nb_hash(nb_hash(0, rule->workload), rule->name);
}

/* Tells a circuit from an earlier one with the same id. */
static uint64_t circuit_key(const struct nb_report *report, const struct nb_circuit_row *row)
{
	const struct nb_workload_row *workload = &report->workloads[row->workload];
	uint64_t key = nb_hash((uint64_t)row->netns << 16 | row->to.port, workload->name);

	for (size_t i = 0; i < NB_COUNT(row->to.addr.words); i++)
		key = nb_hash(key ^ row->to.addr.words[i], "");
	return nb_hash(key, workload->instance);
}

static int compare_keys(const void *first, const void *second)
{
	const uint64_t *a = first;
	const uint64_t *b = second;

	return (*a > *b) - (*a < *b);
}

static struct nb_ledger_entry *find_rule(const struct nb_ledger *ledger, uint64_t key)
{
	if (!ledger->rule_count)
		return NULL;
	return bsearch(&key, ledger->rules, ledger->rule_count, sizeof(*ledger->rules),
		       compare_keys);
}

static void follow_rules(struct nb_ledger *ledger, const struct nb_report *report)
{
	struct nb_ledger_entry *rules = nb_alloc(report->rule_count, sizeof(*rules));

	for (size_t i = 0; i < report->rule_count; i++) {
		const struct nb_ledger_entry *known;

		rules[i].key = rule_key(&report->rules[i]);
		known = find_rule(ledger, rules[i].key);
		if (known)
			rules[i] = *known;
	}
	qsort(rules, report->rule_count, sizeof(*rules), compare_keys);
	free(ledger->rules);
	ledger->rules = rules;
	ledger->rule_count = report->rule_count;
}

static bool continues(const struct nb_ledger_entry *before, const struct nb_ledger_entry *now)
{
	for (size_t i = 0; i < NB_COUNT(now->counts.words); i++)
		if (now->counts.words[i] < before->counts.words[i])
			return false;
	return before->key == now->key && before->round + 1 == now->round;
}

static void book(struct nb_ledger *ledger, const struct nb_report *report,
		 const struct nb_circuit_row *row)
{
	struct nb_ledger_entry now = { circuit_key(report, row), ledger->round, nb_counts_of(row) };
	struct nb_ledger_entry *rule = find_rule(ledger, rule_key(&report->rules[row->rule]));
	struct nb_ledger_entry *before = &ledger->circuits[row->id];

	if (!continues(before, &now))
		*before = (struct nb_ledger_entry){};
	for (size_t i = 0; i < NB_COUNT(now.counts.words); i++)
		rule->counts.words[i] += now.counts.words[i] - before->counts.words[i];
	*before = now;
}

void nb_ledger_update(struct nb_ledger *ledger, const struct nb_report *report)
{
	size_t ids = ledger->circuit_count;

	for (size_t i = 0; i < report->circuit_count; i++)
		ids = NB_MAX(ids, (size_t)report->circuits[i].id + 1);
	ledger->circuits =
		nb_resize(ledger->circuits, ledger->circuit_count, ids, sizeof(*ledger->circuits));
	ledger->circuit_count = ids;
	ledger->round++;
	follow_rules(ledger, report);
	for (size_t i = 0; i < report->circuit_count; i++)
		book(ledger, report, &report->circuits[i]);
}

const union nb_counts *nb_ledger_total(const struct nb_ledger *ledger,
				       const struct nb_rule_row *rule)
{
	return &find_rule(ledger, rule_key(rule))->counts;
}

void nb_ledger_clear(struct nb_ledger *ledger)
{
	free(ledger->circuits);
	free(ledger->rules);
	*ledger = (struct nb_ledger){};
}

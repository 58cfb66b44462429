/* SPDX-License-Identifier: BSD-2-Clause */
/* The metrics page. promtool and Prometheus judge its syntax in the end-to-end tests. */
#include "expect.h"

#include "daemon/exposition.h"

#define RULE "{workload=\"checkout\",rule=\"payments\""
#define RULE_SUCCESSES "netbreaker_rule_calls_total" RULE ",outcome=\"success\"} "

static void scrape(struct nb_ledger *ledger)
{
	struct nb_ledger fresh = {};

	SHOW(nb_expose_report(report, ledger ?: &fresh, out));
	nb_ledger_clear(&fresh);
}

static void test_a_rule_keeps_what_its_evicted_circuits_counted(void **state)
{
	struct nb_ledger ledger = {};

	add_circuit(report, 8)->successes = 100;
	scrape(&ledger);
	assert_shown(RULE_SUCCESSES "109\n");
	report->circuit_count--;
	add_circuit(report, 9)->successes = 150; /* another destination takes the same id */
	scrape(&ledger);
	assert_shown(RULE_SUCCESSES "259\n");
	report->circuits[1].successes = 1; /* evicted and made again */
	report->circuits[0].successes += 10;
	scrape(&ledger);
	assert_shown(RULE_SUCCESSES "270\n");
	nb_ledger_clear(&ledger);
}

static void test_a_circuit_that_changes_rule_leaves_its_past_behind(void **state)
{
	struct nb_ledger ledger = {};

	scrape(&ledger);
	*NB_PUSH(report->rules, report->rule_count) =
		(struct nb_rule_row){ .workload = "checkout", .name = "new" };
	report->circuits->rule = 1;
	report->circuits->successes += 2;
	scrape(&ledger);
	assert_shown(RULE_SUCCESSES "9\n");
	assert_shown(
		"netbreaker_rule_calls_total{workload=\"checkout\",rule=\"new\",outcome=\"success\"} 2\n");
	nb_ledger_clear(&ledger);
}

static void test_series_are_bounded_and_the_worst_keep_theirs(void **state)
{
	for (uint32_t host = 300; report->circuit_count < 5001; host++)
		add_circuit(report, host)->successes = 10000;
	add_open_circuit(report, 8);
	scrape(NULL);
	assert_int_equal(times_shown("\nnetbreaker_circuit_info"), NB_DETAILED_CIRCUITS);
	assert_shown("circuit_state" RULE ",destination=\"10.0.4.8:8080\",state=\"open\"} 1\n");
	assert_shown("rule_state" RULE ",state=\"closed\"} 5000\n");
	assert_shown(RULE_SUCCESSES "50000018\n");
}

static void test_the_histogram_is_cumulative(void **state)
{
	report->circuits->latency[1] = 3;
	report->circuits->latency[NB_LATENCY_BUCKETS - 1] = 1;
	report->circuits->latency_sum_ns = 20 * NB_SECOND + 2 * NB_MS;
	scrape(NULL);
	assert_shown("rule_call_duration_seconds_bucket" RULE ",le=\"0.00025\"} 0\n");
	assert_shown("rule_call_duration_seconds_bucket" RULE ",le=\"16.384\"} 3\n");
	assert_shown("rule_call_duration_seconds_bucket" RULE ",le=\"+Inf\"} 4\n");
	assert_shown("rule_call_duration_seconds_count" RULE "} 4\n");
	assert_shown("rule_call_duration_seconds_sum" RULE "} 20.002\n");
}

static void test_a_replica_that_is_gone_is_no_gap_but_one_that_failed_is(void **state)
{
	*NB_PUSH(report->workloads, report->workload_count) =
		(struct nb_workload_row){ .name = "checkout", .instance = "two" };
	scrape(NULL);
	assert_shown("workload_unprotected{workload=\"checkout\"} 0\n");
	NB_COPY(report->workloads[1].cgroup, "/two");
	scrape(NULL);
	assert_shown("workload_unprotected{workload=\"checkout\"} 1\n");
}

static void test_hostile_names_stay_inside_their_label(void **state)
{
	NB_COPY(report->workloads->instance, HOSTILE);
	scrape(NULL);
	assert_true(is_safe_on_a_terminal(shown));
	assert_shown("workload_instance=\"a\\\"b\\\\c'\\\\x0a\\\\x1b[2J\\\\xc2\\\\x9b\\\\xff\",");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_rule_keeps_what_its_evicted_circuits_counted),
		TEST(test_a_circuit_that_changes_rule_leaves_its_past_behind),
		TEST(test_series_are_bounded_and_the_worst_keep_theirs),
		TEST(test_the_histogram_is_cumulative),
		TEST(test_a_replica_that_is_gone_is_no_gap_but_one_that_failed_is),
		TEST(test_hostile_names_stay_inside_their_label),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

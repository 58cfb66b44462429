/* SPDX-License-Identifier: BSD-2-Clause */
/* Both forms of `status`. */
#include "expect.h"

#include <jansson.h>
#include <locale.h>

#include "cli/status.h"
#include "cli/table.h"

static void show_table(void)
{
	SHOW(nb_status_print_table(&answers, false, out));
}

static json_t *show_json(void)
{
	json_t *json;

	SHOW(nb_status_print_json(&answers, out));
	json = json_loads(shown, JSON_REJECT_DUPLICATES, NULL);
	assert_non_null(json);
	return json;
}

static void test_json_holds_the_totals_and_their_reasons(void **state)
{
	report->circuits->totals.outcomes[NB_IGNORE_RACE] = 4;
	report->circuits->totals.outcomes[NB_SLOW] = 5;
	report->circuits->latency_sum_ns = 1050 * NB_MS;
	json_decref(show_json());
	assert_shown("\"destination\":\"10.0.4.7:8080\",\"host\":null,\"state\":\"open\"");
	assert_shown("\"successes\":9,\"failures\":41,\"slow\":5,\"ignored\":4,\"rejected\":1204");
	assert_shown("\"failures_by_reason\":{\"connect_unanswered\":3,\"http_status\":38}");
	assert_shown("\"ignored_by_reason\":{\"keep_alive_race\":4}");
	assert_shown("\"since\":10931,\"until\":10936");
	assert_shown("\"latency_sum_seconds\":1.05,");
}

static void test_one_opaque_protocol_hides_the_status(void **state)
{
	report->circuits->protocols |= 1 << NB_TLS;
	json_decref(show_json());
	assert_shown("\"status_visible\":false");
	show_table();
	assert_shown("HTTP/1 status; TLS, status not visible");
}

static void test_all_that_is_not_protected_is_said(void **state)
{
	*NB_PUSH(report->names, report->name_count) =
		(struct nb_name_row){ 0, "pay.test", 0, "no such name" };
	*NB_PUSH(report->workloads, report->workload_count) =
		(struct nb_workload_row){ .name = "mail" };
	*NB_PUSH(report->rules, report->rule_count) =
		(struct nb_rule_row){ .workload = "mail", .name = "smtp" };
	add_circuit(report, 8)->totals.outcomes[NB_IGNORE_CANCELLED] = 30;
	add_circuit(report, 9)->capped = true;
	report->health.can_abort = false;
	report->health.lease_until_ns = 0;
	report->health.faults[NB_FAULT_CIRCUITS_FULL] = 1500;
	show_table();
	assert_shown("pay.test does not resolve, so rule checkout/payments does not cover it");
	assert_shown("workload mail is not protected");
	assert_shown("rule mail/smtp has matched no call");
	assert_shown("2 connections still passing");
	assert_shown("calls mostly cancelled");
	assert_shown("kept closed by max_open_endpoints");
	assert_shown("cannot abort sockets");
	assert_shown("lease has lapsed");
	assert_shown("1,500 calls unprotected");
}

static void test_a_long_healthy_past_does_not_hide_cancellations(void **state)
{
	report->circuits->successes = 1000000;
	report->circuits->totals.outcomes[NB_IGNORE_CANCELLED] = 40;
	report->circuits->recent_calls = 50;
	report->circuits->recent_cancelled = 40;
	show_table();
	assert_shown("calls mostly cancelled");
}

static void test_a_healthy_report_has_no_warning(void **state)
{
	json_decref(show_json());
	assert_shown("\"warnings\":[]");
}

static void test_the_table_of_10000_circuits_is_short_and_starts_with_the_worst(void **state)
{
	for (uint32_t host = 300; report->circuit_count < 9999; host++)
		add_circuit(report, host)->successes = 1000000;
	add_open_circuit(report, 8);
	show_table();
	assert_in_range(times_shown("\n"), 20, 45);
	assert_true(strstr(shown, "10.0.4.8:8080") < strstr(shown, "closed"));
	assert_shown("10,000 circuits, 2 open");
	assert_shown("... and 9,980 more circuits; --all");
}

static void test_hostile_names_stay_text(void **state)
{
	const char *instance = NULL;
	const char *rule = NULL;
	json_t *json;

	NB_COPY(report->workloads->instance, HOSTILE);
	NB_COPY(report->rules->name, "\"},{\x1b\xc2\x9b");
	NB_COPY(report->health.reload_error, HOSTILE);
	show_table();
	assert_true(is_safe_on_a_terminal(shown));
	assert_shown("checkout[a\"b\\c'\\x0a\\x1b[2J\\xc2\\x9b\\xff]");
	json = show_json();
	assert_true(is_safe_on_a_terminal(shown));
	json_unpack(json, "{s:[{s:s,s:s}]}", "circuits", "instance", &instance, "rule", &rule);
	assert_string_equal(instance, "a\"b\\c'\\x0a\\x1b[2J\\xc2\\x9b\\xff");
	assert_string_equal(rule, report->rules->name);
	json_decref(json);
}

static void test_wide_characters_are_measured_and_never_cut_in_half(void **state)
{
	char start[] = "a支払";
	char end[] = "a支払";

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	assert_int_equal(nb_text_width(start), 5);
	nb_text_cut(start, 4, false);
	nb_text_cut(end, 3, true);
	assert_string_equal(start, "a支");
	assert_string_equal(end, "払");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_json_holds_the_totals_and_their_reasons),
		TEST(test_one_opaque_protocol_hides_the_status),
		TEST(test_all_that_is_not_protected_is_said),
		TEST(test_a_long_healthy_past_does_not_hide_cancellations),
		TEST(test_a_healthy_report_has_no_warning),
		TEST(test_the_table_of_10000_circuits_is_short_and_starts_with_the_worst),
		TEST(test_hostile_names_stay_text),
		TEST(test_wide_characters_are_measured_and_never_cut_in_half),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

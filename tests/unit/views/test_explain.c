/* SPDX-License-Identifier: BSD-2-Clause */
/* What `explain` answers. */
#include "expect.h"

#include "cli/explain.h"

static void ask(const char *text)
{
	struct nb_destination to;
	struct nb_error error;

	assert_int_equal(nb_destination_parse(text, &to, &error), 0);
	SHOW(nb_explain_print(&(struct nb_question){ text, NULL, to.endpoint.port,
						     &to.endpoint.addr, 1, to.prefix_len, NULL },
			      &answers, out));
}

static void close_circuit(void)
{
	report->circuits->state = report->circuits->memory.state = NB_CLOSED;
	report->circuits->memory.since_ns = SAMPLE_NOW_NS;
	report->circuits->rejected_ns = SAMPLE_NOW_NS - NB_SECOND;
	report->circuits->still_passing = 0;
}

static void test_an_open_circuit_is_told_in_five_lines(void **state)
{
	ask("10.0.4.7:8080");
	assert_string_equal(
		shown,
		"OPEN for checkout since 03:02:11, by rule payments (policy.yaml:7)\n"
		"  cause   41 of 50 calls failed in 10s (3 connect unanswered, 38 HTTP 503); limit 50%\n"
		"  effect  1,204 calls rejected with ECONNREFUSED; 2 connections still passing\n"
		"  next    5 probes in 3s\n"
		"  undo    netbreaker force closed checkout/payments --for 30m\n");
}

static void test_an_address_or_prefix_finds_its_circuits_and_another_port_does_not(void **state)
{
	ask("10.0.4.7");
	assert_shown("to      10.0.4.7:8080");
	ask("10.0.4.4/30");
	assert_shown("OPEN");
	ask("10.0.4.0/30");
	assert_not_shown("OPEN");
	ask("10.0.4.7:80");
	assert_shown("10.0.4.7:80 is not rejected by netbreaker\n  why     it has no circuit");
}

static void add_prefix(uint32_t rule, const char *text)
{
	struct nb_destination to;
	struct nb_error error;

	assert_int_equal(nb_destination_parse(text, &to, &error), 0);
	*NB_PUSH(report->prefixes, report->prefix_count) = (struct nb_prefix_row){
		rule, NB_NO_ROW, to.endpoint, to.prefix_len, to.kind == NB_TO_ANY, false
	};
}

static void test_a_rules_one_circuit_answers_only_where_the_rule_wins(void **state)
{
	*NB_PUSH(report->rules, report->rule_count) =
		(struct nb_rule_row){ .workload = "checkout", .name = "db" };
	report->circuits->to = (struct nb_endpoint){};
	add_prefix(0, "any");
	add_prefix(1, "10.1.0.0/16:5432");
	ask("10.1.0.1:80");
	assert_shown("OPEN");
	ask("10.1.0.1");
	assert_shown("OPEN");
	ask("10.1.0.1:5432");
	assert_not_shown("OPEN");
	ask("10.1.0.1:53");
	assert_not_shown("OPEN");
}

static void test_a_recovered_circuit_owns_up_to_the_past(void **state)
{
	close_circuit();
	ask("10.0.4.7:8080");
	assert_shown("is not rejected by netbreaker now, but 1,204 calls were earlier");
	assert_shown("earlier opened at 03:02:11: 41 of 50");
	assert_shown("the latest at 03:02:12");
	assert_not_shown("undo");
}

static void test_observe_off_and_a_lapsed_lease_reject_nothing(void **state)
{
	report->circuits->totals = (struct nb_totals){ .would_reject[NB_REJECT_OPEN] = 6 };
	report->rules->mode = NB_OBSERVE;
	ask("10.0.4.7:8080");
	assert_shown("is not rejected by netbreaker\n");
	assert_shown("the rule is in observe mode; 6 calls would have been rejected");
	report->rules->mode = NB_ENFORCE;
	report->health.lease_until_ns = 0;
	ask("10.0.4.7:8080");
	assert_shown("nothing is rejected: the lease has lapsed");
	report->health.off = true;
	ask("10.0.4.7:8080");
	assert_shown("nothing is rejected: netbreaker is switched off");
}

static void test_a_full_bulkhead_is_our_doing_although_the_circuit_is_closed(void **state)
{
	struct nb_circuit_row *row = add_circuit(report, 8);

	report->rules->limit[NB_IN_FLIGHT] = row->use[NB_IN_FLIGHT] = row->peak[NB_IN_FLIGHT] = 4;
	row->totals.rejected[NB_REJECT_IN_FLIGHT] = 3;
	row->rejected_ns = SAMPLE_NOW_NS;
	ask("10.0.4.8:8080");
	assert_shown("LIMITED for checkout, by rule payments");
	assert_shown("3 over max_in_flight");
	assert_shown("max_in_flight 4 of 4 (peak 4)");
	assert_not_shown("not rejected");
}

static void test_an_override_says_who_why_and_how_to_lift_it(void **state)
{
	add_override(report, NB_FORCE_OPEN);
	report->circuits->override = 0;
	ask("10.0.4.7:8080");
	assert_shown("FORCED OPEN for checkout since 03:01:13");
	assert_shown("checkout forced open by root until 03:12:13: drill");
	assert_shown("the override ends in 10m");
	assert_shown("undo    netbreaker reset checkout\n");
}

static void test_a_fallback_is_not_counted_as_a_refusal(void **state)
{
	report->rules->fallback = NB_STANDBY;
	report->circuits->totals.fallbacks = 1200;
	NB_COPY(report->rules->runbook, "https://wiki.example/pay");
	ask("10.0.4.7:8080");
	assert_shown("effect  4 calls rejected with ECONNREFUSED");
	assert_shown("degraded: 1,200 connects sent to the fallback");
	assert_shown("runbook https://wiki.example/pay");
}

static void test_the_command_to_paste_is_quoted(void **state)
{
	NB_COPY(report->rules->name, "it's $(x)");
	ask("10.0.4.7:8080");
	assert_shown("force closed 'checkout/it'\\''s $(x)' --for");
}

static void test_silence_is_not_taken_for_innocence(void **state)
{
	nb_report_clear(report);
	answers.items->reply.code = -ETIMEDOUT;
	ask("10.0.4.7:8080");
	assert_string_equal(
		shown, "Cannot tell whether 10.0.4.7:8080 is rejected: no answer from daemon\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_an_open_circuit_is_told_in_five_lines),
		TEST(test_an_address_or_prefix_finds_its_circuits_and_another_port_does_not),
		TEST(test_a_rules_one_circuit_answers_only_where_the_rule_wins),
		TEST(test_a_recovered_circuit_owns_up_to_the_past),
		TEST(test_observe_off_and_a_lapsed_lease_reject_nothing),
		TEST(test_a_full_bulkhead_is_our_doing_although_the_circuit_is_closed),
		TEST(test_an_override_says_who_why_and_how_to_lift_it),
		TEST(test_a_fallback_is_not_counted_as_a_refusal),
		TEST(test_the_command_to_paste_is_quoted),
		TEST(test_silence_is_not_taken_for_innocence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

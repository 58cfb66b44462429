/* SPDX-License-Identifier: BSD-2-Clause */
/* Suggested policies, read back by the real reader. */
#include "expect.h"

#include "cli/suggest.h"

static struct nb_policy *suggest(void)
{
	const struct nb_policy_source source = { .path = "suggested", .either_kind = true };
	struct nb_policy *policy = NULL;
	struct nb_error error;

	SHOW(nb_suggest_print(report, out));
	if (nb_policy_parse(&source, shown, strlen(shown), &policy, &error))
		fail_msg("%s in:\n%s", error.text, shown);
	return policy;
}

static void test_slow_call_is_at_least_twice_the_99th_percentile(void **state)
{
	for (int bucket = 0; bucket < NB_LATENCY_BUCKETS; bucket++) {
		struct nb_policy *policy;
		uint64_t slow_ns;

		memset(report->circuits->latency, 0, sizeof(report->circuits->latency));
		report->circuits->latency[0] = 90;
		report->circuits->latency[bucket] += 10;
		policy = suggest();
		slow_ns = policy->workloads->rules->settings.slow_call_ns;
		if (bucket == NB_LATENCY_BUCKETS - 1)
			assert_int_equal(slow_ns, 0);
		else
			assert_true(slow_ns >= 2 * (NB_LATENCY_FIRST_NS << 2 * bucket));
		nb_policy_free(policy);
	}
}

static void test_the_addresses_of_a_name_make_one_rule_sized_for_the_fullest(void **state)
{
	const struct nb_rule *rule;
	struct nb_policy *policy;

	*NB_PUSH(report->names, report->name_count) =
		(struct nb_name_row){ .host = "pay.test", .addresses = 2 };
	add_circuit(report, 8)->peak[NB_CONNECTIONS] = 12;
	report->circuits[0].peak[NB_CONNECTIONS] = 5;
	report->circuits[0].name = report->circuits[1].name = 0;
	policy = suggest();
	rule = policy->workloads->rules;
	assert_int_equal(policy->workloads->rule_count, 2);
	assert_string_equal(nb_destination_text(rule->to).text, "pay.test:8080");
	assert_int_equal(rule->settings.limit[NB_CONNECTIONS], 24);
	assert_int_equal(rule->settings.limit[NB_IN_FLIGHT], 0);
	assert_int_equal(rule->settings.slow_call_ns, 0);
	assert_int_equal(rule->settings.mode, NB_OBSERVE);
	nb_policy_free(policy);
}

static void test_a_crawler_gets_its_busiest_destinations_only(void **state)
{
	struct nb_policy *policy;

	for (uint32_t host = 100; host < 200; host++)
		add_circuit(report, host)->successes = host;
	policy = suggest();
	assert_int_equal(policy->workloads->rule_count, NB_SUGGESTED_RULES + 1);
	assert_string_equal(nb_destination_text(policy->workloads->rules->to).text,
			    "10.0.4.199:8080");
	nb_policy_free(policy);
}

static void test_names_that_mean_something_in_yaml_come_back_whole(void **state)
{
	struct nb_policy *policy;

	NB_COPY(report->workloads->name, "it's: #[a] \\ \"é\"");
	NB_COPY(report->workloads->pattern, "*web\\x2d.service");
	report->circuits->to.addr = (union nb_addr){ .bytes[15] = 1 };
	policy = suggest();
	assert_string_equal(policy->workloads->name, report->workloads->name);
	assert_string_equal(policy->workloads->pattern, report->workloads->pattern);
	assert_string_equal(nb_destination_text(policy->workloads->rules->to).text, "[::1]:8080");
	nb_policy_free(policy);
}

static void test_a_run_gets_rules_without_a_workload(void **state)
{
	struct nb_policy *policy;

	report->health.is_daemon = false;
	policy = suggest();
	assert_null(policy->workloads->pattern);
	assert_int_equal(policy->workloads->rule_count, 2);
	nb_policy_free(policy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_slow_call_is_at_least_twice_the_99th_percentile),
		TEST(test_the_addresses_of_a_name_make_one_rule_sized_for_the_fullest),
		TEST(test_a_crawler_gets_its_busiest_destinations_only),
		TEST(test_names_that_mean_something_in_yaml_come_back_whole),
		TEST(test_a_run_gets_rules_without_a_workload),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What a valid policy comes to. */
#include "load.h"

static void the_defaults_are_those_documented(void **state)
{
	AUTO_POLICY struct nb_policy *policy = load(WORKLOAD);
	const struct nb_settings *got = settings_of(policy, 0);
	const struct nb_breaker_config *breaker = &got->breaker;

	assert_string_equal(policy->workloads->rules->name, "any");
	assert_int_equal(policy->workloads->rules->to->kind, NB_TO_ANY);
	assert_int_equal(policy->limits.circuits, 2048);
	assert_int_equal(got->mode, NB_ENFORCE);
	assert_int_equal(breaker->window_ns, 10 * NB_SECOND);
	assert_int_equal(breaker->window_calls, 0);
	assert_int_equal(breaker->min_calls, 20);
	assert_int_equal(breaker->failure_rate_ppm, 500000);
	assert_int_equal(breaker->consecutive_failures, 10);
	assert_int_equal(breaker->consecutive_span_ns, NB_SECOND);
	assert_int_equal(breaker->open_for_ns, 5 * NB_SECOND);
	assert_int_equal(breaker->open_for_max_ns, 30 * NB_SECOND);
	assert_int_equal(breaker->jitter_ppm, 200000);
	assert_int_equal(breaker->probes, 5);
	assert_int_equal(breaker->probe_timeout_ns, 5 * NB_SECOND);
	assert_int_equal(got->reject_errno, ECONNREFUSED);
	assert_int_equal(got->unreachable_after_ns, 2 * NB_SECOND);
	assert_int_equal(got->cancel_grace_ns, NB_SECOND);
	assert_int_equal(got->failure_grpc, 1 << 4 | 1 << 13 | 1 << 14);
	assert_int_equal(got->max_open_endpoints_ppm, NB_WHOLE);
	assert_int_equal(got->pooled, NB_POOLED_HTTP);
	for (unsigned int status = 0; status < 700; status++)
		assert_int_equal(nb_status_in(&got->failure_status, status),
				 status >= 500 && status <= 504 && status != 501);
	assert_false(got->slow_call_ns || got->connect_timeout_ns || got->response_timeout_ns ||
		     got->turns || got->per_rule || got->rate_interval_ns || got->ramp_ns ||
		     got->retry_budget_ppm || got->fallback.kind || got->runbook ||
		     got->inspect_tls);
}

static void every_key_reaches_its_own_field(void **state)
{
	AUTO_POLICY struct nb_policy *policy = load(
		"rules:\n"
		"  - {to: db:5432, mode: observe, window: 40 calls, min_calls: 7, calls: turns,\n"
		"     slow_call: 300ms, slow_rate: 12.5%, pooled: all, connect_timeout: 1.5s,\n"
		"     response_timeout: 1m30s, per: rule, max_connections: 9, max_connecting: 3,\n"
		"     max_in_flight: 6, rate_limit: 40/s, burst: 2, retry_budget: 150%, ramp: 2m,\n"
		"     reject_with: EHOSTUNREACH, failure_grpc: [8, data_loss], inspect_tls: true,\n"
		"     fallback: 'spare:5433', runbook: 'https://wiki.example/db'}\n");
	const struct nb_settings *got = settings_of(policy, 0);

	assert_int_equal(got->mode, NB_OBSERVE);
	assert_int_equal(got->breaker.window_ns, 0);
	assert_int_equal(got->breaker.window_calls, 40);
	assert_int_equal(got->breaker.min_calls, 7);
	assert_int_equal(got->breaker.slow_rate_ppm, 125000);
	assert_int_equal(got->slow_call_ns, 300 * NB_MS);
	assert_int_equal(got->pooled, NB_POOLED_ALL);
	assert_int_equal(got->connect_timeout_ns, 1500 * NB_MS);
	assert_int_equal(got->response_timeout_ns, 90 * NB_SECOND);
	assert_int_equal(got->limit[NB_CONNECTIONS], 9);
	assert_int_equal(got->limit[NB_CONNECTING], 3);
	assert_int_equal(got->limit[NB_IN_FLIGHT], 6);
	assert_int_equal(got->rate_interval_ns, 25 * NB_MS);
	assert_int_equal(got->burst, 2);
	assert_int_equal(got->retry_budget_ppm, 1500000);
	assert_int_equal(got->ramp_ns, 2 * NB_MINUTE);
	assert_int_equal(got->reject_errno, EHOSTUNREACH);
	assert_int_equal(got->failure_grpc, 1 << 8 | 1 << 15);
	assert_true(got->turns && got->per_rule && got->inspect_tls);
	assert_int_equal(got->fallback.kind, NB_STANDBY);
	assert_string_equal(got->fallback.standby.host, "spare");
	assert_int_equal(got->fallback.standby.endpoint.port, 5433);
	assert_string_equal(got->runbook, "https://wiki.example/db");
}

static void the_nearest_setting_wins_wherever_it_is_written(void **state)
{
	AUTO_POLICY struct nb_policy *policy =
		load("workloads:\n"
		     "  - {name: a, unit: a, rules: [{to: x, probes: 3}, {to: y}], probes: 2}\n"
		     "  - {name: b, unit: b}\n"
		     "defaults: {probes: 1}\n");

	assert_int_equal(settings_of(policy, 0)->breaker.probes, 3);
	assert_int_equal(settings_of(policy, 1)->breaker.probes, 2);
	assert_int_equal(policy->workloads[1].rules->settings.breaker.probes, 1);
}

static void defaults_adapt_to_what_is_written(void **state)
{
	AUTO_POLICY struct nb_policy *policy =
		load("rules: [{to: a, window: 8 calls, open_for: 2m, rate_limit: 250/s},"
		     "        {to: b, rate_limit: 6/m}]");

	assert_int_equal(settings_of(policy, 0)->breaker.min_calls, 8);
	assert_int_equal(settings_of(policy, 0)->breaker.open_for_max_ns, 2 * NB_MINUTE);
	assert_int_equal(settings_of(policy, 0)->burst, 250);
	assert_int_equal(settings_of(policy, 1)->burst, 1);
}

static void an_inherited_key_passes_over_a_rule_that_cannot_use_it(void **state)
{
	AUTO_POLICY struct nb_policy *policy = load(
		"defaults: {fallback: siblings, max_open_endpoints: 50%, slow_call: 5s, burst: 3}\n"
		"rules: [{to: '10.0.0.1:80', response_timeout: 1s}, {to: pool, rate_limit: 9/s}]");

	assert_int_equal(settings_of(policy, 0)->fallback.kind, NB_NO_FALLBACK);
	assert_int_equal(settings_of(policy, 0)->max_open_endpoints_ppm, NB_WHOLE);
	assert_int_equal(settings_of(policy, 0)->slow_call_ns, 0);
	assert_int_equal(settings_of(policy, 1)->fallback.kind, NB_SIBLINGS);
	assert_int_equal(settings_of(policy, 1)->burst, 3);
}

static void a_rule_may_turn_off_what_the_defaults_tune(void **state)
{
	expect_same("defaults: {consecutive_span: 3s}\nrules: [{to: a, consecutive_failures: off}]",
		    "rules: [{to: a, consecutive_failures: off}]");
}

static void files_as_people_save_them_read_as_clean_ones(void **state)
{
	static const char *const variants[] = {
		"\xef\xbb\xbf"
		"defaults:\r\n  open_for: 10s\r\n  failure_rate: 25%\r\n  mode: observe\r\n",
		"---\ndefaults:  \n  open_for: 10 s\n  failure_rate: 25 %\n  mode: Observe\n---\n",
		"defaults: {open_for: 10\xc2\xa0Seconds, failure_rate: '25.0%', mode: ' OBSERVE '}",
		"{\"version\": 1, \"defaults\": {\"open_for\": \"10000ms\", \"failure_rate\": \"25%\",\n"
		"\t\"mode\": \"observe\", \"slow_call\": false}}",
		"defaults:\n  <<: {open_for: 10s, mode: enforce}\n  mode: observe\n  failure_rate: 25%",
	};

	for (size_t i = 0; i < NB_COUNT(variants); i++)
		expect_same(variants[i],
			    "defaults: {open_for: 10s, failure_rate: 25%, mode: observe}");
	expect_same("workloads: [{name: a, cgroup: a.slice//b/}]",
		    "workloads: [{name: a, cgroup: /a.slice/b}]");
	expect_same("rules: [{to: 'a, b', failure_status: 5XX}]",
		    "rules: [{to: [a, b], failure_status: [500 - 599]}]");
}

static void destinations_have_one_spelling(void **state)
{
	static const char *const spellings[][2] = {
		{ "ANY", "any" },
		{ "\xc2\xa0"
		  "db\xc2\xa0",
		  "db" },
		{ "any:53", "any:53" },
		{ " Pay.Internal.:443 ", "pay.internal:443" },
		{ "10.0.4.0/24:8080", "10.0.4.0/24:8080" },
		{ "10.0.0.1/32", "10.0.0.1" },
		{ "0.0.0.0/0", "0.0.0.0/0" },
		{ "0.0.0.0:80", "127.0.0.1:80" },
		{ "[::ffff:10.0.0.1]:80", "10.0.0.1:80" },
		{ "::ffff:10.0.0.0/104", "10.0.0.0/8" },
		{ "[0::1]", "::1" },
		{ "::/0", "::/0" },
		{ "[FD00::]/8:80", "[fd00::/8]:80" },
		{ "fd00::/8:80", "[fd00::/8]:80" },
		{ "[fd00::/8]:80", "[fd00::/8]:80" },
	};

	for (size_t i = 0; i < NB_COUNT(spellings); i++) {
		struct nb_destination to;
		struct nb_error error;

		assert_int_equal(nb_destination_parse(spellings[i][0], &to, &error), 0);
		assert_string_equal(nb_destination_text(&to).text, spellings[i][1]);
		free(to.host);
	}
}

static void an_unnamed_rule_keeps_its_identity_when_others_move(void **state)
{
	AUTO_POLICY struct nb_policy *before = load("rules: [{to: 10.0.0.0/8}]");
	AUTO_POLICY struct nb_policy *after = load("rules: [{to: a}, {to: [10.0.0.0/8, b]}]");

	assert_string_equal(after->workloads->rules[1].name, "10.0.0.0_8");
	assert_int_equal(after->workloads->rules[1].id, before->workloads->rules[0].id);
}

static void long_hosts_that_begin_alike_give_distinct_names(void **state)
{
	NB_AUTO_FREE char *text =
		nb_format("rules: [{to: %060d.example.one}, {to: %060d.example.two}]", 0, 0);
	AUTO_POLICY struct nb_policy *policy = load(text);

	assert_int_equal(strlen(policy->workloads->rules[0].name), NB_NAME_SIZE - 1);
	assert_string_not_equal(policy->workloads->rules[0].name, policy->workloads->rules[1].name);
}

static void options_win_over_the_file(void **state)
{
	static const char *const sets[] = {
		"probes=1",	     "probes=2",
		"to=[::1]:80",	     "failure_status=[429, 503]",
		"limits.circuits=7", "fallback={status: 200, body: ok}"
	};
	const struct nb_policy_source source = { .sets = sets,
						 .set_count = NB_COUNT(sets),
						 .command = "/usr/bin/curl" };
	AUTO_POLICY struct nb_policy *policy =
		load_from(&source, "limits: {circuits: 9}\nrules: [{to: a, probes: 9}]");

	assert_string_equal(policy->workloads->name, "curl");
	assert_null(policy->workloads->pattern);
	assert_string_equal(nb_destination_text(policy->workloads->rules->to).text, "[::1]:80");
	assert_int_equal(policy->limits.circuits, 7);
	assert_int_equal(settings_of(policy, 0)->breaker.probes, 2);
	assert_true(nb_status_in(&settings_of(policy, 0)->failure_status, 429));
	assert_string_equal(settings_of(policy, 0)->fallback.body, "ok");
}

static void a_daemon_may_have_no_workloads(void **state)
{
	static const char *const texts[] = { "", "# soon\n", "workloads:\n", "workloads: []",
					     "defaults: {mode: observe}" };
	const struct nb_policy_source source = { .path = "p.yaml" };

	for (size_t i = 0; i < NB_COUNT(texts); i++) {
		AUTO_POLICY struct nb_policy *policy = load_from(&source, texts[i]);

		assert_int_equal(policy->workload_count, 0);
	}
}

static void ten_thousand_rules_load_and_so_does_their_print(void **state)
{
	AUTO_POLICY struct nb_policy *policy = NULL;
	AUTO_POLICY struct nb_policy *again = NULL;
	NB_AUTO_FREE char *text = NULL;
	NB_AUTO_FREE char *print = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs("workloads:\n", out);
	for (int i = 0; i < 10000; i++) {
		if (i % 10 == 0)
			fprintf(out, "- name: w%d\n  cgroup: /w%d\n  rules:\n", i, i);
		fprintf(out, "  - {to: '10.0.%d.%d:80', slow_call: 2s}\n", i / 256, i % 256);
	}
	fclose(out);
	policy = load(text);
	print = printed(policy);
	again = load(print);
	assert_int_equal(again->workload_count, 1000);
	assert_string_equal(again->workloads[999].rules[9].name, "10.0.39.15:80");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_defaults_are_those_documented),
		cmocka_unit_test(every_key_reaches_its_own_field),
		cmocka_unit_test(the_nearest_setting_wins_wherever_it_is_written),
		cmocka_unit_test(defaults_adapt_to_what_is_written),
		cmocka_unit_test(an_inherited_key_passes_over_a_rule_that_cannot_use_it),
		cmocka_unit_test(a_rule_may_turn_off_what_the_defaults_tune),
		cmocka_unit_test(files_as_people_save_them_read_as_clean_ones),
		cmocka_unit_test(destinations_have_one_spelling),
		cmocka_unit_test(an_unnamed_rule_keeps_its_identity_when_others_move),
		cmocka_unit_test(long_hosts_that_begin_alike_give_distinct_names),
		cmocka_unit_test(options_win_over_the_file),
		cmocka_unit_test(a_daemon_may_have_no_workloads),
		cmocka_unit_test(ten_thousand_rules_load_and_so_does_their_print),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What the author of a bad policy is told. */
#include "load.h"

#define RULE "rules:\n  - to: 10.0.0.1:80\n"
#define EXPECT_ALL(cases)                            \
	for (size_t i = 0; i < NB_COUNT(cases); i++) \
	expect_refusal((cases)[i][0], (cases)[i][1])

static void slips_of_syntax_get_their_mend(void **state)
{
	static const char *const cases[][2] = {
		{ "rules:\n  - to: [::1]:80\n", "in quotes, as in \"[::1]:80\"" },
		{ "rules:\n  - to: [fd00::1]:80\n", "in quotes, as in \"[::1]:80\"" },
		{ "rules:\n  - to: [a, [fd00::1]:80]\n", "quotes" },
		{ "rules:\n  - to: *\n", "write 'to: any'" },
		{ "rules:\n  - to: '*'\n", "write any or any:PORT" },
		{ "workloads:\n  - container: *-web\n",
		  "p.yaml:2:16: YAML reads *-web as an alias" },
		{ "defaults:\n\tprobes: 1\n", "p.yaml:2:1: not valid YAML: indent with spaces" },
		{ "defaults:\n  probes:1\n", "with a space after each colon" },
		{ "defaults:\n  # caf\xe9\n", "save the policy as UTF-8" },
		{ RULE "    mode:\xc2\xa0off\n    probes: 1\n",
		  "p.yaml:3:5: not valid YAML: this line holds a no-break space" },
		{ RULE "---\n" RULE, "p.yaml:4:1: a second document" },
		{ "workloads:\n  name: a\n", "start each workload with '- '" },
		{ RULE "    probes: 1\n    probes: 2\n",
		  "4:5: duplicate key 'probes', first set on line 3" },
	};

	EXPECT_ALL(cases);
}

static void unknown_keys_get_a_suggestion(void **state)
{
	static const char *const cases[][2] = {
		{ RULE "    failure_rat: 5%",
		  "p.yaml:3:5: unknown key 'failure_rat' in a rule; did you mean 'failure_rate'?" },
		{ RULE "    openFor: 5s", "did you mean 'open_for'?" },
		{ RULE "    timeout: 2s", "connect_timeout or response_timeout" },
		{ RULE "    port: 80", "write the port in a rule's 'to'" },
		{ RULE "    mdoe: off", "did you mean 'mode'?" },
		{ RULE "    failureRateThreshold: 5", "unknown key 'failureRateThreshold'" },
		{ "workload: []", "did you mean 'workloads'?" },
		{ "limits: {circuit: 1}", "did you mean 'circuits'?" },
		{ "probes: 1", "'probes' belongs under defaults, a workload or a rule" },
		{ WORKLOAD "    to: any", "'to' belongs in a rule" },
		{ "\"\\e[2J\": 1", "unknown key '\\x1b[2J'" },
		{ "version: 2\nnovelty: 1", "reads policies of version 1" },
	};

	EXPECT_ALL(cases);
}

static void bad_values_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "open_for: 10", "open_for: '10' has no unit; write 10s or 10ms" },
		{ "open_for: -1s", "is not a duration" },
		{ "open_for: 1,5s", "is not a duration" },
		{ "open_for: 25h", "must be from 1ms to 24h" },
		{ "open_for: 99999999999999999999999d", "must be from 1ms to 24h" },
		{ "open_for: off", "open_for cannot be off" },
		{ "open_for:", "open_for has no value" },
		{ "open_for: [1s]", "not a list" },
		{ "window: 100", "write '100s' or '100 calls'" },
		{ "window: 99ms", "from 100ms to 24h" },
		{ "window: 10001 calls", "from 1 to 10000 calls" },
		{ "failure_rate: 0.5", "is not a percentage" },
		{ "failure_rate: 0%", "from 0.0001% to 100%, or off" },
		{ "failure_rate: 101%", "to 100%" },
		{ "probes: 2.5", "not a whole number" },
		{ "probes: 4294967297", "from 1 to 10000" },
		{ "max_connections: 0", "from 1 to 1000000, or off" },
		{ "rate_limit: 100", "is not a rate" },
		{ "rate_limit: 0/s", "from 1/h to 1000000/s" },
		{ "mode: enforcing", "mode must be enforce, observe or off" },
		{ "reject_with: EPERM", "ECONNREFUSED or EHOSTUNREACH" },
		{ "failure_status: [500, 600]", "p.yaml:3:27: failure_status: '600'" },
		{ "failure_status: 504-502", "not a final status" },
		{ "failure_status: 100", "not a final status" },
		{ "failure_grpc: 0", "of a gRPC error" },
		{ "failure_grpc: UNAVAILIBLE", "did you mean 'UNAVAILABLE'?" },
		{ "fallback: spare", "fallback must be HOST:PORT" },
		{ "fallback: 10.0.0.0/8:80", "fallback must be HOST:PORT" },
		{ "fallback: {status: 99}", "from 200 to 599" },
		{ "fallback: {body: {a: 1}}", "put JSON in quotes" },
		{ "name: a/b", "may not hold '/'" },
		{ "name: \"a\\nb\"", "control character" },
		{ "name: \"a\\0b\"", "NUL" },
	};

	for (size_t i = 0; i < NB_COUNT(cases); i++) {
		NB_AUTO_FREE char *text = nb_format(RULE "    %s\n", cases[i][0]);

		expect_refusal(text, cases[i][1]);
		expect_refusal(text, "p.yaml:3:");
	}
}

static void bad_destinations_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "10.0.4.7/24", "the network is 10.0.4.0/24" },
		{ "10.0.0.0/33", "from 0 to 32" },
		{ "10.0.0.256", "expected ADDRESS" },
		{ "10.0.0", "expected ADDRESS" },
		{ "010.0.0.1", "expected ADDRESS" },
		{ "db:0", "from 1 to 65535" },
		{ "db:65536", "from 1 to 65535" },
		{ "db:", "from 1 to 65535" },
		{ ":80", "any:PORT" },
		{ "https://db", "is a URL" },
		{ "*.example.com", "list each host" },
		{ "a b", "expected ADDRESS" },
		{ "[::1", "expected ADDRESS" },
	};

	for (size_t i = 0; i < NB_COUNT(cases); i++) {
		NB_AUTO_FREE char *text = nb_format("rules: [{to: '%s'}]", cases[i][0]);

		expect_refusal(text, cases[i][1]);
	}
}

static void keys_that_cannot_work_together_cite_both_lines(void **state)
{
	static const char *const pairs[][3] = {
		{ "pool", "slow_call: 2s", "response_timeout: 2s" },
		{ "pool", "slow_rate: 50%", "slow_call: off" },
		{ "pool", "burst: 5", "rate_limit: off" },
		{ "pool", "consecutive_span: 2s", "consecutive_failures: off" },
		{ "pool", "min_calls: 5", "failure_rate: off" },
		{ "pool", "min_calls: 11", "window: 10 calls" },
		{ "pool", "open_for_max: 1s", "open_for: 2s" },
		{ "pool", "max_connecting: 9", "max_connections: 8" },
		{ "pool", "max_open_endpoints: 50%", "per: rule" },
		{ "pool", "fallback: siblings", "per: rule" },
		{ "10.0.0.1:80", "max_open_endpoints: 50%", NULL },
		{ "10.0.0.1:80", "fallback: siblings", NULL },
		{ "any:80", "fallback: siblings", NULL },
		{ "10.0.0.1:80", "fallback: 10.0.0.1:80", NULL },
		{ "db:80", "fallback: DB:80", NULL },
		{ "10.0.0.0/8", "fallback: fd00::1/128:80", NULL },
	};

	for (size_t i = 0; i < NB_COUNT(pairs); i++) {
		const char *to = pairs[i][0], *key = pairs[i][1], *other = pairs[i][2];
		NB_AUTO_FREE char *text =
			nb_format("rules:\n- to: %s\n  %s\n  %s\n", to, key, other ?: "");
		NB_AUTO_FREE char *first = nb_format("%s (line 3)", key);
		NB_AUTO_FREE char *second = other ? nb_format("%s (line 4)", other) :
						    nb_format("to: %s (line 2)", to);

		expect_refusal(text, first);
		expect_refusal(text, second);
	}
}

static void a_key_that_no_rule_can_use_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "defaults:\n  slow_call: 5s\n" RULE "    response_timeout: 1s",
		  "p.yaml:2:14: slow_call: 5s (line 2) can never take effect with response_timeout: 1s (line 5): the call is aborted first" },
		{ RULE "    burst: 5", "with rate_limit: off (the default)" },
		{ "rules:\n- to: [10.0.0.1:80, 10.0.0.2:80, 10.0.0.3:80]\n  max_open_endpoints: 33%",
		  "max_open_endpoints: 33% (line 3) is less than one of the endpoints in to (line 2)" },
		{ RULE "    open_for_max: 2s", "shorter than open_for: 5s (the default)" },
		{ RULE "    ramp: 5s\n    failure_rate: off\n    consecutive_failures: off",
		  "failure_rate: off (line 4) and consecutive_failures: off (line 5): the circuit never opens" },
		{ "defaults: {unreachable_after: 3s, connect_timeout: 1s, response_timeout: 3s}",
		  "aborted first" },
		{ RULE "    fallback: {status: 204, body: x}", "such an answer has none" },
	};

	EXPECT_ALL(cases);
}

static void workloads_and_rules_are_whole_and_distinct(void **state)
{
	static const char *const cases[][2] = {
		{ WORKLOAD "  - {name: shop, unit: b}",
		  "4:12: duplicate workload name 'shop', first on line 2" },
		{ WORKLOAD "  - {name: b, unit: shop.service}",
		  "duplicate unit 'shop', first on line 3" },
		{ "workloads: [{name: a, cgroup: /a/}, {name: b, cgroup: a}]",
		  "duplicate cgroup '/a'" },
		{ WORKLOAD "    cgroup: /a", "one selector" },
		{ "workloads: [{name: a}]", "needs 'cgroup', 'unit' or 'container'" },
		{ "workloads: [{unit: a}]", "needs a 'name'" },
		{ "workloads: [{name: '10.0.0.1:80', unit: a}]", "for an address" },
		{ "workloads: [{name: a, cgroup: /a/../b}]", "'..'" },
		{ "workloads: [{name: a, cgroup: /sys/fs/cgroup/a.slice}]", "write /a.slice" },
		{ "workloads: [{name: a, unit: /a.slice}]", "write 'cgroup:'" },
		{ WORKLOAD "    rules: []", "at least one rule" },
		{ "rules: [&a {to: x}, {<<: *a}]",
		  "duplicate destination 'x': an alias repeats it" },
		{ "rules: [{name: a}]", "needs 'to'" },
		{ "rules: [{to: []}]", "no destination" },
		{ RULE "  - to: '[::ffff:10.0.0.1]:80'",
		  "3:9: duplicate destination '10.0.0.1:80', first on line 2" },
		{ "rules: [{name: a, to: x}, {name: a, to: y}]", "duplicate rule name 'a'" },
	};

	EXPECT_ALL(cases);
}

static void run_and_the_daemon_refuse_each_others_files(void **state)
{
	const struct nb_policy_source daemon = { .path = "p.yaml" };
	const struct nb_policy_source run = { .path = "p.yaml", .command = "curl" };

	expect_refusal_from(&daemon, RULE,
			    "p.yaml:1:1: top-level 'rules' are for `netbreaker run`");
	expect_refusal_from(&run, WORKLOAD, "p.yaml:1:1: 'workloads' is for the daemon");
	expect_refusal(WORKLOAD RULE, "top-level 'rules'");
}

static void a_bad_option_is_quoted(void **state)
{
	static const char *const cases[][2] = {
		{ "probes", "--set probes: expected KEY=VALUE" },
		{ "probs=1", "did you mean 'probes'?" },
		{ "open_for=5", "--set open_for=5: open_for: '5' has no unit" },
		{ "failure_status=[1]", "--set failure_status=[1]: failure_status" },
		{ "fallback={status", "expected {key: value" },
		{ "limits.circuits=0", "circuits must be from 1" },
		{ "burst=3", "burst: 3 (--set) can never take effect" },
		{ "to=c", "the file has 2 rules" },
		{ "runbook=\xff", "control character" },
	};

	for (size_t i = 0; i < NB_COUNT(cases); i++) {
		const struct nb_policy_source source = { .sets = cases[i],
							 .set_count = 1,
							 .command = "curl" };

		expect_refusal_from(&source, "rules: [{to: a}, {to: b}]", cases[i][1]);
	}
}

static void depth_and_alias_bombs_are_refused(void **state)
{
	NB_AUTO_FREE char *deep = memset(nb_alloc(1000001, 1), '[', 1000000);
	NB_AUTO_FREE char *bomb = NULL;
	size_t size;
	FILE *out = open_memstream(&bomb, &size);

	fputs("k0: &a0 [x, x]\n", out);
	for (int i = 1; i < 60; i++)
		fprintf(out, "k%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
	fclose(out);
	expect_refusal(bomb, "too many values");
	expect_refusal("%TAG !a! x\n%TAG !b! x\n---\n", "%TAG");
	expect_refusal(deep, "nested more than 16 deep");
	expect_refusal("rules: &a [*a]", "inside its own anchor");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slips_of_syntax_get_their_mend),
		cmocka_unit_test(unknown_keys_get_a_suggestion),
		cmocka_unit_test(bad_values_are_named),
		cmocka_unit_test(bad_destinations_are_named),
		cmocka_unit_test(keys_that_cannot_work_together_cite_both_lines),
		cmocka_unit_test(a_key_that_no_rule_can_use_is_refused),
		cmocka_unit_test(workloads_and_rules_are_whole_and_distinct),
		cmocka_unit_test(run_and_the_daemon_refuse_each_others_files),
		cmocka_unit_test(a_bad_option_is_quoted),
		cmocka_unit_test(depth_and_alias_bombs_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

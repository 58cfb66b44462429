/* SPDX-License-Identifier: BSD-2-Clause */
/* Which rule covers a destination. Nothing here sends a packet. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/plan.h"

static struct nb_policy *policy;
static struct nb_overrides overrides;
static struct nb_plan *plan;

static int forget(void **state)
{
	nb_plan_free(plan);
	nb_policy_free(policy);
	nb_overrides_clear(&overrides);
	return 0;
}

static void compile(const char *rules)
{
	const struct nb_policy_source source = { .path = "p.yaml", .command = "app" };
	NB_AUTO_FREE char *text = nb_format("rules: [%s]", rules);
	struct nb_error error;

	if (nb_policy_parse(&source, text, strlen(text), &policy, &error))
		fail_msg("%s", error.text);
	plan = nb_plan_new(policy, NULL, &overrides);
}

static void force_open(const char *target)
{
	struct nb_override override = { .force = NB_FORCE_OPEN };
	struct nb_error error;

	assert_int_equal(nb_target_parse(target, &override.target, &error), 0);
	assert_int_equal(nb_overrides_put(&overrides, &override, &error), 0);
}

static const struct nb_route *route_to(const char *address)
{
	struct nb_destination to;
	struct nb_error error;

	assert_int_equal(nb_destination_parse(address, &to, &error), 0);
	return nb_plan_match(plan, policy->workloads[0].id, &to.endpoint);
}

static const char *rule_for(const char *address)
{
	const struct nb_route *route = route_to(address);

	return route ? nb_plan_rule(plan, route->terms.rule)->rule->name : "none";
}

static void i9_any_leaves_out_name_servers_and_link_local_addresses(void **state)
{
	compile("{name: all, to: any}, {name: web, to: 'any:80'}");
	assert_string_equal(rule_for("192.0.2.1:443"), "all");
	assert_string_equal(rule_for("[2001:db8::1]:80"), "web");
	assert_string_equal(rule_for("192.0.2.1:53"), "none");
	assert_string_equal(rule_for("[::1]:53"), "none");
	assert_string_equal(rule_for("169.254.0.1:80"), "none");
	assert_string_equal(rule_for("169.254.255.255:443"), "none");
	assert_string_equal(rule_for("[::ffff:169.254.0.1]:443"), "none");
	assert_string_equal(rule_for("[fe80::1]:80"), "none");
	assert_string_equal(rule_for("[febf::1]:443"), "none");
	assert_string_equal(rule_for("169.255.0.1:443"), "all");
	assert_string_equal(rule_for("[fec0::1]:443"), "all");
}

static void a_rule_that_names_them_covers_them(void **state)
{
	compile("{name: dns, to: 'any:53'}, {name: link, to: 169.254.0.0/16}, {name: all, to: any}");
	assert_string_equal(rule_for("192.0.2.1:53"), "dns");
	assert_string_equal(rule_for("169.254.0.1:80"), "link");
}

static void the_longest_prefix_wins_and_then_the_port(void **state)
{
	compile("{name: wide-port, to: '10.0.0.0/8:80'}, {name: narrow, to: 10.1.0.0/17},"
		"{name: narrow-port, to: '10.1.0.0/17:443'}, {name: ignored, to: 10.1.2.3, mode: off}");
	assert_string_equal(rule_for("10.1.128.0:80"), "wide-port");
	assert_string_equal(rule_for("10.1.127.255:80"), "narrow");
	assert_string_equal(rule_for("10.1.127.255:443"), "narrow-port");
	assert_string_equal(rule_for("10.1.2.3:443"), "none");
	assert_string_equal(rule_for("10.2.0.0:443"), "none");
}

static void the_families_stay_apart(void **state)
{
	compile("{name: six, to: '::/0'}, {name: four, to: '0.0.0.0/0:80'}");
	assert_string_equal(rule_for("[::ffff:10.0.0.1]:80"), "four");
	assert_string_equal(rule_for("10.0.0.1:81"), "none");
	assert_string_equal(rule_for("[2001:db8::1]:80"), "six");
}

static void a_standby_has_its_own_circuit_and_is_not_forced_with_its_rule(void **state)
{
	force_open("app/api");
	compile("{name: api, to: 10.0.0.0/24, per: rule, fallback: '10.0.0.9:80'}");
	assert_int_equal(route_to("10.0.0.1:80")->terms.force, NB_FORCE_OPEN);
	assert_true(route_to("10.0.0.1:80")->terms.per_rule);
	assert_int_equal(route_to("10.0.0.9:80")->terms.force, NB_UNFORCED);
	assert_int_equal(route_to("10.0.0.9:80")->terms.fallback, NB_NO_FALLBACK);
	assert_false(route_to("10.0.0.9:80")->terms.per_rule);
}

static void a_forced_address_spares_its_neighbours_and_selects_nothing_new(void **state)
{
	force_open("10.0.0.1:80");
	force_open("10.9.9.9:80");
	compile("{name: api, to: 10.0.0.0/24}");
	assert_int_equal(route_to("10.0.0.1:80")->terms.force, NB_FORCE_OPEN);
	assert_int_equal(route_to("10.0.0.1:81")->terms.force, NB_UNFORCED);
	assert_int_equal(route_to("10.0.0.2:80")->terms.force, NB_UNFORCED);
	assert_null(route_to("10.9.9.9:80"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(i9_any_leaves_out_name_servers_and_link_local_addresses,
					  forget),
		cmocka_unit_test_teardown(a_rule_that_names_them_covers_them, forget),
		cmocka_unit_test_teardown(the_longest_prefix_wins_and_then_the_port, forget),
		cmocka_unit_test_teardown(the_families_stay_apart, forget),
		cmocka_unit_test_teardown(
			a_standby_has_its_own_circuit_and_is_not_forced_with_its_rule, forget),
		cmocka_unit_test_teardown(
			a_forced_address_spares_its_neighbours_and_selects_nothing_new, forget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The three states, one rule at a time. */
#include "rig.h"

#include "base/text.h"

#define assert_cause(rig, words) \
	assert_string_equal(nb_cause_text(nb_breaker_cause((rig)->breaker)).text, words)

static struct rig the_rig;
static struct rig *const rig = &the_rig;

static int set_up(void **state)
{
	rig_start(rig, &default_config);
	return 0;
}

static int tear_down(void **state)
{
	nb_breaker_free(rig->breaker);
	return 0;
}

static void wait_ms(uint64_t ms)
{
	rig->at.now_ns += ms * NB_MS;
}

static enum nb_step answer(uint16_t status, uint64_t retry_after_s)
{
	return feed(rig, (struct nb_mishap){ NB_FAILED, NB_FAIL_HTTP, status, rig->at.now_ns,
					     .retry_after_ns = retry_after_s * NB_SECOND });
}

/* All but the last must change nothing. */
static enum nb_step fail_times(int count)
{
	while (--count)
		assert_int_equal(answer(503, 0), NB_STAY);
	return answer(503, 0);
}

static enum nb_step lag(uint64_t after_ms)
{
	return feed(rig,
		    (struct nb_mishap){ NB_LAGGED, NB_SLOW, 0, rig->at.now_ns - after_ms * NB_MS,
					.lagged_ns = rig->at.now_ns });
}

static enum nb_step fail_late(uint64_t lagged_ns)
{
	return feed(rig, (struct nb_mishap){ NB_FAILED_LATE, NB_FAIL_GAVE_UP, 0, lagged_ns - NB_MS,
					     .lagged_ns = lagged_ns });
}

static uint64_t left_ms(void)
{
	return (nb_breaker_memory(rig->breaker)->until_ns - rig->at.now_ns) / NB_MS;
}

static enum nb_step wait_it_out(void)
{
	rig->at.now_ns = nb_breaker_memory(rig->breaker)->until_ns - 1;
	assert_int_equal(nb_breaker_tick(rig->breaker, &rig->at), NB_STAY);
	rig->at.now_ns++;
	return nb_breaker_tick(rig->breaker, &rig->at);
}

static void trip_after_health(void)
{
	pass(rig, 1);
	assert_int_equal(fail_times(19), NB_MOVE);
}

static void half_open(void)
{
	trip_after_health();
	assert_int_equal(wait_it_out(), NB_MOVE);
	assert_int_equal(state_of(rig), NB_HALF_OPEN);
}

static uint64_t fail_a_round(void)
{
	wait_it_out();
	assert_int_equal(fail_times(3), NB_MOVE);
	return left_ms();
}

static void recover(void)
{
	wait_it_out();
	assert_int_equal(pass(rig, 3), NB_MOVE);
	assert_int_equal(state_of(rig), NB_CLOSED);
}

static void every_cycle_opens_on_the_twentieth_failure(void **state)
{
	for (int cycle = 0; cycle < 20; cycle++) {
		assert_int_equal(fail_times(20), NB_MOVE);
		assert_cause(rig, "20 of 20 calls failed in 10s (20 HTTP 503); limit 50%");
		assert_int_equal(left_ms(), 5000);
		recover();
		assert_cause(rig, "3 of 3 probes succeeded");
	}
}

static void a_batch_of_successes_trips_where_it_reaches_min_calls(void **state)
{
	fail_times(9);
	assert_false(nb_breaker_on_edge(rig->breaker, &rig->at));
	answer(500, 0);
	assert_true(nb_breaker_on_edge(rig->breaker, &rig->at));
	assert_int_equal(pass(rig, UINT64_MAX), NB_MOVE);
	assert_cause(rig, "10 of 20 calls failed in 10s (10 HTTP status); limit 50%");
}

static void a_blip_opens_nothing_and_an_outage_opens_in_a_second(void **state)
{
	pass(rig, 100000);
	for (int ms = 0; ms < 10; ms++, wait_ms(1))
		assert_int_equal(fail_times(10), NB_STAY);
	pass(rig, 1);
	for (int ms = 0; ms < 1000; ms += 100, wait_ms(100))
		assert_int_equal(fail_times(10), NB_STAY);
	assert_int_equal(fail_times(1), NB_MOVE);
	assert_cause(rig, "101 consecutive calls failed over 1s (101 HTTP 503); limit 10");
}

static void a_blip_that_is_read_late_is_still_a_blip(void **state)
{
	struct nb_mishap refused = { NB_FAILED, NB_FAIL_REFUSED, .dated_ns = rig->at.now_ns };

	pass(rig, 1000);
	wait_ms(3000);
	for (int i = 0; i < 50; i++)
		assert_int_equal(feed(rig, refused), NB_STAY);
}

static void the_run_outlives_the_window(void **state)
{
	for (int i = 0; i < 9; i++, wait_ms(60000))
		assert_int_equal(fail_times(1), NB_STAY);
	assert_int_equal(fail_times(1), NB_MOVE);
}

static void hanging_calls_date_from_their_start(void **state)
{
	pass(rig, 1000);
	wait_ms(2000);
	for (int i = 0; i < 9; i++)
		assert_int_equal(lag(2000), NB_STAY);
	assert_int_equal(lag(2000), NB_MOVE);
	assert_cause(rig, "10 consecutive calls were slow over 2s; limit 10");
}

static void a_run_never_dates_from_before_the_last_success(void **state)
{
	pass(rig, 1000);
	wait_ms(999);
	for (int i = 0; i < 30; i++)
		assert_int_equal(lag(2000), NB_STAY);
	wait_ms(1);
	assert_int_equal(lag(2000), NB_MOVE);
}

static void slow_calls_open_it_at_their_own_rate(void **state)
{
	pass(rig, 5);
	for (int i = 0; i < 19; i++)
		assert_int_equal(lag(100), NB_STAY);
	assert_int_equal(lag(100), NB_MOVE);
	assert_cause(rig, "20 of 25 calls were slow in 10s; limit 80%");
}

static void a_late_failure_counts_only_while_its_call_is_in_the_window(void **state)
{
	uint64_t lagged_ns = rig->at.now_ns;
	struct nb_window_counts counts;

	lag(100);
	lag(100);
	wait_ms(9000);
	fail_late(lagged_ns);
	counts = nb_breaker_window(rig->breaker, &rig->at);
	assert_memory_equal(&counts, (&(struct nb_window_counts){ 2, 1, 2 }), sizeof(counts));
	wait_ms(1000);
	lag(100);
	fail_late(lagged_ns);
	counts = nb_breaker_window(rig->breaker, &rig->at);
	assert_memory_equal(&counts, (&(struct nb_window_counts){ 1, 0, 1 }), sizeof(counts));
}

static void held_back_it_keeps_its_evidence(void **state)
{
	rig->at.may_open = false;
	assert_int_equal(fail_times(20), NB_HELD_BACK);
	assert_int_equal(state_of(rig), NB_CLOSED);
	rig->at.may_open = true;
	assert_int_equal(fail_times(1), NB_MOVE);
	assert_int_equal(nb_breaker_cause(rig->breaker)->failed, 21);
}

static void outcomes_change_nothing_while_open(void **state)
{
	trip_after_health();
	assert_int_equal(fail_times(100), NB_STAY);
	assert_int_equal(pass(rig, 100), NB_STAY);
	assert_int_equal(left_ms(), 5000);
}

static void probes_are_judged_as_soon_as_the_rest_cannot_matter(void **state)
{
	for (unsigned int fails = 0; fails < 32; fails++) {
		int seen[2] = { 0, 0 };

		nb_breaker_reset(rig->breaker, &rig->at);
		half_open();
		for (int probe = 0; seen[0] < 3 && seen[1] < 3; probe++) {
			unsigned int failed = fails >> probe & 1;
			enum nb_step step = failed ? answer(503, 0) : pass(rig, 1);

			assert_int_equal(step, ++seen[failed] == 3 ? NB_MOVE : NB_STAY);
		}
		assert_int_equal(state_of(rig), seen[1] == 3 ? NB_OPEN : NB_CLOSED);
	}
}

static void without_a_failure_rate_probes_are_judged_at_half(void **state)
{
	half_open();
	rig->config.failure_rate_ppm = 0;
	assert_int_equal(fail_times(3), NB_MOVE);
	assert_cause(rig, "3 of 3 probes failed (3 HTTP 503)");
}

static void slow_probes_may_still_fail(void **state)
{
	half_open();
	for (int i = 0; i < 3; i++)
		lag(100);
	assert_int_equal(pass(rig, 2), NB_STAY);
	assert_int_equal(fail_late(rig->at.now_ns), NB_STAY);
	assert_int_equal(fail_late(rig->at.now_ns), NB_STAY);
	assert_int_equal(fail_late(rig->at.now_ns), NB_MOVE);
	assert_int_equal(state_of(rig), NB_OPEN);
}

static void at_the_timeout_the_probes_that_ended_decide(void **state)
{
	half_open();
	fail_times(1);
	assert_int_equal(wait_it_out(), NB_MOVE);
	assert_int_equal(state_of(rig), NB_OPEN);
	wait_it_out();
	assert_int_equal(wait_it_out(), NB_REFILL);
	assert_int_equal(wait_it_out(), NB_REFILL);
	assert_int_equal(pass(rig, 1), NB_STAY);
	assert_int_equal(wait_it_out(), NB_MOVE);
	assert_cause(rig, "1 of 1 probes succeeded");
}

static void back_off_doubles_to_the_cap_and_falls_back_after_a_healthy_spell(void **state)
{
	trip_after_health();
	assert_int_equal(fail_a_round(), 10000);
	assert_int_equal(fail_a_round(), 20000);
	for (int round = 0; round < 100; round++)
		assert_int_equal(fail_a_round(), 30000);
	recover();
	wait_ms(29000);
	trip_after_health();
	assert_int_equal(left_ms(), 30000);
	recover();
	wait_ms(30000);
	trip_after_health();
	assert_int_equal(left_ms(), 5000);
}

static void a_circuit_that_never_succeeded_does_not_back_off(void **state)
{
	fail_times(20);
	for (int round = 0; round < 5; round++)
		assert_int_equal(fail_a_round(), 5000);
}

static void jitter_spreads_circuits_at_the_cap_too(void **state)
{
	rig->config.jitter_ppm = 200000;
	trip_after_health();
	assert_int_equal(left_ms(), 4000);
	for (int round = 0; round < 3; round++)
		fail_a_round();
	assert_int_equal(fail_a_round(), 24000);
	rig->at.random = UINT32_MAX;
	assert_int_equal(fail_a_round(), 36000);
}

static void retry_after_only_lengthens_and_only_to_the_cap(void **state)
{
	static const uint64_t asked_s[] = { 1, 12, 86400 };
	static const uint64_t open_ms[] = { 5000, 12000, 30000 };

	for (size_t i = 0; i < NB_COUNT(asked_s); i++) {
		fail_times(19);
		answer(503, asked_s[i]);
		assert_int_equal(left_ms(), open_ms[i]);
		recover();
	}
	answer(503, 86400);
	wait_ms(60000);
	trip_after_health();
	assert_int_equal(left_ms(), 5000);
}

static void a_restart_keeps_the_state_and_a_reset_drops_it(void **state)
{
	struct nb_memory memory;

	trip_after_health();
	fail_a_round();
	memory = *nb_breaker_memory(rig->breaker);
	nb_breaker_free(rig->breaker);
	wait_ms(1000);
	rig->breaker = nb_breaker_new(&memory, &rig->at);
	assert_int_equal(left_ms(), 9000);
	assert_cause(rig, "19 of 20 calls failed in 10s (19 HTTP 503); limit 50%");
	assert_int_equal(fail_a_round(), 20000);
	assert_int_equal(nb_breaker_reset(rig->breaker, &rig->at), NB_MOVE);
	trip_after_health();
	assert_int_equal(left_ms(), 5000);
}

static void a_reload_keeps_the_window_unless_its_shape_changes(void **state)
{
	fail_times(5);
	rig->config.min_calls = 50;
	nb_breaker_reconfigure(rig->breaker, &rig->at);
	assert_int_equal(nb_breaker_window(rig->breaker, &rig->at).failed, 5);
	rig->config.window_ns = 0;
	rig->config.window_calls = 100;
	nb_breaker_reconfigure(rig->breaker, &rig->at);
	assert_int_equal(nb_breaker_window(rig->breaker, &rig->at).calls, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_cycle_opens_on_the_twentieth_failure),
		TEST(a_batch_of_successes_trips_where_it_reaches_min_calls),
		TEST(a_blip_opens_nothing_and_an_outage_opens_in_a_second),
		TEST(a_blip_that_is_read_late_is_still_a_blip),
		TEST(the_run_outlives_the_window),
		TEST(hanging_calls_date_from_their_start),
		TEST(a_run_never_dates_from_before_the_last_success),
		TEST(slow_calls_open_it_at_their_own_rate),
		TEST(a_late_failure_counts_only_while_its_call_is_in_the_window),
		TEST(held_back_it_keeps_its_evidence),
		TEST(outcomes_change_nothing_while_open),
		TEST(probes_are_judged_as_soon_as_the_rest_cannot_matter),
		TEST(without_a_failure_rate_probes_are_judged_at_half),
		TEST(slow_probes_may_still_fail),
		TEST(at_the_timeout_the_probes_that_ended_decide),
		TEST(back_off_doubles_to_the_cap_and_falls_back_after_a_healthy_spell),
		TEST(a_circuit_that_never_succeeded_does_not_back_off),
		TEST(jitter_spreads_circuits_at_the_cap_too),
		TEST(retry_after_only_lengthens_and_only_to_the_cap),
		TEST(a_restart_keeps_the_state_and_a_reset_drops_it),
		TEST(a_reload_keeps_the_window_unless_its_shape_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

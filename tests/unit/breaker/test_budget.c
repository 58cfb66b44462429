/* SPDX-License-Identifier: BSD-2-Clause */
/* The retry budget in a simulated world: random arrivals, and clients that retry three times. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "breaker/budget.h"

#define BUDGET_PPM 200000
#define RETRIES 3
#define UPDATE_NS (500 * NB_MS)

static const double rates[] = { 5, 100, 5000 };

struct world {
	struct nb_budget *budget;
	struct nb_rate rate;
	unsigned short seed[3];
	uint64_t now_ns;
	uint64_t update_ns;
	uint64_t due_ns;
	uint64_t successes; /* these two, since the last update */
	uint64_t throttled;
};

struct load {
	uint64_t served;
	uint64_t throttled;
};

static struct world new_world(void)
{
	return (struct world){ .budget = nb_budget_new(0), .seed = { 7, 8, 9 } };
}

static void update(struct world *world, uint64_t failures, uint64_t now_ns)
{
	world->rate = nb_budget_update(world->budget, BUDGET_PPM, world->successes, failures,
				       world->throttled, now_ns);
	world->successes = 0;
	world->throttled = 0;
}

static bool admit(struct world *world)
{
	uint64_t due_ns = NB_MAX(world->due_ns, world->now_ns) + world->rate.interval_ns;

	if (world->rate.interval_ns && due_ns > world->now_ns + world->rate.burst_ns)
		return false;
	world->due_ns = due_ns;
	return true;
}

static void call(struct world *world, double failing, struct load *load)
{
	for (int attempt = 0; attempt <= RETRIES; attempt++) {
		if (!admit(world)) {
			world->throttled++;
			load->throttled++;
			continue;
		}
		load->served++;
		if (erand48(world->seed) >= failing) {
			world->successes++;
			return;
		}
		update(world, 1, world->now_ns);
	}
}

static struct load live(struct world *world, double seconds, double per_second, double failing)
{
	uint64_t end_ns = world->now_ns + (uint64_t)(seconds * NB_SECOND);
	struct load load = { 0 };

	while (world->now_ns < end_ns) {
		double gap_ns = -log(1 - erand48(world->seed)) / per_second * NB_SECOND;

		world->now_ns += (uint64_t)fmin(gap_ns, (double)(end_ns - world->now_ns));
		for (; world->update_ns <= world->now_ns; world->update_ns += UPDATE_NS)
			update(world, 0, world->update_ns);
		if (world->now_ns < end_ns)
			call(world, failing, &load);
	}
	return load;
}

static void a_storm_is_held_to_the_budget_for_as_long_as_it_lasts(void **state)
{
	for (size_t i = 0; i < NB_COUNT(rates); i++) {
		struct world world = new_world();
		double healthy = (double)live(&world, 10, rates[i], 0).served / 10;

		assert_in_range(live(&world, 1, rates[i], 1).served, 0, healthy * 1.5 + 12);
		for (int spell = 0; spell < 3; spell++)
			assert_in_range(live(&world, 10, rates[i], 1).served, healthy * 8,
					healthy * 12 + 2);
		nb_budget_free(world.budget);
	}
}

static void a_partial_outage_is_not_learnt_as_health(void **state)
{
	struct world world = new_world();

	live(&world, 10, 1000, 0);
	live(&world, 30, 1000, 0.4);
	assert_in_range(live(&world, 10, 1000, 0.4).served, 10000, 12000);
	nb_budget_free(world.budget);
}

static void the_limit_follows_the_last_healthy_rate(void **state)
{
	struct world world = new_world();

	live(&world, 20, 50, 0);
	live(&world, 2.5, 2000, 0);
	assert_in_range(live(&world, 5, 2000, 1).served, 10500, 12000);
	nb_budget_free(world.budget);
}

static void a_pause_does_not_lower_the_healthy_rate(void **state)
{
	struct world world = new_world();

	live(&world, 5, 100, 0);
	live(&world, 3600, 1e-9, 0);
	live(&world, 2, 100, 0);
	assert_in_range(live(&world, 10, 100, 1).served, 900, 1400);
	nb_budget_free(world.budget);
}

static void recovery_lifts_the_limit(void **state)
{
	for (size_t i = 0; i < NB_COUNT(rates); i++) {
		struct world world = new_world();

		live(&world, 10, rates[i], 0);
		assert_true(live(&world, 5, rates[i], 1).throttled);
		live(&world, 1 + 30 / rates[i], rates[i], 0);
		assert_int_equal(live(&world, 2, 10 * rates[i], 0.01).throttled, 0);
		nb_budget_free(world.budget);
	}
}

static void a_cold_start_is_never_throttled(void **state)
{
	struct world world = new_world();

	live(&world, 5, 0.5, 0);
	assert_int_equal(live(&world, 5, 1000, 1).throttled, 0);
	nb_budget_free(world.budget);
}

static void a_healthy_rise_is_never_throttled_despite_background_errors(void **state)
{
	static const double failing[] = { 0, 0.001, 0.01, 0.05 };

	for (size_t i = 0; i < NB_COUNT(failing); i++) {
		struct world world = new_world();

		for (int step = 0; step < 7; step++)
			assert_int_equal(live(&world, 4, 5 * pow(3, step), failing[i]).throttled,
					 0);
		nb_budget_free(world.budget);
	}
}

static void a_ramp_admits_some_at_once_and_all_in_the_end(void **state)
{
	assert_int_equal(nb_ramp_shed_ppm(10 * NB_SECOND, 0), 900000);
	assert_int_equal(nb_ramp_shed_ppm(10 * NB_SECOND, 5 * NB_SECOND), 450000);
	assert_int_equal(nb_ramp_shed_ppm(10 * NB_SECOND, 10 * NB_SECOND), 0);
	assert_int_equal(nb_ramp_shed_ppm(0, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_storm_is_held_to_the_budget_for_as_long_as_it_lasts),
		cmocka_unit_test(a_partial_outage_is_not_learnt_as_health),
		cmocka_unit_test(the_limit_follows_the_last_healthy_rate),
		cmocka_unit_test(a_pause_does_not_lower_the_healthy_rate),
		cmocka_unit_test(recovery_lifts_the_limit),
		cmocka_unit_test(a_cold_start_is_never_throttled),
		cmocka_unit_test(a_healthy_rise_is_never_throttled_despite_background_errors),
		cmocka_unit_test(a_ramp_admits_some_at_once_and_all_in_the_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

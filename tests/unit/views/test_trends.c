/* SPDX-License-Identifier: BSD-2-Clause */
/* The numbers and the layout behind `top`. */
#include "expect.h"

#include "cli/top_columns.h"

static void next_report(struct nb_trends *trends, uint64_t seconds)
{
	nb_trends_update(trends, &answers);
	set_up(NULL);
	report->health.now_ns += seconds * NB_SECOND;
}

static void test_rates_and_latency_are_of_the_latest_interval(void **state)
{
	struct nb_trends trends = {};

	report->circuits->latency[0] = 1000;
	next_report(&trends, 2);
	report->circuits->successes += 30;
	report->circuits->totals.outcomes[NB_FAIL_RESET] += 10;
	report->circuits->totals.rejected[NB_REJECT_OPEN] += 6;
	report->circuits->latency[0] = 1000;
	report->circuits->latency[4] = 5;
	next_report(&trends, 3);
	assert_float_equal(trends.items->call_rate, 20, 0.01);
	assert_float_equal(trends.items->reject_rate, 3, 0.01);
	assert_float_equal(trends.items->failing[0], 0.25, 0.001);
	assert_true(trends.items->failing[1] < 0);
	assert_int_equal(trends.items->p50_ns, 64 * NB_MS);
	nb_trends_clear(&trends);
}

static void test_a_reused_id_starts_a_new_trend(void **state)
{
	struct nb_trends trends = {};

	next_report(&trends, 1);
	report->circuits->to.port = 81;
	report->circuits->successes += 500;
	next_report(&trends, 2);
	assert_float_equal(trends.items->call_rate, 0, 0.01);
	nb_trends_clear(&trends);
}

static void test_columns_never_overflow_the_screen(void **state)
{
	for (int screen = 20; screen < 300; screen++) {
		int widths[NB_COLUMNS];
		int used = -1;

		nb_columns_fit(screen, widths);
		for (int i = 0; i < NB_COLUMNS; i++)
			used += widths[i] ? widths[i] + 1 : 0;
		assert_in_range(used, 18, screen);
		assert_true(screen < 30 || widths[NB_STATE_COLUMN]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_rates_and_latency_are_of_the_latest_interval),
		TEST(test_a_reused_id_starts_a_new_trend),
		TEST(test_columns_never_overflow_the_screen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Random histories, against a model that keeps every call and takes them one at a time. */
#include "rig.h"

#define HISTORIES 300
#define STEPS 300
#define BATCH_MAX 30

struct call {
	uint64_t at_ns;
	bool failed;
	bool slow;
};

struct model {
	struct rig rig;
	unsigned short seed[3];
	struct call calls[STEPS * BATCH_MAX];
	size_t count;
	struct nb_window_counts at_trip;
};

static uint32_t draw(struct model *model, uint32_t below)
{
	return nrand48(model->seed) % below;
}

static struct nb_window_counts recount(const struct model *model)
{
	const struct nb_breaker_config *config = &model->rig.config;
	uint64_t bucket_ns = config->window_ns / 10;
	struct nb_window_counts counts = { 0 };

	for (size_t i = model->count; i--;) {
		const struct call *call = &model->calls[i];

		if (bucket_ns ? model->rig.at.now_ns / bucket_ns - call->at_ns / bucket_ns >= 10 :
				counts.calls == config->window_calls)
			break;
		counts.calls++;
		counts.failed += call->failed;
		counts.slow += call->slow;
	}
	return counts;
}

static bool trips(struct model *model)
{
	const struct nb_breaker_config *config = &model->rig.config;
	struct nb_window_counts counts = recount(model);
	uint64_t calls = counts.calls;

	model->at_trip = counts;
	return calls >= config->min_calls &&
	       (counts.failed * 1000000ULL >= calls * config->failure_rate_ppm ||
		counts.slow * 1000000ULL >= calls * config->slow_rate_ppm);
}

static bool add(struct model *model, bool failed, bool slow)
{
	model->calls[model->count++] = (struct call){ model->rig.at.now_ns, failed, slow };
	return trips(model);
}

static enum nb_step pass_batch(struct model *model, bool *tripped)
{
	uint32_t count = 1 + draw(model, draw(model, 8) ? 2 : BATCH_MAX);

	for (uint32_t i = 0; i < count && !*tripped; i++)
		*tripped = add(model, false, false);
	return pass(&model->rig, count);
}

static enum nb_step fail_a_slow_call(struct model *model, bool *tripped)
{
	for (size_t i = model->count ? draw(model, model->count) : 0; i < model->count; i++) {
		struct call *call = &model->calls[i];

		if (!call->slow || call->failed)
			continue;
		call->failed = true;
		*tripped = trips(model);
		return feed(&model->rig, (struct nb_mishap){ NB_FAILED_LATE, NB_FAIL_GAVE_UP,
							     .lagged_ns = call->at_ns });
	}
	return NB_STAY;
}

static enum nb_step take_a_step(struct model *model, bool *tripped)
{
	struct rig *rig = &model->rig;

	rig->at.now_ns += 1 + draw(model, draw(model, 40) ? 100 : 15000) * NB_MS;
	switch (draw(model, 5)) {
	case 0:
		*tripped = add(model, true, false);
		return feed(rig, (struct nb_mishap){ NB_FAILED, NB_FAIL_HTTP, .status = 503 });
	case 1:
		*tripped = add(model, false, true);
		return feed(rig, (struct nb_mishap){ NB_LAGGED, .lagged_ns = rig->at.now_ns });
	case 2:
		return fail_a_slow_call(model, tripped);
	default:
		return pass_batch(model, tripped);
	}
}

static void check_trip(struct model *model)
{
	const struct nb_cause *cause = nb_breaker_cause(model->rig.breaker);

	assert_int_equal(cause->calls, model->at_trip.calls);
	assert_int_equal(cause->failed, model->at_trip.failed);
	assert_int_equal(cause->slow, model->at_trip.slow);
	assert_int_equal(cause->reasons[NB_FAIL_HTTP] + cause->reasons[NB_FAIL_GAVE_UP],
			 cause->failed);
	nb_breaker_reset(model->rig.breaker, &model->rig.at);
	model->count = 0;
}

static unsigned int run_history(unsigned short seed, bool by_count)
{
	static struct model model;
	struct nb_breaker_config config = default_config;
	unsigned int trip_count = 0;

	model = (struct model){ .seed = { 1, 2, seed } };
	config.consecutive_failures = 0;
	config.window_calls = by_count ? 1 + draw(&model, 120) : 0;
	config.window_ns = by_count ? 0 : (1 + draw(&model, 10)) * NB_SECOND;
	config.min_calls = 1 + draw(&model, config.window_calls ?: 40);
	config.failure_rate_ppm = (1 + draw(&model, 20)) * 50000;
	config.slow_rate_ppm = (1 + draw(&model, 20)) * 50000;
	rig_start(&model.rig, &config);
	for (int i = 0; i < STEPS; i++) {
		struct nb_window_counts got;
		struct nb_window_counts want;
		bool tripped = false;
		enum nb_step step = take_a_step(&model, &tripped);

		if (step != (tripped ? NB_MOVE : NB_STAY))
			fail_msg("seed %u, step %d: the model %s", seed, i,
				 tripped ? "trips" : "stays closed");
		if (tripped)
			check_trip(&model);
		trip_count += tripped;
		got = nb_breaker_window(model.rig.breaker, &model.rig.at);
		want = recount(&model);
		assert_memory_equal(&got, &want, sizeof(got));
	}
	nb_breaker_free(model.rig.breaker);
	return trip_count;
}

static void run_histories(bool by_count)
{
	unsigned int trip_count = 0;

	for (unsigned short seed = 0; seed < HISTORIES; seed++)
		trip_count += run_history(seed, by_count);
	assert_true(trip_count > HISTORIES);
}

static void time_windows_agree_with_the_model(void **state)
{
	run_histories(false);
}

static void count_windows_agree_with_the_model(void **state)
{
	run_histories(true);
}

static void the_largest_count_window_is_exact(void **state)
{
	struct nb_breaker_config config = { .window_calls = 10000, .min_calls = 1 };
	struct rig rig;

	rig_start(&rig, &config);
	for (int i = 0; i < 25000; i++)
		feed(&rig, (struct nb_mishap){ NB_FAILED, .reason = NB_FAIL_RESET });
	assert_int_equal(nb_breaker_window(rig.breaker, &rig.at).failed, 10000);
	pass(&rig, 9999);
	assert_int_equal(nb_breaker_window(rig.breaker, &rig.at).failed, 1);
	pass(&rig, UINT64_MAX);
	assert_int_equal(nb_breaker_window(rig.breaker, &rig.at).failed, 0);
	assert_int_equal(nb_breaker_window(rig.breaker, &rig.at).calls, 10000);
	nb_breaker_free(rig.breaker);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(time_windows_agree_with_the_model),
		cmocka_unit_test(count_windows_agree_with_the_model),
		cmocka_unit_test(the_largest_count_window_is_exact),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

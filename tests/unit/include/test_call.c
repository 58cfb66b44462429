/* SPDX-License-Identifier: BSD-2-Clause */
/* How a claimed call is counted, by the code that the kernel runs too. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "call.h"

#define WAITING (NB_CALL_BEGUN | NB_CALL_WAITING)

static struct nb_circuit circuit;
static struct nb_tally tally;
static struct nb_outcome outcome;

static int fresh(void **state)
{
	circuit = (struct nb_circuit){ .gate.generation = 7,
				       .answers = true,
				       .terms.slow_call_ms = 100 };
	tally = (struct nb_tally){ 0 };
	return 0;
}

static bool count(uint32_t call, enum nb_reason reason, uint64_t took_ns, uint16_t generation)
{
	const struct nb_ending ending = { .started_ns = NB_SECOND,
					  .now_ns = NB_SECOND + took_ns,
					  .call = call,
					  .generation = generation,
					  .reason = reason };

	return nb_call_count(&circuit, &tally, &ending, &outcome);
}

static void a_success_touches_only_its_tally(void **state)
{
	const struct nb_circuit before = circuit;

	assert_false(count(WAITING, NB_SUCCESS, 250 * NB_US, 7));
	assert_false(count(WAITING, NB_SUCCESS, 251 * NB_US, 7));
	assert_false(count(WAITING, NB_SUCCESS, 100 * NB_MS, 7));
	assert_memory_equal(&circuit, &before, sizeof(circuit));
	assert_int_equal(tally.successes, 3);
	assert_memory_equal(tally.latency, ((uint32_t[NB_LATENCY_BUCKETS]){ 1, 1, 0, 0, 0, 1 }),
			    sizeof(tally.latency));
}

static void a_late_answer_is_slow_whoever_notices_and_counts_once(void **state)
{
	assert_true(count(WAITING, NB_SUCCESS, 101 * NB_MS, 7));
	assert_int_equal(outcome.verdict, NB_LAGGED);
	assert_false(count(WAITING | NB_CALL_SLOW, NB_SUCCESS, 200 * NB_MS, 7));
	assert_true(count(WAITING | NB_CALL_SLOW, NB_FAIL_RESET, 200 * NB_MS, 7));
	assert_int_equal(outcome.verdict, NB_FAILED_LATE);
	assert_false(count(WAITING | NB_CALL_COUNTED, NB_FAIL_RESET, 200 * NB_MS, 7));
	assert_int_equal(circuit.totals.outcomes[NB_SLOW], 1);
	assert_int_equal(circuit.totals.outcomes[NB_FAIL_RESET], 1);
	assert_int_equal(tally.successes, 0);
}

static void results_of_another_generation_are_ignored(void **state)
{
	assert_false(count(WAITING, NB_FAIL_HTTP, 1, 6));
	assert_false(count(WAITING | NB_CALL_PROBE, NB_SUCCESS, 1, 6));
	assert_false(count(WAITING | NB_CALL_PASSING, NB_FAIL_HTTP, 1, 7));
	assert_int_equal(circuit.totals.outcomes[NB_IGNORE_STALE], 3);
	assert_int_equal(circuit.gate.permits, 0);
}

static void only_an_ignored_probe_returns_its_permit(void **state)
{
	assert_true(count(WAITING | NB_CALL_PROBE, NB_SUCCESS, 1, 7));
	assert_true(count(WAITING | NB_CALL_PROBE, NB_FAIL_HTTP, 1, 7));
	assert_false(count(WAITING | NB_CALL_PROBE | NB_CALL_SLOW, NB_IGNORE_CANCELLED, 1, 7));
	assert_int_equal(circuit.gate.permits, 0);
	assert_false(count(WAITING | NB_CALL_PROBE, NB_IGNORE_CANCELLED, 1, 7));
	assert_int_equal(circuit.gate.permits, 1);
}

static void a_forward_proxy_answers_only_for_its_own_reachability(void **state)
{
	assert_false(count(WAITING | NB_CALL_PROXIED, NB_FAIL_GAVE_UP, 1, 7));
	assert_false(count(WAITING | NB_CALL_PROXIED, NB_SLOW, 1, 7));
	assert_true(count(WAITING | NB_CALL_PROXIED, NB_FAIL_UNACKNOWLEDGED, 1, 7));
	assert_int_equal(circuit.totals.outcomes[NB_IGNORE_PROXIED], 2);
}

static void emptying_a_slot_gives_everything_back_once(void **state)
{
	struct nb_slot slot = { .cookie = 5,
				.call = WAITING | NB_CALL_PROBE | NB_HOLDS_ALL,
				.generation = 7 };

	circuit.use[NB_CONNECTIONS] = circuit.use[NB_CONNECTING] = circuit.use[NB_IN_FLIGHT] = 2;
	nb_slot_empty(&slot, &circuit, 6);
	assert_int_equal(slot.cookie, 5);
	nb_slot_empty(&slot, &circuit, 5);
	nb_slot_empty(&slot, &circuit, 5);
	assert_int_equal(slot.cookie, 0);
	assert_memory_equal(circuit.use, ((uint32_t[]){ 1, 1, 1 }), sizeof(circuit.use));
	assert_int_equal(circuit.gate.permits, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_success_touches_only_its_tally, fresh),
		cmocka_unit_test_setup(a_late_answer_is_slow_whoever_notices_and_counts_once,
				       fresh),
		cmocka_unit_test_setup(results_of_another_generation_are_ignored, fresh),
		cmocka_unit_test_setup(only_an_ignored_probe_returns_its_permit, fresh),
		cmocka_unit_test_setup(a_forward_proxy_answers_only_for_its_own_reachability,
				       fresh),
		cmocka_unit_test_setup(emptying_a_slot_gives_everything_back_once, fresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

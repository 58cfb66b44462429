/* SPDX-License-Identifier: BSD-2-Clause */
/* How long idle circuits are kept. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/engine.h"

#define DAY_NS (NB_SECOND * 24 * 3600)

static void a_nightly_destination_is_still_there_for_suggest(void **state)
{
	assert_true(nb_idle_limit_ns(NB_OBSERVE, true, false) > DAY_NS);
}

static void an_abandoned_open_circuit_does_not_head_status_for_days(void **state)
{
	assert_int_equal(nb_idle_limit_ns(NB_OBSERVE, false, false), DAY_NS / 24);
}

static void observing_holds_no_room_in_a_crowded_table(void **state)
{
	for (int is_closed = 0; is_closed <= 1; is_closed++)
		assert_int_equal(nb_idle_limit_ns(NB_OBSERVE, is_closed, true),
				 nb_idle_limit_ns(NB_ENFORCE, is_closed, true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_nightly_destination_is_still_there_for_suggest),
		cmocka_unit_test(an_abandoned_open_circuit_does_not_head_status_for_days),
		cmocka_unit_test(observing_holds_no_room_in_a_crowded_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

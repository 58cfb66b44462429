/* SPDX-License-Identifier: BSD-2-Clause */
/* Values as people read them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/base.h"
#include "base/text.h"

static void durations_are_rounded_to_what_matters(void **state)
{
	assert_string_equal(nb_duration_text(250 * NB_US).text, "250us");
	assert_string_equal(nb_duration_text(999900).text, "1ms");
	assert_string_equal(nb_duration_text(999600 * NB_US).text, "1s");
	assert_string_equal(nb_duration_text(1500 * NB_MS).text, "1.5s");
	assert_string_equal(nb_duration_text(59600 * NB_MS).text, "1m");
	assert_string_equal(nb_duration_text(200 * NB_SECOND).text, "3m20s");
	assert_string_equal(nb_duration_text(5400 * NB_SECOND).text, "1h30m");
}

static void counts_are_grouped(void **state)
{
	assert_string_equal(nb_count_text(999).text, "999");
	assert_string_equal(nb_count_text(1000004).text, "1,000,004");
	assert_string_equal(nb_count_text(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void a_cause_gives_its_evidence(void **state)
{
	const struct nb_cause cause = {
		.trigger = NB_BY_FAILURE_RATE,
		.span_ns = 10 * NB_SECOND,
		.calls = 50,
		.failed = 41,
		.limit = NB_WHOLE / 2,
		.reasons = { [NB_FAIL_UNANSWERED] = 3, [NB_FAIL_HTTP] = 38 },
		.status = 503
	};

	assert_string_equal(
		nb_cause_text(&cause).text,
		"41 of 50 calls failed in 10s (3 connect unanswered, 38 HTTP 503); limit 50%");
}

static void text_cannot_drive_a_terminal(void **state)
{
	NB_AUTO_FREE char *safe = nb_printable("caf\xc3\xa9\x1b[2J\n\xc2\x9b\xff\xc0\xaf\xe2");

	assert_string_equal(safe, "caf\xc3\xa9\\x1b[2J\\x0a\\xc2\\x9b\\xff\\xc0\\xaf\\xe2");
}

/* Pinned state holds these, so a new version must compute the same. */
static void the_hash_is_fnv1a_with_the_final_nul(void **state)
{
	assert_int_equal(nb_hash(0, ""), 0xaf63bd4c8601b7dfULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(durations_are_rounded_to_what_matters),
		cmocka_unit_test(counts_are_grouped),
		cmocka_unit_test(a_cause_gives_its_evidence),
		cmocka_unit_test(text_cannot_drive_a_terminal),
		cmocka_unit_test(the_hash_is_fnv1a_with_the_final_nul),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

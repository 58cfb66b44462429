/* SPDX-License-Identifier: BSD-2-Clause */
/* cmocka, a fresh sample report for each test, and assertions on text. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include <cmocka.h>

#include "sample.h"

#define HOSTILE "a\"b\\c'\n\x1b[2J\xc2\x9b\xff"

static struct nb_answers answers;
static struct nb_report *report;
static char *shown;

#define SHOW(statement) (free(shown), shown = CAPTURE(statement))

static inline int set_up(void **state)
{
	setenv("TZ", "UTC", 1);
	tzset();
	answers = answers_of(sample_report());
	report = &answers.items->reply.report;
	return 0;
}

static inline int tear_down(void **state)
{
	nb_answers_clear(&answers);
	free(shown);
	shown = NULL;
	return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static inline void assert_shown(const char *part)
{
	if (!strstr(shown, part))
		fail_msg("no '%s' in:\n%.900s", part, shown);
}

static inline void assert_not_shown(const char *part)
{
	if (strstr(shown, part))
		fail_msg("'%s' in:\n%.900s", part, shown);
}

static inline size_t times_shown(const char *part)
{
	size_t count = 0;

	for (const char *at = shown; (at = strstr(at, part)); at++)
		count++;
	return count;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The history's records, and its files under rotation, torn lines and concurrent writers. */
#include <sys/stat.h>
#include <sys/wait.h>

#include "../scratch_dir.h"
#include "daemon/history.h"
#include "daemon/journal.h"
#include "daemon/store.h"

#define AUTO_READER __attribute__((cleanup(nb_journal_reader_clear)))
#define LINE_BYTES 4096
#define LINES_PER_FILE (NB_JOURNAL_FILE_BYTES / LINE_BYTES)
#define WRITERS 4

static char *stored_v1;

static const char *next_line(struct nb_journal_reader *reader)
{
	struct nb_error error;
	int got = nb_journal_read(reader, &error);

	assert_true(got >= 0);
	return got ? reader->line : "";
}

static void expect_sentence(struct nb_journal_reader *reader, const char *sentence)
{
	json_auto_t *record = json_loads(next_line(reader), 0, NULL);
	NB_AUTO_FREE char *text = nb_history_describe(record);

	assert_string_equal(text, sentence);
}

static int append_numbers(long first, long end, long step)
{
	int err = 0;

	for (long number = first; !err && number < end; number += step) {
		NB_AUTO_FREE char *line = nb_format("%*ld", LINE_BYTES - 1, number);

		err = nb_journal_append(line);
	}
	return err;
}

static void expect_numbers(struct nb_journal_reader *reader, long first, long end)
{
	for (long number = first; number < end; number++)
		assert_int_equal(strtol(next_line(reader), NULL, 10), number);
	assert_string_equal(next_line(reader), "");
}

static void version_1_is_still_read(void **state)
{
	AUTO_READER struct nb_journal_reader reader = {};

	nb_store_dir = stored_v1;
	expect_sentence(&reader, "checkout/payments 10.0.4.7:8080: closed -> open for 5s: "
				 "41 of 50 calls failed in 10s (41 HTTP 503); limit 50%");
	expect_sentence(&reader, "force checkout/payments by root: closed for 1h");
}

static void a_record_reads_as_its_log_line_whatever_the_names(void **state)
{
	const struct nb_transition transition = {
		.workload = "shop",
		.instance = "web\n\xff",
		.rule = "\"any\"",
		.destination = { "[::1]:80" },
		.from = NB_OPEN,
		.to = NB_HALF_OPEN,
		.mode = NB_OBSERVE,
		.cause.trigger = NB_BY_TIMER,
	};
	NB_AUTO_FREE char *logged = nb_transition_text(&transition);
	AUTO_READER struct nb_journal_reader reader = {};

	nb_store_dir = "state";
	nb_history_transition(&transition);
	nb_history_action("off", NULL, "root", NULL);
	assert_string_equal(logged, "shop/\"any\" (web\\x0a\\xff) [::1]:80: open -> half-open "
				    "(observe mode, nothing is rejected): open time over");
	expect_sentence(&reader, logged);
	expect_sentence(&reader, "off by root");
}

static void a_torn_line_is_held_back_and_spoils_no_other(void **state)
{
	AUTO_READER struct nb_journal_reader reader = {};

	nb_store_dir = ".";
	append_to("history.jsonl", "whole\nto");
	assert_string_equal(next_line(&reader), "whole");
	assert_string_equal(next_line(&reader), "");
	assert_int_equal(nb_journal_append("next"), 0);
	assert_string_equal(next_line(&reader), "to");
	assert_string_equal(next_line(&reader), "next");
}

static void only_the_latest_two_files_are_kept(void **state)
{
	AUTO_READER struct nb_journal_reader reader = {};

	nb_store_dir = ".";
	assert_int_equal(append_numbers(0, 3 * LINES_PER_FILE + 5, 1), 0);
	expect_numbers(&reader, 2 * LINES_PER_FILE, 3 * LINES_PER_FILE + 5);
}

static void a_follower_misses_nothing_across_two_rotations(void **state)
{
	AUTO_READER struct nb_journal_reader reader = {};

	nb_store_dir = "state";
	expect_numbers(&reader, 0, 0);
	assert_int_equal(append_numbers(1, 5, 1), 0);
	expect_numbers(&reader, 1, 5);
	assert_int_equal(append_numbers(5, 2 * LINES_PER_FILE + 5, 1), 0);
	expect_numbers(&reader, 5, 2 * LINES_PER_FILE + 5);
}

static void concurrent_writers_lose_nothing_at_a_rotation(void **state)
{
	const long total = LINES_PER_FILE * 3 / 2;
	AUTO_READER struct nb_journal_reader reader = {};
	NB_AUTO_FREE bool *seen = nb_alloc(total, sizeof(*seen));
	struct nb_error error;
	long count = 0;
	int status;

	nb_store_dir = "state";
	for (int writer = 0; writer < WRITERS; writer++)
		if (!fork())
			_exit(append_numbers(writer, total, WRITERS) != 0);
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
	while (nb_journal_read(&reader, &error) > 0) {
		long number = strtol(reader.line, NULL, 10);

		if (!*reader.line)
			continue;
		assert_int_equal(strlen(reader.line), LINE_BYTES - 1);
		assert_false(seen[number]);
		seen[number] = true;
		count++;
	}
	assert_int_equal(count, total);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH_DIR(version_1_is_still_read),
		IN_SCRATCH_DIR(a_record_reads_as_its_log_line_whatever_the_names),
		IN_SCRATCH_DIR(a_torn_line_is_held_back_and_spoils_no_other),
		IN_SCRATCH_DIR(only_the_latest_two_files_are_kept),
		IN_SCRATCH_DIR(a_follower_misses_nothing_across_two_rotations),
		IN_SCRATCH_DIR(concurrent_writers_lose_nothing_at_a_rotation),
	};

	stored_v1 = realpath("tests/stored/v1", NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

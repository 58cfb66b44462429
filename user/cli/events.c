/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker events: prints the history, which needs nothing to be running. */
#include <math.h>
#include <poll.h>
#include <time.h>

#include "cli/command.h"
#include "daemon/history.h"
#include "daemon/journal.h"

#define POLL_MS 100

static void print_time(double seconds)
{
	uint64_t ms = seconds > 0 && seconds < 1e11 ? (uint64_t)llround(seconds * 1e6) / 1000 : 0;
	time_t whole = (time_t)(ms / 1000);
	char text[32] = "";
	struct tm local;

	if (localtime_r(&whole, &local))
		strftime(text, sizeof(text), "%F %T", &local);
	printf("%s.%03d  ", text, (int)(ms % 1000));
}

/* False if the line is no record. */
static bool print_record(const char *line, bool as_json)
{
	json_auto_t *record = json_loads(line, 0, NULL);
	NB_AUTO_FREE char *text = NULL;

	if (!json_is_string(json_object_get(record, "event"))) {
		/* A writer that sees another's line half written starts with a spare newline. */
		if (*line)
			nb_log("skipped a damaged line of the history");
		return false;
	}
	text = as_json ? nb_history_encode(record) : nb_history_describe(record);
	if (!as_json)
		print_time(json_number_value(json_object_get(record, "time")));
	puts(text);
	return true;
}

/* False once nobody reads the output, as after `events --follow | grep -m1 open`. */
static bool wait_for_more(void)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	return !fflush(stdout) && poll(&output, 1, POLL_MS) <= 0;
}

static int events(int argc, char **argv)
{
	static const struct option options[] = { { "follow", no_argument, NULL, 'f' },
						 { "json", no_argument, NULL, 'j' },
						 {} };
	struct nb_journal_reader reader = {};
	bool follow = false, as_json = false, any = false;
	struct nb_error error;
	int got;

	for (int option; (option = nb_next_option(argc, argv, "f", options)) != -1;)
		*(option == 'f' ? &follow : &as_json) = true;
	if (optind < argc)
		return nb_usage_error("unexpected argument '%s'", argv[optind]);
	do {
		while ((got = nb_journal_read(&reader, &error)) > 0)
			any |= print_record(reader.line, as_json);
	} while (!got && follow && wait_for_more());
	nb_journal_reader_clear(&reader);
	if (got < 0)
		return nb_command_failed(&error);
	if (!any && !as_json && !follow)
		nb_log("no events yet");
	return 0;
}

NB_COMMAND(events, .order = 22, .arguments = "[--follow] [--json]",
	   .summary = "Print the history of transitions and operators' actions",
	   .help = "  -f, --follow  go on printing events as they happen\n"
		   "      --json    one JSON object on each line\n\n"
		   "The history is kept in " NB_STATE_DIR ", and outlasts restarts.\n",
	   .run = events);

/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker force and netbreaker reset: set and lift overrides. */
#include "cli/client.h"
#include "cli/command.h"
#include "cli/explain.h"

#define DEFAULT_DURATION "1h"

#define TARGET_HELP \
	"TARGET is a WORKLOAD, a WORKLOAD/RULE or an ADDRESS:PORT, as `status` shows them.\n"
#define EXIT_HELP "Exit status: 0 done; 1 failed, or nothing fits TARGET; 3 nothing is running.\n"

/* Sends it to the daemon and every `run`. It is enough that the target fits in one of them. */
static int ask(struct nb_request *request)
{
	NB_AUTO_ANSWERS struct nb_answers answers = {};
	size_t done = 0, failed = 0;
	struct nb_error error;

	NB_COPY(request->override.who, nb_operator_name());
	if (nb_client_ask(request, &answers, &error))
		return nb_command_failed(&error);
	if (!answers.count) {
		nb_log("%s", *answers.death.text ? answers.death.text : "nothing is running");
		return NB_EXIT_NOT_RUNNING;
	}
	for (size_t i = 0; i < answers.count; i++) {
		const struct nb_answer *answer = &answers.items[i];

		if (!answer->reply.code) {
			done++;
		} else if (!answer->answered || answer->reply.code != -ENOENT) {
			nb_command_failed(&answer->reply.error);
			failed++;
		}
	}
	if (done && failed)
		nb_log("it took effect in only %zu of %zu processes", done, done + failed);
	if (!done && !failed)
		nb_log("no workload, rule or covered ADDRESS:PORT is called '%s'; `netbreaker status` lists them",
		       nb_target_text(&request->override.target).text);
	return done && !failed ? 0 : NB_EXIT_FAILURE;
}

/* open TARGET, closed TARGET or shed SHARE TARGET. */
static int parse_words(int count, char **words, struct nb_override *override,
		       struct nb_error *error)
{
	override->force = count ? nb_force_parse(words[0]) : NB_UNFORCED;
	if (!override->force)
		return nb_fail(error, -EINVAL, "say what to force: open, closed or shed");
	if (override->force != NB_FORCE_SHED)
		return count == 2 ? nb_target_parse(words[1], &override->target, error) :
				    nb_fail(error, -EINVAL, "name one target");
	if (count != 3)
		return nb_fail(error, -EINVAL, "shed takes a share, such as 30%%, and one target");
	if (nb_share_parse(words[1], &override->shed_ppm, error))
		return -EINVAL;
	if (!override->shed_ppm)
		return nb_fail(error, -EINVAL, "0%% would shed nothing; `reset` ends an override");
	return nb_target_parse(words[2], &override->target, error);
}

static void confirm(const struct nb_override *override)
{
	NB_AUTO_FREE char *target = nb_printable(nb_target_text(&override->target).text);
	struct nb_short_text duration =
		nb_duration_text(override->until_wall_ns - override->since_wall_ns);

	if (override->force == NB_FORCE_SHED)
		printf("Shedding %s of the calls of %s", nb_share_text(override->shed_ppm).text,
		       target);
	else
		printf("Forced %s %s", target, nb_force_names[override->force]);
	printf(" for %s. `netbreaker reset` ends it sooner.\n", duration.text);
}

/* An address is judged by its circuits, and so only once it has been called. */
static const struct nb_rule_row *find_unenforced(const struct nb_report *report,
						 const struct nb_target *target)
{
	for (size_t i = 0; i < report->rule_count; i++) {
		const struct nb_rule_row *rule = &report->rules[i];

		if (rule->mode != NB_ENFORCE &&
		    nb_target_covers(target, rule->workload, rule->name, NULL))
			return rule;
	}
	for (size_t i = 0; i < report->circuit_count; i++) {
		const struct nb_rule_row *rule = &report->rules[report->circuits[i].rule];

		if (rule->mode != NB_ENFORCE &&
		    nb_target_covers(target, "", "", &report->circuits[i].to))
			return rule;
	}
	return NULL;
}

/* Nobody should walk away believing that calls are rejected when they are not. */
static void warn_if_unenforced(const struct nb_answers *answers, const struct nb_target *target)
{
	bool off = false;

	for (size_t i = 0; i < answers->count; i++) {
		const struct nb_report *report = &answers->items[i].reply.report;
		const struct nb_rule_row *rule = find_unenforced(report, target);

		off |= report->health.off;
		if (rule)
			nb_log("%s/%s has `mode: %s`, so its calls are not rejected",
			       rule->workload, rule->name, nb_mode_words[rule->mode]);
	}
	if (off)
		nb_log("switched off: nothing is rejected until `netbreaker on`");
}

/* The narrower target wins. */
static int narrowness(const struct nb_target *target)
{
	return *target->workload ? !!*target->rule : 2;
}

static bool lies_within(const struct nb_report *report, const struct nb_target *narrow,
			const struct nb_target *wide)
{
	union nb_addr addr = narrow->endpoint.addr;
	const struct nb_question call = {
		.port = narrow->endpoint.port, .addrs = &addr, .addr_count = 1, .prefix_len = 128
	};

	if (narrowness(narrow) <= narrowness(wide))
		return false;
	return *narrow->workload ? nb_target_covers(wide, narrow->workload, narrow->rule, NULL) :
				   nb_question_meets(&call, report, wide);
}

/* A narrower override beats a `force`, and a wider one outlasts a `reset`. */
static void warn_of_overrides(const struct nb_report *report, const struct nb_request *request)
{
	const struct nb_target *target = &request->override.target;

	for (size_t i = 0; i < report->override_count; i++) {
		const struct nb_override *other = &report->overrides[i];

		if (lies_within(report, &other->target, target) ||
		    (request->verb == NB_ASK_RESET && lies_within(report, target, &other->target)))
			nb_log("still in force: %s; `%s` ends that",
			       nb_override_phrase(&report->health, other).text,
			       nb_explain_reset(other).text);
	}
}

/* Says where the effect falls short of what was asked. */
static void warn_of_exceptions(const struct nb_request *request)
{
	NB_AUTO_ANSWERS struct nb_answers answers = {};

	fflush(stdout);
	nb_client_gather(&answers);
	for (size_t i = 0; i < answers.count; i++)
		warn_of_overrides(&answers.items[i].reply.report, request);
	if (request->verb == NB_ASK_FORCE && request->override.force != NB_FORCE_CLOSED)
		warn_if_unenforced(&answers, &request->override.target);
}

static int force(int argc, char **argv)
{
	static const struct option options[] = { { "for", required_argument, NULL, 'f' },
						 { "reason", required_argument, NULL, 'r' },
						 {} };
	struct nb_request request = { .verb = NB_ASK_FORCE };
	struct nb_override *override = &request.override;
	const char *duration = DEFAULT_DURATION, *reason = "";
	struct nb_error error;
	uint64_t duration_ns;
	int status;

	for (int option; (option = nb_next_option(argc, argv, "", options)) != -1;)
		*(option == 'f' ? &duration : &reason) = optarg;
	if (parse_words(argc - optind, argv + optind, override, &error))
		return nb_usage_error("%s", error.text);
	if (nb_duration_parse(duration, &duration_ns, &error))
		return nb_usage_error("--for: %s", error.text);
	if (strlen(reason) >= sizeof(override->reason))
		return nb_usage_error("--reason is longer than %zu bytes",
				      sizeof(override->reason) - 1);
	NB_COPY(override->reason, reason);
	override->since_wall_ns = nb_wall_ns();
	override->until_wall_ns = override->since_wall_ns + duration_ns;
	status = ask(&request);
	if (status)
		return status;
	confirm(override);
	warn_of_exceptions(&request);
	return 0;
}

NB_COMMAND(
	force, .order = 30, .arguments = "open|closed|shed N% TARGET [--for 1h] [--reason TEXT]",
	.summary = "Override the breaker for a while",
	.help = "  open            reject every call\n"
		"  closed          let calls through, however many fail\n"
		"  shed N%         reject that share of the calls, for a drill\n"
		"  --for DURATION  how long it lasts: " DEFAULT_DURATION
		" unless given, at most 365d\n"
		"  --reason TEXT   shown with your name by `status`, `explain` and `events`\n\n" TARGET_HELP
		"An address wins over a rule, and a rule over a workload. The daemon's overrides\n"
		"outlast reloads and restarts. Only rules with `mode: enforce` reject.\n\n" EXIT_HELP,
	.run = force);

static int reset(int argc, char **argv)
{
	struct nb_request request = { .verb = NB_ASK_RESET };
	NB_AUTO_FREE char *target = NULL;
	struct nb_error error;
	int status;

	nb_next_option(argc, argv, "", (const struct option[]){ {} });
	if (argc - optind != 1)
		return nb_usage_error("name one target");
	if (nb_target_parse(argv[optind], &request.override.target, &error))
		return nb_usage_error("%s", error.text);
	status = ask(&request);
	if (status)
		return status;
	target = nb_printable(nb_target_text(&request.override.target).text);
	printf("Reset %s.\n", target);
	warn_of_exceptions(&request);
	return 0;
}

NB_COMMAND(
	reset, .order = 31, .arguments = "TARGET",
	.summary = "Lift a target's overrides, and close its circuits with an empty window",
	.help = TARGET_HELP
	"Resetting a workload lifts its rules' overrides too. Those on a wider target stay.\n\n" EXIT_HELP,
	.run = reset);

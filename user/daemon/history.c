/* SPDX-License-Identifier: BSD-2-Clause */
/* The history's records. Each is a JSON object that carries the version of its format. */
#include "daemon/history.h"

#include "daemon/journal.h"
#include "daemon/store.h"

#define FORMAT_VERSION 1
#define DIGITS_TO_MICROSECONDS 16

static json_t *new_record(const char *event, uint64_t wall_ns)
{
	uint64_t wall_us = wall_ns / NB_US;

	return json_pack("{si sf ss}", "version", FORMAT_VERSION, "time", (double)wall_us / 1e6,
			 "event", event);
}

static void set_text(json_t *record, const char *key, const char *text)
{
	json_object_set_new(record, key, nb_store_text(text));
}

static void set_count(json_t *record, const char *key, uint64_t count)
{
	json_object_set_new(record, key, json_integer((json_int_t)count));
}

static json_t *transition_record(const struct nb_transition *transition)
{
	json_t *record = new_record("transition", transition->wall_ns);
	const struct nb_cause *cause = &transition->cause;
	json_t *reasons = json_object();

	set_text(record, "workload", transition->workload);
	set_text(record, "instance", transition->instance);
	set_text(record, "rule", transition->rule);
	set_text(record, "destination", transition->destination.text);
	set_text(record, "from", nb_states[transition->from].name);
	set_text(record, "to", nb_states[transition->to].name);
	set_text(record, "mode", transition->mode == NB_ENFORCE ? "enforce" : "observe");
	if (transition->to == NB_OPEN)
		set_count(record, "open_for_ms", transition->open_for_ns / NB_MS);
	set_text(record, "trigger", nb_triggers[cause->trigger].name);
	set_text(record, "cause", nb_cause_text(cause).text);
	set_count(record, "calls", cause->calls);
	set_count(record, "failed", cause->failed);
	set_count(record, "slow", cause->slow);
	for (int reason = 0; reason < NB_FAILURES; reason++)
		if (cause->reasons[reason])
			set_count(reasons, nb_reasons[reason].name, cause->reasons[reason]);
	json_object_set_new(record, "failures_by_reason", reasons);
	return record;
}

/* Writes a member's text, if it has any, between `before` and `after`. */
static void put(FILE *out, const json_t *record, const char *before, const char *key,
		const char *after)
{
	if (*nb_store_get(record, key))
		fprintf(out, "%s%s%s", before, nb_store_get(record, key), after);
}

static void describe_transition(FILE *out, const json_t *record)
{
	uint64_t open_for_ms = json_integer_value(json_object_get(record, "open_for_ms"));

	put(out, record, "", "workload", "");
	put(out, record, "/", "rule", "");
	put(out, record, " (", "instance", ")");
	put(out, record, " ", "destination", "");
	put(out, record, ": ", "from", " -> ");
	put(out, record, "", "to", "");
	if (open_for_ms)
		fprintf(out, " for %s", nb_duration_text(open_for_ms * NB_MS).text);
	if (!strcmp(nb_store_get(record, "mode"), "observe"))
		fputs(" (observe mode, nothing is rejected)", out);
	put(out, record, ": ", "cause", "");
}

static void describe_action(FILE *out, const json_t *record)
{
	put(out, record, "", "event", "");
	put(out, record, " ", "target", "");
	put(out, record, " by ", "who", "");
	put(out, record, ": ", "detail", "");
}

char *nb_history_describe(const json_t *record)
{
	NB_AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		abort();
	if (strcmp(nb_store_get(record, "event"), "transition") != 0)
		describe_action(out, record);
	else
		describe_transition(out, record);
	if (fclose(out))
		abort();
	return nb_printable(text);
}

char *nb_transition_text(const struct nb_transition *transition)
{
	json_auto_t *record = transition_record(transition);

	return nb_history_describe(record);
}

char *nb_history_encode(const json_t *record)
{
	return json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII |
					  JSON_REAL_PRECISION(DIGITS_TO_MICROSECONDS));
}

static void append(const json_t *record)
{
	static _Thread_local bool failing;
	NB_AUTO_FREE char *line = nb_history_encode(record);
	int err = line ? nb_journal_append(line) : -ENOMEM;

	if (err && !failing)
		nb_log("cannot write the history in %s: %s; `events` will have a gap", nb_store_dir,
		       strerror(-err));
	failing = err != 0;
}

void nb_history_transition(const struct nb_transition *transition)
{
	json_auto_t *record = transition_record(transition);

	append(record);
}

void nb_history_action(const char *action, const char *target, const char *who, const char *detail)
{
	json_auto_t *record = new_record(action, nb_wall_ns());

	set_text(record, "target", target);
	set_text(record, "who", who);
	set_text(record, "detail", detail);
	append(record);
}

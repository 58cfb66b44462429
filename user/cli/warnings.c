/* SPDX-License-Identifier: BSD-2-Clause */
/* What a process does not protect or cannot see, in sentences. The gravest come first. */
#include <stdarg.h>

#include "cli/phrases.h"

struct audience {
	const struct nb_answer *answer;
	void (*hear)(void *context, const char *text);
	void *context;
};

NB_PRINTF(2, 3) static void warn(const struct audience *to, const char *format, ...)
{
	NB_AUTO_FREE char *sentence = NULL;
	struct nb_phrase rest;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(rest.text, sizeof(rest.text), format, arguments);
	va_end(arguments);
	sentence = nb_format("%s: %s", to->answer->name, rest.text);
	to->hear(to->context, sentence);
}

static void warn_of_health(const struct audience *to, const struct nb_health *health)
{
	if (health->off)
		warn(to, "switched off: nothing is rejected until `netbreaker on`");
	else if (!nb_health_holds_lease(health))
		warn(to, "not deciding: its lease has lapsed, so every call is let through");
	if (!health->can_abort)
		warn(to, "this kernel cannot abort sockets: pooled connections pass an open "
			 "circuit, and timeouts free no caller");
	if (*health->reload_error)
		warn(to, "the latest reload failed, so an older policy applies: %s",
		     health->reload_error);
	for (int fault = 0; fault < NB_FAULTS; fault++)
		if (health->faults[fault])
			warn(to, "%s %s", nb_count_text(health->faults[fault]).text,
			     nb_faults[fault].phrase);
	if (health->links_mended)
		warn(to, "%s detached from outside and attached again",
		     nb_counted(health->links_mended, "link").text);
}

static void warn_of_workload(const struct audience *to, const struct nb_workload_row *row)
{
	if (!row->attached)
		warn(to, "workload %s is not protected: %s", nb_workload_phrase(row).text,
		     *row->problem ? row->problem : "it matches nothing");
	if (*row->note)
		warn(to, "workload %s: %s", nb_workload_phrase(row).text, row->note);
}

static void warn_of_name(const struct audience *to, const struct nb_name_row *row,
			 const struct nb_rule_row *rule)
{
	if (!row->addresses)
		warn(to, "%s does not resolve, so rule %s/%s does not cover it: %s", row->host,
		     rule->workload, rule->name, *row->problem ? row->problem : "no answer yet");
	else if (*row->problem)
		warn(to, "%s does not resolve now, so rule %s/%s keeps its last addresses: %s",
		     row->host, rule->workload, rule->name, row->problem);
}

void nb_warnings_each(const struct nb_answer *answer, void (*hear)(void *context, const char *text),
		      void *context)
{
	const struct nb_report *report = &answer->reply.report;
	const struct audience to = { answer, hear, context };

	if (answer->reply.code) {
		hear(context, answer->reply.error.text);
		return;
	}
	warn_of_health(&to, &report->health);
	for (size_t i = 0; i < report->override_count; i++)
		warn(&to, "%s", nb_override_phrase(&report->health, &report->overrides[i]).text);
	for (size_t i = 0; i < report->workload_count; i++)
		warn_of_workload(&to, &report->workloads[i]);
	for (size_t i = 0; i < report->name_count; i++)
		warn_of_name(&to, &report->names[i], &report->rules[report->names[i].rule]);
	for (size_t i = 0; i < report->rule_count; i++)
		if (!report->rules[i].circuits && report->rules[i].mode != NB_MODE_OFF)
			warn(&to, "rule %s/%s has matched no call lately",
			     report->rules[i].workload, report->rules[i].name);
}

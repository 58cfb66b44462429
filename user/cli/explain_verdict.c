/* SPDX-License-Identifier: BSD-2-Clause */
/* The whole answer, which says plainly when nothing rejects the destination. */
#include "cli/explain.h"

#define MOST_PARAGRAPHS 10

static struct nb_phrase silent_phrase(const struct nb_answers *answers)
{
	struct nb_phrase out = { "" };

	for (size_t i = 0; i < answers->count; i++)
		if (answers->items[i].reply.code)
			nb_phrase_add(&out, ", ", "%s", answers->items[i].name);
	return out;
}

static void print_verdict(const struct nb_question *question, const struct nb_answers *answers,
			  const struct nb_views *views, FILE *out)
{
	struct nb_phrase silent = silent_phrase(answers);
	uint64_t rejected = 0;

	for (size_t i = 0; i < views->count; i++)
		rejected += views->items[i].rejected;
	if (*silent.text)
		nb_print_line(out, "Cannot tell whether %s is rejected: no answer from %s",
			      question->text, silent.text);
	else if (rejected)
		nb_print_line(out, "%s is not rejected by netbreaker now, but %s %s earlier",
			      question->text, nb_counted(rejected, "call").text,
			      rejected == 1 ? "was" : "were");
	else
		nb_print_line(out, "%s is not rejected by netbreaker", question->text);
}

/* An override needs no circuit: it will meet the first call. */
static void print_overrides(const struct nb_question *question, const struct nb_report *report,
			    FILE *out)
{
	for (size_t i = 0; i < report->override_count; i++) {
		const struct nb_override *override = &report->overrides[i];
		struct nb_phrase text = nb_override_phrase(&report->health, override);

		if (override->force == NB_FORCE_CLOSED ||
		    (!question->unresolved &&
		     !nb_question_meets(question, report, &override->target)))
			continue;
		nb_phrase_add(&text, "; ", "a call that it covers may be rejected");
		nb_explain_line(out, "but", text.text);
		nb_explain_line(out, "undo", nb_explain_reset(override).text);
	}
}

static void print_unresolved(const struct nb_question *question, const struct nb_report *report,
			     FILE *out)
{
	for (size_t i = 0; question->host && i < report->name_count; i++) {
		const struct nb_name_row *name = &report->names[i];
		struct nb_phrase text = { "" };

		if (name->addresses || strcmp(name->host, question->host) != 0)
			continue;
		nb_phrase_add(&text, "", "it does not resolve for %s: %s",
			      report->rules[name->rule].workload,
			      *name->problem ? name->problem : "no answer yet");
		nb_explain_line(out, "note", text.text);
	}
}

static void print_absence(const struct nb_question *question, const struct nb_answers *answers,
			  FILE *out)
{
	struct nb_phrase why = { "" };

	if (!answers->count)
		NB_COPY(why.text, "no daemon and no `netbreaker run` is running");
	else if (question->unresolved)
		nb_phrase_add(&why, "",
			      "no rule names it, and it does not resolve here (%s); "
			      "ask again with the address that the workload uses",
			      question->unresolved);
	else
		NB_COPY(why.text,
			"it has no circuit: no rule covers it, or no protected workload has called it lately");
	nb_explain_line(out, "why", why.text);
	for (size_t i = 0; i < answers->count; i++) {
		print_unresolved(question, &answers->items[i].reply.report, out);
		print_overrides(question, &answers->items[i].reply.report, out);
	}
	nb_explain_line(out, "earlier",
			"`netbreaker events` lists the circuits that opened before");
}

void nb_explain_print(const struct nb_question *question, const struct nb_answers *answers,
		      FILE *out)
{
	bool exact = !question->host && question->port && question->prefix_len == 128;
	NB_AUTO_VIEWS struct nb_views views = {};
	size_t shown = 0;

	nb_question_find(question, answers, &views);
	if (question->unresolved && views.count)
		nb_print_line(
			out,
			"Cannot tell whether %s is rejected: no rule names it, and it does not resolve here (%s). These circuits reject calls:",
			question->text, question->unresolved);
	for (int rejecting = 1; rejecting >= 0; rejecting--) {
		if (!rejecting && !shown)
			print_verdict(question, answers, &views, out);
		for (size_t i = 0; i < views.count && shown < MOST_PARAGRAPHS; i++) {
			if (nb_explain_is_rejecting(&views.items[i]) != rejecting)
				continue;
			if (shown++ || !rejecting || question->unresolved)
				fputc('\n', out);
			nb_explain_circuit(&views.items[i], exact, out);
		}
	}
	if (!views.count && !*silent_phrase(answers).text)
		print_absence(question, answers, out);
	if (views.count > shown)
		nb_print_line(out, "... and %s; `netbreaker status --all` lists them",
			      nb_counted(views.count - shown, "more circuit").text);
}

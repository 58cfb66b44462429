/* SPDX-License-Identifier: BSD-2-Clause */
/* `status` for people. */
#include "cli/phrases.h"
#include "cli/status.h"
#include "cli/table.h"

#define FEW_WORKLOADS 10
#define FEW_CIRCUITS 20
#define FEW_WARNINGS 15

/* A list that shows its first `room` items and counts the rest. */
struct listing {
	FILE *out;
	size_t room;
	size_t seen;
};

static bool has_room(struct listing *listing)
{
	return listing->seen++ < listing->room;
}

static void print_rest(const struct listing *listing, const char *noun, const char *detail)
{
	if (listing->seen > listing->room)
		fprintf(listing->out, "... and %s%s; --all shows them\n",
			nb_counted(listing->seen - listing->room, noun).text, detail);
}

static void print_process(const struct nb_answer *answer, FILE *out)
{
	const struct nb_report *report = &answer->reply.report;
	const struct nb_health *health = &report->health;
	struct nb_phrase line = { "" };
	size_t states[NB_STATES] = {};

	for (size_t i = 0; i < report->circuit_count; i++)
		states[report->circuits[i].state]++;
	nb_phrase_add(&line, "", "%s", nb_counted(report->circuit_count, "circuit").text);
	for (int state = NB_OPEN; state < NB_STATES; state++)
		if (states[state])
			nb_phrase_add(&line, ", ", "%s %s", nb_count_text(states[state]).text,
				      nb_states[state].name);
	nb_phrase_add(&line, "; ", "pid %d, up %s", health->pid,
		      nb_duration_text(health->now_ns - health->started_ns).text);
	if (*health->policy)
		nb_phrase_add(&line, ", ", "%s", health->policy);
	nb_print_line(out, "%s%s: %s", answer->name, health->off ? " (OFF)" : "",
		      answer->reply.code ? "no answer" : line.text);
}

static void add_workloads(struct nb_table *table, struct listing *listing,
			  const struct nb_report *report, bool attached)
{
	for (size_t i = 0; i < report->workload_count; i++) {
		const struct nb_workload_row *row = &report->workloads[i];
		struct nb_phrase place = { "" };

		if (row->attached != attached || !has_room(listing))
			continue;
		if (*row->cgroup)
			NB_COPY(place.text, row->cgroup);
		else
			nb_phrase_add(&place, "", "none for %s: %s",
				      nb_selector_names[row->selector], row->pattern);
		nb_table_add(table, (const char *[]){ nb_workload_phrase(row).text,
						      attached ? "yes" : "NO", place.text });
	}
}

static void print_workloads(const struct nb_answers *answers, struct listing listing)
{
	struct nb_table table = { .alignment = "lll" };

	nb_table_add(&table, (const char *[]){ "WORKLOAD", "PROTECTED", "CGROUP" });
	for (int attached = 0; attached <= 1; attached++)
		for (size_t i = 0; i < answers->count; i++)
			add_workloads(&table, &listing, &answers->items[i].reply.report, attached);
	fputc('\n', listing.out);
	nb_table_finish(&table, listing.out);
	print_rest(&listing, "more workload", "");
}

static void add_remarks(struct nb_table *table, const struct nb_view *view)
{
	const struct nb_totals *totals = &view->row->totals;

	if (view->row->memory.state != NB_CLOSED)
		nb_table_remark(table, "cause", nb_cause_text(&view->row->memory.trip).text);
	nb_table_remark(table, "failures",
			nb_reasons_phrase(totals->outcomes, nb_reasons, NB_FAILURES).text);
	nb_table_remark(table, "rejected",
			nb_reasons_phrase(totals->rejected, nb_rejections, NB_REJECTIONS).text);
	if (view->would_reject) {
		struct nb_phrase spared =
			nb_reasons_phrase(totals->would_reject, nb_rejections, NB_REJECTIONS);
		NB_AUTO_FREE char *text = nb_format("would have rejected %s", spared.text);

		nb_table_remark(table, "observed", text);
	}
	nb_table_remark(table, "limits", nb_limits_phrase(view).text);
	nb_table_remark(table, "note", nb_caveats_phrase(view).text);
}

static void add_circuit(struct nb_table *table, const struct nb_view *view)
{
	nb_table_add(table, (const char *[]){
				    nb_workload_phrase(view->workload).text,
				    view->rule->name,
				    nb_destination_phrase(view).text,
				    nb_state_phrase(view).text,
				    nb_count_text(view->row->successes).text,
				    nb_count_text(view->failures).text,
				    nb_count_text(view->row->totals.outcomes[NB_SLOW]).text,
				    nb_count_text(view->ignored).text,
				    nb_count_text(view->rejected).text,
				    nb_visible_phrase(view).text,
			    });
	add_remarks(table, view);
}

static void print_circuits(const struct nb_answers *answers, struct listing listing)
{
	struct nb_table table = { .alignment = "llllrrrrrl" };
	NB_AUTO_VIEWS struct nb_views views = {};
	struct nb_phrase detail = { "" };
	size_t hidden_trouble = 0;

	for (size_t i = 0; i < answers->count; i++)
		nb_views_add(&views, &answers->items[i].reply.report);
	if (!views.count)
		return;
	nb_views_sort_worst_first(&views);
	nb_table_add(&table,
		     (const char *[]){ "WORKLOAD", "RULE", "DESTINATION", "STATE", "OK", "FAILED",
				       "SLOW", "IGNORED", "REJECTED", "VISIBLE" });
	for (size_t i = 0; i < views.count; i++) {
		if (has_room(&listing))
			add_circuit(&table, &views.items[i]);
		else
			hidden_trouble += views.items[i].concern <= NB_CONCERN_HINDERED;
	}
	fputc('\n', listing.out);
	nb_table_finish(&table, listing.out);
	if (hidden_trouble)
		nb_phrase_add(&detail, "", ", %s of them in trouble",
			      nb_count_text(hidden_trouble).text);
	print_rest(&listing, "more circuit", detail.text);
}

static void print_warning(void *context, const char *text)
{
	struct listing *listing = context;

	if (!listing->seen)
		fputc('\n', listing->out);
	if (has_room(listing))
		nb_print_line(listing->out, "! %s", text);
}

void nb_status_print_table(const struct nb_answers *answers, bool all, FILE *out)
{
	struct listing warnings = { out, all ? SIZE_MAX : FEW_WARNINGS, 0 };

	for (size_t i = 0; i < answers->count; i++)
		print_process(&answers->items[i], out);
	print_workloads(answers, (struct listing){ out, all ? SIZE_MAX : FEW_WORKLOADS, 0 });
	print_circuits(answers, (struct listing){ out, all ? SIZE_MAX : FEW_CIRCUITS, 0 });
	for (size_t i = 0; i < answers->count; i++)
		if (!answers->items[i].reply.code)
			nb_warnings_each(&answers->items[i], print_warning, &warnings);
	print_rest(&warnings, "more warning", "");
}

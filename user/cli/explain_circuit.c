/* SPDX-License-Identifier: BSD-2-Clause */
/* What `explain` says of one circuit: what, why, until when, and how to stop it. */
#include "cli/explain.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+"

static struct nb_short_text clock_at(const struct nb_view *view, uint64_t ns)
{
	const struct nb_health *health = &view->report->health;

	return nb_clock_phrase(health, nb_health_wall_ns(health, ns));
}

/* Why nothing is rejected whatever the state, or NULL. */
static const char *why_spared(const struct nb_view *view)
{
	if (view->report->health.off)
		return "netbreaker is switched off";
	if (!nb_health_holds_lease(&view->report->health))
		return "the lease has lapsed";
	if (view->rule->mode != NB_ENFORCE)
		return view->rule->mode == NB_OBSERVE ? "the rule is in observe mode" :
							"the rule is off";
	return NULL;
}

static bool is_limiting(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;
	uint64_t by_gate =
		row->totals.rejected[NB_REJECT_OPEN] + row->totals.rejected[NB_REJECT_FORCED];

	if (view->override && view->override->force == NB_FORCE_CLOSED)
		return false;
	for (int limit = 0; limit < NB_LIMITS; limit++)
		if (view->rule->limit[limit] && row->use[limit] >= view->rule->limit[limit])
			return true;
	return row->shed_ppm || row->throttled || (view->turning_away && view->rejected > by_gate);
}

bool nb_explain_is_rejecting(const struct nb_view *view)
{
	return !why_spared(view) && (view->row->state != NB_CLOSED || is_limiting(view));
}

void nb_explain_line(FILE *out, const char *label, const char *text)
{
	if (*text)
		nb_print_line(out, "  %-7s %s", label, text);
}

static struct nb_phrase place_phrase(const struct nb_view *view)
{
	const char *path = view->report->health.policy;
	struct nb_phrase out = { "" };

	nb_phrase_add(&out, "", "%s", view->rule->name);
	if (*path && view->rule->line)
		nb_phrase_add(&out, " ", "(%s:%u)", basename(path), view->rule->line);
	return out;
}

static void print_headline(const struct nb_view *view, FILE *out)
{
	static const char *const states[] = { "CLOSED", "OPEN", "HALF-OPEN" };
	const struct nb_circuit_row *row = view->row;
	uint64_t since_ns = row->state == NB_OPEN ? row->memory.tripped_ns : row->memory.since_ns;
	const char *state = states[row->state];
	struct nb_phrase who = nb_workload_phrase(view->workload);

	if (!view->report->health.is_daemon)
		nb_phrase_add(&who, " ", "(run, pid %d)", view->report->health.pid);
	if (view->override) {
		state = (const char *[]){ state, "FORCED OPEN", "FORCED CLOSED",
					  "SHEDDING" }[view->override->force];
		nb_phrase_add(
			&who, " ", "since %s",
			nb_clock_phrase(&view->report->health, view->override->since_wall_ns).text);
	} else if (row->state == NB_CLOSED && nb_explain_is_rejecting(view)) {
		state = "LIMITED";
	} else if (row->memory.tripped_ns) {
		nb_phrase_add(&who, " ", "since %s", clock_at(view, since_ns).text);
	}
	nb_print_line(out, "%s for %s, by rule %s", state, who.text, place_phrase(view).text);
}

static void print_cause(const struct nb_view *view, FILE *out)
{
	const struct nb_memory *memory = &view->row->memory;
	struct nb_phrase text = { "" };

	if (view->override)
		nb_explain_line(out, "cause",
				nb_override_phrase(&view->report->health, view->override).text);
	if (memory->trip.trigger == NB_BY_NOTHING)
		return;
	if (memory->state != NB_CLOSED && !view->override) {
		nb_explain_line(out, "cause", nb_cause_text(&memory->trip).text);
		return;
	}
	nb_phrase_add(&text, "", "opened at %s: %s", clock_at(view, memory->tripped_ns).text,
		      nb_cause_text(&memory->trip).text);
	nb_explain_line(out, "earlier", text.text);
}

static struct nb_phrase effect_phrase(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;
	uint64_t refused = view->rejected - NB_MIN(row->totals.fallbacks, view->rejected);
	struct nb_phrase caveats = nb_caveats_phrase(view);
	struct nb_phrase out = { "" };

	if (why_spared(view))
		nb_phrase_add(&out, "", "nothing is rejected: %s", why_spared(view));
	if (refused)
		nb_phrase_add(&out, "; ", "%s rejected with %s", nb_counted(refused, "call").text,
			      strerrorname_np(view->rule->reject_errno) ?: "an error");
	if (row->totals.fallbacks && !view->degraded)
		nb_phrase_add(&out, "; ", "%s sent to the fallback",
			      nb_counted(row->totals.fallbacks, "connect").text);
	if (!view->rejected && !why_spared(view))
		nb_phrase_add(&out, "; ", "no call rejected so far");
	if (view->would_reject)
		nb_phrase_add(&out, "; ", "%s would have been rejected",
			      nb_counted(view->would_reject, "call").text);
	if (*caveats.text)
		nb_phrase_add(&out, "; ", "%s", caveats.text);
	return out;
}

/* Needless while an open circuit is the only reason, and the headline says so. */
static struct nb_phrase rejections_phrase(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;
	struct nb_phrase out = { "" };

	if (!view->rejected ||
	    (row->state != NB_CLOSED && view->rejected == row->totals.rejected[NB_REJECT_OPEN]))
		return out;
	out = nb_reasons_phrase(row->totals.rejected, nb_rejections, NB_REJECTIONS);
	if (row->rejected_ns)
		nb_phrase_add(&out, "; ", "the latest at %s",
			      clock_at(view, row->rejected_ns).text);
	return out;
}

/* The dependency's own failures, which are what the asker has seen if we rejected nothing. */
static struct nb_phrase seen_phrase(const struct nb_view *view)
{
	struct nb_phrase out = { "" };

	if (view->row->state != NB_CLOSED)
		return out;
	nb_phrase_add(&out, "", "%s succeeded, %s failed",
		      nb_counted(view->row->successes, "call").text,
		      nb_count_text(view->failures).text);
	if (view->failures)
		nb_phrase_add(&out, " ", "(%s)",
			      nb_reasons_phrase(view->row->totals.outcomes, nb_reasons, NB_FAILURES)
				      .text);
	if (!nb_view_sees_status(view))
		nb_phrase_add(&out, "; ", "%s", nb_visible_phrase(view).text);
	return out;
}

static struct nb_phrase next_phrase(const struct nb_view *view)
{
	const struct nb_health *health = &view->report->health;
	const struct nb_memory *memory = &view->row->memory;
	struct nb_short_text probes = nb_counted(view->rule->breaker.probes, "probe");
	struct nb_phrase out = { "" };

	if (view->override)
		nb_phrase_add(&out, "", "the override ends in %s",
			      nb_duration_text(
				      nb_elapsed_ns(health->wall_ns, view->override->until_wall_ns))
				      .text);
	else if (view->row->state == NB_OPEN)
		nb_phrase_add(
			&out, "", "%s in %s", probes.text,
			nb_duration_text(nb_elapsed_ns(health->now_ns, memory->until_ns)).text);
	else if (view->row->state == NB_HALF_OPEN)
		nb_phrase_add(&out, "", "%u of %s still to be admitted; it closes if they succeed",
			      view->row->permits, probes.text);
	if (view->row->state != NB_CLOSED && !view->override && view->row->probes_failed)
		nb_phrase_add(&out, "; ", "%s failed so far",
			      nb_counted(view->row->probes_failed, "probe").text);
	return out;
}

/* The operator will paste it into a root shell. */
static void add_shell_word(struct nb_phrase *command, const char *word)
{
	if (!word[strspn(word, SHELL_SAFE)]) {
		nb_phrase_add(command, " ", "%s", word);
		return;
	}
	nb_phrase_add(command, " ", "'");
	for (; *word; word++)
		nb_phrase_add(command, "", *word == '\'' ? "%c\\''" : "%c", *word);
	nb_phrase_add(command, "", "'");
}

struct nb_phrase nb_explain_reset(const struct nb_override *override)
{
	struct nb_phrase out = { "netbreaker reset" };

	add_shell_word(&out, nb_target_text(&override->target).text);
	return out;
}

static struct nb_phrase undo_phrase(const struct nb_view *view)
{
	NB_AUTO_FREE char *target = nb_format("%s/%s", view->workload->name, view->rule->name);
	struct nb_phrase out = { "" };

	if (view->override)
		return nb_explain_reset(view->override);
	if (nb_explain_is_rejecting(view)) {
		NB_COPY(out.text, "netbreaker force closed");
		add_shell_word(&out, target);
		nb_phrase_add(&out, " ", "--for 30m");
	}
	return out;
}

void nb_explain_circuit(const struct nb_view *view, bool exact, FILE *out)
{
	print_headline(view, out);
	if (!view->row->to.port)
		nb_explain_line(out, "to", "every address of the rule, as one circuit");
	else if (!exact || view->host)
		nb_explain_line(out, "to", nb_destination_phrase(view).text);
	print_cause(view, out);
	nb_explain_line(out, "effect", effect_phrase(view).text);
	nb_explain_line(out, "reasons", rejections_phrase(view).text);
	nb_explain_line(out, "limits", nb_limits_phrase(view).text);
	nb_explain_line(out, "seen", seen_phrase(view).text);
	nb_explain_line(out, "next", next_phrase(view).text);
	nb_explain_line(out, "undo", undo_phrase(view).text);
	nb_explain_line(out, "runbook", view->rule->runbook);
}

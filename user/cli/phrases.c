/* SPDX-License-Identifier: BSD-2-Clause */
/* The words for a circuit. */
#include "cli/phrases.h"

#include <stdarg.h>
#include <time.h>

void nb_phrase_add(struct nb_phrase *phrase, const char *separator, const char *format, ...)
{
	size_t used = strlen(phrase->text);
	va_list arguments;

	if (used) {
		nb_copy(phrase->text + used, sizeof(phrase->text) - used, separator);
		used = strlen(phrase->text);
	}
	va_start(arguments, format);
	vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, arguments);
	va_end(arguments);
}

void nb_print_line(FILE *out, const char *format, ...)
{
	NB_AUTO_FREE char *safe = NULL;
	char line[4 * sizeof(struct nb_phrase)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	safe = nb_printable(line);
	fprintf(out, "%s\n", safe);
}

struct nb_short_text nb_counted(uint64_t count, const char *noun)
{
	struct nb_short_text out;

	snprintf(out.text, sizeof(out.text), "%.26s %s%s", nb_count_text(count).text, noun,
		 count == 1 ? "" : "s");
	return out;
}

static struct tm local_time(uint64_t wall_ns)
{
	time_t seconds = (time_t)(wall_ns / NB_SECOND);
	struct tm local = {};

	localtime_r(&seconds, &local);
	return local;
}

struct nb_short_text nb_clock_phrase(const struct nb_health *health, uint64_t wall_ns)
{
	struct tm now = local_time(health->wall_ns);
	struct tm then = local_time(wall_ns);
	bool today = now.tm_year == then.tm_year && now.tm_yday == then.tm_yday;
	struct nb_short_text out = { "" };

	strftime(out.text, sizeof(out.text), today ? "%T" : "%F %T", &then);
	return out;
}

struct nb_phrase nb_workload_phrase(const struct nb_workload_row *workload)
{
	struct nb_phrase out = { "" };

	nb_phrase_add(&out, "", "%s", workload->name);
	if (*workload->instance)
		nb_phrase_add(&out, "", "[%s]", workload->instance);
	return out;
}

struct nb_phrase nb_destination_phrase(const struct nb_view *view)
{
	struct nb_phrase out = { "" };

	nb_phrase_add(&out, "", "%s", nb_view_destination(view).text);
	if (view->host)
		nb_phrase_add(&out, " ", "(%s)", view->host);
	return out;
}

struct nb_phrase nb_state_phrase(const struct nb_view *view)
{
	struct nb_phrase out = { "" };

	nb_phrase_add(&out, "", "%s", nb_states[view->row->state].name);
	if (view->report->health.off)
		nb_phrase_add(&out, " ", "(off)");
	else if (view->rule->mode != NB_ENFORCE)
		nb_phrase_add(&out, " ", "(%s)", nb_mode_words[view->rule->mode]);
	else if (view->override)
		nb_phrase_add(&out, " ", "(forced)");
	else if (view->degraded)
		nb_phrase_add(&out, " ", "(degraded)");
	else if (view->row->capped)
		nb_phrase_add(&out, " ", "(capped)");
	return out;
}

struct nb_phrase nb_visible_phrase(const struct nb_view *view)
{
	struct nb_phrase out = { "" };

	for (int protocol = NB_UNKNOWN + 1; protocol < NB_PROTOCOLS; protocol++)
		if (protocol != NB_DIVERTED && view->row->protocols & 1U << protocol)
			nb_phrase_add(&out, "; ", "%s", nb_protocols[protocol].phrase);
	if (!*out.text)
		NB_COPY(out.text, "connects only");
	return out;
}

struct nb_phrase nb_reasons_phrase(const __u64 *counts, const struct nb_word *words, size_t count)
{
	struct nb_phrase out = { "" };

	for (size_t i = 0; i < count; i++)
		if (counts[i])
			nb_phrase_add(&out, ", ", "%s %s", nb_count_text(counts[i]).text,
				      words[i].phrase);
	return out;
}

struct nb_phrase nb_override_phrase(const struct nb_health *health,
				    const struct nb_override *override)
{
	struct nb_phrase out = { "" };

	nb_phrase_add(&out, "", "%s forced", nb_target_text(&override->target).text);
	if (override->force == NB_FORCE_SHED)
		nb_phrase_add(&out, " ", "to shed %s", nb_share_text(override->shed_ppm).text);
	else
		nb_phrase_add(&out, " ", override->force == NB_FORCE_OPEN ? "open" : "closed");
	nb_phrase_add(&out, " ", "by %s until %s", override->who,
		      nb_clock_phrase(health, override->until_wall_ns).text);
	if (*override->reason)
		nb_phrase_add(&out, ": ", "%s", override->reason);
	return out;
}

struct nb_phrase nb_limits_phrase(const struct nb_view *view)
{
	struct nb_phrase out = { "" };

	for (int limit = 0; limit < NB_LIMITS; limit++)
		if (view->rule->limit[limit])
			nb_phrase_add(&out, ", ", "%s %u of %u (peak %u)",
				      nb_rejections[limit].name, view->row->use[limit],
				      view->rule->limit[limit], view->row->peak[limit]);
	return out;
}

struct nb_phrase nb_caveats_phrase(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;
	struct nb_phrase out = { "" };

	if (row->still_passing)
		nb_phrase_add(&out, "; ", "%s still passing",
			      nb_counted(row->still_passing, "connection").text);
	if (view->degraded)
		nb_phrase_add(&out, "; ", "degraded: %s sent to the fallback, %s there now",
			      nb_counted(row->totals.fallbacks, "connect").text,
			      nb_count_text(row->on_fallback).text);
	if (row->capped)
		nb_phrase_add(&out, "; ", "failing, but kept closed by max_open_endpoints");
	if (row->throttled)
		nb_phrase_add(&out, "; ", "retry_budget is limiting calls");
	if (row->shed_ppm)
		nb_phrase_add(&out, "; ", "shedding %s of calls",
			      nb_share_text(row->shed_ppm).text);
	if (view->mostly_cancelled)
		nb_phrase_add(&out, "; ",
			      "calls mostly cancelled: callers leave before "
			      "cancel_grace, so a hang would not be counted");
	if (row->totals.unfollowed)
		nb_phrase_add(&out, "; ", "%s could not be followed",
			      nb_counted(row->totals.unfollowed, "connection").text);
	if (row->is_standby)
		nb_phrase_add(&out, "; ", "this is the rule's standby");
	return out;
}

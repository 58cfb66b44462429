/* SPDX-License-Identifier: BSD-2-Clause */
/* `status --json`. Scripts rely on these names: add to them, never change them. */
#include "cli/json.h"
#include "cli/phrases.h"
#include "cli/status.h"

static void put_optional(struct nb_json *json, const char *key, const char *text)
{
	nb_json_text(json, key, *text ? text : NULL);
}

/* Seconds since 1970, to the millisecond. */
static void put_wall_time(struct nb_json *json, const char *key, uint64_t wall_ns)
{
	nb_json_seconds(json, key, wall_ns - wall_ns % NB_MS);
}

static void put_time(struct nb_json *json, const char *key, const struct nb_health *health,
		     uint64_t ns)
{
	if (ns)
		put_wall_time(json, key, nb_health_wall_ns(health, ns));
	else
		nb_json_text(json, key, NULL);
}

static void put_nonzero(struct nb_json *json, const char *key, const __u64 *counts,
			const struct nb_word *words, size_t count)
{
	nb_json_open(json, key, '{');
	for (size_t i = 0; i < count; i++)
		if (counts[i])
			nb_json_count(json, words[i].name, counts[i]);
	nb_json_close(json, '}');
}

static void put_table(struct nb_json *json, const char *key, struct nb_table_use use)
{
	nb_json_open(json, key, '{');
	nb_json_count(json, "used", use.used);
	nb_json_count(json, "limit", use.limit);
	nb_json_close(json, '}');
}

static void put_health(struct nb_json *json, const struct nb_health *health)
{
	nb_json_count(json, "pid", (unsigned int)health->pid);
	put_optional(json, "policy", health->policy);
	put_time(json, "started_at", health, health->started_ns);
	nb_json_flag(json, "off", health->off);
	nb_json_flag(json, "lease_held", nb_health_holds_lease(health));
	nb_json_flag(json, "can_abort", health->can_abort);
	nb_json_count(json, "links", health->links);
	nb_json_count(json, "links_mended", health->links_mended);
	nb_json_count(json, "reloads", health->reloads);
	nb_json_count(json, "failed_reloads", health->failed_reloads);
	put_optional(json, "reload_error", health->reload_error);
	nb_json_open(json, "faults", '{');
	for (int fault = 0; fault < NB_FAULTS; fault++)
		nb_json_count(json, nb_faults[fault].name, health->faults[fault]);
	nb_json_close(json, '}');
	nb_json_open(json, "tables", '{');
	put_table(json, "circuits", health->circuits);
	put_table(json, "connections", health->connections);
	put_table(json, "cgroups", health->cgroups);
	put_table(json, "routes", health->routes);
	nb_json_close(json, '}');
}

static void open_row(struct nb_json *json, const struct nb_answer *answer)
{
	nb_json_open(json, NULL, '{');
	nb_json_text(json, "process", answer->name);
}

static void put_process(struct nb_json *json, const struct nb_answer *answer)
{
	open_row(json, answer);
	put_optional(json, "error", answer->reply.error.text);
	if (!answer->reply.code)
		put_health(json, &answer->reply.report.health);
	nb_json_close(json, '}');
}

static void put_warning(void *json, const char *text)
{
	nb_json_text(json, NULL, text);
}

static void put_warnings(struct nb_json *json, const struct nb_answer *answer)
{
	nb_warnings_each(answer, put_warning, json);
}

static void put_workloads(struct nb_json *json, const struct nb_answer *answer)
{
	for (size_t i = 0; i < answer->reply.report.workload_count; i++) {
		const struct nb_workload_row *row = &answer->reply.report.workloads[i];

		open_row(json, answer);
		nb_json_text(json, "name", row->name);
		put_optional(json, "instance", row->instance);
		nb_json_text(json, "selector", nb_selector_names[row->selector]);
		put_optional(json, "pattern", row->pattern);
		put_optional(json, "cgroup", row->cgroup);
		nb_json_flag(json, "attached", row->attached);
		put_optional(json, "problem", row->problem);
		put_optional(json, "note", row->note);
		nb_json_close(json, '}');
	}
}

static void put_rules(struct nb_json *json, const struct nb_answer *answer)
{
	for (size_t i = 0; i < answer->reply.report.rule_count; i++) {
		const struct nb_rule_row *row = &answer->reply.report.rules[i];

		open_row(json, answer);
		nb_json_text(json, "workload", row->workload);
		nb_json_text(json, "name", row->name);
		nb_json_count(json, "line", row->line);
		nb_json_text(json, "mode", nb_mode_words[row->mode]);
		nb_json_count(json, "circuits", row->circuits);
		put_optional(json, "runbook", row->runbook);
		nb_json_close(json, '}');
	}
}

static void put_names(struct nb_json *json, const struct nb_answer *answer)
{
	const struct nb_report *report = &answer->reply.report;

	for (size_t i = 0; i < report->name_count; i++) {
		const struct nb_name_row *row = &report->names[i];

		open_row(json, answer);
		nb_json_text(json, "workload", report->rules[row->rule].workload);
		nb_json_text(json, "rule", report->rules[row->rule].name);
		nb_json_text(json, "host", row->host);
		nb_json_count(json, "addresses", row->addresses);
		put_optional(json, "problem", row->problem);
		nb_json_close(json, '}');
	}
}

static void put_overrides(struct nb_json *json, const struct nb_answer *answer)
{
	for (size_t i = 0; i < answer->reply.report.override_count; i++) {
		const struct nb_override *row = &answer->reply.report.overrides[i];

		open_row(json, answer);
		nb_json_text(json, "target", nb_target_text(&row->target).text);
		nb_json_text(json, "force", nb_force_names[row->force]);
		nb_json_count(json, "shed_ppm", row->shed_ppm);
		put_wall_time(json, "since", row->since_wall_ns);
		put_wall_time(json, "until", row->until_wall_ns);
		nb_json_text(json, "who", row->who);
		put_optional(json, "reason", row->reason);
		nb_json_close(json, '}');
	}
}

static void put_totals(struct nb_json *json, const struct nb_view *view)
{
	const struct nb_totals *totals = &view->row->totals;

	nb_json_count(json, "successes", view->row->successes);
	nb_json_count(json, "failures", view->failures);
	nb_json_count(json, "slow", totals->outcomes[NB_SLOW]);
	nb_json_count(json, "ignored", view->ignored);
	nb_json_count(json, "rejected", view->rejected);
	nb_json_count(json, "would_reject", view->would_reject);
	nb_json_count(json, "fallbacks", totals->fallbacks);
	nb_json_count(json, "unfollowed", totals->unfollowed);
	put_nonzero(json, "failures_by_reason", totals->outcomes, nb_reasons, NB_FAILURES);
	put_nonzero(json, "ignored_by_reason", totals->outcomes + NB_FAILURES,
		    nb_reasons + NB_FAILURES, NB_SLOW - NB_FAILURES);
	put_nonzero(json, "rejected_by_reason", totals->rejected, nb_rejections, NB_REJECTIONS);
	put_nonzero(json, "would_reject_by_reason", totals->would_reject, nb_rejections,
		    NB_REJECTIONS);
}

static void put_breaker(struct nb_json *json, const struct nb_view *view)
{
	const struct nb_health *health = &view->report->health;
	const struct nb_circuit_row *row = view->row;
	bool has_tripped = row->memory.trip.trigger != NB_BY_NOTHING;

	put_time(json, "since", health, row->memory.since_ns);
	put_time(json, "until", health, row->memory.state == NB_CLOSED ? 0 : row->memory.until_ns);
	put_time(json, "last_rejected_at", health, row->rejected_ns);
	nb_json_text(json, "trigger",
		     has_tripped ? nb_triggers[row->memory.trip.trigger].name : NULL);
	nb_json_text(json, "cause", has_tripped ? nb_cause_text(&row->memory.trip).text : NULL);
	nb_json_count(json, "permits", row->permits);
	nb_json_count(json, "probes_passed", row->probes_passed);
	nb_json_count(json, "probes_failed", row->probes_failed);
	nb_json_open(json, "transitions", '{');
	for (int state = 0; state < NB_STATES; state++)
		nb_json_count(json, nb_states[state].name, row->transitions[state]);
	nb_json_close(json, '}');
	nb_json_open(json, "window", '{');
	nb_json_count(json, "calls", row->window.calls);
	nb_json_count(json, "failed", row->window.failed);
	nb_json_count(json, "slow", row->window.slow);
	nb_json_close(json, '}');
}

static void put_caveats(struct nb_json *json, const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;

	nb_json_open(json, "protocols", '[');
	for (int protocol = NB_UNKNOWN + 1; protocol < NB_PROTOCOLS; protocol++)
		if (row->protocols & 1U << protocol)
			nb_json_text(json, NULL, nb_protocols[protocol].name);
	nb_json_close(json, ']');
	nb_json_text(json, "visible", nb_visible_phrase(view).text);
	nb_json_flag(json, "status_visible", nb_view_sees_status(view));
	nb_json_count(json, "still_passing", row->still_passing);
	nb_json_count(json, "on_fallback", row->on_fallback);
	nb_json_flag(json, "degraded", view->degraded);
	nb_json_flag(json, "standby", row->is_standby);
	nb_json_flag(json, "capped", row->capped);
	nb_json_flag(json, "throttled", row->throttled);
	nb_json_flag(json, "mostly_cancelled", view->mostly_cancelled);
	nb_json_count(json, "shed_ppm", row->shed_ppm);
	nb_json_text(json, "forced", view->override ? nb_force_names[view->override->force] : NULL);
}

static void put_load(struct nb_json *json, const struct nb_view *view)
{
	nb_json_open(json, "limits", '{');
	for (int limit = 0; limit < NB_LIMITS; limit++) {
		nb_json_open(json, nb_rejections[limit].name, '{');
		if (view->rule->limit[limit])
			nb_json_count(json, "limit", view->rule->limit[limit]);
		nb_json_count(json, "use", view->row->use[limit]);
		nb_json_count(json, "peak", view->row->peak[limit]);
		nb_json_close(json, '}');
	}
	nb_json_close(json, '}');
	nb_json_seconds(json, "latency_sum_seconds", view->row->latency_sum_ns);
	nb_json_open(json, "latency_buckets", '[');
	for (int bucket = 0; bucket < NB_LATENCY_BUCKETS; bucket++)
		nb_json_count(json, NULL, view->row->latency[bucket]);
	nb_json_close(json, ']');
}

static void put_circuits(struct nb_json *json, const struct nb_answer *answer)
{
	NB_AUTO_VIEWS struct nb_views views = {};

	nb_views_add(&views, &answer->reply.report);
	for (size_t i = 0; i < views.count; i++) {
		const struct nb_view *view = &views.items[i];

		open_row(json, answer);
		nb_json_text(json, "workload", view->workload->name);
		put_optional(json, "instance", view->workload->instance);
		nb_json_text(json, "rule", view->rule->name);
		nb_json_text(json, "destination", nb_view_destination(view).text);
		nb_json_text(json, "host", view->host);
		nb_json_text(json, "state", nb_states[view->row->state].name);
		nb_json_text(json, "mode", nb_mode_words[view->rule->mode]);
		put_totals(json, view);
		put_breaker(json, view);
		put_caveats(json, view);
		put_load(json, view);
		nb_json_count(json, "netns", view->row->netns);
		nb_json_count(json, "id", view->row->id);
		nb_json_close(json, '}');
	}
}

void nb_status_print_json(const struct nb_answers *answers, FILE *out)
{
	static const struct {
		const char *key;
		void (*put)(struct nb_json *json, const struct nb_answer *answer);
	} lists[] = {
		{ "processes", put_process },	{ "warnings", put_warnings },
		{ "workloads", put_workloads }, { "rules", put_rules },
		{ "names", put_names },		{ "overrides", put_overrides },
		{ "circuits", put_circuits },
	};
	struct nb_json json = { .writer.out = out };
	bool off = false;

	for (size_t i = 0; i < answers->count; i++)
		off |= answers->items[i].reply.report.health.off;
	nb_json_open(&json, NULL, '{');
	nb_json_text(&json, "version", NB_VERSION);
	nb_json_flag(&json, "off", off);
	for (size_t list = 0; list < NB_COUNT(lists); list++) {
		nb_json_open(&json, lists[list].key, '[');
		for (size_t i = 0; i < answers->count; i++)
			lists[list].put(&json, &answers->items[i]);
		nb_json_close(&json, ']');
	}
	nb_json_close(&json, '}');
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What follows from a report's rows. */
#include "daemon/view.h"

#define RECENT_NS (10 * NB_SECOND)
#define FEWEST_CANCELLED 10
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

const char *const nb_mode_words[] = { "enforce", "observe", "off" };

static enum nb_concern concern_of(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;

	if (row->state != NB_CLOSED)
		return row->state == NB_OPEN ? NB_CONCERN_OPEN : NB_CONCERN_HALF_OPEN;
	if (view->turning_away || view->degraded || view->mostly_cancelled || view->override ||
	    row->capped || row->throttled || row->shed_ppm)
		return NB_CONCERN_HINDERED;
	if (row->memory.tripped_ns)
		return NB_CONCERN_TRIPPED_BEFORE;
	return row->window.failed || row->window.slow ? NB_CONCERN_FAILING : NB_CONCERN_NONE;
}

static bool is_turning_away(const struct nb_circuit_row *row, uint64_t now_ns)
{
	bool closed_since = row->state == NB_CLOSED && row->memory.tripped_ns &&
			    row->memory.since_ns >= row->rejected_ns;

	return row->rejected_ns && row->rejected_ns + RECENT_NS > now_ns && !closed_since;
}

/* By the latest calls where there are enough: a long healthy past must not hide it. */
static bool is_mostly_cancelled(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;
	uint64_t cancelled = row->totals.outcomes[NB_IGNORE_CANCELLED];

	if (row->recent_calls >= FEWEST_CANCELLED)
		return row->recent_cancelled > row->recent_calls / 2;
	return cancelled >= FEWEST_CANCELLED && cancelled > view->calls / 2;
}

static struct nb_view view_of(const struct nb_report *report, const struct nb_circuit_row *row)
{
	const struct nb_totals *totals = &row->totals;

	struct nb_view view = {
		.report = report,
		.row = row,
		.workload = &report->workloads[row->workload],
		.rule = &report->rules[row->rule],
		.override = row->override == NB_NO_ROW ? NULL : &report->overrides[row->override],
		.host = row->name == NB_NO_ROW ? NULL : report->names[row->name].host,
		.failures = nb_sum(totals->outcomes, NB_FAILURES),
		.ignored = nb_sum(totals->outcomes + NB_FAILURES, NB_SLOW - NB_FAILURES),
		.rejected = nb_sum(totals->rejected, NB_REJECTIONS),
		.would_reject = nb_sum(totals->would_reject, NB_REJECTIONS),
		.calls = row->successes + nb_sum(totals->outcomes, NB_REASONS),
		.turning_away = is_turning_away(row, report->health.now_ns),
	};

	view.degraded = row->on_fallback || (view.turning_away && totals->fallbacks &&
					     view.rule->fallback != NB_NO_FALLBACK);
	view.mostly_cancelled = is_mostly_cancelled(&view);
	view.concern = concern_of(&view);
	return view;
}

void nb_views_add(struct nb_views *views, const struct nb_report *report)
{
	views->items = nb_resize(views->items, views->count, views->count + report->circuit_count,
				 sizeof(*views->items));
	for (size_t i = 0; i < report->circuit_count; i++)
		views->items[views->count++] = view_of(report, &report->circuits[i]);
}

int nb_view_compare_destinations(const struct nb_view *a, const struct nb_view *b)
{
	const struct nb_endpoint *x = &a->row->to;
	const struct nb_endpoint *y = &b->row->to;

	return memcmp(&x->addr, &y->addr, sizeof(x->addr)) ?: ORDER(x->port, y->port);
}

int nb_view_compare_names(const struct nb_view *a, const struct nb_view *b)
{
	int order = 0;

	if (a->workload != b->workload)
		order = strcmp(a->workload->name, b->workload->name) ?:
				strcmp(a->workload->instance, b->workload->instance);
	if (!order && a->rule != b->rule)
		order = strcmp(a->rule->name, b->rule->name);
	return order ?: nb_view_compare_destinations(a, b);
}

static int compare_worst_first(const void *first, const void *second)
{
	const struct nb_view *a = first;
	const struct nb_view *b = second;

	if (a->concern != b->concern)
		return ORDER(a->concern, b->concern);
	return ORDER(b->calls + b->rejected, a->calls + a->rejected) ?: nb_view_compare_names(a, b);
}

void nb_views_sort_worst_first(struct nb_views *views)
{
	if (views->count)
		qsort(views->items, views->count, sizeof(*views->items), compare_worst_first);
}

void nb_views_clear(struct nb_views *views)
{
	free(views->items);
	*views = (struct nb_views){};
}

struct nb_short_text nb_view_destination(const struct nb_view *view)
{
	return view->row->to.port ? nb_endpoint_text(&view->row->to) :
				    (struct nb_short_text){ "*" };
}

bool nb_view_is_forced_open(const struct nb_view *view)
{
	return view->override && view->override->force == NB_FORCE_OPEN;
}

uint64_t nb_elapsed_ns(uint64_t then, uint64_t now)
{
	return now > then ? now - then : 0;
}

uint64_t nb_view_open_ns(const struct nb_view *view)
{
	const struct nb_health *health = &view->report->health;

	if (nb_view_is_forced_open(view))
		return nb_elapsed_ns(view->override->since_wall_ns, health->wall_ns);
	if (view->row->state == NB_CLOSED)
		return 0;
	return nb_elapsed_ns(view->row->memory.tripped_ns, health->now_ns);
}

bool nb_view_sees_status(const struct nb_view *view)
{
	const unsigned int readable = 1U << NB_HTTP1 | 1U << NB_HTTP2 | 1U << NB_HTTPS;
	unsigned int spoken = view->row->protocols & ~(1U << NB_UNKNOWN | 1U << NB_DIVERTED);

	return spoken && !(spoken & ~readable);
}

bool nb_health_holds_lease(const struct nb_health *health)
{
	return health->lease_until_ns > health->now_ns;
}

uint64_t nb_health_wall_ns(const struct nb_health *health, uint64_t ns)
{
	return health->wall_ns - health->now_ns + ns;
}

uint64_t nb_latency_bound_ns(int bucket)
{
	return bucket < NB_LATENCY_BUCKETS - 1 ? NB_LATENCY_FIRST_NS << (2 * bucket) : UINT64_MAX;
}

uint64_t nb_latency_count(const uint64_t latency[NB_LATENCY_BUCKETS])
{
	uint64_t count = 0;

	for (int bucket = 0; bucket < NB_LATENCY_BUCKETS; bucket++)
		count += latency[bucket];
	return count;
}

uint64_t nb_latency_quantile_ns(const uint64_t latency[NB_LATENCY_BUCKETS], uint32_t ppm)
{
	uint64_t total = nb_latency_count(latency);
	uint64_t reached = 0;

	for (int bucket = 0; total && bucket < NB_LATENCY_BUCKETS; bucket++) {
		reached += latency[bucket];
		if ((double)reached * NB_WHOLE >= (double)total * ppm)
			return nb_latency_bound_ns(bucket);
	}
	return 0;
}

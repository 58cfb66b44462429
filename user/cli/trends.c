/* SPDX-License-Identifier: BSD-2-Clause */
/* Rates, from the differences between reports. */
#include "cli/trends.h"

static int compare_identity(const void *first, const void *second)
{
	const struct nb_view *a = &((const struct nb_trend *)first)->view;
	const struct nb_view *b = &((const struct nb_trend *)second)->view;

	if (a->report->health.pid != b->report->health.pid)
		return a->report->health.pid < b->report->health.pid ? -1 : 1;
	if (a->row->id != b->row->id)
		return a->row->id < b->row->id ? -1 : 1;
	return nb_view_compare_names(a, b);
}

static uint64_t bad_calls(const struct nb_view *view)
{
	return view->failures + view->row->totals.outcomes[NB_SLOW];
}

static float gain(uint64_t before, uint64_t now)
{
	return now > before ? (float)(now - before) : 0;
}

static void measure_latency(struct nb_trend *trend, const struct nb_circuit_row *before)
{
	uint64_t latency[NB_LATENCY_BUCKETS];

	for (int i = 0; i < NB_LATENCY_BUCKETS; i++)
		latency[i] = (uint64_t)gain(before->latency[i], trend->view.row->latency[i]);
	if (nb_latency_count(latency)) {
		trend->p50_ns = nb_latency_quantile_ns(latency, NB_WHOLE / 2);
		trend->p99_ns = nb_latency_quantile_ns(latency, NB_WHOLE / 100 * 99);
	}
}

static void follow(struct nb_trend *trend, const struct nb_trend *before)
{
	const struct nb_view *then = &before->view;
	const struct nb_view *now = &trend->view;
	float seconds = gain(then->report->health.now_ns, now->report->health.now_ns) / NB_SECOND;
	float bad = gain(bad_calls(then), bad_calls(now));
	float judged = bad + gain(then->row->successes, now->row->successes);

	if (seconds > 0) {
		trend->call_rate = gain(then->calls, now->calls) / seconds;
		trend->reject_rate = gain(then->rejected + then->would_reject,
					  now->rejected + now->would_reject) /
				     seconds;
	}
	memcpy(trend->failing + 1, before->failing, sizeof(trend->failing) - sizeof(float));
	trend->failing[0] = judged > 0 ? bad / judged : NB_NO_CALLS;
	trend->p50_ns = before->p50_ns;
	trend->p99_ns = before->p99_ns;
	measure_latency(trend, then->row);
}

static void begin(struct nb_trend *trend)
{
	for (int i = 0; i < NB_TREND_SAMPLES; i++)
		trend->failing[i] = NB_NO_CALLS;
	measure_latency(trend, &(struct nb_circuit_row){});
}

void nb_trends_update(struct nb_trends *trends, struct nb_answers *answers)
{
	NB_AUTO_VIEWS struct nb_views views = {};
	struct nb_trend *items;

	for (size_t i = 0; i < answers->count; i++)
		nb_views_add(&views, &answers->items[i].reply.report);
	items = nb_alloc(views.count, sizeof(*items));
	if (trends->count)
		qsort(trends->items, trends->count, sizeof(*items), compare_identity);
	for (size_t i = 0; i < views.count; i++) {
		const struct nb_trend *before = NULL;

		items[i].view = views.items[i];
		if (trends->count)
			before = bsearch(&items[i], trends->items, trends->count, sizeof(*items),
					 compare_identity);
		if (before)
			follow(&items[i], before);
		else
			begin(&items[i]);
	}
	nb_trends_clear(trends);
	*trends = (struct nb_trends){ *answers, items, views.count };
	*answers = (struct nb_answers){};
}

void nb_trends_clear(struct nb_trends *trends)
{
	nb_answers_clear(&trends->answers);
	free(trends->items);
	*trends = (struct nb_trends){};
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The columns of `top`. */
#include "cli/top_columns.h"

#include <math.h>

#define WIDEST_NAME 48

#define PHRASE(...)                                    \
	({                                             \
		struct nb_phrase made = { "" };        \
		nb_phrase_add(&made, "", __VA_ARGS__); \
		made;                                  \
	})

static struct nb_phrase rule_text(const struct nb_trend *trend)
{
	return PHRASE("%s/%s", nb_workload_phrase(trend->view.workload).text,
		      trend->view.rule->name);
}

static struct nb_phrase destination_text(const struct nb_trend *trend)
{
	return nb_destination_phrase(&trend->view);
}

static struct nb_phrase state_text(const struct nb_trend *trend)
{
	return nb_state_phrase(&trend->view);
}

static double state_rank(const struct nb_trend *trend)
{
	return -(double)trend->view.concern;
}

static struct nb_phrase rate_text(double rate)
{
	if (rate >= 99999.5)
		return PHRASE("%.0fk", rate / 1000);
	return PHRASE("%.*f", rate > 0 && rate < 9.95, rate);
}

static struct nb_phrase calls_text(const struct nb_trend *trend)
{
	return rate_text(trend->call_rate);
}

static double calls_rank(const struct nb_trend *trend)
{
	return trend->call_rate;
}

static struct nb_phrase rejections_text(const struct nb_trend *trend)
{
	return rate_text(trend->reject_rate);
}

static double rejections_rank(const struct nb_trend *trend)
{
	return trend->reject_rate;
}

static struct nb_phrase failing_text(const struct nb_trend *trend)
{
	return trend->failing[0] < 0 ? PHRASE("-") : PHRASE("%.0f%%", trend->failing[0] * 100);
}

static double failing_rank(const struct nb_trend *trend)
{
	return trend->failing[0];
}

/* Blank for no calls, and the lowest bar only for no failure at all. */
static struct nb_phrase sparkline(const struct nb_trend *trend)
{
	static const char *const bars[2][8] = {
		{ "_", ".", ":", "-", "=", "+", "*", "#" },
		{ "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
	};
	struct nb_phrase out = { "" };

	for (int i = NB_TREND_SAMPLES - 1; i >= 0; i--) {
		float share = trend->failing[i];

		nb_phrase_add(&out, "", "%s",
			      share < 0 ? " " : bars[MB_CUR_MAX > 1][(int)ceilf(share * 7)]);
	}
	return out;
}

static double history_rank(const struct nb_trend *trend)
{
	double sum = 0;

	for (int i = 0; i < NB_TREND_SAMPLES; i++)
		sum += fmaxf(trend->failing[i], 0);
	return sum;
}

static struct nb_phrase bound_text(uint64_t ns)
{
	if (ns == UINT64_MAX)
		return PHRASE(">%s",
			      nb_duration_text(nb_latency_bound_ns(NB_LATENCY_BUCKETS - 2)).text);
	return ns ? PHRASE("<%s", nb_duration_text(ns).text) : PHRASE("-");
}

static struct nb_phrase p50_text(const struct nb_trend *trend)
{
	return bound_text(trend->p50_ns);
}

static double p50_rank(const struct nb_trend *trend)
{
	return (double)trend->p50_ns;
}

static struct nb_phrase p99_text(const struct nb_trend *trend)
{
	return bound_text(trend->p99_ns);
}

static double p99_rank(const struct nb_trend *trend)
{
	return (double)trend->p99_ns;
}

static double fullness(const struct nb_view *view, int limit)
{
	return view->rule->limit[limit] ? (double)view->row->use[limit] / view->rule->limit[limit] :
					  -1;
}

static int fullest(const struct nb_view *view)
{
	int found = 0;

	for (int limit = 1; limit < NB_LIMITS; limit++)
		if (fullness(view, limit) > fullness(view, found))
			found = limit;
	return found;
}

static struct nb_phrase bulkhead_text(const struct nb_trend *trend)
{
	const struct nb_view *view = &trend->view;
	int limit = fullest(view);

	if (!view->rule->limit[limit])
		return PHRASE("-");
	return PHRASE("%u/%u", view->row->use[limit], view->rule->limit[limit]);
}

static double bulkhead_rank(const struct nb_trend *trend)
{
	return fullness(&trend->view, fullest(&trend->view));
}

const struct nb_column nb_columns[] = {
	{ "WORKLOAD/RULE", 13, WIDEST_NAME, false, 2, rule_text, NULL },
	{ "DESTINATION", 18, WIDEST_NAME, false, 0, destination_text, NULL },
	{ "STATE", 9, 20, false, 1, state_text, state_rank },
	{ "CALLS/S", 7, 7, true, 3, calls_text, calls_rank },
	{ "REJ/S", 6, 6, true, 7, rejections_text, rejections_rank },
	{ "FAIL", 4, 4, true, 8, failing_text, failing_rank },
	{ "FAILURES", 8, NB_TREND_SAMPLES, true, 4, sparkline, history_rank },
	{ "P50", 6, 6, true, 9, p50_text, p50_rank },
	{ "P99", 6, 6, true, 5, p99_text, p99_rank },
	{ "BULKHEAD", 8, 11, true, 6, bulkhead_text, bulkhead_rank },
};

static int compare_trends(const void *first, const void *second, void *context)
{
	const struct nb_column *column = context;
	const struct nb_trend *a = first;
	const struct nb_trend *b = second;
	double lead = column->rank ? column->rank(b) - column->rank(a) : 0;
	int order = (lead > 0) - (lead < 0);

	if (column->text == destination_text)
		order = nb_view_compare_destinations(&a->view, &b->view);
	return order ?: nb_view_compare_names(&a->view, &b->view);
}

void nb_trends_sort(struct nb_trends *trends, const struct nb_column *column)
{
	qsort_r(trends->items, trends->count, sizeof(*trends->items), compare_trends,
		(void *)column);
}

void nb_columns_fit(int screen_width, int widths[NB_COLUMNS])
{
	int spare = screen_width + 1;

	memset(widths, 0, NB_COLUMNS * sizeof(*widths));
	for (int turn = 0; turn < NB_COLUMNS; turn++) {
		for (int i = 0; i < NB_COLUMNS; i++) {
			if (nb_columns[i].expendable == turn &&
			    (!turn || nb_columns[i].width < spare)) {
				widths[i] = nb_columns[i].width;
				spare -= widths[i] + 1;
			}
		}
	}
	for (int round = 0; round < WIDEST_NAME; round++) {
		for (int i = 0; i < NB_COLUMNS && spare > 0; i++) {
			if (widths[i] && widths[i] < nb_columns[i].widest) {
				widths[i]++;
				spare--;
			}
		}
	}
}

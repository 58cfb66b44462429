/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The metrics of calls. Each exists twice: for every rule, and for the worst circuits.
 *
 * Counters by reason are left out while they are zero, except where an alert must see the step
 * from zero to one.
 */
#include "daemon/exposition.h"
#include "daemon/view.h"

/* A rule, or one circuit. */
struct subject {
	char *labels;
	const struct nb_rule_row *rule;
	union nb_counts counts;
	uint64_t states[NB_STATES];
	uint64_t open_ns;
	uint64_t still_passing, on_fallback, degraded, capped;
	uint32_t use[NB_LIMITS], peak[NB_LIMITS]; /* the highest: limits count per circuit */
};

static void take_in(struct subject *subject, const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;

	subject->states[row->state]++;
	subject->open_ns = NB_MAX(subject->open_ns, nb_view_open_ns(view));
	subject->still_passing += row->still_passing;
	subject->on_fallback += row->on_fallback;
	subject->degraded += view->degraded;
	subject->capped += row->capped;
	for (int limit = 0; limit < NB_LIMITS; limit++) {
		subject->use[limit] = NB_MAX(subject->use[limit], row->use[limit]);
		subject->peak[limit] = NB_MAX(subject->peak[limit], row->peak[limit]);
	}
}

static void put(struct nb_family *family, const struct subject *subject, const char *label,
		const char *word, uint64_t count)
{
	nb_family_count(family, subject->labels, label ? nb_label(label, word).text : "", count);
}

static void put_seconds(struct nb_family *family, const char *suffix, const struct subject *subject,
			uint64_t ns)
{
	nb_family_start(family, suffix, subject->labels, "");
	nb_write_seconds(family->writer, ns);
	nb_write(family->writer, "\n");
}

static void put_info(struct nb_family *family, const struct subject *subject)
{
	NB_AUTO_FREE char *more = nb_labels_add(NULL, "mode", nb_mode_words[subject->rule->mode]);

	more = nb_labels_add(more, "runbook", subject->rule->runbook);
	nb_family_count(family, subject->labels, more, 1);
}

static void put_states(struct nb_family *family, const struct subject *subject)
{
	for (int state = 0; state < NB_STATES; state++)
		put(family, subject, "state", nb_states[state].name, subject->states[state]);
}

static void put_open_time(struct nb_family *family, const struct subject *subject)
{
	put_seconds(family, "", subject, subject->open_ns - subject->open_ns % NB_MS);
}

static void put_transitions(struct nb_family *family, const struct subject *subject)
{
	for (int state = 0; state < NB_STATES; state++)
		put(family, subject, "to", nb_states[state].name,
		    subject->counts.transitions[state]);
}

static void put_probes(struct nb_family *family, const struct subject *subject)
{
	if (!subject->counts.transitions[NB_OPEN] && !subject->counts.transitions[NB_HALF_OPEN])
		return;
	put(family, subject, "result", "passed", subject->counts.probes_passed);
	put(family, subject, "result", "failed", subject->counts.probes_failed);
}

static void put_calls(struct nb_family *family, const struct subject *subject)
{
	const __u64 *outcomes = subject->counts.totals.outcomes;

	put(family, subject, "outcome", "success", subject->counts.successes);
	for (int reason = 0; reason < NB_SLOW; reason++)
		if (outcomes[reason])
			put(family, subject,
			    nb_reason_is_failure(reason) ? "outcome=\"failure\",reason" :
							   "outcome=\"ignored\",reason",
			    nb_reasons[reason].name, outcomes[reason]);
	if (outcomes[NB_SLOW])
		put(family, subject, "outcome", "slow", outcomes[NB_SLOW]);
}

static void put_rejections(struct nb_family *family, const struct subject *subject)
{
	for (int reason = 0; reason < NB_REJECTIONS; reason++) {
		uint64_t count = subject->counts.totals.rejected[reason];

		if (count || reason == NB_REJECT_OPEN ||
		    (reason < NB_LIMITS && subject->rule->limit[reason]))
			put(family, subject, "reason", nb_rejections[reason].name, count);
	}
}

static void put_would_reject(struct nb_family *family, const struct subject *subject)
{
	for (int reason = 0; reason < NB_REJECTIONS; reason++) {
		uint64_t count = subject->counts.totals.would_reject[reason];

		if (count || (reason == NB_REJECT_OPEN && subject->rule->mode == NB_OBSERVE))
			put(family, subject, "reason", nb_rejections[reason].name, count);
	}
}

static void put_latency(struct nb_family *family, const struct subject *subject)
{
	static const char *const bounds[] = { "0.00025", "0.001", "0.004", "0.016",  "0.064",
					      "0.256",	 "1.024", "4.096", "16.384", "+Inf" };
	uint64_t count = 0;

	_Static_assert(NB_COUNT(bounds) == NB_LATENCY_BUCKETS && NB_LATENCY_FIRST_NS / NB_US == 250,
		       "the buckets changed");
	if (!nb_latency_count(subject->counts.latency))
		return;
	for (int bucket = 0; bucket <= NB_LATENCY_BUCKETS; bucket++) {
		if (bucket < NB_LATENCY_BUCKETS) {
			count += subject->counts.latency[bucket];
			nb_family_start(family, "_bucket", subject->labels,
					nb_label("le", bounds[bucket]).text);
		} else {
			nb_family_start(family, "_count", subject->labels, "");
		}
		nb_write_count(family->writer, count);
		nb_write(family->writer, "\n");
	}
	put_seconds(family, "_sum", subject, subject->counts.latency_sum_ns);
}

static void put_by_limit(struct nb_family *family, const struct subject *subject,
			 const uint32_t *values)
{
	for (int limit = 0; limit < NB_LIMITS; limit++)
		if (subject->rule->limit[limit])
			put(family, subject, "limit", nb_rejections[limit].name, values[limit]);
}

static void put_limit(struct nb_family *family, const struct subject *subject)
{
	put_by_limit(family, subject, subject->rule->limit);
}

static void put_limit_use(struct nb_family *family, const struct subject *subject)
{
	put_by_limit(family, subject, subject->use);
}

static void put_limit_peak(struct nb_family *family, const struct subject *subject)
{
	put_by_limit(family, subject, subject->peak);
}

#define COUNT_AT(field) .count_at = offsetof(struct subject, field)

static const struct metric {
	const char *name;
	const char *type;
	const char *help;
	void (*put)(struct nb_family *family, const struct subject *subject);
	size_t count_at; /* without `put`: a plain count, left out while it is zero */
	bool with_fallback; /* but not left out if the rule has a fallback */
} metrics[] = {
	{ "info", "gauge", "Carries the rule's mode and runbook.", .put = put_info },
	{ "state", "gauge", "Circuits in each state.", .put = put_states },
	{ "open_seconds", "gauge", "The longest time that a circuit has been away from closed.",
	  .put = put_open_time },
	{ "transitions_total", "counter", "Changes of state.", .put = put_transitions },
	{ "probes_total", "counter", "Probes that ended.", .put = put_probes },
	{ "calls_total", "counter", "Calls by outcome and reason.", .put = put_calls },
	{ "rejections_total", "counter", "Calls that were rejected.", .put = put_rejections },
	{ "would_reject_total", "counter", "Calls spared by observe mode or by off.",
	  .put = put_would_reject },
	{ "call_duration_seconds", "histogram", "Time to the answer, whatever it was.",
	  .put = put_latency },
	{ "limit", "gauge", "The size of a bulkhead.", .put = put_limit },
	{ "limit_use", "gauge", "A bulkhead's use in the fullest circuit.", .put = put_limit_use },
	{ "limit_peak", "gauge", "A bulkhead's highest use.", .put = put_limit_peak },
	{ "fallbacks_total", "counter", "Rejected connects that a fallback took.",
	  COUNT_AT(counts.totals.fallbacks), .with_fallback = true },
	{ "on_fallback", "gauge", "Connections on a fallback now.", COUNT_AT(on_fallback),
	  .with_fallback = true },
	{ "degraded", "gauge", "Circuits whose callers a fallback serves.", COUNT_AT(degraded),
	  .with_fallback = true },
	{ "still_passing", "gauge", "Connections that an open circuit cannot stop.",
	  COUNT_AT(still_passing) },
	{ "capped", "gauge", "Circuits that max_open_endpoints keeps closed.", COUNT_AT(capped) },
	{ "unfollowed_total", "counter", "Connections whose stream could not be followed.",
	  COUNT_AT(counts.totals.unfollowed) },
};

static void put_plain(struct nb_family *family, const struct subject *subject,
		      const struct metric *metric)
{
	uint64_t count;

	memcpy(&count, (const char *)subject + metric->count_at, sizeof(count));
	if (count || (metric->with_fallback && subject->rule->fallback != NB_NO_FALLBACK))
		put(family, subject, NULL, NULL, count);
}

/* Frees the subjects' labels. */
static void expose(struct nb_writer *writer, const char *scope, struct subject *subjects,
		   size_t count)
{
	for (const struct metric *metric = metrics; metric < metrics + NB_COUNT(metrics);
	     metric++) {
		struct nb_family family = { writer,	  scope,	metric->name,
					    metric->type, metric->help, false };

		for (size_t i = 0; i < count; i++) {
			if (metric->put)
				metric->put(&family, &subjects[i]);
			else
				put_plain(&family, &subjects[i], metric);
		}
	}
	for (size_t i = 0; i < count; i++)
		free(subjects[i].labels);
}

static char *rule_labels(const struct nb_rule_row *rule)
{
	return nb_labels_add(nb_labels_add(NULL, "workload", rule->workload), "rule", rule->name);
}

static char *circuit_labels(const struct nb_view *view)
{
	NB_AUTO_FREE char *netns = nb_format("%.0u", view->row->netns);
	char *labels = rule_labels(view->rule);

	/* Prometheus keeps `instance` for the host that it scrapes. */
	labels = nb_labels_add(labels, "workload_instance", view->workload->instance);
	labels = nb_labels_add(labels, "destination", nb_view_destination(view).text);
	labels = nb_labels_add(labels, "host", view->host ?: "");
	return nb_labels_add(labels, "netns", netns);
}

void nb_expose_traffic(const struct nb_report *report, const struct nb_ledger *ledger,
		       struct nb_writer *writer)
{
	size_t detailed = NB_MIN(report->circuit_count, NB_DETAILED_CIRCUITS);
	NB_AUTO_FREE struct subject *rules = nb_alloc(report->rule_count, sizeof(*rules));
	NB_AUTO_FREE struct subject *circuits = nb_alloc(detailed, sizeof(*circuits));
	NB_AUTO_VIEWS struct nb_views views = {};

	nb_views_add(&views, report);
	nb_views_sort_worst_first(&views);
	for (size_t i = 0; i < report->rule_count; i++) {
		rules[i].rule = &report->rules[i];
		rules[i].labels = rule_labels(rules[i].rule);
		rules[i].counts = *nb_ledger_total(ledger, rules[i].rule);
	}
	for (size_t i = 0; i < views.count; i++)
		take_in(&rules[views.items[i].row->rule], &views.items[i]);
	for (size_t i = 0; i < detailed; i++) {
		circuits[i].rule = views.items[i].rule;
		circuits[i].labels = circuit_labels(&views.items[i]);
		circuits[i].counts = nb_counts_of(views.items[i].row);
		take_in(&circuits[i], &views.items[i]);
	}
	expose(writer, "rule_", rules, report->rule_count);
	expose(writer, "circuit_", circuits, detailed);
}

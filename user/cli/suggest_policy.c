/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns observed traffic into YAML. Printed by hand, since the comments carry the evidence. */
#include <stdarg.h>

#include "cli/phrases.h"
#include "cli/suggest.h"

#define FEWEST_ANSWERS 20
#define LARGEST_BULKHEAD 1000000U

/* A destination of a workload, over all of its instances and all addresses of a name. */
struct sighting {
	const char *workload;
	char *to;
	uint32_t whole_rule; /* the row of a `per: rule`, or NB_NO_ROW */
	uint64_t calls;
	uint64_t failures;
	uint64_t latency[NB_LATENCY_BUCKETS];
	uint32_t peak[NB_LIMITS];
	bool hides_status;
};

struct page {
	const struct nb_report *report;
	FILE *out;
	int indent; /* of the key `rules` */
};

NB_PRINTF(2, 3) static void put(const struct page *page, const char *format, ...)
{
	struct nb_phrase line;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line.text, sizeof(line.text), format, arguments);
	va_end(arguments);
	nb_print_line(page->out, "%*s%s", page->indent, "", line.text);
}

static struct nb_phrase quoted(const char *text)
{
	struct nb_phrase out = { "'" };

	for (; *text; text++)
		nb_phrase_add(&out, "", *text == '\'' ? "%c'" : "%c", *text);
	nb_phrase_add(&out, "", "'");
	return out;
}

/* At least twice the end of the bucket that holds the 99th percentile. */
static void put_slow_call(const struct page *page, const struct sighting *seen)
{
	static const char *const twice[NB_LATENCY_BUCKETS - 1] = { "200ms", "200ms", "200ms",
								   "200ms", "200ms", "600ms",
								   "2.5s",  "10s",   "35s" };
	uint64_t p99_ns = nb_latency_quantile_ns(seen->latency, NB_WHOLE / 100 * 99);

	if (nb_latency_count(seen->latency) < FEWEST_ANSWERS) {
		put(page, "    # no slow_call: fewer than %d answers were timed", FEWEST_ANSWERS);
		return;
	}
	for (int bucket = 0; bucket < NB_LATENCY_BUCKETS - 1; bucket++)
		if (nb_latency_bound_ns(bucket) == p99_ns)
			put(page, "    slow_call: %s  # 99%% were answered within %s",
			    twice[bucket], nb_duration_text(p99_ns).text);
	if (p99_ns == UINT64_MAX)
		put(page, "    # no slow_call: some answers take very long, as long polls do");
}

static void put_bulkheads(const struct page *page, const struct sighting *seen)
{
	if (!seen->peak[NB_CONNECTIONS])
		put(page, "    # no bulkheads: its connections were too brief to be sampled");
	for (int limit = 0; limit < NB_LIMITS; limit++) {
		uint32_t peak = seen->peak[limit];

		/* Peaks are sampled, and connects are too brief for a sample to say much. */
		if (peak && limit != NB_CONNECTING && peak <= LARGEST_BULKHEAD / 2)
			put(page, "    %s: %u  # twice the peak", nb_rejections[limit].name,
			    2 * peak);
	}
}

static int compare_busiest_first(const void *first, const void *second)
{
	const struct sighting *a = first;
	const struct sighting *b = second;

	return a->calls == b->calls ? strcmp(a->to, b->to) : a->calls < b->calls ? 1 : -1;
}

/* A name has a route for each of its addresses. */
static bool repeats_name(const struct nb_report *report, const struct nb_prefix_row *route)
{
	for (const struct nb_prefix_row *before = report->prefixes;
	     route->name != NB_NO_ROW && before < route; before++)
		if (before->name == route->name && before->to.port == route->to.port)
			return true;
	return false;
}

/* Such a circuit knows no addresses, so its rule's stay. Returns whether `any` is among them. */
static bool put_whole_rule(const struct page *page, uint32_t rule)
{
	const struct nb_report *report = page->report;
	bool takes_rest = false;

	put(page, "    to:");
	for (size_t i = 0; i < report->prefix_count; i++) {
		const struct nb_prefix_row *route = &report->prefixes[i];
		struct nb_destination to = { route->any ? NB_TO_ANY : NB_TO_PREFIX, route->to,
					     route->prefix_len, NULL };

		if (route->rule != rule || route->is_standby || repeats_name(report, route))
			continue;
		if (route->name != NB_NO_ROW) {
			to.kind = NB_TO_HOST;
			to.host = report->names[route->name].host;
		}
		put(page, "      - %s", quoted(nb_destination_text(&to).text).text);
		takes_rest |= route->any && !route->to.port;
	}
	return takes_rest;
}

static void put_rules(const struct page *page, struct sighting *seen, size_t count)
{
	bool rest_is_taken = false;

	qsort(seen, count, sizeof(*seen), compare_busiest_first);
	put(page, "rules:");
	for (size_t i = 0; i < NB_MIN(count, NB_SUGGESTED_RULES); i++) {
		bool whole = seen[i].whole_rule != NB_NO_ROW;

		put(page, "  - %s %s  # %s, %s failed%s",
		    whole ? "per:" : "to:", whole ? "rule" : quoted(seen[i].to).text,
		    nb_counted(seen[i].calls, "call").text, nb_count_text(seen[i].failures).text,
		    seen[i].hides_status ? "; status not visible" : "");
		if (whole)
			rest_is_taken |= put_whole_rule(page, seen[i].whole_rule);
		put_slow_call(page, &seen[i]);
		put_bulkheads(page, &seen[i]);
	}
	if (count > NB_SUGGESTED_RULES)
		put(page, "  # %s left to `to: any`",
		    nb_counted(count - NB_SUGGESTED_RULES, "quieter destination").text);
	if (rest_is_taken)
		return;
	put(page, "  - name: rest");
	put(page, "    to: any");
	put(page, "    mode: observe");
}

static struct sighting sighting_of(const struct nb_view *view)
{
	const struct nb_circuit_row *row = view->row;
	struct sighting seen = {
		.workload = view->workload->name,
		.whole_rule = row->to.port ? NB_NO_ROW : row->rule,
		.calls = view->calls,
		.failures = view->failures,
		.hides_status = !nb_view_sees_status(view),
	};

	if (!row->to.port)
		seen.to = nb_format("rule %s", view->rule->name);
	else if (view->host)
		seen.to = nb_format("%s:%u", view->host, row->to.port);
	else
		seen.to = nb_strdup(nb_endpoint_text(&row->to).text);
	memcpy(seen.latency, row->latency, sizeof(seen.latency));
	memcpy(seen.peak, row->peak, sizeof(seen.peak));
	return seen;
}

static void merge(struct sighting *into, struct sighting *other)
{
	into->calls += other->calls;
	into->failures += other->failures;
	into->hides_status |= other->hides_status;
	for (int bucket = 0; bucket < NB_LATENCY_BUCKETS; bucket++)
		into->latency[bucket] += other->latency[bucket];
	/* Limits count per circuit, so the fullest one sets them. */
	for (int limit = 0; limit < NB_LIMITS; limit++)
		into->peak[limit] = NB_MAX(into->peak[limit], other->peak[limit]);
	free(other->to);
}

static int compare_sightings(const void *first, const void *second)
{
	const struct sighting *a = first;
	const struct sighting *b = second;

	return strcmp(a->workload, b->workload) ?: strcmp(a->to, b->to);
}

/* Returns their number. They come out sorted by workload. */
static size_t gather(const struct nb_report *report, struct sighting *seen)
{
	NB_AUTO_VIEWS struct nb_views views = {};
	size_t count = 0;
	size_t kept = 0;

	nb_views_add(&views, report);
	for (size_t i = 0; i < views.count; i++)
		if (!views.items[i].row->is_standby)
			seen[count++] = sighting_of(&views.items[i]);
	qsort(seen, count, sizeof(*seen), compare_sightings);
	for (size_t i = 0; i < count; i++) {
		if (kept && !compare_sightings(&seen[kept - 1], &seen[i]))
			merge(&seen[kept - 1], &seen[i]);
		else
			seen[kept++] = seen[i];
	}
	return kept;
}

static int compare_workloads(const void *a, const void *b)
{
	return strcmp(((const struct nb_workload_row *)a)->name,
		      ((const struct nb_workload_row *)b)->name);
}

static void put_workloads(const struct nb_report *report, struct sighting *seen, size_t count,
			  FILE *out)
{
	NB_AUTO_FREE struct nb_workload_row *rows = nb_alloc(report->workload_count, sizeof(*rows));
	const struct page page = { report, out, 4 };
	size_t next = 0;

	for (size_t i = 0; i < report->workload_count; i++)
		rows[i] = report->workloads[i];
	qsort(rows, report->workload_count, sizeof(*rows), compare_workloads);
	fputs(report->workload_count ? "workloads:\n" : "workloads: []\n", out);
	for (size_t i = 0; i < report->workload_count; i++) {
		size_t first = next;

		if (i && !compare_workloads(&rows[i - 1], &rows[i]))
			continue;
		while (next < count && !strcmp(seen[next].workload, rows[i].name))
			next++;
		nb_print_line(out, "  - name: %s", quoted(rows[i].name).text);
		put(&page, "%s: %s%s", nb_selector_names[rows[i].selector],
		    quoted(rows[i].pattern).text,
		    strlen(rows[i].pattern) == NB_TEXT_SIZE - 1 ? "  # cut short: complete it" :
								  "");
		put_rules(&page, seen + first, next - first);
	}
}

void nb_suggest_print(const struct nb_report *report, FILE *out)
{
	NB_AUTO_FREE struct sighting *seen = nb_alloc(report->circuit_count, sizeof(*seen));
	const struct nb_health *health = &report->health;
	size_t count;

	fprintf(out,
		"# Drawn from %s of traffic. Rule keys of the present policy are not carried over.\n"
		"# Peaks are sampled and may lie too low: run this through a busy day, and remove\n"
		"# the default mode once `netbreaker status` shows nothing that it would reject.\n",
		nb_duration_text(health->now_ns - health->started_ns).text);
	count = gather(report, seen);
	fprintf(out, "limits: {circuits: %u, connections: %u, cgroups: %u, routes: %u}\n",
		health->circuits.limit, health->connections.limit, health->cgroups.limit,
		health->routes.limit);
	fputs("defaults:\n  mode: observe\n", out);
	if (health->is_daemon)
		put_workloads(report, seen, count, out);
	else
		put_rules(&(struct page){ report, out, 0 }, seen, count);
	for (size_t i = 0; i < count; i++)
		free(seen[i].to);
}

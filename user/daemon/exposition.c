/* SPDX-License-Identifier: BSD-2-Clause */
/* Prometheus's text format, and the metrics of our own health. */
#include "daemon/exposition.h"

#include "daemon/view.h"

static void write_name(const struct nb_family *family, const char *before, const char *after)
{
	nb_write(family->writer, before);
	nb_write(family->writer, "netbreaker_");
	nb_write(family->writer, family->scope);
	nb_write(family->writer, family->name);
	nb_write(family->writer, after);
}

void nb_family_start(struct nb_family *family, const char *suffix, const char *labels,
		     const char *more)
{
	struct nb_writer *writer = family->writer;

	if (!family->begun) {
		write_name(family, "# HELP ", " ");
		nb_write(writer, family->help);
		write_name(family, "\n# TYPE ", " ");
		nb_write(writer, family->type);
		nb_write(writer, "\n");
		family->begun = true;
	}
	write_name(family, "", suffix);
	if (*labels || *more) {
		nb_write(writer, "{");
		nb_write(writer, labels);
		if (*labels && *more)
			nb_write(writer, ",");
		nb_write(writer, more);
		nb_write(writer, "}");
	}
	nb_write(writer, " ");
}

void nb_family_count(struct nb_family *family, const char *labels, const char *more, uint64_t count)
{
	nb_family_start(family, "", labels, more);
	nb_write_count(family->writer, count);
	nb_write(family->writer, "\n");
}

char *nb_labels_add(char *labels, const char *name, const char *value)
{
	/* One byte of invalid UTF-8 would make Prometheus drop the whole scrape. */
	NB_AUTO_FREE char *safe = nb_printable(value);
	size_t used = labels ? strlen(labels) : 0;
	char *end;

	labels = nb_resize(labels, used, used + strlen(name) + 2 * strlen(safe) + sizeof(",=\"\""),
			   1);
	if (!*safe)
		return labels;
	end = stpcpy(stpcpy(stpcpy(labels + used, used ? "," : ""), name), "=\"");
	for (const char *c = safe; *c; c++) {
		if (*c == '"' || *c == '\\')
			*end++ = '\\';
		*end++ = *c;
	}
	*end = '"';
	return labels;
}

struct nb_short_text nb_label(const char *name, const char *value)
{
	struct nb_short_text out;

	stpcpy(stpcpy(stpcpy(stpcpy(out.text, name), "=\""), value), "\"");
	return out;
}

static struct nb_family family_of(struct nb_writer *writer, const char *name, const char *help)
{
	const char *ending = strrchr(name, '_');
	bool counts = ending && !strcmp(ending, "_total");

	return (struct nb_family){ writer, "", name, counts ? "counter" : "gauge", help, false };
}

static void expose_singles(const struct nb_health *health, struct nb_writer *writer)
{
	const struct {
		const char *name;
		uint64_t value;
		const char *help;
	} singles[] = {
		{ "start_time_seconds", nb_health_wall_ns(health, health->started_ns) / NB_SECOND,
		  "When the daemon started." },
		{ "lease_held", nb_health_holds_lease(health),
		  "Whether the kernel may reject calls." },
		{ "off", health->off, "Whether rejection is switched off." },
		{ "can_abort", health->can_abort, "Whether this kernel can abort sockets." },
		{ "links", health->links, "BPF links to cgroups." },
		{ "links_mended_total", health->links_mended, "Lost links that were restored." },
		{ "reloads_total", health->reloads, "Reloads of the policy." },
		{ "reload_failures_total", health->failed_reloads, "Reloads that were refused." },
		{ "last_reload_successful", !*health->reload_error,
		  "Whether the latest reload was applied." },
	};

	for (size_t i = 0; i < NB_COUNT(singles); i++) {
		struct nb_family family = family_of(writer, singles[i].name, singles[i].help);

		nb_family_count(&family, "", "", singles[i].value);
	}
}

static void expose_health(const struct nb_health *health, struct nb_writer *writer)
{
	static const char *const tables[] = { "circuits", "connections", "cgroups", "routes" };
	const struct nb_table_use uses[] = { health->circuits, health->connections, health->cgroups,
					     health->routes };
	struct nb_family family = family_of(writer, "build_info", "The daemon's version.");

	nb_family_count(&family, "version=\"" NB_VERSION "\"", "", 1);
	expose_singles(health, writer);
	family = family_of(writer, "faults_total", "Troubles of our own. Each let a call through.");
	for (int fault = 0; fault < NB_FAULTS; fault++)
		nb_family_count(&family, "", nb_label("fault", nb_faults[fault].name).text,
				health->faults[fault]);
	family = family_of(writer, "table_used", "Entries in use in a kernel table.");
	for (size_t i = 0; i < NB_COUNT(tables); i++)
		nb_family_count(&family, "", nb_label("table", tables[i]).text, uses[i].used);
	family = family_of(writer, "table_limit", "The size of a kernel table.");
	for (size_t i = 0; i < NB_COUNT(tables); i++)
		nb_family_count(&family, "", nb_label("table", tables[i]).text, uses[i].limit);
}

/* Instances come and go, so workloads are counted by the policy's name. */
struct coverage {
	const char *name;
	const char *runbook;
	uint32_t attached;
	uint32_t unattached;
	uint32_t unresolved;
};

static int compare_coverage(const void *a, const void *b)
{
	return strcmp(((const struct coverage *)a)->name, ((const struct coverage *)b)->name);
}

static struct coverage *find_coverage(struct coverage *all, size_t count, const char *name)
{
	return bsearch(&(struct coverage){ .name = name }, all, count, sizeof(*all),
		       compare_coverage);
}

static size_t gather_coverage(const struct nb_report *report, struct coverage *all)
{
	size_t count = 0;

	for (size_t i = 0; i < report->workload_count; i++) {
		const struct nb_workload_row *row = &report->workloads[i];

		all[i] = (struct coverage){ row->name, "", row->attached,
					    !row->attached && *row->cgroup, 0 };
	}
	qsort(all, report->workload_count, sizeof(*all), compare_coverage);
	for (size_t i = 0; i < report->workload_count; i++) {
		if (!count || compare_coverage(&all[count - 1], &all[i])) {
			all[count++] = all[i];
		} else {
			all[count - 1].attached += all[i].attached;
			all[count - 1].unattached += all[i].unattached;
		}
	}
	for (size_t i = 0; i < report->rule_count; i++) {
		struct coverage *owner = find_coverage(all, count, report->rules[i].workload);

		if (owner && !*owner->runbook)
			owner->runbook = report->rules[i].runbook;
	}
	for (size_t i = 0; i < report->name_count; i++) {
		const struct nb_name_row *name = &report->names[i];
		struct coverage *owner =
			find_coverage(all, count, report->rules[name->rule].workload);

		if (owner && !name->addresses)
			owner->unresolved++;
	}
	return count;
}

static void expose_workloads(const struct nb_report *report, struct nb_writer *writer)
{
	NB_AUTO_FREE struct coverage *all = nb_alloc(report->workload_count, sizeof(*all));
	size_t count = gather_coverage(report, all);
	struct nb_family families[] = {
		family_of(writer, "workload_info", "Carries the first runbook among its rules."),
		family_of(writer, "workload_cgroups", "Cgroups that are protected."),
		family_of(writer, "workload_unprotected",
			  "Whether it matches nothing, or a cgroup could not be attached."),
		family_of(writer, "workload_unresolved_names", "Host names with no address."),
	};

	for (size_t family = 0; family < NB_COUNT(families); family++) {
		for (size_t i = 0; i < count; i++) {
			NB_AUTO_FREE char *labels = nb_labels_add(NULL, "workload", all[i].name);
			const uint64_t values[] = { 1, all[i].attached,
						    !all[i].attached || all[i].unattached,
						    all[i].unresolved };

			labels = nb_labels_add(labels, "runbook", family ? "" : all[i].runbook);
			nb_family_count(&families[family], labels, "", values[family]);
		}
	}
}

void nb_expose_report(const struct nb_report *report, struct nb_ledger *ledger, FILE *out)
{
	struct nb_writer writer = { .out = out };
	struct nb_family overrides = family_of(&writer, "overrides", "Overrides in force.");

	expose_health(&report->health, &writer);
	nb_family_count(&overrides, "", "", report->override_count);
	expose_workloads(report, &writer);
	nb_ledger_update(ledger, report);
	nb_expose_traffic(report, ledger, &writer);
	nb_writer_flush(&writer);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* A report to show: at 03:02:13 UTC, checkout's circuit to 10.0.4.7:8080 has been open for 2s. */
#pragma once

#include <arpa/inet.h>

#include "base/text.h"
#include "cli/client.h"

#define SAMPLE_NOW_NS (5000 * NB_SECOND)
#define SAMPLE_WALL_NS ((3 * 3600 + 2 * 60 + 13) * NB_SECOND)

/* A closed circuit to 10.0.4.0 plus `host`. Pointers to earlier rows do not survive it. */
static inline struct nb_circuit_row *add_circuit(struct nb_report *report, uint32_t host)
{
	struct nb_circuit_row *row = NB_PUSH(report->circuits, report->circuit_count);

	*row = (struct nb_circuit_row){ .id = report->circuit_count,
					.name = NB_NO_ROW,
					.override = NB_NO_ROW,
					.to.port = 8080,
					.protocols = 1 << NB_HTTP1 };
	nb_addr_set_v4(&row->to.addr, htonl(0x0a000400 + host));
	report->rules->circuits++;
	return row;
}

static inline void add_open_circuit(struct nb_report *report, uint32_t host)
{
	struct nb_circuit_row *row = add_circuit(report, host);

	row->state = NB_OPEN;
	row->memory = (struct nb_memory){
		.since_ns = SAMPLE_NOW_NS - 2 * NB_SECOND,
		.tripped_ns = SAMPLE_NOW_NS - 2 * NB_SECOND,
		.until_ns = SAMPLE_NOW_NS + 3 * NB_SECOND,
		.trip = { 10 * NB_SECOND,
			  50,
			  41,
			  0,
			  NB_WHOLE / 2,
			  { [NB_FAIL_HTTP] = 38, [NB_FAIL_UNANSWERED] = 3 },
			  503,
			  .trigger = NB_BY_FAILURE_RATE },
		.state = NB_OPEN,
	};
	row->successes = 9;
	row->totals.outcomes[NB_FAIL_HTTP] = 38;
	row->totals.outcomes[NB_FAIL_UNANSWERED] = 3;
	row->totals.rejected[NB_REJECT_OPEN] = 1204;
	row->rejected_ns = SAMPLE_NOW_NS;
	row->transitions[NB_OPEN] = 1;
	row->still_passing = 2;
}

static inline struct nb_override *add_override(struct nb_report *report, enum nb_force force)
{
	struct nb_override *override = NB_PUSH(report->overrides, report->override_count);

	*override = (struct nb_override){
		{ .workload = "checkout" },	  force,  0,	  SAMPLE_WALL_NS - 60 * NB_SECOND,
		SAMPLE_WALL_NS + 600 * NB_SECOND, "root", "drill"
	};
	return override;
}

static inline struct nb_report sample_report(void)
{
	struct nb_report report = {
		.health = { .pid = 42,
			    .is_daemon = true,
			    .can_abort = true,
			    .policy = "/etc/netbreaker/policy.yaml",
			    .now_ns = SAMPLE_NOW_NS,
			    .wall_ns = SAMPLE_WALL_NS,
			    .started_ns = SAMPLE_NOW_NS - 3600 * NB_SECOND,
			    .lease_until_ns = SAMPLE_NOW_NS + 4 * NB_SECOND,
			    .circuits = { 1, 2048 },
			    .connections = { 2, 65536 },
			    .cgroups = { 1, 1024 },
			    .routes = { 1, 65536 } },
	};

	*NB_PUSH(report.workloads, report.workload_count) =
		(struct nb_workload_row){ .name = "checkout",
					  .selector = NB_SELECT_UNIT,
					  .pattern = "checkout.service",
					  .cgroup = "/system.slice/checkout.service",
					  .attached = true };
	*NB_PUSH(report.rules, report.rule_count) =
		(struct nb_rule_row){ .workload = "checkout",
				      .name = "payments",
				      .line = 7,
				      .breaker.probes = 5,
				      .reject_errno = ECONNREFUSED };
	add_open_circuit(&report, 7);
	return report;
}

/* Takes the report over. */
static inline struct nb_answers answers_of(struct nb_report report)
{
	struct nb_answers answers = {};

	*NB_PUSH(answers.items, answers.count) =
		(struct nb_answer){ "daemon", true, { .report = report } };
	return answers;
}

/* What the statement writes to `out`, to be freed. */
#define CAPTURE(statement)                                             \
	({                                                             \
		char *captured = NULL;                                 \
		size_t captured_size;                                  \
		FILE *out = open_memstream(&captured, &captured_size); \
		statement;                                             \
		fclose(out);                                           \
		captured;                                              \
	})

static inline bool is_safe_on_a_terminal(const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c;
	     c += nb_utf8_length((const char *)c))
		if (!nb_utf8_length((const char *)c) || (*c < ' ' && *c != '\n') ||
		    (c[0] == 0xc2 && c[1] < 0xa0))
			return false;
	return true;
}

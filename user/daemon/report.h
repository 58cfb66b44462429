/* SPDX-License-Identifier: BSD-2-Clause */
/* A snapshot of one daemon or `run`: flat rows, from which every view and the metrics are made. */
#pragma once

#include "daemon/overrides.h"

/* One for each selected cgroup, and one for each workload or remembered instance that has none. */
struct nb_workload_row {
	char name[NB_NAME_SIZE];
	char instance[NB_TEXT_SIZE];
	enum nb_selector selector;
	char pattern[NB_TEXT_SIZE];
	char cgroup[NB_TEXT_SIZE];
	bool attached;
	char problem[NB_TEXT_SIZE]; /* why it is not attached */
	char note[NB_TEXT_SIZE]; /* what else it lacks, such as a TLS library that can be read */
};

struct nb_rule_row {
	char workload[NB_NAME_SIZE];
	char name[NB_NAME_SIZE];
	char runbook[NB_TEXT_SIZE];
	uint32_t line;
	uint32_t circuits; /* 0: it has matched nothing lately */
	struct nb_breaker_config breaker;
	uint32_t limit[NB_LIMITS];
	enum nb_mode mode;
	enum nb_pooled pooled;
	enum nb_fallback fallback;
	int reject_errno;
};

struct nb_name_row {
	uint32_t rule;
	char host[NB_TEXT_SIZE];
	uint32_t addresses;
	char problem[NB_TEXT_SIZE];
};

#define NB_NO_ROW UINT32_MAX

/* What a rule covers: a written destination, or an address that a name resolved to. */
struct nb_prefix_row {
	uint32_t rule;
	uint32_t name; /* or NB_NO_ROW */
	struct nb_endpoint to;
	uint8_t prefix_len;
	bool any;
	bool is_standby; /* covered only as the rule's fallback */
};

struct nb_circuit_row {
	uint32_t id; /* its key in the nb_circuits map */
	uint32_t workload; /* indexes of rows */
	uint32_t rule;
	uint32_t name; /* or NB_NO_ROW */
	uint32_t override; /* or NB_NO_ROW */
	struct nb_endpoint to; /* port 0: `per: rule` */
	uint32_t netns; /* of a loopback address */
	enum nb_state state; /* as callers meet it: open under force open */
	bool is_standby;
	bool capped; /* max_open_endpoints keeps it closed */
	bool throttled; /* retry_budget is limiting it now */
	uint16_t protocols; /* a bit for each enum nb_protocol seen */
	uint32_t permits;
	uint32_t shed_ppm; /* by the ramp or by force shed */
	struct nb_memory memory;
	struct nb_window_counts window;
	uint64_t successes;
	struct nb_totals totals;
	uint64_t rejected_ns; /* the latest rejection, or 0 */
	uint64_t transitions[NB_STATES]; /* into each state */
	uint64_t probes_passed;
	uint64_t probes_failed;
	uint64_t latency[NB_LATENCY_BUCKETS]; /* not cumulative */
	uint64_t latency_sum_ns;
	uint32_t use[NB_LIMITS];
	uint32_t peak[NB_LIMITS]; /* exact under a limit, otherwise sampled */
	uint32_t still_passing; /* connections that an open circuit cannot stop now */
	uint32_t on_fallback;
	uint32_t recent_calls; /* ended in any way, in the last 10 to 20 seconds */
	uint32_t recent_cancelled;
};

struct nb_table_use {
	uint32_t used;
	uint32_t limit;
};

struct nb_health {
	int pid;
	bool is_daemon;
	bool off;
	bool can_abort;
	char policy[NB_TEXT_SIZE]; /* its path, or "" */
	char reload_error[NB_TEXT_SIZE]; /* of the latest reload, or "" */
	uint64_t now_ns; /* the moment of the snapshot on both clocks */
	uint64_t wall_ns;
	uint64_t started_ns;
	uint64_t lease_until_ns;
	uint64_t faults[NB_FAULTS];
	uint64_t reloads;
	uint64_t failed_reloads;
	uint64_t links_mended;
	uint32_t links;
	struct nb_table_use circuits, connections, cgroups, routes;
};

struct nb_report {
	struct nb_health health;
	struct nb_workload_row *workloads;
	struct nb_rule_row *rules;
	struct nb_name_row *names;
	struct nb_override *overrides;
	struct nb_circuit_row *circuits;
	struct nb_prefix_row *prefixes;
	size_t workload_count, rule_count, name_count, override_count, circuit_count, prefix_count;
};

/* Frees the arrays. */
void nb_report_clear(struct nb_report *report);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The policy: what the operator wrote, validated, with every default filled in. */
#pragma once

#include "base/base.h"
#include "base/text.h"
#include "breaker/breaker.h"
#include "circuit.h"

#define NB_NAME_SIZE 64 /* of a workload's or a rule's name, with its NUL */
#define NB_TEXT_SIZE 256 /* of a host name, an instance, a runbook link or an override's reason */

enum nb_destination_kind { NB_TO_ANY, NB_TO_PREFIX, NB_TO_HOST };

struct nb_destination {
	enum nb_destination_kind kind;
	struct nb_endpoint endpoint; /* port 0: every port */
	uint8_t prefix_len; /* of the 128-bit form: 10.0.0.0/8 has 104 */
	char *host; /* lower case */
};

struct nb_fallback_settings {
	enum nb_fallback kind;
	struct nb_destination standby;
	uint16_t status;
	char *body; /* of the responder; may be empty */
};

/* The rule keys. A duration, limit or share of 0 is off. */
struct nb_settings {
	enum nb_mode mode;
	struct nb_breaker_config breaker;
	struct nb_status_set failure_status;
	uint32_t failure_grpc;
	int reject_errno;
	uint64_t unreachable_after_ns;
	uint64_t cancel_grace_ns;
	uint64_t slow_call_ns;
	bool turns;
	enum nb_pooled pooled;
	uint64_t connect_timeout_ns;
	uint64_t response_timeout_ns;
	bool per_rule;
	uint32_t max_open_endpoints_ppm;
	uint32_t limit[NB_LIMITS];
	uint64_t rate_interval_ns;
	uint32_t burst;
	uint32_t retry_budget_ppm;
	uint64_t ramp_ns;
	struct nb_fallback_settings fallback;
	char *runbook; /* or NULL */
	bool inspect_tls;
};

struct nb_rule {
	char *name;
	uint64_t id; /* nb_hash(workload id, name): the same after a reload or a restart */
	unsigned int line; /* 0 if implied */
	struct nb_destination *to;
	size_t to_count;
	struct nb_settings settings;
};

enum nb_selector { NB_SELECT_CGROUP, NB_SELECT_UNIT, NB_SELECT_CONTAINER };
extern const char *const nb_selector_names[NB_SELECT_CONTAINER + 1];

struct nb_workload {
	char *name;
	uint64_t id; /* nb_hash(0, name) */
	unsigned int line;
	enum nb_selector selector;
	char *pattern; /* a cgroup path starts with a slash and does not end with one */
	struct nb_rule *rules;
	size_t rule_count;
};

/* The sizes of the kernel's tables. */
struct nb_limits {
	uint32_t circuits;
	uint32_t connections;
	uint32_t cgroups;
	uint32_t routes;
};

struct nb_policy {
	char *path; /* or NULL */
	struct nb_limits limits;
	struct nb_workload *workloads;
	size_t workload_count;
	char **texts; /* every string above, which rules may share */
	size_t text_count;
};

struct nb_policy_source {
	const char *path; /* NULL: an empty file */
	const char *const *sets; /* KEY=VALUE; these win over the file */
	size_t set_count;
	const char *command; /* for `run`: names the only workload, whose pattern is left NULL */
	bool either_kind; /* for `check`: a file with no `workloads` may be one for `run` */
	bool must_be_protected; /* refuse a file that anyone but root can write or replace */
};

/* On failure `error` holds FILE:LINE:COLUMN: cause. */
int nb_policy_load(const struct nb_policy_source *source, struct nb_policy **policy,
		   struct nb_error *error);
/* The same, with `text` for the file's contents. A NUL follows its `size` bytes. */
int nb_policy_parse(const struct nb_policy_source *source, const char *text, size_t size,
		    struct nb_policy **policy, struct nb_error *error);
void nb_policy_free(struct nb_policy *policy); /* takes NULL too */

/* Prints YAML that loads back as the same policy. */
void nb_policy_print(const struct nb_policy *policy, FILE *out);

/* The policy's notations, for the command line. The caller frees destination->host. */
int nb_destination_parse(const char *text, struct nb_destination *destination,
			 struct nb_error *error);
int nb_duration_parse(const char *text, uint64_t *ns, struct nb_error *error);
int nb_share_parse(const char *text, uint32_t *ppm, struct nb_error *error);
struct nb_long_text nb_destination_text(const struct nb_destination *to);
/* Whether it is one address with one port. */
bool nb_destination_is_endpoint(const struct nb_destination *to);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The service loop of `daemon` and of `run`: it joins the policy, the workloads and the engine. */
#pragma once

#include "daemon/responder.h"
#include "daemon/service.h"
#include "daemon/tls.h"
#include "engine/engine.h"
#include "kernel/links.h"
#include "workload/follow.h"

/* A selected cgroup and our hold on it. */
struct nb_coverage {
	struct nb_cgroup *cgroup;
	struct nb_member *member; /* NULL if there was no room */
	struct nb_links links;
	char *problem; /* why it is not attached, or NULL */
	TAILQ_ENTRY(nb_coverage) link;
};

struct nb_open_responder {
	struct nb_responder_wish wish;
	struct nb_responder *responder;
};

struct nb_daemon {
	struct nb_policy_source source;
	const char *run_cgroup; /* NULL for the daemon proper */
	const char *run_pattern; /* the same path, as a glob that matches it alone */
	const char *name; /* of its socket */
	struct event_base *base;
	struct nb_service service;
	struct nb_control_server *control_server;
	struct nb_metrics_server *metrics_server;
	struct event *notes_event, *tick_event, *expiry_event;

	struct nb_policy *policy;
	const struct nb_workload **workloads; /* the policy's, by id */
	struct nb_overrides overrides;
	struct nb_plan *plan;
	struct nb_kernel *kernel;
	struct nb_engine *engine;
	struct nb_follower *follower;
	struct nb_names *names;
	struct nb_tls *tls;
	TAILQ_HEAD(, nb_coverage) coverages;
	size_t coverage_count;
	struct nb_open_responder *responders;
	size_t responder_count;

	bool was_off; /* when last logged */
	bool removed; /* by `cleanup`; the loop has been told to stop */
	uint64_t ticks, reloads, failed_reloads, links_mended;
	struct nb_error reload_error;
};

/* daemon.c */

/* The checks that need nothing loaded: privileges, cgroup v2 and BTF. Makes NB_RUN_DIR. */
int nb_daemon_preflight(struct nb_error *error);
/*
 * The caller fills in `source`, `run_cgroup`, `name` and `policy`, and afterwards runs `base`.
 * nb_daemon_stop() is due whatever this returns.
 */
int nb_daemon_start(struct nb_daemon *daemon, const char *metrics_address, struct nb_error *error);
void nb_daemon_stop(struct nb_daemon *daemon);
/* Does what the engine has left for the loop, such as logging transitions. */
void nb_daemon_read_notes(struct nb_daemon *daemon);

/* apply.c */

const struct nb_workload *nb_daemon_workload(const struct nb_daemon *daemon, uint64_t id);
/* Puts a policy into effect, and takes it over. On failure nothing has changed. */
int nb_daemon_apply(struct nb_daemon *daemon, struct nb_policy *policy, struct nb_error *error);
/* After a change of overrides or of resolved names. */
void nb_daemon_replan(struct nb_daemon *daemon);
int nb_daemon_reload(void *context, const char *who, struct nb_error *error);
/* The `in_use` hook of the names. */
bool nb_daemon_uses_address(void *context, uint64_t workload_id, const union nb_addr *addr);

/* steer.c */

int nb_daemon_force(void *context, const struct nb_override *override, struct nb_error *error);
int nb_daemon_reset(void *context, const struct nb_target *target, const char *who,
		    struct nb_error *error);
/*
 * Drops the overrides that have expired, and sets the timer for the next.
 * True if there were any.
 */
bool nb_daemon_expire(struct nb_daemon *daemon);

/* coverage.c */

void nb_coverage_found(void *context, struct nb_cgroup *cgroup, int fd);
void nb_coverage_lost(void *context, struct nb_cgroup *cgroup);
/* Brings what depends on a workload's rules up to date, for every cgroup. */
void nb_coverage_refresh(struct nb_daemon *daemon);
/* Checks the links of a few cgroups, in turn, and mends them. */
void nb_coverage_patrol(struct nb_daemon *daemon);
/* Detaches what an earlier daemon attached and this policy does not select. */
void nb_coverage_sweep(struct nb_daemon *daemon);
void nb_coverage_detach(struct nb_daemon *daemon);
void nb_coverage_clear(struct nb_daemon *daemon);

/* fallbacks.c */

void nb_fallbacks_replan(struct nb_daemon *daemon, const struct nb_plan *old);
void nb_fallbacks_serve(struct nb_daemon *daemon, const struct nb_responder_wish *wish);
/* Opens responders where a cgroup's processes are, ahead of the first rejection. */
void nb_fallbacks_prepare(struct nb_daemon *daemon, const struct nb_cgroup *cgroup);
/* Closes the responders that alone keep their network namespace alive; or all of them. */
void nb_fallbacks_tidy(struct nb_daemon *daemon, bool all);

/* snapshot.c */

void nb_daemon_report(void *context, struct nb_report *report);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the programs attached to each selected cgroup. */
#include <sys/stat.h>

#include "daemon/daemon.h"
#include "workload/cgroup.h"

#define PATROLLED_PER_TICK 64

static bool names_hosts(const struct nb_workload *workload)
{
	for (size_t i = 0; i < workload->rule_count; i++)
		for (size_t j = 0; j < workload->rules[i].to_count; j++)
			if (workload->rules[i].to[j].kind == NB_TO_HOST)
				return true;
	return false;
}

static void fit_to_rules(struct nb_daemon *daemon, const struct nb_coverage *coverage)
{
	const struct nb_workload *workload =
		nb_daemon_workload(daemon, coverage->cgroup->workload_id);
	bool overhears = names_hosts(workload);

	if (!coverage->member)
		return;
	nb_engine_lock(daemon->engine);
	nb_kernel_instance(daemon->kernel, coverage->member->index)->overhears_dns = overhears;
	if (overhears)
		daemon->engine->control->overhears_dns = true;
	nb_engine_unlock(daemon->engine);
	nb_fallbacks_prepare(daemon, coverage->cgroup);
	nb_tls_select(daemon->tls, coverage->cgroup, workload);
}

/* Calls that ended while a hook was missing would otherwise seem to hang. */
static void forget_calls(struct nb_daemon *daemon, const struct nb_coverage *coverage)
{
	nb_engine_lock(daemon->engine);
	if (nb_kernel_instance(daemon->kernel, coverage->member->index)->circuits)
		nb_engine_free_slots(daemon->engine, coverage->member);
	nb_engine_unlock(daemon->engine);
}

static int attach(struct nb_daemon *daemon, struct nb_coverage *coverage, int fd,
		  struct nb_error *error)
{
	const struct nb_cgroup *cgroup = coverage->cgroup;

	if (!coverage->member) {
		nb_engine_lock(daemon->engine);
		coverage->member = nb_member_join(daemon->engine,
						  nb_daemon_workload(daemon, cgroup->workload_id),
						  cgroup->instance);
		nb_engine_unlock(daemon->engine);
	}
	if (!coverage->member)
		return nb_fail(error, -ENOSPC,
			       "too many cgroups are selected: raise limits.cgroups");
	if (!nb_links_intact(daemon->kernel, &coverage->links))
		forget_calls(daemon, coverage);
	return nb_links_attach(daemon->kernel, &coverage->links, fd,
			       &(struct nb_selection){ coverage->member->index, cgroup->level },
			       error);
}

static void cover(struct nb_daemon *daemon, struct nb_coverage *coverage, int fd)
{
	struct nb_error error;
	bool failed = attach(daemon, coverage, fd, &error);

	if (failed && !coverage->problem)
		nb_log("%s is unprotected: %s", coverage->cgroup->path, error.text);
	free(coverage->problem);
	coverage->problem = failed ? nb_strdup(error.text) : NULL;
	NB_ADD(daemon->engine->control->epoch, 1);
	fit_to_rules(daemon, coverage);
}

void nb_coverage_found(void *context, struct nb_cgroup *cgroup, int fd)
{
	struct nb_coverage *coverage = nb_alloc(1, sizeof(*coverage));
	struct nb_daemon *daemon = context;

	coverage->cgroup = cgroup;
	coverage->links.cgroup_id = cgroup->id;
	cgroup->user = coverage;
	TAILQ_INSERT_TAIL(&daemon->coverages, coverage, link);
	daemon->coverage_count++;
	cover(daemon, coverage, fd);
	nb_names_add_cgroup(daemon->names, cgroup);
}

static void drop(struct nb_daemon *daemon, struct nb_coverage *coverage)
{
	TAILQ_REMOVE(&daemon->coverages, coverage, link);
	daemon->coverage_count--;
	free(coverage->problem);
	free(coverage);
}

void nb_coverage_lost(void *context, struct nb_cgroup *cgroup)
{
	struct nb_coverage *coverage = cgroup->user;
	struct nb_daemon *daemon = context;
	struct nb_engine *engine = daemon->engine;

	nb_names_remove_cgroup(daemon->names, cgroup);
	nb_tls_deselect(daemon->tls, cgroup);
	/* Once the links are gone, nothing would keep a held request from leaving. */
	nb_engine_lock(engine);
	nb_abort_all_held(&engine->aborter, engine->kernel);
	nb_engine_unlock(engine);
	nb_links_detach(daemon->kernel, &coverage->links);
	if (coverage->member) {
		nb_engine_lock(engine);
		nb_member_leave(engine, coverage->member);
		nb_engine_unlock(engine);
	}
	drop(daemon, coverage);
}

void nb_coverage_refresh(struct nb_daemon *daemon)
{
	const struct nb_coverage *coverage;

	TAILQ_FOREACH(coverage, &daemon->coverages, link)
		fit_to_rules(daemon, coverage);
}

static void mend(struct nb_daemon *daemon, struct nb_coverage *coverage)
{
	NB_AUTO_CLOSE int fd = nb_cgroup_open(coverage->cgroup->path);
	struct stat status;

	/* If it was removed, the follower is about to say so. */
	if (fd < 0 || fstat(fd, &status) || status.st_ino != (ino_t)coverage->cgroup->id)
		return;
	cover(daemon, coverage, fd);
	if (coverage->problem)
		return;
	forget_calls(daemon, coverage);
	daemon->links_mended++;
	nb_log("%s had lost a link, and is protected again", coverage->cgroup->path);
}

void nb_coverage_patrol(struct nb_daemon *daemon)
{
	for (size_t i = 0; i < NB_MIN(daemon->coverage_count, PATROLLED_PER_TICK); i++) {
		struct nb_coverage *coverage = TAILQ_FIRST(&daemon->coverages);

		TAILQ_REMOVE(&daemon->coverages, coverage, link);
		TAILQ_INSERT_TAIL(&daemon->coverages, coverage, link);
		if (!nb_links_intact(daemon->kernel, &coverage->links) &&
		    NB_READ(daemon->engine->control->off) != NB_REMOVED)
			mend(daemon, coverage);
	}
}

static bool is_covered(uint64_t cgroup_id, void *context)
{
	const struct nb_daemon *daemon = context;
	const struct nb_coverage *coverage;

	TAILQ_FOREACH(coverage, &daemon->coverages, link)
		if (coverage->cgroup->id == cgroup_id)
			return true;
	return false;
}

void nb_coverage_sweep(struct nb_daemon *daemon)
{
	struct nb_engine *engine = daemon->engine;

	nb_abort_all_held(&engine->aborter, engine->kernel);
	nb_links_sweep(is_covered, daemon);
	for (uint32_t index = 1; index < engine->member_limit; index++)
		if (engine->members[index] && !engine->members[index]->cgroups)
			nb_engine_free_slots(engine, engine->members[index]);
}

void nb_coverage_detach(struct nb_daemon *daemon)
{
	struct nb_coverage *coverage;

	TAILQ_FOREACH(coverage, &daemon->coverages, link)
		nb_links_detach(daemon->kernel, &coverage->links);
}

void nb_coverage_clear(struct nb_daemon *daemon)
{
	for (struct nb_coverage *coverage = TAILQ_FIRST(&daemon->coverages), *next; coverage;
	     coverage = next) {
		next = TAILQ_NEXT(coverage, link);
		drop(daemon, coverage);
	}
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts and stops the service loop's parts, and runs its periodic work. */
#include "daemon/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/notify.h"
#include "daemon/privilege.h"
#include "kernel/preflight.h"
#include "kernel/switch.h"
#include "workload/cgroup.h"

/* After a clean exit, open circuits keep rejecting for this long, to bridge a restart. */
#define RESTART_GRACE_NS (2 * NB_SECOND)
#define DECIDER_NICE (-10)
#define TICKS_PER_TIDY 10

int nb_daemon_preflight(struct nb_error *error)
{
	int code = nb_check_privileges(error) ?: nb_check_btf(error) ?: nb_check_clock(error);

	if (code)
		return code;
	if (!nb_cgroup_mount(error))
		return -ENOENT;
	if (mkdir(NB_RUN_DIR, 0700) && errno != EEXIST)
		return nb_fail(error, -errno, "cannot make " NB_RUN_DIR ": %m");
	return 0;
}

static void read_note(struct nb_daemon *daemon, const struct nb_note *note)
{
	if (note->kind == NB_NOTE_TRANSITION) {
		NB_AUTO_FREE char *line = nb_transition_text(&note->transition);

		nb_log("%s", line);
		if (!daemon->run_cgroup) /* which leaves nothing behind */
			nb_history_transition(&note->transition);
	} else if (note->kind == NB_NOTE_DNS) {
		nb_names_overhear(daemon->names, note->dns.workload, note->dns.message,
				  note->dns.size);
	} else {
		nb_fallbacks_serve(daemon, &note->responder);
	}
}

void nb_daemon_read_notes(struct nb_daemon *daemon)
{
	struct nb_notes notes;

	nb_engine_collect(daemon->engine, &notes);
	for (struct nb_note *note = STAILQ_FIRST(&notes), *next; note; note = next) {
		next = STAILQ_NEXT(note, link);
		read_note(daemon, note);
		free(note);
	}
}

static void on_notes(evutil_socket_t fd, short what, void *daemon)
{
	nb_daemon_read_notes(daemon);
}

static void log_switch(struct nb_daemon *daemon)
{
	daemon->was_off = !daemon->was_off;
	nb_log(daemon->was_off ? "switched off: nothing is rejected until `netbreaker on`" :
				 "switched on");
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct nb_daemon *daemon = context;
	const struct nb_control *control = daemon->engine->control;

	if (NB_READ(control->off) == NB_REMOVED) {
		daemon->removed = true;
		event_del(daemon->tick_event);
		event_base_loopbreak(daemon->base);
		return;
	}
	if (daemon->was_off != (NB_READ(control->off) == NB_OFF))
		log_switch(daemon);
	if (!daemon->run_cgroup && nb_lease_held(control, nb_now_ns()))
		nb_notify("WATCHDOG=1");
	nb_coverage_patrol(daemon);
	if (++daemon->ticks % TICKS_PER_TIDY)
		return;
	nb_fallbacks_tidy(daemon, false);
	nb_engine_lock(daemon->engine);
	nb_members_tidy(daemon->engine);
	nb_engine_unlock(daemon->engine);
	malloc_trim(0);
}

static void on_expiry(evutil_socket_t fd, short what, void *daemon)
{
	if (nb_daemon_expire(daemon))
		nb_daemon_replan(daemon);
}

static void on_names_changed(void *daemon)
{
	nb_daemon_replan(daemon);
}

static void make_parts(struct nb_daemon *daemon)
{
	const struct nb_follow_hooks follow = { nb_coverage_found, nb_coverage_lost, daemon };
	const struct nb_names_hooks names = { on_names_changed, nb_daemon_uses_address, daemon };

	daemon->engine = nb_engine_new(daemon->kernel, &daemon->policy->limits);
	daemon->follower = nb_follower_new(daemon->base, &follow);
	daemon->names = nb_names_new(daemon->base, &names);
	daemon->tls = nb_tls_new(daemon->base, daemon->kernel);
	daemon->notes_event = event_new(daemon->base, daemon->engine->notes_fd,
					EV_READ | EV_PERSIST, on_notes, daemon);
	daemon->tick_event = event_new(daemon->base, -1, EV_PERSIST, on_tick, daemon);
	daemon->expiry_event = evtimer_new(daemon->base, on_expiry, daemon);
	event_add(daemon->notes_event, NULL);
	event_add(daemon->tick_event, &(struct timeval){ .tv_sec = 1 });
}

static void read_switches(struct nb_daemon *daemon)
{
	struct nb_control *control = daemon->engine->control;
	struct nb_error error;

	control->can_abort = !nb_abort_self_test(&error);
	if (!control->can_abort)
		nb_log("%s", error.text);
	nb_switch_restore(daemon->kernel);
	if (control->off)
		log_switch(daemon);
}

/* A thread inherits its maker's priority, which must be raised while we still may. */
static int start_deciding(struct nb_daemon *daemon, struct nb_error *error)
{
	int nice = getpriority(PRIO_PROCESS, 0), code;

	setpriority(PRIO_PROCESS, 0, NB_MIN(nice, DECIDER_NICE));
	code = daemon->run_cgroup ? 0 : nb_privilege_drop(error);
	code = code ?: nb_engine_start(daemon->engine, error);
	setpriority(PRIO_PROCESS, 0, nice);
	return code;
}

int nb_daemon_start(struct nb_daemon *daemon, const char *metrics_address, struct nb_error *error)
{
	struct nb_policy *policy = daemon->policy;
	int code = 0;

	signal(SIGPIPE, SIG_IGN);
	TAILQ_INIT(&daemon->coverages);
	daemon->base = event_base_new();
	if (!daemon->base)
		return nb_fail(error, -errno, "cannot make an event loop: %m");
	daemon->service = (struct nb_service){ nb_daemon_report, nb_daemon_reload, nb_daemon_force,
					       nb_daemon_reset, daemon };
	if (metrics_address)
		code = nb_metrics_server_new(daemon->base, metrics_address, &daemon->service,
					     &daemon->metrics_server, error);
	if (!code && !daemon->run_cgroup)
		code = nb_overrides_load(&daemon->overrides, error);
	code = code ?: nb_kernel_load(&policy->limits, !daemon->run_cgroup, &daemon->kernel, error);
	if (!code && daemon->run_cgroup) {
		NB_AUTO_FREE char *directory =
			nb_format("%s%s", nb_cgroup_mount(error), daemon->run_cgroup);

		code = nb_switch_register(daemon->kernel, daemon->name, directory, error);
	}
	if (code)
		return code;

	make_parts(daemon);
	read_switches(daemon);
	nb_daemon_expire(daemon);
	nb_kernel_clear_fallbacks(daemon->kernel);
	code = nb_daemon_apply(daemon, policy, error);
	if (code)
		return code;
	if (!daemon->run_cgroup)
		nb_coverage_sweep(daemon);
	malloc_trim(0); /* loading reads all of the kernel's BTF */
	return start_deciding(daemon, error) ?:
		       nb_control_server_new(daemon->base, daemon->name, &daemon->service,
					     &daemon->control_server, error);
}

void nb_daemon_stop(struct nb_daemon *daemon)
{
	if (daemon->control_server)
		nb_control_server_free(daemon->control_server);
	if (daemon->metrics_server)
		nb_metrics_server_free(daemon->metrics_server);
	if (daemon->engine) {
		bool stays = !daemon->run_cgroup &&
			     NB_READ(daemon->engine->control->off) != NB_REMOVED;

		nb_engine_stop(daemon->engine, stays ? RESTART_GRACE_NS : 0);
		nb_daemon_read_notes(daemon);
		nb_fallbacks_tidy(daemon, true);
		if (!stays)
			nb_coverage_detach(daemon);
		nb_tls_free(daemon->tls);
		nb_coverage_clear(daemon);
		nb_follower_free(daemon->follower);
		nb_names_free(daemon->names);
		event_free(daemon->notes_event);
		event_free(daemon->tick_event);
		event_free(daemon->expiry_event);
		nb_engine_free(daemon->engine);
	}
	if (daemon->run_cgroup)
		nb_switch_unregister(daemon->name);
	nb_kernel_free(daemon->kernel);
	nb_plan_free(daemon->plan);
	nb_policy_free(daemon->policy);
	nb_overrides_clear(&daemon->overrides);
	free(daemon->workloads);
	free(daemon->responders);
	if (daemon->base)
		event_base_free(daemon->base);
}

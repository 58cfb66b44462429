/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells the kernel where standbys are, and keeps a responder wherever one is needed. */
#include <sys/socket.h>

#include "base/netns.h"
#include "daemon/daemon.h"
#include "workload/cgroup.h"

static void publish(struct nb_daemon *daemon, enum nb_fallback kind, uint64_t rule_id,
		    uint32_t netns, const struct nb_endpoint to[2])
{
	for (int is_v4 = 0; is_v4 <= 1; is_v4++) {
		struct nb_fallback_key key = { rule_id, netns, kind, is_v4, 0 };

		nb_kernel_set_fallback(daemon->kernel, &key,
				       to && to[is_v4].port ? &to[is_v4] : NULL);
	}
}

static void close_responder(struct nb_daemon *daemon, size_t index)
{
	struct nb_open_responder *open = &daemon->responders[index];

	publish(daemon, NB_RESPONDER, open->wish.rule_id, open->wish.netns, NULL);
	nb_responder_free(open->responder);
	*open = daemon->responders[--daemon->responder_count];
}

static const struct nb_settings *settings_if(const struct nb_plan *plan, uint64_t rule_id,
					     enum nb_fallback kind)
{
	const struct nb_planned_rule *planned = nb_plan_rule(plan, rule_id);

	return planned && planned->rule->settings.fallback.kind == kind ? &planned->rule->settings :
									  NULL;
}

void nb_fallbacks_replan(struct nb_daemon *daemon, const struct nb_plan *old)
{
	const struct nb_plan *plan = daemon->plan;

	for (size_t i = 0; i < plan->rule_count; i++)
		if (plan->rules[i].rule->settings.fallback.kind == NB_STANDBY)
			publish(daemon, NB_STANDBY, plan->rules[i].rule->id, 0,
				plan->rules[i].standby);
	for (size_t i = 0; old && i < old->rule_count; i++) {
		const struct nb_rule *rule = old->rules[i].rule;

		if (rule->settings.fallback.kind == NB_STANDBY &&
		    !settings_if(plan, rule->id, NB_STANDBY))
			publish(daemon, NB_STANDBY, rule->id, 0, NULL);
	}
	for (size_t i = daemon->responder_count; i--;) {
		const struct nb_settings *settings =
			settings_if(plan, daemon->responders[i].wish.rule_id, NB_RESPONDER);

		if (settings)
			nb_responder_update(daemon->responders[i].responder, settings);
		else
			close_responder(daemon, i);
	}
}

void nb_fallbacks_serve(struct nb_daemon *daemon, const struct nb_responder_wish *wish)
{
	const struct nb_settings *settings = settings_if(daemon->plan, wish->rule_id, NB_RESPONDER);
	struct nb_responder *responder;
	struct nb_error error;

	for (size_t i = 0; i < daemon->responder_count; i++)
		if (daemon->responders[i].wish.rule_id == wish->rule_id &&
		    daemon->responders[i].wish.netns == wish->netns)
			return;

	NB_AUTO_CLOSE int netns_fd = settings ? nb_netns_open(wish->netns) : -1;

	if (netns_fd < 0)
		return;
	if (nb_responder_new(daemon->base, netns_fd, settings, &responder, &error)) {
		nb_log("calls are rejected instead of answered by the fallback: %s", error.text);
		return;
	}
	*NB_PUSH(daemon->responders, daemon->responder_count) =
		(struct nb_open_responder){ *wish, responder };
	publish(daemon, NB_RESPONDER, wish->rule_id, wish->netns,
		(struct nb_endpoint[]){ nb_responder_endpoint(responder, AF_INET6),
					nb_responder_endpoint(responder, AF_INET) });
}

static bool note_netns(pid_t pid, void *netns)
{
	*(uint32_t *)netns = nb_netns_of(pid);
	return !*(uint32_t *)netns;
}

void nb_fallbacks_prepare(struct nb_daemon *daemon, const struct nb_cgroup *cgroup)
{
	const struct nb_workload *workload = nb_daemon_workload(daemon, cgroup->workload_id);
	struct nb_responder_wish wish = { 0 };

	for (size_t i = 0; i < workload->rule_count; i++) {
		if (workload->rules[i].settings.fallback.kind != NB_RESPONDER)
			continue;
		if (!wish.netns)
			nb_cgroup_each_process(cgroup->path, note_netns, &wish.netns);
		wish.netns = wish.netns ?: nb_netns_of(0);
		wish.rule_id = workload->rules[i].id;
		nb_fallbacks_serve(daemon, &wish);
	}
}

void nb_fallbacks_tidy(struct nb_daemon *daemon, bool all)
{
	for (size_t i = daemon->responder_count; i--;) {
		NB_AUTO_CLOSE int netns_fd = all ? -1 :
						   nb_netns_open(daemon->responders[i].wish.netns);

		if (netns_fd < 0)
			close_responder(daemon, i);
	}
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The workloads and instances that circuits belong to, and how they share the table of circuits. */
#include "engine/engine.h"

/* Half of the table is split evenly, and the other half is first come, first served. */
void nb_members_share_room(struct nb_engine *engine)
{
	struct nb_control *control = engine->control;
	uint32_t room = control->circuit_limit - 1, used = 0;
	uint32_t share = room / 2 / NB_MAX(engine->member_count, 1);

	for (uint32_t index = 1, seen = 0; seen < engine->member_count; index++) {
		uint32_t circuits = NB_READ(nb_kernel_instance(engine->kernel, index)->circuits);

		seen += engine->members[index] != NULL;
		used += circuits - NB_MIN(circuits, share);
	}
	control->fair_share = share;
	control->common_room = room - engine->member_count * share;
	control->common_used = used;
}

static struct nb_member *add(struct nb_engine *engine, uint32_t index, const char *instance)
{
	const struct nb_instance *shared = nb_kernel_instance(engine->kernel, index);
	struct nb_member *member = nb_alloc(1, sizeof(*member));

	*member = (struct nb_member){
		.index = index,
		.id = shared->id,
		.workload_id = shared->workload,
		.instance = nb_strdup(instance),
		.vacant_since_ns = engine->now_ns,
	};
	engine->members[index] = member;
	engine->member_count++;
	nb_members_share_room(engine);
	return member;
}

/*
 * The counts are taken afresh, since the daemon before us may have been
 * killed between two steps.
 */
static void recount(struct nb_engine *engine)
{
	uint32_t count = 0;

	for (uint32_t index = 1; index < engine->control->circuit_span; index++) {
		struct nb_circuit *circuit = nb_kernel_circuit(engine->kernel, index);

		count += circuit->life >= NB_LIVE;
		circuit->wake_pending = 0;
		if (circuit->life == NB_LIVE && circuit->key.workload < engine->member_limit)
			NB_ADD(nb_kernel_instance(engine->kernel, circuit->key.workload)->circuits,
			       1);
	}
	engine->control->circuit_count = count;
}

void nb_members_restore(struct nb_engine *engine)
{
	for (uint32_t index = 1; index < engine->member_limit; index++) {
		struct nb_instance *shared = nb_kernel_instance(engine->kernel, index);
		const char *slash = memchr(shared->name, '/', sizeof(shared->name));

		if (!shared->id)
			continue;
		shared->circuits = 0;
		add(engine, index, slash ? slash + 1 : "");
	}
	recount(engine);
	nb_members_share_room(engine);
}

void nb_member_free(struct nb_engine *engine, struct nb_member *member)
{
	engine->members[member->index] = NULL;
	engine->member_count--;
	free(member->instance);
	free(member);
}

static void forget(struct nb_engine *engine, struct nb_member *member)
{
	*nb_kernel_instance(engine->kernel, member->index) = (struct nb_instance){ 0 };
	nb_member_free(engine, member);
	nb_members_share_room(engine);
}

/* Makes room for a live cgroup at the cost of the memory of the one that has been gone longest. */
static uint32_t evict_vacant(struct nb_engine *engine)
{
	struct nb_member *oldest = NULL;
	uint32_t index;

	for (index = 1; index < engine->member_limit; index++) {
		struct nb_member *member = engine->members[index];

		if (!member->cgroups &&
		    (!oldest || member->vacant_since_ns < oldest->vacant_since_ns))
			oldest = member;
	}
	if (!oldest)
		return 0;
	for (index = 1; index < engine->control->circuit_span; index++) {
		struct nb_watch *watch = nb_watch_get(engine, index);

		if (watch && watch->member == oldest)
			nb_watch_retire(engine, watch);
	}
	index = oldest->index;
	forget(engine, oldest);
	return index;
}

struct nb_member *nb_member_join(struct nb_engine *engine, const struct nb_workload *workload,
				 const char *instance)
{
	uint64_t id = nb_hash(workload->id, instance);
	struct nb_member *member = NULL;
	uint32_t free_index = 0;

	for (uint32_t index = engine->member_limit - 1; index && !member; index--) {
		if (!engine->members[index])
			free_index = index;
		else if (engine->members[index]->id == id)
			member = engine->members[index];
	}
	if (member) {
		free(member->instance); /* what a restart restores may have been cut short */
		member->instance = nb_strdup(instance);
	} else {
		NB_AUTO_FREE char *name =
			nb_format("%s%s%s", workload->name, *instance ? "/" : "", instance);
		uint32_t index = free_index ?: evict_vacant(engine);
		struct nb_instance *shared;

		if (!index)
			return NULL;
		shared = nb_kernel_instance(engine->kernel, index);
		*shared = (struct nb_instance){ .id = id, .workload = workload->id };
		NB_COPY(shared->name, name);
		member = add(engine, index, instance);
	}
	member->cgroups++;
	return member;
}

void nb_member_leave(struct nb_engine *engine, struct nb_member *member)
{
	member->cgroups--;
	member->vacant_since_ns = engine->now_ns;
	nb_engine_free_slots(engine, member);
}

void nb_members_tidy(struct nb_engine *engine)
{
	for (uint32_t index = 1, seen = 0; seen < engine->member_count; index++) {
		struct nb_member *member = engine->members[index];

		if (member && !member->cgroups &&
		    !nb_kernel_instance(engine->kernel, index)->circuits)
			forget(engine, member);
		else if (member)
			seen++;
	}
}

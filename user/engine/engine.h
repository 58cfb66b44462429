/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The thread that decides: it reads outcomes, runs the breakers, looks for hangs, aborts held
 * requests and renews the lease. It does nothing that can block. All that is slow or faces a client
 * runs on the service loop, which takes the engine's lock only for short batches of work.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "breaker/budget.h"
#include "daemon/history.h"
#include "engine/plan.h"
#include "kernel/abort.h"
#include "streams.h"

/* A workload, or one instance of one: what circuits belong to. It outlives its cgroups. */
struct nb_member {
	uint32_t index; /* in nb_workloads */
	uint64_t id;
	uint64_t workload_id;
	char *instance;
	unsigned int cgroups; /* attached now */
	uint64_t vacant_since_ns;
	LIST_HEAD(, nb_group) groups;
	uint32_t row; /* in the report that is being made */
};

/* A member's circuits under one rule, kept only if the rule makes them depend on each other. */
struct nb_group {
	uint64_t rule_id;
	uint32_t size;
	bool changed; /* since siblings were last paired */
	LIST_HEAD(, nb_watch) watches;
	LIST_ENTRY(nb_group) link;
};

/* What the latest scan of the slots found on a circuit. */
struct nb_census {
	uint32_t round;
	uint32_t use[NB_LIMITS];
	uint32_t unstoppable;
	uint32_t on_fallback;
};

/* Running totals, as a retry budget takes them. */
struct nb_load {
	uint64_t successes, failures, throttled;
};

/* The daemon's side of a circuit. */
struct nb_watch {
	uint32_t index;
	struct nb_circuit *circuit;
	struct nb_tally *tallies;
	struct nb_member *member;
	const struct nb_planned_rule *planned; /* NULL once retired */
	const struct nb_override *override;
	uint32_t host; /* as in its route */
	bool is_standby;
	bool is_timed; /* it is not closed, and so is on the list of those with a deadline */
	struct nb_breaker *breaker;
	LIST_ENTRY(nb_watch) timed_link;

	uint64_t polled_ns;
	uint64_t active_ns; /* when a counter was last seen to move; or when it was retired */
	uint64_t activity; /* the sum of those counters */
	uint64_t successes_fed; /* to the breaker */
	struct nb_census census;

	struct nb_budget *budget;
	struct nb_rate throttle;
	struct nb_load budget_fed;
	uint64_t ramp_from_ns;
	struct nb_group *group;
	LIST_ENTRY(nb_watch) group_link;
	uint64_t capped_ns; /* when max_open_endpoints last kept it closed */
	struct nb_endpoint sibling;
	uint32_t responder_netns; /* the latest one for which we asked for a responder */
	uint64_t responder_asked_ns;

	/* For reports alone. */
	uint64_t transitions[NB_STATES];
	uint64_t probes_passed, probes_failed;
	uint64_t latency[NB_LATENCY_BUCKETS];
	uint32_t peak[NB_LIMITS];
	struct nb_mark {
		uint64_t at_ns, calls, cancelled;
	} marks[2]; /* the totals up to ten, and up to twenty, seconds ago */
};

/* What the engine leaves for the service loop to do. */
struct nb_note {
	enum { NB_NOTE_TRANSITION, NB_NOTE_DNS, NB_NOTE_RESPONDER } kind;
	STAILQ_ENTRY(nb_note) link;
	union {
		struct nb_transition transition;
		struct nb_dns_event dns;
		struct nb_responder_wish {
			uint64_t rule_id;
			uint32_t netns;
		} responder;
	};
};
STAILQ_HEAD(nb_notes, nb_note);

/* The HTTP/2 connections that have answered. */
struct nb_streams {
	struct nb_reader *readers; /* by slot */
	uint32_t span;
	uint32_t heard; /* events in this period */
	bool just_failed;
	uint64_t period_began_ns, swept_ns;
	uint64_t due_ns; /* of the next poll; UINT64_MAX while events wake us */
};

struct nb_engine {
	pthread_t thread;
	pthread_mutex_t lock; /* over everything below, and the kernel's views */
	bool started, stopping;
	int ring_fd, wake_fd;
	int notes_fd; /* readable when there are notes */
	struct nb_notes notes;
	size_t note_count;

	struct nb_kernel *kernel;
	struct nb_control *control;
	struct nb_aborter aborter;
	const struct nb_plan *plan;
	struct nb_member **members; /* by index */
	uint32_t member_limit, member_count;
	struct nb_watch **watches; /* by index */
	uint32_t watch_count;
	LIST_HEAD(, nb_watch) timed;
	struct nb_streams streams;

	uint64_t now_ns; /* of the work in hand */
	uint64_t started_ns;
	uint64_t active_ns; /* when any circuit was last active */
	uint64_t sleeping_until_ns;
	uint64_t poll_due_ns, full_poll_due_ns, scan_due_ns, timers_due_ns;
	uint64_t scanned_ns;
	uint32_t census_round;
	uint32_t slots_used;
	uint64_t slots_refused; /* NB_FAULT_SLOTS_FULL, as the last scan saw it */
	uint64_t rejected_gone; /* by circuits that have been freed */
};

/* engine.c */

struct nb_engine *nb_engine_new(struct nb_kernel *kernel, const struct nb_limits *limits);
/* Starts the thread, and with it the lease. It must have a plan. */
int nb_engine_start(struct nb_engine *engine, struct nb_error *error);
/* Stops the thread, and leaves the lease to run on for at most `grace_ns`. */
void nb_engine_stop(struct nb_engine *engine, uint64_t grace_ns);
void nb_engine_free(struct nb_engine *engine);

void nb_engine_lock(struct nb_engine *engine);
void nb_engine_unlock(struct nb_engine *engine);
/*
 * Called at each `step` of a long loop, with the lock. Now and then it lets urgent work through, by
 * reading the ring or by dropping the lock, so that any circuit may have changed afterwards.
 */
void nb_engine_breathe(struct nb_engine *engine, uint32_t step);
/* The same for a loop that must keep the lock. */
void nb_engine_read_urgent(struct nb_engine *engine, uint32_t step);

/* A zeroed note in the service loop's queue; NULL if that is too far behind. */
struct nb_note *nb_engine_post(struct nb_engine *engine, int kind);
/* Takes the lock, and moves all notes to `notes`. The caller frees each. */
void nb_engine_collect(struct nb_engine *engine, struct nb_notes *notes);

/* The functions below need the lock. */

/* members.c */

void nb_members_restore(struct nb_engine *engine);
/* Due when members come or go, and after circuits have been retired. */
void nb_members_share_room(struct nb_engine *engine);
/* For a cgroup that is about to be attached. NULL if the table is full. */
struct nb_member *nb_member_join(struct nb_engine *engine, const struct nb_workload *workload,
				 const char *instance);
void nb_member_leave(struct nb_engine *engine, struct nb_member *member);
/* Frees those that have neither a cgroup nor a circuit. */
void nb_members_tidy(struct nb_engine *engine);
void nb_member_free(struct nb_engine *engine, struct nb_member *member);

/* watch.c */

/* The watch on a live circuit, made at first sight. NULL if the circuit is not live. */
struct nb_watch *nb_watch_get(struct nb_engine *engine, uint32_t index);
/* Makes the watches of circuits that no event or poll has yet led to. */
void nb_watches_adopt(struct nb_engine *engine);
/* Puts every circuit under the rule that `plan` gives it. The old plan is then unused. */
void nb_watches_replan(struct nb_engine *engine, const struct nb_plan *plan);
/* Writes the kernel's terms from the rule, the override, the budget and the ramp. */
void nb_watch_publish_terms(struct nb_engine *engine, struct nb_watch *watch);
void nb_watch_retire(struct nb_engine *engine, struct nb_watch *watch);
void nb_watch_free(struct nb_engine *engine, struct nb_watch *watch);
/* The address of a circuit, or NULL with `per: rule`. */
const struct nb_endpoint *nb_watch_endpoint(const struct nb_watch *watch);
struct nb_census nb_watch_census(const struct nb_engine *engine, const struct nb_watch *watch);

static inline const struct nb_settings *nb_watch_settings(const struct nb_watch *watch)
{
	return &watch->planned->rule->settings;
}

static inline bool nb_watch_is_closed(const struct nb_watch *watch)
{
	return nb_breaker_memory(watch->breaker)->state == NB_CLOSED;
}

/* decide.c */

struct nb_moment nb_watch_moment(const struct nb_engine *engine, const struct nb_watch *watch);
/* Sets the gate, and all that depends on the state, from the breaker. */
void nb_watch_publish_state(struct nb_engine *engine, struct nb_watch *watch);
void nb_watch_outcome(struct nb_engine *engine, struct nb_watch *watch,
		      const struct nb_outcome *outcome);
/* Counts a call that the daemon has claimed, as the kernel would have, and acts on it. */
void nb_watch_count(struct nb_engine *engine, struct nb_watch *watch,
		    const struct nb_ending *ending);
/* Feeds the breaker what was counted but not reported. */
void nb_watch_catch_up(struct nb_engine *engine, struct nb_watch *watch, uint64_t successes);
void nb_watch_set_timed(struct nb_engine *engine, struct nb_watch *watch, bool timed);
/* Tells a closed breaker of a sign of health that was not a call. */
void nb_watch_reassure(struct nb_engine *engine, struct nb_watch *watch);
void nb_watch_reset(struct nb_engine *engine, struct nb_watch *watch);
void nb_engine_run_timers(struct nb_engine *engine);

/* poll.c */

uint64_t nb_watch_successes(const struct nb_engine *engine, const struct nb_watch *watch);
struct nb_load nb_watch_load(const struct nb_engine *engine, const struct nb_watch *watch);
/* Notes that a circuit is in use, and so to be polled often. */
void nb_engine_stir(struct nb_engine *engine, struct nb_watch *watch);
/* Brings the retry budget, the ramp and the fallbacks up to date. */
void nb_watch_adjust(struct nb_engine *engine, struct nb_watch *watch);
void nb_watch_poll(struct nb_engine *engine, struct nb_watch *watch);
/* How long a circuit with no call and no connection is kept. */
uint64_t nb_idle_limit_ns(enum nb_mode mode, bool is_closed, bool is_crowded);
/* Polls the active circuits, and now and then all of them, evicting the idle. */
void nb_engine_poll(struct nb_engine *engine);

/* scan.c */

/* Counts the calls that are past a deadline, and takes the census. */
void nb_engine_scan(struct nb_engine *engine);
/* Takes back a member's slots, whose sockets may have closed while no program was attached. */
void nb_engine_free_slots(struct nb_engine *engine, const struct nb_member *member);

/* streams.c */

void nb_streams_take(struct nb_engine *engine, const struct nb_stream_event *event);
/* Chooses between polling and being woken, and now and then drops the decoders of the dead. */
void nb_streams_tend(struct nb_engine *engine);
void nb_streams_free(struct nb_engine *engine);

/* group.c */

/* Joins or leaves a group, as its rule now requires. */
void nb_group_place(struct nb_engine *engine, struct nb_watch *watch);
/* Whether max_open_endpoints allows one more to open. */
bool nb_group_may_open(const struct nb_watch *watch);
/* Gives each circuit of the group that may reject a healthy sibling to fall back on. */
void nb_group_pair_siblings(struct nb_engine *engine, struct nb_group *group);

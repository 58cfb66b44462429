/* SPDX-License-Identifier: BSD-2-Clause */
/* The deciding thread's loop, its lock, and its queue to the service loop. */
#include "engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define BREATH 256 /* steps of a long loop between two chances for urgent work */
#define MAX_NOTES 50000

static void on_event(void *context, const void *event, size_t size)
{
	struct nb_engine *engine = context;
	const struct nb_outcome *outcome = event;
	struct nb_watch *watch;
	struct nb_note *note;

	engine->now_ns = nb_now_ns();
	switch (outcome->type) {
	case NB_EVENT_OUTCOME:
		watch = nb_watch_get(engine, outcome->circuit);
		if (!watch)
			break;
		/*
		 * An exchange, so that a record that skipped its wake-up is
		 * seen by the next read.
		 */
		NB_SWAP(watch->circuit->wake_pending, 0);
		/* What happened while no daemon held the lease may be long over. */
		if (outcome->ended_ns >= engine->started_ns &&
		    outcome->ended_ns + NB_LEASE_NS >= engine->now_ns)
			nb_watch_outcome(engine, watch, outcome);
		break;
	case NB_EVENT_HELD:
		nb_abort_held(&engine->aborter, engine->kernel,
			      ((const struct nb_held_event *)event)->cookie);
		break;
	case NB_EVENT_DNS:
		note = nb_engine_post(engine, NB_NOTE_DNS);
		if (note)
			memcpy(&note->dns, event, sizeof(note->dns));
		break;
	case NB_EVENT_STREAM:
		nb_streams_take(engine, event);
		break;
	default:
		break;
	}
}

static uint64_t next_due_ns(const struct nb_engine *engine)
{
	return NB_MIN(NB_MIN(engine->poll_due_ns, engine->streams.due_ns),
		      NB_MIN(engine->scan_due_ns, engine->timers_due_ns));
}

/* Only this renews the lease, so a deciding thread that hangs loses it like one that has died. */
static void work(struct nb_engine *engine)
{
	bool behind = nb_kernel_read_events(engine->kernel);

	engine->now_ns = nb_now_ns();
	nb_streams_tend(engine);
	if (engine->now_ns >= engine->timers_due_ns)
		nb_engine_run_timers(engine);
	if (engine->now_ns >= engine->poll_due_ns) {
		nb_engine_poll(engine);
		NB_WRITE(engine->control->lease_until_ns, engine->now_ns + NB_LEASE_NS);
		engine->scan_due_ns = 0;
	}
	if (engine->now_ns >= engine->scan_due_ns)
		nb_engine_scan(engine);
	engine->sleeping_until_ns = behind ? 0 : next_due_ns(engine);
}

/* From Linux 6.12, a thread that asks for a short slice preempts others as soon as it wakes. */
static void ask_for_short_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attributes = { .size = sizeof(attributes),
			 .nice = getpriority(PRIO_PROCESS, 0),
			 .runtime_ns = 100 * NB_US };

	syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *decide(void *context)
{
	struct nb_engine *engine = context;
	struct pollfd sources[] = { { engine->ring_fd, POLLIN, 0 },
				    { engine->wake_fd, POLLIN, 0 } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "nb-decide");
	ask_for_short_slices();
	pthread_mutex_lock(&engine->lock);
	while (!engine->stopping) {
		work(engine);

		uint64_t now_ns = nb_now_ns();
		uint64_t wait_ns = NB_MAX(engine->sleeping_until_ns, now_ns) - now_ns;
		struct timespec wait = { (time_t)(wait_ns / NB_SECOND),
					 (long)(wait_ns % NB_SECOND) };

		pthread_mutex_unlock(&engine->lock);
		if (ppoll(sources, NB_COUNT(sources), &wait, NULL) > 0 && sources[1].revents)
			eventfd_read(engine->wake_fd, &wakes);
		pthread_mutex_lock(&engine->lock);
	}
	pthread_mutex_unlock(&engine->lock);
	return NULL;
}

struct nb_engine *nb_engine_new(struct nb_kernel *kernel, const struct nb_limits *limits)
{
	struct nb_engine *engine = nb_alloc(1, sizeof(*engine));
	pthread_mutexattr_t attributes;

	/*
	 * Such a lock passes straight to its waiter, so a loop of batches cannot starve the
	 * decider.
	 */
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&engine->lock, &attributes);
	pthread_mutexattr_destroy(&attributes);
	STAILQ_INIT(&engine->notes);
	engine->kernel = kernel;
	engine->control = nb_kernel_control(kernel);
	engine->ring_fd = nb_kernel_listen(kernel, on_event, engine);
	engine->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	engine->notes_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	engine->member_limit = limits->cgroups + 1;
	engine->members = nb_alloc(engine->member_limit, sizeof(void *));
	engine->watches = nb_alloc(engine->control->circuit_limit, sizeof(void *));
	engine->started_ns = engine->now_ns = nb_now_ns();
	nb_members_restore(engine);
	return engine;
}

int nb_engine_start(struct nb_engine *engine, struct nb_error *error)
{
	sigset_t all, before;
	int code;

	if (engine->ring_fd < 0 || engine->wake_fd < 0 || engine->notes_fd < 0)
		return nb_fail(error, -EMFILE, "cannot open the ring buffer: too many open files?");
	nb_abort_all_held(&engine->aborter, engine->kernel);
	NB_WRITE(engine->control->lease_until_ns, nb_now_ns() + NB_LEASE_NS);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_mutex_lock(&engine->lock);
	code = pthread_create(&engine->thread, NULL, decide, engine);
	engine->started = !code;
	pthread_mutex_unlock(&engine->lock);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code ? nb_fail(error, -code, "cannot start a thread: %s", strerror(code)) : 0;
}

void nb_engine_stop(struct nb_engine *engine, uint64_t grace_ns)
{
	if (!engine->started)
		return;
	nb_engine_lock(engine);
	engine->stopping = true;
	nb_engine_unlock(engine);
	pthread_join(engine->thread, NULL);
	engine->started = false;
	NB_WRITE(engine->control->lease_until_ns,
		 NB_MIN(engine->control->lease_until_ns, nb_now_ns() + grace_ns));
	nb_abort_all_held(&engine->aborter, engine->kernel);
}

void nb_engine_free(struct nb_engine *engine)
{
	if (!engine)
		return;
	nb_streams_free(engine);
	for (uint32_t i = 0; i < engine->control->circuit_limit; i++)
		if (engine->watches[i])
			nb_watch_free(engine, engine->watches[i]);
	for (uint32_t i = 0; i < engine->member_limit; i++)
		if (engine->members[i])
			nb_member_free(engine, engine->members[i]);
	for (struct nb_note *note = STAILQ_FIRST(&engine->notes), *next; note; note = next) {
		next = STAILQ_NEXT(note, link);
		free(note);
	}
	nb_aborter_clear(&engine->aborter);
	nb_cleanup_close(&engine->wake_fd);
	nb_cleanup_close(&engine->notes_fd);
	pthread_mutex_destroy(&engine->lock);
	free(engine->watches);
	free(engine->members);
	free(engine);
}

void nb_engine_lock(struct nb_engine *engine)
{
	pthread_mutex_lock(&engine->lock);
	engine->now_ns = nb_now_ns();
}

void nb_engine_unlock(struct nb_engine *engine)
{
	bool must_wake = engine->stopping || next_due_ns(engine) < engine->sleeping_until_ns;

	if (must_wake)
		engine->sleeping_until_ns = 0;
	pthread_mutex_unlock(&engine->lock);
	if (must_wake)
		eventfd_write(engine->wake_fd, 1);
}

/* Whichever thread this is, it is running, which a decider that was just woken might not be. */
void nb_engine_read_urgent(struct nb_engine *engine, uint32_t step)
{
	if (step % BREATH == BREATH - 1 && engine->started)
		nb_kernel_read_events(engine->kernel);
}

void nb_engine_breathe(struct nb_engine *engine, uint32_t step)
{
	nb_engine_read_urgent(engine, step);
	if (step % BREATH == BREATH - 1 && !pthread_equal(pthread_self(), engine->thread)) {
		nb_engine_unlock(engine);
		nb_engine_lock(engine);
	}
}

struct nb_note *nb_engine_post(struct nb_engine *engine, int kind)
{
	struct nb_note *note;

	if (engine->note_count >= MAX_NOTES) {
		NB_ADD(engine->control->faults[NB_FAULT_EVENT_LOST], 1);
		return NULL;
	}
	note = nb_alloc(1, sizeof(*note));
	note->kind = kind;
	STAILQ_INSERT_TAIL(&engine->notes, note, link);
	if (!engine->note_count++)
		eventfd_write(engine->notes_fd, 1);
	return note;
}

void nb_engine_collect(struct nb_engine *engine, struct nb_notes *notes)
{
	eventfd_t count;

	STAILQ_INIT(notes);
	nb_engine_lock(engine);
	eventfd_read(engine->notes_fd, &count);
	STAILQ_CONCAT(notes, &engine->notes);
	engine->note_count = 0;
	nb_engine_unlock(engine);
}

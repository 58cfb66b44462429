/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel tells when a cgroup gains its first process, but not when that process changes its
 * namespaces or root, as a container's does next. So we look often after any change, then seldom.
 */
#include "workload/patrol.h"

#include <search.h>
#include <sys/inotify.h>

#include "workload/cgroup.h"
#include "workload/timer.h"

#define FIRST_PAUSE_NS (NB_SECOND / 100)
#define LAST_PAUSE_NS (5 * NB_SECOND)
#define PAUSE_PER_BEAT_NS (NB_SECOND / 50) /* so that many cgroups cost no more than a few */
#define MAX_HURRIES                                                                  \
	8 /* in LAST_PAUSE_NS: a workload that never stops changing cannot occupy us \
	   */

struct nb_beat {
	struct nb_patrol *patrol;
	void *context;
	struct event *timer;
	uint64_t pause_ns, counted_since_ns;
	unsigned int hurries;
	int watch; /* negative if there is none: the timer alone is slower, but enough */
};

static int compare_watches(const void *a, const void *b)
{
	return ((const struct nb_beat *)a)->watch - ((const struct nb_beat *)b)->watch;
}

static bool shorten_pause(struct nb_beat *beat)
{
	uint64_t now_ns = nb_now_ns();

	if (now_ns - beat->counted_since_ns > LAST_PAUSE_NS) {
		beat->counted_since_ns = now_ns;
		beat->hurries = 0;
	}
	if (beat->hurries == MAX_HURRIES)
		return false;
	beat->hurries++;
	beat->pause_ns = FIRST_PAUSE_NS;
	return true;
}

static void hurry(struct nb_beat *beat)
{
	if (shorten_pause(beat))
		nb_timer_set(beat->timer, 0);
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
	struct nb_beat *beat = context;
	uint64_t longest_ns = LAST_PAUSE_NS + beat->patrol->beat_count * PAUSE_PER_BEAT_NS;

	if (beat->patrol->look(beat->context))
		shorten_pause(beat);
	nb_timer_set(beat->timer, beat->pause_ns);
	beat->pause_ns += beat->pause_ns / 2;
	if (beat->pause_ns > longest_ns)
		beat->pause_ns = longest_ns;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	struct nb_patrol *patrol = context;
	struct inotify_event event; /* those of a file carry no name */

	if (read(fd, &event, sizeof(event)) == sizeof(event)) {
		struct nb_beat **beat = tfind(&(struct nb_beat){ .watch = event.wd },
					      &patrol->by_watch, compare_watches);

		if (beat)
			hurry(*beat);
	}
}

struct nb_beat *nb_patrol_add(struct nb_patrol *patrol, const char *cgroup, void *context)
{
	NB_AUTO_FREE char *events = nb_cgroup_file(cgroup, "cgroup.events");
	struct nb_beat *beat = nb_alloc(1, sizeof(*beat));

	patrol->beat_count++;
	if (!patrol->readable) {
		int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

		patrol->readable =
			event_new(patrol->base, fd, EV_READ | EV_PERSIST, on_readable, patrol);
		if (fd >= 0)
			event_add(patrol->readable, NULL);
	}
	beat->patrol = patrol;
	beat->context = context;
	beat->timer = evtimer_new(patrol->base, on_due, beat);
	beat->watch = inotify_add_watch(event_get_fd(patrol->readable), events,
					IN_MODIFY | IN_MASK_CREATE);
	if (beat->watch >= 0 && !tsearch(beat, &patrol->by_watch, compare_watches))
		abort();
	hurry(beat);
	return beat;
}

void nb_patrol_remove(struct nb_beat *beat)
{
	struct nb_patrol *patrol = beat->patrol;

	if (beat->watch >= 0) {
		inotify_rm_watch(event_get_fd(patrol->readable), beat->watch);
		tdelete(beat, &patrol->by_watch, compare_watches);
	}
	event_free(beat->timer);
	free(beat);
	patrol->beat_count--;
}

void nb_patrol_clear(struct nb_patrol *patrol)
{
	if (patrol->readable) {
		int fd = event_get_fd(patrol->readable);

		event_free(patrol->readable);
		nb_cleanup_close(&fd);
	}
}

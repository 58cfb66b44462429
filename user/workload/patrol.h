/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides when to look again at the processes of a cgroup. */
#pragma once

#include <event2/event.h>

#include "base/base.h"

/* Zero it and set `base` and `look`. */
struct nb_patrol {
	struct event_base *base;
	bool (*look)(void *context); /* returns whether anything had changed */
	size_t beat_count;
	struct event *readable;
	void *by_watch; /* a tsearch() tree of beats */
};

struct nb_beat;

/* The first look comes as soon as the loop runs. */
struct nb_beat *nb_patrol_add(struct nb_patrol *patrol, const char *cgroup, void *context);
void nb_patrol_remove(struct nb_beat *beat);
/* Once every beat is removed. */
void nb_patrol_clear(struct nb_patrol *patrol);

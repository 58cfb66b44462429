/* SPDX-License-Identifier: BSD-2-Clause */
/* libevent's timers, in the unit that the rest of the code uses. */
#pragma once

#include <event2/event.h>

#include "base/base.h"

static inline void nb_timer_set(struct event *timer, uint64_t delay_ns)
{
	struct timeval delay = { .tv_sec = (time_t)(delay_ns / NB_SECOND),
				 .tv_usec = (suseconds_t)(delay_ns % NB_SECOND / 1000) };

	evtimer_add(timer, &delay);
}

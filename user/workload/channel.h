/* SPDX-License-Identifier: BSD-2-Clause */
/* A c-ares channel on a libevent loop, with a workload's name servers and network namespace. */
#pragma once

#include <event2/event.h>

#include "workload/ares_api.h"
#include "workload/dns.h"
#include "workload/view.h"

struct nb_channel;

/*
 * `idle` is called from the loop once every question has been answered, and may ask more or close
 * the channel. -EBUSY if too many channels are open.
 */
int nb_channel_open(struct event_base *base, const struct nb_view *view,
		    const struct nb_resolv_conf *conf, void (*idle)(void *context), void *context,
		    struct nb_channel **channel);
/* Questions that are left are answered with ARES_EDESTRUCTION. */
void nb_channel_close(struct nb_channel *channel);

void nb_channel_ask(struct nb_channel *channel, const char *name, int type, ares_callback answered,
		    void *context);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The built-in HTTP server behind `fallback: {status, body}`. */
#pragma once

#include <event2/event.h>

#include "policy/policy.h"

/*
 * Past any of these a client is closed. Connections count across all
 * responders; the oldest goes.
 */
#define NB_RESPONDER_MAX_HEAD_BYTES (64UL << 10)
#define NB_RESPONDER_MAX_REQUEST_BYTES (64UL << 20)
#define NB_RESPONDER_MAX_SECONDS 5
#define NB_RESPONDER_MAX_CONNECTIONS 128

struct nb_responder;

/*
 * Listens on free ports of 127.0.0.1 and ::1 in a network namespace. It keeps copies of the status
 * and the body, and gives the rule's open_for as Retry-After.
 */
int nb_responder_new(struct event_base *base, int netns_fd, const struct nb_settings *settings,
		     struct nb_responder **responder, struct nb_error *error);
void nb_responder_free(struct nb_responder *responder);

/* Takes the answer from a reloaded policy, on the same ports. */
void nb_responder_update(struct nb_responder *responder, const struct nb_settings *settings);

/* Where it listens for AF_INET or AF_INET6. The port is 0 if the namespace lacks that family. */
struct nb_endpoint nb_responder_endpoint(const struct nb_responder *responder, int family);

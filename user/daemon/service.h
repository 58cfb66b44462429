/* SPDX-License-Identifier: BSD-2-Clause */
/* What the control socket and the metrics endpoint may ask of a daemon or a `run`. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "daemon/report.h"

/* Called on the service loop, which is not the thread that decides. */
struct nb_service {
	void (*report)(void *context, struct nb_report *report);
	int (*reload)(void *context, const char *who, struct nb_error *error);
	/* These two return -ENOENT if nothing here fits the target. */
	int (*force)(void *context, const struct nb_override *override, struct nb_error *error);
	int (*reset)(void *context, const struct nb_target *target, const char *who,
		     struct nb_error *error);
	void *context;
};

/* Listens on NB_RUN_DIR/NAME.sock, where NAME is "daemon" or "run-PID". The directory exists. */
struct nb_control_server;
int nb_control_server_new(struct event_base *base, const char *name,
			  const struct nb_service *service, struct nb_control_server **server,
			  struct nb_error *error);
void nb_control_server_free(struct nb_control_server *server);
/* What it does with a client's bytes, as an nb_exchange_hooks.answer for a struct nb_service. */
void nb_control_answer(void *service, const char *bytes, size_t size, struct evbuffer *out);

/* Serves /metrics on ADDR:PORT. */
struct nb_metrics_server;
int nb_metrics_server_new(struct event_base *base, const char *address,
			  const struct nb_service *service, struct nb_metrics_server **server,
			  struct nb_error *error);
void nb_metrics_server_free(struct nb_metrics_server *server);

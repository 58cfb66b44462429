/* SPDX-License-Identifier: BSD-2-Clause */
/* inspect_tls: keeps probes on the OpenSSL that workloads use. Idle until a rule asks for it. */
#pragma once

#include "workload/follow.h"

struct nb_kernel;
struct nb_tls;

struct nb_tls *nb_tls_new(struct event_base *base, struct nb_kernel *kernel);
void nb_tls_free(struct nb_tls *tls);

/* For every selected cgroup: when it is found, and again whenever the policy changes. */
void nb_tls_select(struct nb_tls *tls, const struct nb_cgroup *cgroup,
		   const struct nb_workload *workload);
void nb_tls_deselect(struct nb_tls *tls, const struct nb_cgroup *cgroup);

/* Probes what a command is likely to use before it starts, as it may be over in a millisecond. */
void nb_tls_expect_command(struct nb_tls *tls, const char *command);

/* What keeps statuses from being seen in this cgroup, or "". */
void nb_tls_note(const struct nb_tls *tls, const struct nb_cgroup *cgroup, char *note, size_t size);

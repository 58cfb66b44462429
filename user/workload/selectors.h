/* SPDX-License-Identifier: BSD-2-Clause */
/* What a policy's `cgroup`, `unit` and `container` keys make of a cgroup's path. */
#pragma once

#include "policy/policy.h"
#include "workload/container.h"
#include "workload/globs.h"

struct nb_selectors {
	struct nb_globs paths, ancestors, units, container_names, container_ids;
};

struct nb_choice {
	uint64_t *workload_ids; /* all that select it; it goes to the first */
	size_t count;
	char *instance; /* for the first */
	bool leads_on; /* something below it may be selected */
	bool nameless; /* a container whose name could not be read */
};

/* Replaces what `selectors` held. Keeps no pointer into the policy. */
void nb_selectors_compile(struct nb_selectors *selectors, const struct nb_policy *policy);
void nb_selectors_clear(struct nb_selectors *selectors);

struct nb_choice nb_selectors_apply(const struct nb_selectors *selectors,
				    struct nb_runtimes *runtimes, const char *path);
void nb_choice_clear(struct nb_choice *choice);

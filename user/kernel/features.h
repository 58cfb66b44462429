/* SPDX-License-Identifier: BSD-2-Clause */
/* Trials of single kernel features, for `doctor`. Each error names the mend. */
#pragma once

#include "base/base.h"

/* The kinds of maps and programs, and the helpers, that ours are made of. */
int nb_feature_try_bpf(struct nb_error *error);

/* Pins a map where the daemon would, and removes it again. */
int nb_feature_try_pinning(struct nb_error *error);

/* Sets a uprobe on a function of this process alone, and sees it fire. */
int nb_feature_try_uprobes(struct nb_error *error);

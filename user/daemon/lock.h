/* SPDX-License-Identifier: BSD-2-Clause */
/* The lock that keeps it to one daemon at a time. It goes with the process, however that ends. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* A descriptor to keep open, or a negative errno. */
int nb_lock_take(struct nb_error *error);
/* The daemon's process id; 0 if none is running, -1 if it runs in another PID namespace. */
pid_t nb_lock_holder(void);

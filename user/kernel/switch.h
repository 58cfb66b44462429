/* SPDX-License-Identifier: BSD-2-Clause */
/* `off`, `on` and `cleanup`. They write to the maps themselves, so they need no live process. */
#pragma once

#include "kernel/kernel.h"

/* Lets them find the maps of a `run`, which pins nothing, and the cgroup that it made. */
int nb_switch_register(struct nb_kernel *kernel, const char *name, const char *cgroup_directory,
		       struct nb_error *error);
void nb_switch_unregister(const char *name);

/* Has the kernel follow the position that was last set, which outlasts restarts and reboots. */
void nb_switch_restore(struct nb_kernel *kernel);

/* Sets it for the daemon and for every `run`, and returns how many of those it reached. */
int nb_switch_set(enum nb_switch position, struct nb_error *error);

/* Detaches the daemon's programs and removes its pins, whatever their layout. */
int nb_switch_remove_pins(struct nb_error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The files from which a process takes its TLS, or from which a command is about to. */
#pragma once

#include <sys/types.h>

#include "workload/binary.h"

struct nb_mapped_visitor {
	/* A file to look into, open for the length of the call. `name` is only for people. */
	void (*file)(void *context, int fd, const char *name);
	/* TLS that is known by the name of its library alone. */
	void (*kind)(void *context, enum nb_tls_kind kind);
	void *context;
};

/* Zero also if the process has gone. */
int nb_mapped_by_process(pid_t pid, const struct nb_mapped_visitor *visitor);

/*
 * The program that execvp() would run, and the libssl that the loader
 * would give a child of ours.
 */
void nb_mapped_by_command(const char *command, const struct nb_mapped_visitor *visitor);

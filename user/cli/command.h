/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands. Each defines itself in its own file with NB_COMMAND. */
#pragma once

#include <getopt.h>

#include "base/base.h"

#define NB_EXIT_FAILURE 1
#define NB_EXIT_USAGE 2
#define NB_EXIT_NOT_RUNNING 3
#define NB_EXIT_RUN_FAILED 125

struct nb_command {
	const char *name;
	int order; /* its place in --help */
	const char *arguments; /* "[--json]" */
	const char *summary; /* one line */
	const char *help; /* the rest of COMMAND --help: options and exit statuses */
	int (*run)(int argc, char **argv); /* argv[0] is the command's name */
};

/* The linker gathers these rows into one table. */
#define NB_COMMAND(identifier, ...)                                                  \
	static const struct nb_command identifier##_command = { .name = #identifier, \
								__VA_ARGS__ };       \
	static const struct nb_command *const identifier##_row                       \
		__attribute__((used, section("nb_commands"))) = &identifier##_command

/*
 * getopt_long() for the running command. It deals with --help and with bad options itself, by
 * exiting, so it returns only one of `options` or -1. `letters` may start with '+'.
 */
int nb_next_option(int argc, char **argv, const char *letters, const struct option *options);

/* Prints the complaint and the running command's usage line; returns NB_EXIT_USAGE. */
int nb_usage_error(const char *format, ...) NB_PRINTF(1, 2);

/* Logs the error; returns NB_EXIT_FAILURE. */
int nb_command_failed(const struct nb_error *error);

/* The person behind this command, through sudo too. */
const char *nb_operator_name(void);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Picks the command, and holds what all commands' argument handling shares. */
#include <pwd.h>
#include <stdarg.h>

#include "cli/command.h"

extern const struct nb_command *const first_command[] __asm__("__start_nb_commands");
extern const struct nb_command *const last_command[] __asm__("__stop_nb_commands");

static const struct nb_command *running;

static void print_commands(FILE *out)
{
	fputs("Usage: netbreaker COMMAND [ARGUMENTS]\n\n"
	      "A circuit breaker for any Linux process.\n\n",
	      out);
	for (int order = 0; order < 100; order++)
		for (const struct nb_command *const *row = first_command; row != last_command;
		     row++)
			if ((*row)->order == order)
				fprintf(out, "  %-8s %s\n", (*row)->name, (*row)->summary);
	fputs("\n`netbreaker COMMAND --help` says more; `netbreaker --version` prints the version.\n",
	      out);
}

int nb_usage_error(const char *format, ...)
{
	char complaint[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(complaint, sizeof(complaint), format, arguments);
	va_end(arguments);
	nb_log("%s", complaint);
	fprintf(stderr, "Usage: netbreaker %s %s\n", running->name, running->arguments);
	/* Lower statuses of `run` belong to the command that it runs. */
	return strcmp(running->name, "run") ? NB_EXIT_USAGE : NB_EXIT_RUN_FAILED;
}

int nb_next_option(int argc, char **argv, const char *letters, const struct option *options)
{
	bool in_order = letters[0] == '+';
	NB_AUTO_FREE char *quiet = nb_format("%s:%s", in_order ? "+" : "", letters + in_order);
	int option = getopt_long(argc, argv, quiet, options, NULL);
	const char *word = argv[optind - 1];

	if (option == ':')
		exit(nb_usage_error("%s needs a value", word));
	if (option != '?')
		return option;
	if (optopt != 'h' && strcmp(word, "--help") != 0)
		exit(word[0] == '-' ? nb_usage_error("unknown option %s", word) :
				      nb_usage_error("unknown option -%c", optopt));
	printf("Usage: netbreaker %s %s\n\n%s.\n%s%s", running->name, running->arguments,
	       running->summary, running->help ? "\n" : "", running->help ? running->help : "");
	exit(0);
}

int nb_command_failed(const struct nb_error *error)
{
	nb_log("%s", error->text);
	return NB_EXIT_FAILURE;
}

const char *nb_operator_name(void)
{
	const char *name = getenv("SUDO_USER");
	const struct passwd *user;

	if (name && *name)
		return name;
	user = getpwuid(getuid());
	return user ? user->pw_name : "unknown";
}

static int dispatch(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "--";

	if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
		print_commands(stdout);
		return 0;
	}
	if (!strcmp(name, "--version")) {
		puts("netbreaker " NB_VERSION);
		return 0;
	}
	if (name[0] == '-') {
		name = "status";
	} else {
		argc--;
		argv++;
	}
	for (const struct nb_command *const *row = first_command; row != last_command; row++) {
		running = *row;
		if (!strcmp(running->name, name))
			return running->run(argc, argv);
	}
	nb_log("unknown command '%s'", name);
	print_commands(stderr);
	return NB_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if ((fflush(stdout) || ferror(stdout)) && !status) {
		nb_log("cannot write the output: %m");
		return NB_EXIT_FAILURE;
	}
	return status;
}

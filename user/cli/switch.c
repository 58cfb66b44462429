/* SPDX-License-Identifier: BSD-2-Clause */
/* `netbreaker off`, `on` and `cleanup` */
#include "kernel/switch.h"

#include <signal.h>

#include "cli/command.h"
#include "daemon/history.h"
#include "daemon/lock.h"
#include "kernel/preflight.h"

#define EXIT_WAIT_MS 1000

/* 0 if the command may go ahead, else its exit status. */
static int check_usage(int argc, char **argv)
{
	struct nb_error error;

	nb_next_option(argc, argv, "", (struct option[]){ { 0 } });
	if (optind < argc)
		return nb_usage_error("unexpected argument '%s'", argv[optind]);
	return nb_check_privileges(&error) ? nb_command_failed(&error) : 0;
}

static int flip(enum nb_switch position, const char *action, const char *result)
{
	struct nb_error error;

	if (nb_switch_set(position, &error) < 0)
		return nb_command_failed(&error);
	nb_history_action(action, NULL, nb_operator_name(), NULL);
	puts(result);
	return 0;
}

static int run_off(int argc, char **argv)
{
	return check_usage(argc, argv) ?:
					 flip(NB_OFF, "off",
					      "Off: nothing is rejected, across restarts too, until `netbreaker on`.");
}

static int run_on(int argc, char **argv)
{
	return check_usage(argc, argv) ?: flip(NB_ON, "on", "On: open circuits reject calls.");
}

/* One that is hung finds NB_REMOVED in its maps if it ever wakes, and leaves then. */
static void stop_daemon(void)
{
	pid_t daemon = nb_lock_holder();

	if (daemon > 0)
		kill(daemon, SIGTERM);
	for (int ms = 0; ms < EXIT_WAIT_MS && nb_lock_holder(); ms++)
		usleep(1000);
	if (nb_lock_holder())
		nb_log("the daemon (pid %d) does not answer, but can reject nothing now", daemon);
	else
		unlink(NB_RUN_DIR "/daemon.sock");
}

static int run_cleanup(int argc, char **argv)
{
	int status = check_usage(argc, argv);
	struct nb_error error;

	if (status)
		return status;
	nb_switch_set(NB_REMOVED, &error);
	stop_daemon();
	if (nb_switch_remove_pins(&error))
		return nb_command_failed(&error);
	puts("Removed netbreaker's programs and pins.");
	return 0;
}

NB_COMMAND(
	off, .order = 60, .arguments = "",
	.summary = "Stop rejecting calls, everywhere and at once",
	.help = "Outcomes are still counted. It works with the daemon dead or hung, reaches every\n"
		"`netbreaker run`, and lasts across restarts and reboots.\n",
	.run = run_off);
NB_COMMAND(on, .order = 61, .arguments = "", .summary = "Resume after `off`", .run = run_on);
NB_COMMAND(cleanup, .order = 62, .arguments = "",
	   .summary = "Stop the daemon and remove every program and pin",
	   .help = "It works with the daemon dead or hung. Commands under `netbreaker run` go on\n"
		   "unprotected. The policy, and the history and overrides in " NB_STATE_DIR
		   ", stay.\n",
	   .run = run_cleanup);

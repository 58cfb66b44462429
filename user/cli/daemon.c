/* SPDX-License-Identifier: BSD-2-Clause */
/* `netbreaker daemon` */
#include "daemon/daemon.h"

#include <signal.h>
#include <sys/resource.h>

#include "cli/command.h"
#include "daemon/lock.h"
#include "daemon/notify.h"

static const int signals[] = { SIGHUP, SIGINT, SIGTERM };

static void on_signal(evutil_socket_t number, short what, void *context)
{
	struct nb_daemon *daemon = context;
	struct nb_error error;

	if (number == SIGHUP)
		nb_daemon_reload(daemon, "SIGHUP", &error);
	else
		event_base_loopbreak(daemon->base);
}

static void mask_signals(int how)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < NB_COUNT(signals); i++)
		sigaddset(&set, signals[i]);
	pthread_sigmask(how, &set, NULL);
}

static void serve(struct nb_daemon *daemon)
{
	struct event *events[NB_COUNT(signals)];

	for (size_t i = 0; i < NB_COUNT(signals); i++) {
		events[i] = evsignal_new(daemon->base, signals[i], on_signal, daemon);
		evsignal_add(events[i], NULL);
	}
	mask_signals(SIG_UNBLOCK);
	nb_log("started with %s: workloads %zu, cgroups %zu", daemon->source.path,
	       daemon->policy->workload_count, daemon->coverage_count);
	nb_notify("READY=1");
	event_base_dispatch(daemon->base);
	nb_notify("STOPPING=1");
	if (daemon->removed)
		nb_log("stopping, because `netbreaker cleanup` has removed the programs");
	mask_signals(SIG_BLOCK);
	for (size_t i = 0; i < NB_COUNT(signals); i++)
		event_free(events[i]);
}

static int run_daemon(int argc, char **argv)
{
	static const struct option options[] = { { "config", required_argument, NULL, 'c' },
						 { "metrics", required_argument, NULL, 'm' },
						 { 0 } };
	struct nb_daemon daemon = {
		.name = "daemon",
		.source = { .path = NB_DEFAULT_POLICY, .must_be_protected = true },
	};
	const char *metrics_address = NULL;
	struct nb_error error;
	struct rlimit files;
	int code;

	for (int option; (option = nb_next_option(argc, argv, "c:", options)) != -1;)
		*(option == 'c' ? &daemon.source.path : &metrics_address) = optarg;
	if (optind < argc)
		return nb_usage_error("unexpected argument '%s'", argv[optind]);
	if (nb_daemon_preflight(&error))
		return nb_command_failed(&error);

	NB_AUTO_CLOSE int lock = nb_lock_take(&error);

	if (lock < 0 || nb_policy_load(&daemon.source, &daemon.policy, &error))
		return nb_command_failed(&error);
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	mask_signals(SIG_BLOCK);
	code = nb_daemon_start(&daemon, metrics_address, &error);
	if (!code)
		serve(&daemon);
	nb_daemon_stop(&daemon);
	return code ? nb_command_failed(&error) : 0;
}

NB_COMMAND(daemon, .order = 2, .arguments = "[-c FILE] [--metrics ADDR:PORT]",
	   .summary = "Protect the workloads of a policy, in the foreground",
	   .help = "  -c, --config FILE    the policy (default " NB_DEFAULT_POLICY ")\n"
		   "  --metrics ADDR:PORT  serve Prometheus metrics at /metrics\n\n"
		   "SIGHUP reloads the policy. Circuits are kept across a restart. Once no daemon\n"
		   "runs, nothing is rejected; `netbreaker cleanup` detaches the programs too.\n",
	   .run = run_daemon);

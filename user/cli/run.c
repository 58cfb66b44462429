/* SPDX-License-Identifier: BSD-2-Clause */
/* `netbreaker run` */
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cli/child.h"
#include "cli/command.h"
#include "daemon/daemon.h"

#define NAMES_WAIT_NS (2 * NB_SECOND)
#define SUMMARY_LINES 20

struct run {
	struct nb_daemon daemon;
	struct nb_child child;
	int status; /* -1 while the command runs */
};

/* A terminal signals the whole foreground group, so the command has those already. */
static void on_signal(evutil_socket_t fd, short what, void *context)
{
	struct signalfd_siginfo signal;
	struct run *run = context;
	int status;

	if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo != SIGCHLD) {
		if (signal.ssi_code != SI_KERNEL || signal.ssi_signo == SIGHUP)
			kill(run->child.pid, (int)signal.ssi_signo);
	} else if (waitpid(run->child.pid, &status, WNOHANG) == run->child.pid) {
		run->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
		event_base_loopbreak(run->daemon.base);
	}
}

/* The first call must already meet a rule that names a host. */
static void wait_for_names(struct nb_daemon *daemon)
{
	uint64_t until_ns = nb_now_ns() + NAMES_WAIT_NS;

	while (!nb_names_settled(daemon->names) && nb_now_ns() < until_ns) {
		event_base_loopexit(daemon->base, &(struct timeval){ .tv_usec = 1000 });
		event_base_dispatch(daemon->base);
	}
}

static void summarise_circuit(const struct nb_circuit_row *row, const __u64 *counts,
			      const char *verb)
{
	for (int why = 0; why < NB_REJECTIONS; why++)
		if (counts[why])
			nb_log("%s %s %s to %s %s", verb, nb_count_text(counts[why]).text,
			       counts[why] == 1 ? "call" : "calls",
			       row->to.port ? nb_endpoint_text(&row->to).text :
					      "a rule's addresses",
			       nb_rejections[why].phrase);
}

/* Prints what was rejected, and returns how many calls that was. */
static uint64_t summarise(struct nb_daemon *daemon)
{
	struct nb_report report = { 0 };
	uint64_t total = 0, shown = 0;
	size_t lines = 0;

	nb_daemon_report(daemon, &report);
	nb_engine_stop(daemon->engine, 0);
	nb_daemon_read_notes(daemon);
	for (size_t i = 0; i < report.circuit_count; i++) {
		const struct nb_circuit_row *row = &report.circuits[i];
		uint64_t rejected = nb_sum(row->totals.rejected, NB_REJECTIONS);

		total += rejected;
		if ((!rejected && !nb_sum(row->totals.would_reject, NB_REJECTIONS)) ||
		    ++lines > SUMMARY_LINES)
			continue;
		shown += rejected;
		summarise_circuit(row, row->totals.rejected, "rejected");
		summarise_circuit(row, row->totals.would_reject, "would have rejected");
		if (row->totals.fallbacks)
			nb_log("the fallback took %s of them",
			       nb_count_text(row->totals.fallbacks).text);
	}
	total += daemon->engine->rejected_gone;
	if (total > shown)
		nb_log("rejected %s calls to other destinations",
		       nb_count_text(total - shown).text);
	nb_report_clear(&report);
	return total;
}

static int supervise(struct run *run, const sigset_t *signals, struct nb_error *error)
{
	NB_AUTO_CLOSE int fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
	struct nb_daemon *daemon = &run->daemon;
	const struct nb_coverage *coverage = TAILQ_FIRST(&daemon->coverages);
	struct event *event;
	int code;

	if (fd < 0)
		return nb_fail(error, -errno, "cannot receive signals: %m");
	if (!coverage || coverage->problem)
		return nb_fail(error, -EIO,
			       "the command was not started, as it would be unprotected");
	wait_for_names(daemon);
	nb_tls_expect_command(daemon->tls, run->child.argv[0]);
	code = nb_child_start(&run->child, error);
	if (code)
		return code;
	event = event_new(daemon->base, fd, EV_READ | EV_PERSIST, on_signal, run);
	event_add(event, NULL);
	while (run->status < 0) {
		event_base_dispatch(daemon->base);
		if (daemon->removed && run->status < 0) {
			nb_log("`netbreaker cleanup` was run: the command goes on unprotected");
			nb_coverage_detach(daemon);
		}
	}
	event_free(event);
	return 0;
}

/* The caller's cgroup may have a wildcard in its name. */
static char *escape_glob(const char *path)
{
	char *pattern = nb_alloc(3 * strlen(path) + 1, 1);

	for (char *end = pattern; *path; path++)
		end += snprintf(end, sizeof("[*]"), strchr("*?[", *path) ? "[%c]" : "%c", *path);
	return pattern;
}

static int protect(struct run *run, bool fail_if_rejected, struct nb_error *error)
{
	static const int passed_on[] = { SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
					 SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH };
	NB_AUTO_FREE char *name = nb_format("run-%d", getpid());
	NB_AUTO_FREE char *pattern = escape_glob(run->child.cgroup);
	sigset_t signals;
	int code;

	sigemptyset(&signals);
	for (size_t i = 0; i < NB_COUNT(passed_on); i++)
		sigaddset(&signals, passed_on[i]);
	sigprocmask(SIG_BLOCK, &signals, &run->child.mask);
	signal(SIGCHLD, SIG_DFL); /* if it is ignored, the command's status is thrown away */
	run->child.on_broken_pipe = signal(SIGPIPE, SIG_IGN);
	run->daemon.name = name;
	run->daemon.run_cgroup = run->child.cgroup;
	run->daemon.run_pattern = pattern;
	code = nb_daemon_start(&run->daemon, NULL, error) ?: supervise(run, &signals, error);
	if (!code && summarise(&run->daemon) && fail_if_rejected && !run->status)
		run->status = NB_EXIT_FAILURE;
	nb_daemon_stop(&run->daemon);
	return code;
}

static int run_protected(int argc, char **argv)
{
	static const struct option options[] = { { "config", required_argument, NULL, 'c' },
						 { "set", required_argument, NULL, 's' },
						 { "user", required_argument, NULL, 'u' },
						 { "fail-if-rejected", no_argument, NULL, 'f' },
						 { 0 } };
	NB_AUTO_FREE const char **sets = nb_alloc((size_t)argc, sizeof(*sets));
	struct run run = { .daemon.source.sets = sets, .status = -1 };
	struct nb_policy_source *source = &run.daemon.source;
	bool fail_if_rejected = false;
	const char *user = NULL;
	struct nb_error error;
	int code;

	for (int option; (option = nb_next_option(argc, argv, "+c:", options)) != -1;) {
		if (option == 'c')
			source->path = optarg;
		else if (option == 's')
			sets[source->set_count++] = optarg;
		else if (option == 'u')
			user = optarg;
		else
			fail_if_rejected = true;
	}
	if (optind == argc)
		return nb_usage_error("no command to run");
	run.child.argv = argv + optind;
	source->command = argv[optind];

	code = nb_policy_load(source, &run.daemon.policy, &error);
	code = code ?: nb_daemon_preflight(&error);
	code = code ?: nb_child_prepare(&run.child, user, &error);
	if (code)
		nb_policy_free(run.daemon.policy);
	else
		code = protect(&run, fail_if_rejected, &error);
	nb_child_clear(&run.child);
	if (code)
		nb_log("%s", error.text);
	return code ? NB_EXIT_RUN_FAILED : run.status;
}

NB_COMMAND(
	run, .order = 1,
	.arguments = "[-c FILE] [--set KEY=VALUE]... [--user USER] [--fail-if-rejected] -- CMD...",
	.summary = "Protect one command and its children, with no daemon",
	.help = "  -c, --config FILE   a policy with top-level `rules` (default: one rule, to: any)\n"
		"  --set KEY=VALUE     a rule key, such as open_for=10s; wins over the file\n"
		"  --user USER         run CMD as USER (default: the caller of sudo)\n"
		"  --fail-if-rejected  exit 1 if CMD succeeds although a call was rejected\n\n"
		"Exits as CMD does: 128 plus the signal that killed it, 126 or 127 if it cannot\n"
		"be started, and 125 if netbreaker itself fails.\n",
	.run = run_protected);

/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker doctor: tries what this host must be able to do, and says how to mend the rest. */
#include <sys/socket.h>
#include <sys/utsname.h>

#include "base/netns.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/drill.h"
#include "kernel/abort.h"
#include "kernel/features.h"
#include "kernel/preflight.h"
#include "workload/cgroup.h"

enum check_id { PRIVILEGES, CGROUPS, BTF, PROGRAMS, PINNING, ABORTS, NAMESPACES, UPROBES, DRILL };

#define AFTER(id) (1U << (id))

struct check {
	const char *name;
	int (*try)(struct nb_error *error);
	unsigned int needs; /* if one of these has not passed, a failure here would only mislead */
	const char *loss; /* NULL if netbreaker cannot work without it */
};

static int try_cgroups(struct nb_error *error)
{
	return nb_cgroup_mount(error) ? 0 : -ENOENT;
}

static int try_namespaces(struct nb_error *error)
{
	NB_AUTO_CLOSE int own = nb_netns_open(nb_netns_of(0));
	NB_AUTO_CLOSE int fd = own < 0 ? own : nb_netns_socket(own, AF_INET, SOCK_STREAM, 0);

	if (fd < 0)
		return nb_fail(error, fd, "setns() fails: %s; grant CAP_SYS_ADMIN, on the host",
			       strerror(-fd));
	return 0;
}

static const struct check checks[] = {
	[PRIVILEGES] = { "privileges", nb_check_privileges },
	[CGROUPS] = { "cgroup v2", try_cgroups },
	[BTF] = { "BTF", nb_check_btf },
	[PROGRAMS] = { "BPF programs", nb_feature_try_bpf, AFTER(PRIVILEGES) },
	[PINNING] = { "pinning", nb_feature_try_pinning, AFTER(PROGRAMS) },
	[ABORTS] = { "aborting sockets", nb_abort_self_test, AFTER(PRIVILEGES),
		     "pooled connections pass an open circuit, and timeouts free no caller" },
	[NAMESPACES] = { "entering namespaces", try_namespaces, AFTER(PRIVILEGES),
			 "containers get no aborts, host names or built-in fallbacks" },
	[UPROBES] = { "uprobes", nb_feature_try_uprobes, AFTER(PROGRAMS),
		      "inspect_tls sees nothing" },
	[DRILL] = { "trip and recover", nb_drill_conduct,
		    AFTER(CGROUPS) | AFTER(BTF) | AFTER(PROGRAMS) },
};

static void print_details(char *lines)
{
	for (char *rest, *line = strtok_r(lines, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		NB_AUTO_FREE char *printable = nb_printable(line);

		printf("        %s\n", printable);
	}
}

static bool examine(const struct check *check, unsigned int passed)
{
	unsigned int missing = check->needs & ~passed;
	struct nb_error error;

	if (missing) {
		printf("skip  %s  (needs %s)\n", check->name, checks[__builtin_ctz(missing)].name);
		return false;
	}
	if (!check->try(&error)) {
		printf("ok    %s\n", check->name);
		return true;
	}
	printf("%s  %s\n", check->loss ? "WARN" : "FAIL", check->name);
	print_details(error.text);
	if (check->loss)
		printf("        until then, %s\n", check->loss);
	return false;
}

static int examine_host(void)
{
	bool fit = true, whole = true;
	unsigned int passed = 0;
	struct utsname host;

	uname(&host);
	for (size_t id = 0; id < NB_COUNT(checks); id++) {
		bool ok = examine(&checks[id], passed);

		passed |= ok ? AFTER(id) : 0;
		whole &= ok;
		fit &= ok || checks[id].loss;
		fflush(stdout);
	}
	printf("\nnetbreaker %s on this host (Linux %s)%s.\n", fit ? "works" : "cannot work yet",
	       host.release, fit && !whole ? ", within the warnings above" : "");
	return fit ? 0 : NB_EXIT_FAILURE;
}

static int doctor(int argc, char **argv)
{
	static const struct option options[] = { { "drill", no_argument, NULL, 'd' }, {} };
	struct nb_error error;
	bool drill = false;

	while (nb_next_option(argc, argv, "", options) != -1)
		drill = true;
	if (optind < argc)
		return nb_usage_error("unexpected argument '%s'", argv[optind]);
	if (drill)
		return nb_drill_perform(&error) ? nb_command_failed(&error) : 0;
	return examine_host();
}

NB_COMMAND(doctor, .order = 50, .arguments = "",
	   .summary = "Try what this host supports, and say how to mend the rest",
	   .help = "It ends by tripping and recovering a circuit against a server of its own. It\n"
		   "leaves nothing behind, and is safe beside a running daemon.\n\n"
		   "Exit status: 0 if netbreaker works here, warnings or not; 1 if it does not.\n",
	   .run = doctor);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving up the privileges that a running daemon does not need. */
#include "daemon/privilege.h"

#include <sys/capability.h>
#include <sys/prctl.h>

/* The unit's CapabilityBoundingSet= and docs/operating.md follow this list. */
static const cap_value_t needed[] = {
	CAP_BPF, /* maps, and the programs that a reload may load */
	CAP_PERFMON, /* those programs read kernel structures; inspect_tls attaches uprobes */
	CAP_NET_ADMIN, /* links on cgroups that appear later; aborting sockets */
	CAP_SYS_ADMIN, /* entering a workload's network namespace; opening links by id */
	CAP_SYS_PTRACE, /* /proc/PID/{ns,root,maps} of other users' processes */
	CAP_DAC_READ_SEARCH, /* container runtimes' state; a workload's resolv.conf and libssl */
};

static bool is_needed(cap_value_t capability)
{
	for (size_t i = 0; i < NB_COUNT(needed); i++)
		if (needed[i] == capability)
			return true;
	return false;
}

/* Without CAP_SETPCAP the set stays as it is, and no_new_privs alone keeps it out of reach. */
static int shrink_bounding_set(void)
{
	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
		if (!is_needed(capability) && cap_drop_bound(capability) && errno != EPERM)
			return -errno;
	return 0;
}

/* Only ever clears, so that a daemon started with less than the list keeps what it has. */
static int shrink_own_sets(void)
{
	cap_t sets = cap_get_proc();
	int result;

	if (!sets)
		return -errno;
	cap_clear_flag(sets, CAP_INHERITABLE);
	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
		if (is_needed(capability))
			continue;
		cap_set_flag(sets, CAP_EFFECTIVE, 1, &capability, CAP_CLEAR);
		cap_set_flag(sets, CAP_PERMITTED, 1, &capability, CAP_CLEAR);
	}
	result = cap_set_proc(sets) ? -errno : 0;
	cap_free(sets);
	return result;
}

int nb_privilege_drop(struct nb_error *error)
{
	int result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -errno : 0;

	if (!result)
		result = shrink_bounding_set();
	if (!result)
		result = shrink_own_sets();
	if (result)
		return nb_fail(error, result, "cannot drop privileges: %s", strerror(-result));
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* What must hold before anything is loaded. */
#include "kernel/preflight.h"

#include <fcntl.h>
#include <sys/capability.h>

static bool has_capability(cap_t own, cap_value_t capability)
{
	cap_flag_value_t value = CAP_CLEAR;

	return own && !cap_get_flag(own, capability, CAP_EFFECTIVE, &value) && value == CAP_SET;
}

int nb_check_privileges(struct nb_error *error)
{
	cap_t own = cap_get_proc();
	bool enough = has_capability(own, CAP_SYS_ADMIN) && has_capability(own, CAP_NET_ADMIN);

	cap_free(own);
	if (geteuid())
		return nb_fail(error, -EPERM, "this needs root: run it with sudo");
	if (!enough)
		return nb_fail(
			error, -EPERM,
			"this needs root with CAP_SYS_ADMIN and CAP_NET_ADMIN: run it on the host, or in a privileged container");
	return 0;
}

int nb_check_btf(struct nb_error *error)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK))
		return nb_fail(
			error, -ENOENT,
			"the kernel has no BTF at /sys/kernel/btf/vmlinux: boot one built with CONFIG_DEBUG_INFO_BTF=y, as Debian's are");
	return 0;
}

/* The lease and every deadline compare our monotonic clock with the kernel's. */
int nb_check_clock(struct nb_error *error)
{
	NB_AUTO_CLOSE int fd = open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
	char text[128] = "";

	/* The first line is "monotonic SECONDS NANOSECONDS". */
	if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 &&
	    strcspn(text, "123456789") < strcspn(text, "\n"))
		return nb_fail(
			error, -ENOTSUP,
			"a time namespace shifts this process's clock from the kernel's: run it outside that namespace");
	return 0;
}

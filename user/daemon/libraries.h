/* SPDX-License-Identifier: BSD-2-Clause */
/* The programs and libraries that workloads were seen to map, and the uprobes on them. */
#pragma once

#include "kernel/uprobes.h"
#include "workload/binary.h"

struct nb_libraries;

struct nb_libraries *nb_libraries_new(struct nb_uprobes *uprobes);
void nb_libraries_free(struct nb_libraries *libraries);

/*
 * Probes a file that this cgroup uses, if it holds OpenSSL 3 and is not probed yet. Returns its
 * enum nb_tls_kind, or the reason why it could not be probed.
 */
int nb_libraries_meet(struct nb_libraries *libraries, int fd, const char *name, uint64_t cgroup_id);

/* Takes the probes off files that were overwritten, where they now stand at the wrong places. */
void nb_libraries_drop_changed(struct nb_libraries *libraries);

void nb_libraries_forget_cgroup(struct nb_libraries *libraries, uint64_t cgroup_id);

/*
 * Lets go of files that may be out of use, because they were deleted or their cgroup has gone.
 * Between these two calls, meet every file that is still mapped. The first says if there are any.
 */
bool nb_libraries_doubt(struct nb_libraries *libraries);
void nb_libraries_drop_doubted(struct nb_libraries *libraries);

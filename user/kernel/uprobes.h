/* SPDX-License-Identifier: BSD-2-Clause */
/* The BPF programs behind inspect_tls, which are loaded only once a rule asks for them. */
#pragma once

#include "base/base.h"
#include "tls.h"

struct nb_kernel;
struct nb_uprobes;
struct bpf_link;

/* Attachments that come and go together. None is pinned. */
struct nb_link_set {
	struct bpf_link **items;
	size_t count;
};

/* Hears of each watched process when it makes a socket, and again if it has mapped more code. */
typedef void nb_caller_fn(void *context, pid_t pid);

int nb_uprobes_load(struct nb_kernel *kernel, nb_caller_fn *caller, void *context,
		    struct nb_uprobes **uprobes, struct nb_error *error);
void nb_uprobes_free(struct nb_uprobes *uprobes);

/* Tells the kernel that no probes are at work, whatever an earlier daemon left behind. */
void nb_uprobes_disown(struct nb_kernel *kernel);

/* When this descriptor is readable, nb_uprobes_read_callers() has something to tell. */
int nb_uprobes_callers_fd(const struct nb_uprobes *uprobes);
void nb_uprobes_read_callers(struct nb_uprobes *uprobes);

/* A process is read only if the nearest of the cgroups named here is one that `inspects`. */
int nb_uprobes_select(struct nb_uprobes *uprobes, uint64_t cgroup_id, bool inspects);
void nb_uprobes_deselect(struct nb_uprobes *uprobes, uint64_t cgroup_id);

int nb_uprobes_watch_callers(struct nb_uprobes *uprobes, int cgroup_fd, struct nb_link_set *links);

/* `site.library` must first have been prepared for its new file. */
void nb_uprobes_prepare_library(struct nb_uprobes *uprobes, unsigned int library);
int nb_uprobes_place(struct nb_uprobes *uprobes, int file_fd, uint64_t offset,
		     union nb_ssl_site site, bool is_exit, struct nb_link_set *links);

void nb_link_set_close(struct nb_link_set *links);
/* The same without the wait, which is a tenth of a second for each uprobe. */
void nb_link_set_close_later(struct nb_link_set *links);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Network namespaces, known by their inode numbers. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The namespace of a process (0: this one), or 0 if it is gone. */
uint32_t nb_netns_of(pid_t pid);

/* Opens a namespace that some process or mount holds. A descriptor, or a negative errno. */
int nb_netns_open(uint32_t inode);

/* socket(), close-on-exec, inside a namespace. A descriptor, or a negative errno. */
int nb_netns_socket(int netns_fd, int domain, int type, int protocol);

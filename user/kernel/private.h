/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of user/kernel/ share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <nb_bpf.skel.h>

#include "kernel/kernel.h"

#define NB_MAPS_DIR NB_PIN_DIR "/maps"
#define NB_LINKS_DIR NB_PIN_DIR "/links"

/* Address space for a whole array, of which the first `mapped` bytes are backed by it. */
struct nb_view {
	char *base;
	size_t size;
	size_t mapped;
	int fd;
};

struct nb_kernel {
	struct nb_bpf *bpf;
	bool pinned;
	struct nb_view control, circuits, tallies, slots, workloads;
	struct ring_buffer *ring;
	nb_event_handler *handler;
	void *handler_context;
	unsigned int batch_left;
};

#define NB_MAP_FD(kernel, name) bpf_map__fd((kernel)->bpf->maps.name)

/* tables.c */
int nb_view_open(struct nb_view *view, int fd);
void nb_view_close(struct nb_view *view);
void *nb_view_reach(struct nb_view *view, size_t offset, size_t size);
struct nb_route_entry *nb_routes_read(int fd, size_t *count);

/* pins.c */
int nb_pins_prepare(struct nb_error *error);
int nb_pins_open_map(const char *name);
/* Has the object use the pinned maps. 1 if the limits differ and the tables are made anew. */
int nb_pins_reuse(struct nb_bpf *bpf, struct nb_error *error);
int nb_pins_publish(struct nb_bpf *bpf, struct nb_error *error);
/* Removes a directory of pins with all that is in it. */
int nb_pins_remove(const char *path);

/* carry.c: copies the pinned circuits into newly made tables. */
int nb_carry_over(struct nb_kernel *kernel, struct nb_error *error);

/* Keeps libbpf's messages off stderr unless NETBREAKER_DEBUG is set. */
void nb_libbpf_quieten(void);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The loaded programs and their maps. Only user/kernel/ knows that libbpf is behind this. */
#pragma once

#include "call.h"
#include "policy/policy.h"
#include "route.h"
#include "tables.h"

struct nb_kernel;

/*
 * Loads the programs. With `pinned`, takes over the maps that an earlier daemon pinned, carrying
 * their circuits over if the limits have changed, and pins the result.
 */
int nb_kernel_load(const struct nb_limits *limits, bool pinned, struct nb_kernel **kernel,
		   struct nb_error *error);
/* Pins stay. */
void nb_kernel_free(struct nb_kernel *kernel);

/*
 * Kernel memory, shared. Each array is mapped only as far as it has been asked for, so that unused
 * room is not resident. Pointers stay valid. Not for two threads at once.
 */
struct nb_control *nb_kernel_control(struct nb_kernel *kernel);
struct nb_circuit *nb_kernel_circuit(struct nb_kernel *kernel, uint32_t index);
struct nb_tally *nb_kernel_tallies(struct nb_kernel *kernel, uint32_t circuit); /* `stripes` */
struct nb_slot *nb_kernel_slots(struct nb_kernel *kernel, uint32_t count);
struct nb_instance *nb_kernel_instance(struct nb_kernel *kernel, uint32_t index);

/* Takes a circuit out of the index, so that no new call finds it. */
void nb_kernel_unindex(struct nb_kernel *kernel, const struct nb_circuit_key *key);

struct nb_route_entry {
	struct nb_route_key key;
	struct nb_route route;
};

/* What the trie holds now, to be freed. */
struct nb_route_entry *nb_kernel_routes(struct nb_kernel *kernel, size_t *count);
/* A NULL `route` deletes. */
int nb_kernel_set_route(struct nb_kernel *kernel, const struct nb_route_key *key,
			const struct nb_route *route);

/* A NULL `to` deletes. */
void nb_kernel_set_fallback(struct nb_kernel *kernel, const struct nb_fallback_key *key,
			    const struct nb_endpoint *to);
void nb_kernel_clear_fallbacks(struct nb_kernel *kernel);

typedef void nb_event_handler(void *context, const void *event, size_t size);

/* Returns a descriptor that is readable when the kernel wants nb_kernel_read_events() called. */
int nb_kernel_listen(struct nb_kernel *kernel, nb_event_handler *handler, void *context);
/* Reads a bounded batch. True if more are waiting. */
bool nb_kernel_read_events(struct nb_kernel *kernel);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses that one name has, or had so lately that a client may still use them. Pure. */
#pragma once

#include "address.h"
#include "base/base.h"

#define NB_MAX_ADDRESSES 256
/* Clients keep an answer past its TTL: Java's for 30 s. */
#define NB_LINGER_NS (30 * NB_SECOND)

struct nb_address_list {
	union nb_addr *items; /* sorted */
	size_t count;
};

/* Does nothing if the address is there already, or the list is full. Returns whether it added. */
bool nb_address_list_add(struct nb_address_list *list, const union nb_addr *addr);
bool nb_address_list_equal(const struct nb_address_list *a, const struct nb_address_list *b);
void nb_address_list_clear(struct nb_address_list *list);

struct nb_addresses {
	struct nb_address_list all;
	uint64_t *expires_ns; /* of each of `all` */
	struct nb_address_list current; /* the last good answer, which never expires */
	bool changed; /* for the owner to clear */
	bool (*in_use)(void *context, const union nb_addr *addr);
	void *context;
};

/* Keeps an address until at least `expires_ns`. When full, it displaces one that is not in use. */
void nb_addresses_learn(struct nb_addresses *set, const union nb_addr *addr, uint64_t expires_ns,
			uint64_t now_ns);
/* Drops an address, in use or not, unless it is in the current answer. */
void nb_addresses_forget(struct nb_addresses *set, const union nb_addr *addr);
/* Takes over `answer` as the current one, unless it is empty. What drops out lingers. */
void nb_addresses_answer(struct nb_addresses *set, struct nb_address_list *answer, uint64_t now_ns);
/* Drops what has expired, and returns when to call again, or UINT64_MAX. */
uint64_t nb_addresses_expire(struct nb_addresses *set, uint64_t now_ns);
void nb_addresses_clear(struct nb_addresses *set);

/* SPDX-License-Identifier: BSD-2-Clause */
/* When an address joins a name, and when it leaves. */
#include "workload/addresses.h"

/* Bounds the work that one overheard address can cause. */
#define EVICTION_TRIES 8

/* Sets `place` to where the address is, or belongs. */
static bool locate(const struct nb_address_list *list, const union nb_addr *addr, size_t *place)
{
	size_t high = list->count;

	for (*place = 0; *place < high;) {
		size_t middle = (*place + high) / 2;

		if (memcmp(&list->items[middle], addr, sizeof(*addr)) < 0)
			*place = middle + 1;
		else
			high = middle;
	}
	return *place < list->count && !memcmp(&list->items[*place], addr, sizeof(*addr));
}

/* Grows an array of `count` items by one, at `place`. */
static void *open_gap(void *items, size_t count, size_t size, size_t place)
{
	char *grown = nb_resize(items, count, count + 1, size);

	memmove(grown + (place + 1) * size, grown + place * size, (count - place) * size);
	memset(grown + place * size, 0, size);
	return grown;
}

bool nb_address_list_add(struct nb_address_list *list, const union nb_addr *addr)
{
	size_t place;

	if (locate(list, addr, &place) || list->count == NB_MAX_ADDRESSES)
		return false;
	list->items = open_gap(list->items, list->count++, sizeof(*addr), place);
	list->items[place] = *addr;
	return true;
}

bool nb_address_list_equal(const struct nb_address_list *a, const struct nb_address_list *b)
{
	return a->count == b->count &&
	       (!a->count || !memcmp(a->items, b->items, a->count * sizeof(*a->items)));
}

void nb_address_list_clear(struct nb_address_list *list)
{
	free(list->items);
	*list = (struct nb_address_list){ 0 };
}

static bool is_current(const struct nb_addresses *set, size_t index)
{
	size_t place;

	return locate(&set->current, &set->all.items[index], &place);
}

static void extend(struct nb_addresses *set, size_t index, uint64_t expires_ns)
{
	if (set->expires_ns[index] < expires_ns)
		set->expires_ns[index] = expires_ns;
}

static void drop(struct nb_addresses *set, size_t index)
{
	size_t after = --set->all.count - index;

	memmove(set->all.items + index, set->all.items + index + 1, after * sizeof(union nb_addr));
	memmove(set->expires_ns + index, set->expires_ns + index + 1, after * sizeof(uint64_t));
	set->changed = true;
}

static void evict(struct nb_addresses *set, uint64_t now_ns)
{
	for (int tries = 0; tries < EVICTION_TRIES; tries++) {
		uint64_t latest_ns = now_ns;
		size_t first = SIZE_MAX;

		for (size_t i = 0; i < set->all.count; i++) {
			if (set->expires_ns[i] > latest_ns)
				latest_ns = set->expires_ns[i];
			if ((first == SIZE_MAX || set->expires_ns[i] < set->expires_ns[first]) &&
			    !is_current(set, i))
				first = i;
		}
		if (first == SIZE_MAX)
			return;
		if (!set->in_use(set->context, &set->all.items[first])) {
			drop(set, first);
			return;
		}
		extend(set, first, latest_ns + 1); /* to the back of the queue */
	}
}

void nb_addresses_learn(struct nb_addresses *set, const union nb_addr *addr, uint64_t expires_ns,
			uint64_t now_ns)
{
	size_t place;

	if (!locate(&set->all, addr, &place)) {
		if (set->all.count == NB_MAX_ADDRESSES)
			evict(set, now_ns);
		if (!nb_address_list_add(&set->all, addr))
			return;
		locate(&set->all, addr, &place);
		set->expires_ns =
			open_gap(set->expires_ns, set->all.count - 1, sizeof(uint64_t), place);
		set->changed = true;
	}
	extend(set, place, expires_ns);
}

void nb_addresses_forget(struct nb_addresses *set, const union nb_addr *addr)
{
	size_t place;

	if (locate(&set->all, addr, &place) && !is_current(set, place))
		drop(set, place);
}

void nb_addresses_answer(struct nb_addresses *set, struct nb_address_list *answer, uint64_t now_ns)
{
	if (!answer->count || nb_address_list_equal(answer, &set->current)) {
		nb_address_list_clear(answer);
		return;
	}
	for (size_t i = 0; i < set->all.count; i++)
		if (is_current(set, i))
			extend(set, i, now_ns + NB_LINGER_NS);
	nb_address_list_clear(&set->current);
	set->current = *answer;
	*answer = (struct nb_address_list){ 0 };
	for (size_t i = 0; i < set->current.count; i++)
		nb_addresses_learn(set, &set->current.items[i], 0, now_ns);
	set->changed = true;
}

uint64_t nb_addresses_expire(struct nb_addresses *set, uint64_t now_ns)
{
	uint64_t next_ns = UINT64_MAX;

	/* Only a good answer disproves an address. */
	if (!set->current.count)
		return next_ns;
	for (size_t i = set->all.count; i--;) {
		if (is_current(set, i))
			continue;
		if (set->expires_ns[i] <= now_ns && set->in_use(set->context, &set->all.items[i]))
			extend(set, i, now_ns + NB_LINGER_NS);
		if (set->expires_ns[i] <= now_ns)
			drop(set, i);
		else if (set->expires_ns[i] < next_ns)
			next_ns = set->expires_ns[i];
	}
	return next_ns;
}

void nb_addresses_clear(struct nb_addresses *set)
{
	nb_address_list_clear(&set->all);
	nb_address_list_clear(&set->current);
	free(set->expires_ns);
	set->expires_ns = NULL;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Globs sorted by their fixed beginnings, so that a text meets only those that begin as it does. */
#include "workload/globs.h"

#include <fnmatch.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

void nb_globs_add(struct nb_globs *globs, const char *pattern, uint64_t value)
{
	struct nb_glob *glob = NB_PUSH(globs->items, globs->count);

	glob->pattern = nb_strdup(pattern);
	glob->fixed = strcspn(pattern, "*?[");
	glob->wild = pattern[glob->fixed];
	glob->value = value;
	glob->order = globs->count;
}

static int compare_beginning(const struct nb_glob *glob, const char *text, size_t length)
{
	int order = memcmp(glob->pattern, text, glob->fixed < length ? glob->fixed : length);

	return order ? order : ORDER(glob->fixed, length);
}

static int compare_globs(const void *left, const void *right)
{
	const struct nb_glob *a = left, *b = right;
	int order = compare_beginning(a, b->pattern, b->fixed);

	if (order)
		return order;
	return a->wild != b->wild ? ORDER(a->wild, b->wild) : ORDER(a->order, b->order);
}

void nb_globs_seal(struct nb_globs *globs)
{
	size_t kept = 0;

	if (!globs->count)
		return;
	qsort(globs->items, globs->count, sizeof(*globs->items), compare_globs);
	/* Many paths share their ancestors; one copy of each will do. */
	for (size_t i = 1; i < globs->count; i++) {
		struct nb_glob *last = &globs->items[kept], *glob = &globs->items[i];

		if (glob->value == last->value && !strcmp(glob->pattern, last->pattern))
			free(glob->pattern);
		else
			globs->items[++kept] = *glob;
	}
	globs->count = kept + 1;
}

void nb_globs_clear(struct nb_globs *globs)
{
	for (size_t i = 0; i < globs->count; i++)
		free(globs->items[i].pattern);
	free(globs->items);
	*globs = (struct nb_globs){ 0 };
}

static size_t first_with_beginning(const struct nb_globs *globs, const char *text, size_t length)
{
	size_t low = 0, high = globs->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_beginning(&globs->items[middle], text, length) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void nb_globs_match(const struct nb_globs *globs, const char *text,
		    void (*visit)(const struct nb_glob *glob, const char *text, void *context),
		    void *context)
{
	for (size_t length = strlen(text) + 1; length--;) {
		for (size_t i = first_with_beginning(globs, text, length); i < globs->count; i++) {
			const struct nb_glob *glob = &globs->items[i];

			if (compare_beginning(glob, text, length))
				break;
			/* A name that holds brackets still matches itself. */
			if (!strcmp(glob->pattern, text) ||
			    !fnmatch(glob->pattern, text, FNM_PATHNAME | FNM_NOESCAPE))
				visit(glob, text, context);
		}
	}
}

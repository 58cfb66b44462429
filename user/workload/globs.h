/* SPDX-License-Identifier: BSD-2-Clause */
/* A set of globs that is searched without trying each in turn. */
#pragma once

#include "base/base.h"

struct nb_glob {
	char *pattern;
	size_t fixed; /* the length of the text before the first wildcard */
	bool wild;
	uint64_t value;
	size_t order;
};

struct nb_globs {
	struct nb_glob *items;
	size_t count;
};

/* As in the shell, but a backslash is an ordinary character: unit names are full of them. */
void nb_globs_add(struct nb_globs *globs, const char *pattern, uint64_t value);
/* Call between the last addition and the first search. */
void nb_globs_seal(struct nb_globs *globs);
void nb_globs_clear(struct nb_globs *globs);

/*
 * Visits the globs that match `text`, the most particular first: longest fixed beginning, then
 * no wildcard, then first added.
 */
void nb_globs_match(const struct nb_globs *globs, const char *text,
		    void (*visit)(const struct nb_glob *glob, const char *text, void *context),
		    void *context);

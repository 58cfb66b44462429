/* SPDX-License-Identifier: BSD-2-Clause */
/* The columns of `top`: what each shows, how it sorts, and how wide it is. */
#pragma once

#include "cli/phrases.h"
#include "cli/trends.h"

struct nb_column {
	const char *title;
	int width;
	int widest; /* columns share the room that is left over, up to this */
	bool right;
	int expendable; /* on a narrow terminal the highest goes first */
	struct nb_phrase (*text)(const struct nb_trend *trend);
	double (*rank)(const struct nb_trend *trend); /* highest first; NULL: by name */
};

#define NB_COLUMNS 10
#define NB_STATE_COLUMN 2
extern const struct nb_column nb_columns[NB_COLUMNS];

void nb_trends_sort(struct nb_trends *trends, const struct nb_column *column);
/* A column that does not fit gets a width of 0. One space lies between two columns. */
void nb_columns_fit(int screen_width, int widths[NB_COLUMNS]);

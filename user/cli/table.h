/* SPDX-License-Identifier: BSD-2-Clause */
/* Aligned columns of text that is safe on a terminal. */
#pragma once

#include "base/base.h"

#define NB_MAX_COLUMNS 12

struct nb_table_line {
	char *cells[NB_MAX_COLUMNS];
	size_t count; /* 0: cells[0] is a remark, which stands outside the columns */
};

struct nb_table {
	const char *alignment; /* 'l' or 'r' for each column */
	struct nb_table_line *lines;
	size_t line_count;
	size_t widths[NB_MAX_COLUMNS];
};

/* Takes one cell for each column. */
void nb_table_add(struct nb_table *table, const char *const *cells);
void nb_table_remark(struct nb_table *table, const char *label, const char *text);
/* Prints it and frees its lines. */
void nb_table_finish(struct nb_table *table, FILE *out);

/* The columns that printable text takes up on a terminal. */
size_t nb_text_width(const char *text);
/* Shortens printable text to `width` columns, from its start or its end. */
void nb_text_cut(char *text, size_t width, bool keep_end);

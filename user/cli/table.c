/* SPDX-License-Identifier: BSD-2-Clause */
/* Aligned columns. */
#include "cli/table.h"

#include <wchar.h>

#include "base/text.h"

size_t nb_text_width(const char *text)
{
	size_t width = 0;

	while (*text) {
		size_t length = nb_utf8_length(text) ?: 1;
		wchar_t wide;

		width += mbtowc(&wide, text, length) > 0 ? (size_t)abs(wcwidth(wide)) : 1;
		text += length;
	}
	return width;
}

void nb_text_cut(char *text, size_t width, bool keep_end)
{
	while (nb_text_width(text) > width) {
		char *cut = keep_end ? text + (nb_utf8_length(text) ?: 1) : text + strlen(text) - 1;

		if (keep_end) {
			memmove(text, cut, strlen(cut) + 1);
			continue;
		}
		while (cut > text && !nb_utf8_length(cut))
			cut--;
		*cut = '\0';
	}
}

void nb_table_add(struct nb_table *table, const char *const *cells)
{
	struct nb_table_line *line = NB_PUSH(table->lines, table->line_count);

	line->count = strlen(table->alignment);
	for (size_t i = 0; i < line->count; i++) {
		line->cells[i] = nb_printable(cells[i]);
		table->widths[i] = NB_MAX(table->widths[i], nb_text_width(line->cells[i]));
	}
}

void nb_table_remark(struct nb_table *table, const char *label, const char *text)
{
	NB_AUTO_FREE char *remark = nb_format("    %-9s %s", label, text);

	if (*text)
		NB_PUSH(table->lines, table->line_count)->cells[0] = nb_printable(remark);
}

static void print_cells(const struct nb_table *table, const struct nb_table_line *line, FILE *out)
{
	for (size_t i = 0; i < line->count; i++) {
		int padding = (int)(table->widths[i] - nb_text_width(line->cells[i]));
		bool right = table->alignment[i] == 'r';

		fprintf(out, "%*s%s%*s", (i ? 2 : 0) + (right ? padding : 0), "", line->cells[i],
			right || i + 1 == line->count ? 0 : padding, "");
	}
}

void nb_table_finish(struct nb_table *table, FILE *out)
{
	for (size_t i = 0; i < table->line_count; i++) {
		struct nb_table_line *line = &table->lines[i];

		if (line->count)
			print_cells(table, line, out);
		else
			fputs(line->cells[0], out);
		fputc('\n', out);
		for (size_t cell = 0; cell < NB_MAX_COLUMNS; cell++)
			free(line->cells[cell]);
	}
	free(table->lines);
	*table = (struct nb_table){};
}

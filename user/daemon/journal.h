/* SPDX-License-Identifier: BSD-2-Clause */
/* A bounded file of lines that any number of processes append to and read, with no waiting. */
#pragma once

#include "base/base.h"

/* A file this large is set aside, in place of the one set aside before it. */
#define NB_JOURNAL_FILE_BYTES (8 << 20)

/* `line` holds no newline. */
int nb_journal_append(const char *line);

struct nb_journal_reader {
	FILE *older; /* kept open, since a writer that had it open may yet add a line */
	FILE *newer;
	char *line;
	size_t size;
};

/*
 * Puts the next whole line, oldest first, into reader->line and returns 1. Returns 0 if there is
 * none for now; a later call goes on from there. Start with a zeroed reader.
 */
int nb_journal_read(struct nb_journal_reader *reader, struct nb_error *error);
void nb_journal_reader_clear(struct nb_journal_reader *reader);

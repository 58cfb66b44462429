/* SPDX-License-Identifier: BSD-2-Clause */
/* Text in bulk. With 10,000 circuits, printf() alone would take most of a command's time. */
#pragma once

#include "base/base.h"

struct nb_writer {
	FILE *out;
	size_t used;
	char bytes[16 << 10];
};

void nb_writer_flush(struct nb_writer *writer);
void nb_write_count(struct nb_writer *writer, uint64_t count);
/* In seconds, with no more decimals than it needs. */
void nb_write_seconds(struct nb_writer *writer, uint64_t ns);

static inline void nb_write_bytes(struct nb_writer *writer, const char *bytes, size_t size)
{
	if (size > sizeof(writer->bytes) - writer->used) {
		nb_writer_flush(writer);
		fwrite(bytes, 1, size, writer->out);
		return;
	}
	memcpy(writer->bytes + writer->used, bytes, size);
	writer->used += size;
}

static inline void nb_write(struct nb_writer *writer, const char *text)
{
	nb_write_bytes(writer, text, strlen(text));
}

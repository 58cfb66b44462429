/* SPDX-License-Identifier: BSD-2-Clause */
/* Text in bulk. */
#include "daemon/writer.h"

void nb_writer_flush(struct nb_writer *writer)
{
	fwrite(writer->bytes, 1, writer->used, writer->out);
	writer->used = 0;
}

void nb_write_count(struct nb_writer *writer, uint64_t count)
{
	char digits[20];
	size_t first = sizeof(digits);

	do
		digits[--first] = (char)('0' + count % 10);
	while (count /= 10);
	nb_write_bytes(writer, digits + first, sizeof(digits) - first);
}

void nb_write_seconds(struct nb_writer *writer, uint64_t ns)
{
	char decimals[10] = ".";
	size_t length = 1;

	nb_write_count(writer, ns / NB_SECOND);
	ns %= NB_SECOND;
	for (uint64_t unit = NB_SECOND / 10; ns; ns %= unit, unit /= 10)
		decimals[length++] = (char)('0' + ns / unit);
	if (length > 1)
		nb_write_bytes(writer, decimals, length);
}

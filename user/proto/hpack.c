/* SPDX-License-Identifier: BSD-2-Clause */
/* The four response headers that matter, by way of nghttp2's HPACK decoder. */
#include "proto/hpack.h"

#include <nghttp2/nghttp2.h>

#include "base/base.h"

/*
 * The client's SETTINGS bound the table, and the server announces what it uses of that. We take
 * its word up to the most that common clients offer.
 */
#define TABLE_SIZE_MAX 65536
#define GRPC_TYPE "application/grpc"

#define IS_NAMED(field, text) \
	((field)->namelen == sizeof(text) - 1 && !memcmp((field)->name, text, sizeof(text) - 1))

struct nb_hpack {
	nghttp2_hd_inflater *inflater;
};

struct nb_hpack *nb_hpack_new(void)
{
	struct nb_hpack *hpack = nb_alloc(1, sizeof(*hpack));

	if (nghttp2_hd_inflate_new(&hpack->inflater) ||
	    nghttp2_hd_inflate_change_table_size(hpack->inflater, TABLE_SIZE_MAX))
		abort(); /* out of memory, as in nb_alloc() */
	return hpack;
}

void nb_hpack_free(struct nb_hpack *hpack)
{
	if (hpack)
		nghttp2_hd_inflate_del(hpack->inflater);
	free(hpack);
}

/* Saturates. Leaves `number` alone unless the value is all digits. */
static bool read_number(const nghttp2_nv *field, uint16_t *number)
{
	uint32_t value = 0;

	for (size_t i = 0; i < field->valuelen; i++) {
		uint32_t digit = field->value[i] - '0';

		if (digit > 9)
			return false;
		value = NB_MIN(value * 10 + digit, UINT16_MAX);
	}
	if (field->valuelen)
		*number = value;
	return field->valuelen;
}

/* Not application/grpc-web, whose trailers are part of the body. */
static bool is_grpc_type(const nghttp2_nv *field)
{
	size_t length = strlen(GRPC_TYPE);

	return field->valuelen >= length && !memcmp(field->value, GRPC_TYPE, length) &&
	       (field->valuelen == length || field->value[length] == '+' ||
		field->value[length] == ';');
}

static void note_field(const nghttp2_nv *field, struct nb_answer *answer)
{
	if (IS_NAMED(field, ":status") && field->valuelen == 3)
		read_number(field, &answer->status);
	else if (IS_NAMED(field, "grpc-status"))
		answer->has_grpc_status = read_number(field, &answer->grpc_status);
	else if (IS_NAMED(field, "content-type"))
		answer->is_grpc = is_grpc_type(field);
	else if (IS_NAMED(field, "retry-after"))
		read_number(field, &answer->retry_after_s);
}

int nb_hpack_read(struct nb_hpack *hpack, const uint8_t *piece, size_t size, bool ends_block,
		  struct nb_answer *answer)
{
	int flags;

	do {
		nghttp2_nv field;
		ssize_t used = nghttp2_hd_inflate_hd2(hpack->inflater, &field, &flags, piece, size,
						      ends_block);

		if (used < 0)
			return -EBADMSG;
		piece += used;
		size -= used;
		if (flags & NGHTTP2_HD_INFLATE_EMIT)
			note_field(&field, answer);
	} while (flags == NGHTTP2_HD_INFLATE_EMIT);
	if (ends_block)
		nghttp2_hd_inflate_end_headers(hpack->inflater);
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Decodes the header blocks of one server on one connection, and keeps only their verdict. */
#pragma once

#include <stdint.h>

#include "types.h"

struct nb_answer {
	uint16_t status; /* 0 if absent or malformed */
	uint16_t grpc_status;
	uint16_t retry_after_s;
	bool has_grpc_status;
	bool is_grpc; /* so the verdict comes in the trailers */
};

struct nb_hpack;

struct nb_hpack *nb_hpack_new(void);
void nb_hpack_free(struct nb_hpack *hpack);

/*
 * Takes the next piece of a block and adds what it says to `answer`. After -EBADMSG the decoder
 * can only be freed.
 */
int nb_hpack_read(struct nb_hpack *hpack, const uint8_t *piece, size_t size, bool ends_block,
		  struct nb_answer *answer);

/* SPDX-License-Identifier: BSD-2-Clause */
/* Any bytes as a function: each probe that is chosen stands at the start of an instruction. */
#include <assert.h>

#include "base/base.h"
#include "workload/sites.h"
#include "workload/x86.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum nb_x86_kind kind_at(const uint8_t *code, size_t size, size_t offset)
{
	struct nb_x86_instruction found;

	for (size_t at = 0;; at += found.length) {
		if (at > offset || nb_x86_decode(code + at, size - at, &found))
			abort();
		if (at == offset)
			return found.kind;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct nb_sites sites;

	if (nb_sites_find(data, size, &sites))
		return 0;
	kind_at(data, size, sites.entry.offset);
	for (size_t i = 0; i < sites.exit_count; i++) {
		enum nb_x86_kind kind = kind_at(data, size, sites.exits[i].offset);

		assert(kind == NB_X86_RETURN || kind == NB_X86_JUMP);
		assert(sites.exits[i].offset >= sites.entry.offset);
	}
	return 0;
}

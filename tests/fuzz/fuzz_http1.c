/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The HTTP/1 follower must report the same events however its input is cut. An input is a seed for
 * the cuts, then turns of the client and the server, each ended by a bar.
 */
#include <stdint.h>

#include "../unit/include/http1_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void replay(struct trace *trace, const uint8_t *at, const uint8_t *end, size_t longest,
		   unsigned int seed)
{
	for (bool is_request = true; at < end; is_request = !is_request, at++) {
		const uint8_t *bar = memchr(at, '|', end - at) ?: end;

		while (at < bar) {
			size_t size = longest ? 1 + rand_r(&seed) % longest : SIZE_MAX;

			size = NB_MIN(size, (size_t)(bar - at));
			trace_bytes(trace, is_request, at, size, (char)rand_r(&seed));
			at += size;
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const size_t longest[] = { 1, 9, 300 };
	struct trace whole = { 0 };

	if (!size)
		return 0;
	replay(&whole, data + 1, data + size, 0, 0);
	for (size_t i = 0; i < NB_COUNT(longest); i++) {
		struct trace cut = { 0 };

		replay(&cut, data + 1, data + size, longest[i], data[0]);
		if (strcmp(whole.text, cut.text) != 0) {
			fprintf(stderr, "whole: %s\ncut:   %s\n", whole.text, cut.text);
			abort();
		}
	}
	return 0;
}

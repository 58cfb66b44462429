/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The HTTP/2 follower must report the same frames and blocks however its input is cut. The first
 * byte of an input picks the direction and the cuts.
 */
#include <stdint.h>

#include "../unit/include/http2_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	bool from_client = data[0] & 1;
	struct trace whole = trace_of(from_client, data + 1, size - 1, SIZE_MAX, SIZE_MAX);

	for (size_t stride = 1; stride < 100; stride += data[0] / 2 + 6) {
		struct trace cut = trace_of(from_client, data + 1, size - 1, stride, stride);

		if (cut.length != whole.length || memcmp(cut.text, whole.text, cut.length) != 0)
			abort();
		free(cut.text);
	}
	free(whole.text);
	return 0;
}

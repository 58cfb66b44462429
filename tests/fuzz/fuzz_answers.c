/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whatever a server puts in its header blocks, each call ends exactly once. An input is a series
 * of events: news, stream, size, and that many bytes of a block.
 */
#include "base/base.h"
#include "proto/answers.h"

#define BRINGS_CALL 0x80

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void count_ending(void *context, const struct nb_ending *ending)
{
	uint8_t *open = context;

	if (!open[ending->started_ns]-- || ending->reason > NB_SUCCESS)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct nb_terms terms = { .failure_grpc = 1 << 14,
					       .failure_status.bits[6] = ~0ULL };
	NB_AUTO_FREE uint8_t *open = nb_alloc(size + 1, 1);
	struct nb_answers *answers = nb_answers_new(count_ending, open);

	for (size_t at = 0; at + 3 <= size; at += 3 + data[at + 2]) {
		size_t block_size = NB_MIN(data[at + 2], size - at - 3);
		NB_AUTO_FREE struct nb_stream_event *event =
			nb_alloc(1, sizeof(*event) + block_size);

		event->news = data[at] & ~BRINGS_CALL;
		event->stream = data[at + 1];
		event->size = block_size;
		event->is_first = !at;
		event->reason = NB_IGNORE_SILENT;
		event->ending.started_ns = at;
		event->ending.call = data[at] & BRINGS_CALL ? NB_CALL_BEGUN : 0;
		open[at] = nb_stream_event_has_call(event);
		memcpy(event->block, data + at + 3, block_size);
		nb_answers_take(answers, event, &terms, 0);
	}
	nb_answers_free(answers);
	if (memchr(open, 1, size))
		abort();
	return 0;
}

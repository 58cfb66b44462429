/* SPDX-License-Identifier: BSD-2-Clause */
/* Header blocks from a real HPACK encoder, and the outcomes that they come to. */
#include <nghttp2/nghttp2.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "base/base.h"
#include "base/text.h"
#include "proto/answers.h"

#include <cmocka.h>

#define GRPC ":status=200 content-type=application/grpc"
#define FIELDS_MAX 8

/* Beside enum nb_stream_news. */
enum { FIRST = 1 << 8, PROBE = 1 << 9 };

static struct peer {
	nghttp2_hd_deflater *deflater;
	struct nb_answers *answers;
	struct nb_terms terms;
	bool has_begun;
	uint64_t now_ns;
	size_t piece_size;
	char outcomes[256];
	struct nb_ending last;
} peer;

static void note(void *context, const struct nb_ending *ending)
{
	size_t used = strlen(peer.outcomes);

	snprintf(peer.outcomes + used, sizeof(peer.outcomes) - used, "%s%u:%s", used ? " " : "",
		 (unsigned int)ending->started_ns, nb_reasons[ending->reason].name);
	peer.last = *ending;
}

static int set_up(void **state)
{
	peer = (struct peer){ .answers = nb_answers_new(note, NULL), .piece_size = SIZE_MAX };
	peer.terms.failure_grpc = 1 << 14;
	peer.terms.failure_status.bits[(503 - NB_STATUS_MIN) / 64] = 1ULL
								     << (503 - NB_STATUS_MIN) % 64;
	return nghttp2_hd_deflate_new(&peer.deflater, 1 << 20);
}

static int tear_down(void **state)
{
	nb_answers_free(peer.answers);
	nghttp2_hd_deflate_del(peer.deflater);
	return 0;
}

static bool tell(uint32_t stream, int news, enum nb_reason reason, const void *piece, size_t size)
{
	NB_AUTO_FREE struct nb_stream_event *event = nb_alloc(1, sizeof(*event) + size);

	event->news = news;
	event->stream = stream;
	event->size = size;
	event->is_first = !peer.has_begun;
	peer.has_begun = true;
	event->reason = reason;
	event->ending = (struct nb_ending){ .started_ns = stream, .now_ns = ++peer.now_ns };
	if (news & FIRST)
		event->ending.call = NB_CALL_BEGUN | (news & PROBE ? NB_CALL_PROBE : 0);
	memcpy(event->block, piece, size);
	return nb_answers_take(peer.answers, event, &peer.terms, peer.now_ns);
}

/* `text` is NAME=VALUE, parted by blanks. */
static bool send_block(uint32_t stream, int news, const char *text)
{
	NB_AUTO_FREE char *copy = nb_strdup(text);
	nghttp2_nv fields[FIELDS_MAX];
	uint8_t block[512];
	uint8_t *at = block;
	size_t count = 0;
	size_t size;

	for (char *rest = copy, *value; (value = strsep(&rest, " "));) {
		char *name = strsep(&value, "=");

		fields[count++] = (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name),
						strlen(value), NGHTTP2_NV_FLAG_NONE };
	}
	size = nghttp2_hd_deflate_hd(peer.deflater, block, sizeof(block), fields, count);
	for (; size > peer.piece_size; size -= peer.piece_size, at += peer.piece_size)
		tell(0, NB_STREAM_PIECE, NB_IGNORE_SILENT, at, peer.piece_size);
	return tell(stream, news | NB_STREAM_PIECE | NB_STREAM_BLOCK_ENDS, NB_IGNORE_SILENT, at,
		    size);
}

static void statuses_are_read_from_the_dynamic_table_however_blocks_are_cut(void **state)
{
	for (peer.piece_size = 40; peer.piece_size; peer.piece_size--) {
		peer.outcomes[0] = 0;
		send_block(1, FIRST, ":status=503 retry-after=7 set-cookie=abcdefghijklmnop");
		assert_int_equal(peer.last.status, 503);
		assert_int_equal(peer.last.retry_after_s, 7);
		send_block(3, FIRST, ":status=200 x-status=503");
		send_block(5, FIRST, ":status=429");
		assert_string_equal(peer.outcomes, "1:http_status 3:success 5:success");
	}
}

static void an_interim_status_is_no_verdict(void **state)
{
	send_block(1, FIRST, ":status=103");
	send_block(1, 0, ":status=503");
	send_block(1, NB_STREAM_ENDS, "trailer=1");
	assert_string_equal(peer.outcomes, "1:http_status");
}

static void grpc_is_judged_by_its_trailers_in_any_order(void **state)
{
	send_block(1, FIRST, GRPC);
	send_block(3, FIRST, GRPC "+proto");
	send_block(5, FIRST, GRPC);
	send_block(3, NB_STREAM_ENDS, "grpc-status=14");
	assert_int_equal(peer.last.status, 14);
	assert_int_equal(peer.last.now_ns, peer.now_ns);
	send_block(5, NB_STREAM_ENDS, "grpc-status=46");
	send_block(1, NB_STREAM_ENDS, "grpc-status=0");
	assert_int_equal(peer.last.now_ns, 1);
	assert_string_equal(peer.outcomes, "3:grpc_status 5:success 1:success");
}

static void some_replies_need_no_trailers(void **state)
{
	send_block(1, FIRST | NB_STREAM_ENDS, GRPC " grpc-status=14");
	send_block(3, FIRST | NB_STREAM_ENDS, GRPC " grpc-status=5");
	send_block(5, FIRST, ":status=503 content-type=application/grpc");
	send_block(7, FIRST, GRPC "-web");
	assert_string_equal(peer.outcomes, "1:grpc_status 3:success 5:http_status 7:success");
}

static void a_stream_that_ends_without_a_status_is_no_success(void **state)
{
	for (uint32_t stream = 1; stream <= 7; stream += 2)
		send_block(stream, FIRST, GRPC);
	tell(1, NB_STREAM_ENDS, NB_FAIL_RESET, "", 0);
	send_block(3, NB_STREAM_ENDS, "grpc-status=x");
	send_block(9, FIRST, ":status=20");
	tell(0, NB_STREAM_ALL_END, NB_IGNORE_CANCELLED, "", 0);
	assert_string_equal(peer.outcomes,
			    "1:peer_reset 3:silent 9:unfollowed 5:cancelled 7:cancelled");
}

static void a_retiring_connection_excuses_only_a_long_call(void **state)
{
	send_block(1, FIRST, GRPC);
	send_block(3, FIRST, GRPC);
	send_block(5, FIRST | NB_STREAM_ENDS | NB_STREAM_RETIRING, GRPC " grpc-status=14");
	peer.now_ns += NB_STALL_NS;
	send_block(1, NB_STREAM_ENDS, "grpc-status=14");
	send_block(3, NB_STREAM_ENDS | NB_STREAM_RETIRING, "grpc-status=14");
	assert_string_equal(peer.outcomes, "5:grpc_status 1:grpc_status 3:keep_alive_race");
}

static void a_probe_passes_by_answering_for_long_enough(void **state)
{
	send_block(1, FIRST, GRPC);
	send_block(3, FIRST | PROBE, GRPC);
	send_block(5, FIRST | PROBE, GRPC);
	nb_answers_pass_probes(peer.answers, 2);
	send_block(3, NB_STREAM_ENDS, "grpc-status=14");
	assert_string_equal(peer.outcomes, "3:success");
}

static void a_larger_table_is_followed_up_to_a_limit(void **state)
{
	nghttp2_hd_deflate_change_table_size(peer.deflater, 65536);
	assert_true(send_block(1, FIRST, ":status=503"));
	nghttp2_hd_deflate_change_table_size(peer.deflater, 65537);
	assert_false(send_block(3, FIRST, ":status=503"));
	assert_string_equal(peer.outcomes, "1:http_status 3:unfollowed");
}

static void after_a_late_start_nothing_is_guessed(void **state)
{
	peer.has_begun = true;
	assert_false(send_block(3, FIRST, ":status=200"));
	assert_false(send_block(5, FIRST, ":status=200"));
	assert_string_equal(peer.outcomes, "3:unfollowed 5:unfollowed");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(statuses_are_read_from_the_dynamic_table_however_blocks_are_cut),
		TEST(an_interim_status_is_no_verdict),
		TEST(grpc_is_judged_by_its_trailers_in_any_order),
		TEST(some_replies_need_no_trailers),
		TEST(a_stream_that_ends_without_a_status_is_no_success),
		TEST(a_retiring_connection_excuses_only_a_long_call),
		TEST(a_probe_passes_by_answering_for_long_enough),
		TEST(a_larger_table_is_followed_up_to_a_limit),
		TEST(after_a_late_start_nothing_is_guessed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

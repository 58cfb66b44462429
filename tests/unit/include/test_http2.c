/* SPDX-License-Identifier: BSD-2-Clause */
/* HTTP/2 frames, cut at every byte. A frame is traced as TYPE/FLAGS@STREAM, then its block. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "http2_trace.h"

#include <cmocka.h>

#define FRAME(length, type, flags, stream) "\0\0" length type flags "\0\0\0" stream
#define SETTINGS FRAME("\6", "\4", "\0", "\0") "\0\3\0\0\0\x64"
#define PING FRAME("\x08", "\6", "\0", "\0") "12345678"
#define TIMES_4(text) text text text text
#define KIB TIMES_4(TIMES_4(TIMES_4("0123456789abcdef")))

#define FROM(client, name, bytes, events)                      \
	{                                                      \
		name, events, bytes, sizeof(bytes) - 1, client \
	}
#define SERVER(name, bytes, events) FROM(false, name, SETTINGS bytes, " 4/0@0 " events)
#define CLIENT(name, bytes, events) FROM(true, name, NB_H2_PREFACE SETTINGS bytes, " 4/0@0 " events)

struct speech {
	const char *name;
	const char *events;
	const char *bytes;
	size_t size;
	bool from_client;
};

/* clang-format off */
static const struct speech speeches[] = {
	SERVER("headers, data and trailers",
	       FRAME("\2", "\1", "\4", "\1") "ab" FRAME("\3", "\0", "\0", "\1") "xyz"
	       FRAME("\1", "\1", "\5", "\1") "c",
	       "1/4@1ab. 0/0@1 1/5@1c."),
	SERVER("data that looks like a frame",
	       FRAME("\x11", "\0", "\1", "\1") PING PING,
	       "0/1@1 6/0@0"),
	SERVER("padding and priority are no part of a block",
	       FRAME("\x0b", "\1", "\x2c", "\3") "\3" "PRIOR" "ab" "PAD" PING,
	       "1/2c@3ab. 6/0@0"),
	SERVER("a block in three frames, the last one empty",
	       FRAME("\1", "\1", "\1", "\1") "a" FRAME("\1", "\x09", "\x08", "\1") "b"
	       FRAME("\0", "\x09", "\4", "\1"),
	       "1/1@1ab."),
	SERVER("a block longer than a piece",
	       "\0\x08\1\1\4\0\0\0\1" KIB KIB "z" PING,
	       "1/4@1" KIB KIB "z. 6/0@0"),
	SERVER("a promise", FRAME("\6", "\5", "\4", "\1") "\0\0\0\2" "ab", "5/4@1ab."),
	SERVER("a reset", FRAME("\4", "\3", "\0", "\5") "\0\0\0\7", "3/0@5!7"),
	SERVER("a GOAWAY with debug data",
	       FRAME("\x0b", "\7", "\0", "\0") "\xff\xff\xff\xff" "\0\0\0\2" "bye" PING,
	       "7/0@2147483647!2 6/0@0"),
	SERVER("an extension frame", FRAME("\2", "\x10", "\xff", "\0") "ab" PING, "16/ff@0 6/0@0"),
	SERVER("the reserved bit", "\0\0\0\0\1\x80\0\0\1", "0/1@1"),
	CLIENT("a client's blocks are not pointed out",
	       FRAME("\7", "\1", "\x21", "\1") "PRIOR" "ab" FRAME("\1", "\x09", "\4", "\1") "c" PING,
	       "1/21@1 6/0@0"),

	SERVER("more padding than frame", FRAME("\2", "\1", "\x0c", "\1") "\2a", "lost"),
	SERVER("a reset that is too short", FRAME("\3", "\3", "\0", "\1") "abc", "lost"),
	SERVER("headers on no stream", FRAME("\1", "\1", "\4", "\0") "a", "lost"),
	SERVER("a continuation of nothing", FRAME("\0", "\x09", "\4", "\1"), "lost"),
	SERVER("an interrupted block", FRAME("\1", "\1", "\0", "\1") "a" PING, "1/0@1a lost"),
	SERVER("a continuation on another stream",
	       FRAME("\1", "\1", "\0", "\1") "a" FRAME("\0", "\x09", "\4", "\3"),
	       "1/0@1a lost"),
	FROM(false, "a server that speaks HTTP/1", "HTTP/1.1 400 Bad Request\r\n", " lost"),
	FROM(true, "a wrong preface", "PRI * HTTP/2.0\r\n\r\nXX\r\n\r\n" SETTINGS, " lost"),
};
/* clang-format on */

static void replay(const struct speech *speech, size_t first, size_t stride)
{
	struct trace trace =
		trace_of(speech->from_client, speech->bytes, speech->size, first, stride);

	assert_string_equal(trace.text, speech->events);
	free(trace.text);
}

static void follow_however_it_is_cut(void **state)
{
	const struct speech *speech = *state;

	for (size_t cut = 1; cut <= speech->size; cut++) {
		replay(speech, cut, SIZE_MAX);
		replay(speech, cut, cut);
	}
}

int main(void)
{
	struct CMUnitTest tests[NB_COUNT(speeches)];

	for (size_t i = 0; i < NB_COUNT(speeches); i++)
		tests[i] = (struct CMUnitTest){ speeches[i].name, follow_however_it_is_cut,
						.initial_state = (void *)&speeches[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}

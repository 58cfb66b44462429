/* SPDX-License-Identifier: BSD-2-Clause */
/* HTTP/1 as it is really spoken, cut at every byte. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "http1_trace.h"

#include <cmocka.h>

#define GET ">GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define HEAD ">HEAD / HTTP/1.1\r\n\r\n"
#define POST ">POST / HTTP/1.1\r\n"
#define OK "<HTTP/1.1 200 OK\r\n"
#define EMPTY "Content-Length: 0\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define DOWN "<HTTP/1.1 503 Service Unavailable\r\n" EMPTY
#define DECOY "HTTP/1.1 500 x\r\n\r\n" /* 18 bytes */
#define TIMES_4(text) text text text text
#define LONG TIMES_4(TIMES_4(TIMES_4("abcdefghi")))

struct dialogue {
	const char *name;
	const char *events;
	const char *turns[8]; /* > from the client, < from the server */
};

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): turns are put together from parts */
static const struct dialogue dialogues[] = {
	{ "keep-alive", "request 200 request 503", { GET, OK EMPTY, GET, DOWN } },
	{ "a body that looks like a response",
	  "request 200 request 503",
	  { GET, OK "Content-Length: 18\r\n\r\n" DECOY, GET, DOWN } },
	{ "a body that looks like a request",
	  "request 503 request",
	  { POST "Content-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n", DOWN, GET } },
	{ "names in any case, values with blanks",
	  "request 200 request 503",
	  { GET, OK "cOnTeNt-LeNgTh: \t 018 \r\n\r\n" DECOY, GET, DOWN } },
	{ "no blank after the colon",
	  "request 200 request 503",
	  { GET, OK "content-length:18\r\n\r\n" DECOY, GET, DOWN } },
	{ "names that only resemble those that matter",
	  "request 200 request 503",
	  { GET,
	    OK "Content-Type: a\r\nX-Content-Length: 9\r\nContent-Length-Hint: 9\r\nC: 1\r\n"
	       "Transfer-Encodings: chunked\r\nTE: chunked\r\nVia: content-length: 9\r\n" EMPTY,
	    GET, DOWN } },
	{ "bare line feeds",
	  "request 200 request 503",
	  { ">GET / HTTP/1.0\n\n", "<HTTP/1.0 200 OK\nContent-Length: 2\n\nok", GET, DOWN } },
	{ "no reason phrase", "request 500", { GET, "<HTTP/1.1 500\r\n" EMPTY } },
	{ "lines longer than the window",
	  "request 200 request 503",
	  { ">GET /" LONG " HTTP/1.1\r\nCookie: " LONG "\r\n\r\n", OK "Link: " LONG "\r\n" EMPTY,
	    GET, DOWN } },
	{ "bytes past ASCII",
	  "request 200",
	  { ">GET /caf\xc3\xa9\xff HTTP/1.1\r\n\r\n", OK "X: \x8a\x80\xff\r\n" EMPTY } },
	{ "a folded line",
	  "request 200",
	  { GET, OK "X: a\r\n b\r\n\tContent-Length: 9\r\n" EMPTY } },
	{ "uncommon methods",
	  "request request request",
	  { ">OPTIONS * HTTP/1.1\r\n\r\n", ">M-SEARCH / HTTP/1.1\r\n\r\n",
	    ">VERSION-CONTROL / HTTP/1.1\r\n\r\n" } },
	{ "a line break after a request's body",
	  "request 200 request",
	  { POST "Content-Length: 1\r\n\r\na\r\n", OK EMPTY, GET } },
	{ "a line break after a response's body",
	  "request 200 request 503",
	  { GET, OK "Content-Length: 1\r\n\r\na\r\n", GET, DOWN } },
	{ "chunks with extensions and trailers",
	  "request 200 request 503",
	  { GET,
	    OK CHUNKED "12;a=b\r\n" DECOY
		       "\r\n00A \r\n0123456789\r\n0\r\nContent-Length: 9\r\n\r\n",
	    GET, DOWN } },
	{ "a chunked upload",
	  "request 200 request",
	  { POST CHUNKED "b\r\nhello world\r\n0\r\n\r\n", OK EMPTY, GET } },
	{ "chunked as the last coding, which beats a length",
	  "request 200 request 503",
	  { GET, OK "Content-Length: 99\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n0\r\n\r\n", GET,
	    DOWN } },
	{ "a body that ends with the connection", "request 200", { GET, OK "\r\n" DECOY DECOY } },
	{ "a coding that ends with the connection",
	  "request 200",
	  { GET, OK "Transfer-Encoding: gzip\r\n" EMPTY DECOY } },
	{ "a body of over 4 GiB",
	  "request 200",
	  { GET, OK "Content-Length: 4294967296\r\n\r\n" DECOY } },
	{ "HEAD has no body",
	  "request 200 request 200 request 503",
	  { HEAD, OK "Content-Length: 99\r\n\r\n", HEAD, OK CHUNKED, GET, DOWN } },
	{ "204 and 304 have no body",
	  "request 204 request 304 request 503",
	  { GET, "<HTTP/1.1 204 x\r\n\r\n", GET, "<HTTP/1.1 304 x\r\nContent-Length: 9\r\n\r\n",
	    GET, DOWN } },
	{ "100, then the verdict",
	  "request 503",
	  { POST "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n",
	    "<HTTP/1.1 100 Continue\r\n\r\n", ">ok", DOWN } },
	{ "early hints", "request 503", { GET, "<HTTP/1.1 103 x\r\nLink: </a>\r\n\r\n", DOWN } },
	{ "an answer before the upload ends",
	  "request 503 request",
	  { POST "Content-Length: 4\r\n\r\nab", DOWN, ">cd", GET } },
	{ "pipelining",
	  "request request request 200 200 503",
	  { GET, HEAD, GET, OK "Content-Length: 2\r\n\r\nok", OK "Content-Length: 2\r\n\r\n",
	    DOWN } },
	{ "an upgrade",
	  "request 101/tunnel",
	  { GET, "<HTTP/1.1 101 x\r\nUpgrade: websocket\r\n\r\n" DECOY, GET } },
	{ "a tunnel",
	  "request 200/proxied/tunnel",
	  { ">CONNECT a:443 HTTP/1.1\r\n\r\n", OK "\r\n" DECOY } },
	{ "a tunnel refused",
	  "request 503/proxied request 503",
	  { ">CONNECT a:443 HTTP/1.1\r\n\r\n", DOWN, GET, DOWN } },
	{ "a forward proxy", "request 503/proxied", { ">GET http://a/ HTTP/1.1\r\n\r\n", DOWN } },
	{ "Retry-After in seconds",
	  "request 503/retry=120 request 503",
	  { GET, "<HTTP/1.1 503 x\r\nRetry-After: 120\r\n" EMPTY, GET, DOWN } },
	{ "Retry-After of years",
	  "request 503/retry=65535",
	  { GET, "<HTTP/1.1 503 x\r\nRetry-After: 99999999999\r\n" EMPTY } },
	{ "Retry-After as a date",
	  "request 503",
	  { GET, "<HTTP/1.1 503 x\r\nRetry-After: Fri, 31 Dec 1999 23:59:59 GMT\r\n" EMPTY } },
	{ "one length twice", "request 200", { GET, OK "Content-Length: 0\r\n" EMPTY } },

	{ "a CR that ends nothing", "request lost", { GET, OK "\rX: 1\r\n" EMPTY } },
	{ "two lengths", "request lost", { GET, OK "Content-Length: 1\r\n" EMPTY } },
	{ "a negative length", "request lost", { GET, OK "Content-Length: -1\r\n\r\n" } },
	{ "a length past 64 bits",
	  "request lost",
	  { GET, OK "Content-Length: 18446744073709551616\r\n\r\n" } },
	{ "a chunk longer than it said", "request 200 lost", { GET, OK CHUNKED "1\r\nab\r\n" } },
	{ "a chunk with no size", "request 200 lost", { GET, OK CHUNKED "\r\n" } },
	{ "an upload with no end", "request lost", { POST "Transfer-Encoding: gzip\r\n\r\n" } },
	{ "a response that nobody asked for", "request 200 lost", { GET, OK EMPTY, DOWN } },
	{ "a status that is no number", "request lost", { GET, "<HTTP/1.1 5x3 x\r\n" EMPTY } },
	{ "a status of four digits", "request lost", { GET, "<HTTP/1.1 5030 x\r\n" EMPTY } },
	{ "an answer in another protocol", "request lost", { GET, "<SSH-2.0-OpenSSH\r\n" } },
	{ "HTTP/2", "lost", { ">PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" } },
	{ "TLS", "lost", { ">\x16\x03\x01\x02" } },
	{ "Redis", "lost", { ">GET key\r\n" } },
	{ "RTSP", "lost", { ">OPTIONS * RTSP/1.0\r\n\r\n" } },
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

/* Each turn is cut after `first` bytes, and then every `stride`. */
static void replay(const struct dialogue *dialogue, size_t first, size_t stride, char stale)
{
	struct trace trace = { 0 };

	for (const char *const *turn = dialogue->turns; *turn; turn++) {
		const char *text = *turn + 1;

		for (size_t size = first; *text; text += size, size = stride) {
			size = strnlen(text, size);
			trace_bytes(&trace, **turn == '>', text, size, stale);
		}
	}
	if (strcmp(trace.text, dialogue->events) != 0)
		fail_msg("cut at %zu, then every %zu: \"%s\", not \"%s\"", first, stride,
			 trace.text, dialogue->events);
}

static void follow_however_it_is_cut(void **state)
{
	static const char stale[] = { 0, '\n', '\r', ' ', '7' };

	for (size_t i = 0; i < NB_COUNT(stale); i++) {
		for (size_t cut = 1; cut < sizeof(LONG LONG) + 64; cut++)
			replay(*state, cut, SIZE_MAX, stale[i]);
		for (size_t stride = 1; stride <= 20; stride++)
			replay(*state, stride, stride, stale[i]);
	}
}

static void say(struct trace *trace, const char *turn, int times)
{
	while (times--)
		trace_bytes(trace, *turn == '>', turn + 1, strlen(turn + 1), 0);
}

static void a_deep_pipeline_is_followed_while_its_requests_are_alike(void **state)
{
	struct trace trace = { 0 };

	say(&trace, HEAD, 1);
	say(&trace, OK EMPTY, 1);
	say(&trace, GET, 100);
	say(&trace, DOWN, 60);
	assert_false(trace.ended);
	assert_int_equal(nb_http1_pending(&trace.http), 40);
	say(&trace, HEAD, 1);
	assert_true(trace.ended);
}

int main(void)
{
	struct CMUnitTest tests[1 + NB_COUNT(dialogues)] = {
		cmocka_unit_test(a_deep_pipeline_is_followed_while_its_requests_are_alike),
	};

	for (size_t i = 0; i < NB_COUNT(dialogues); i++)
		tests[1 + i] = (struct CMUnitTest){ dialogues[i].name, follow_however_it_is_cut,
						    .initial_state = (void *)&dialogues[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Values as people read them. */
#include "base/text.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>

#include "base/base.h"

#define AS_WORD(constant, name, phrase) [constant] = { name, phrase },

const struct nb_word nb_states[] = { NB_STATE_TABLE(AS_WORD) };
const struct nb_word nb_reasons[] = { [NB_SLOW] = { "slow", "slow" },
				      [NB_SUCCESS] = { "success", "succeeded" },
				      NB_FAILURE_TABLE(AS_WORD) NB_IGNORED_TABLE(AS_WORD) };
const struct nb_word nb_rejections[] = { NB_REJECTION_TABLE(AS_WORD) };
const struct nb_word nb_protocols[] = { NB_PROTOCOL_TABLE(AS_WORD) };
const struct nb_word nb_faults[] = { NB_FAULT_TABLE(AS_WORD) };
const struct nb_word nb_triggers[] = { NB_TRIGGER_TABLE(AS_WORD) };

#define APPEND(out, ...) append((out).text, sizeof((out).text), __VA_ARGS__)

NB_PRINTF(3, 4) static void append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, size - used, format, arguments);
	va_end(arguments);
}

struct nb_short_text nb_addr_text(const union nb_addr *addr)
{
	struct nb_short_text out = { "" };

	if (nb_addr_is_v4(addr))
		inet_ntop(AF_INET, &addr->words[3], out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, addr, out.text, sizeof(out.text));
	return out;
}

struct nb_short_text nb_endpoint_text(const struct nb_endpoint *endpoint)
{
	struct nb_short_text out = { "" };

	APPEND(out, nb_addr_is_v4(&endpoint->addr) ? "%s:%u" : "[%s]:%u",
	       nb_addr_text(&endpoint->addr).text, endpoint->port);
	return out;
}

struct nb_short_text nb_duration_text(uint64_t ns)
{
	uint64_t seconds = (ns + NB_SECOND / 2) / NB_SECOND;
	uint64_t minutes = seconds / 60;
	struct nb_short_text out = { "" };

	if (!ns) {
		APPEND(out, "0s");
	} else if (ns < NB_MS - NB_US / 2) {
		APPEND(out, "%.3gus", (double)ns / NB_US);
	} else if (ns < NB_SECOND - NB_MS / 2) {
		APPEND(out, ns < 10 * NB_MS ? "%.2gms" : "%.0fms", (double)ns / NB_MS);
	} else if (!minutes) {
		APPEND(out, "%.2gs", (double)ns / NB_SECOND);
	} else if (minutes < 60) {
		APPEND(out, "%" PRIu64 "m", minutes);
		if (seconds % 60)
			APPEND(out, "%" PRIu64 "s", seconds % 60);
	} else {
		APPEND(out, "%" PRIu64 "h", minutes / 60);
		if (minutes % 60)
			APPEND(out, "%" PRIu64 "m", minutes % 60);
	}
	return out;
}

struct nb_short_text nb_share_text(uint32_t ppm)
{
	struct nb_short_text out = { "" };

	APPEND(out, "%.7g%%", ppm * 100.0 / NB_WHOLE);
	return out;
}

struct nb_short_text nb_count_text(uint64_t count)
{
	struct nb_short_text out = { "" };
	uint64_t group = 1;

	while (count / group >= 1000)
		group *= 1000;
	APPEND(out, "%" PRIu64, count / group);
	while (group /= 1000)
		APPEND(out, ",%03" PRIu64, count / group % 1000);
	return out;
}

static void append_reasons(struct nb_long_text *out, const struct nb_cause *cause)
{
	bool first = true;

	for (int reason = 0; reason < NB_FAILURES; reason++) {
		if (!cause->reasons[reason])
			continue;
		APPEND(*out, "%s%s ", first ? " (" : ", ",
		       nb_count_text(cause->reasons[reason]).text);
		if (reason == NB_FAIL_HTTP && cause->status >= NB_STATUS_MIN)
			APPEND(*out, "HTTP %u", cause->status);
		else if (reason == NB_FAIL_GRPC && cause->status && cause->status < NB_STATUS_MIN)
			APPEND(*out, "gRPC status %u", cause->status);
		else
			APPEND(*out, "%s", nb_reasons[reason].phrase);
		first = false;
	}
	if (!first)
		APPEND(*out, ")");
}

static void append_share(struct nb_long_text *out, const struct nb_cause *cause, bool slow,
			 const char *noun)
{
	APPEND(*out, "%s of %s %s %s", nb_count_text(slow ? cause->slow : cause->failed).text,
	       nb_count_text(cause->calls).text, noun, slow ? "were slow" : "failed");
	if (cause->span_ns)
		APPEND(*out, " in %s", nb_duration_text(cause->span_ns).text);
	if (!slow)
		append_reasons(out, cause);
}

struct nb_long_text nb_cause_text(const struct nb_cause *cause)
{
	struct nb_long_text out = { "" };

	switch (cause->trigger) {
	case NB_BY_FAILURE_RATE:
	case NB_BY_SLOW_RATE:
		append_share(&out, cause, cause->trigger == NB_BY_SLOW_RATE, "calls");
		APPEND(out, "; limit %s", nb_share_text(cause->limit).text);
		break;
	case NB_BY_CONSECUTIVE:
		APPEND(out, "%s consecutive calls %s over %s", nb_count_text(cause->calls).text,
		       !cause->slow  ? "failed" :
		       cause->failed ? "failed or were slow" :
				       "were slow",
		       nb_duration_text(cause->span_ns).text);
		append_reasons(&out, cause);
		APPEND(out, "; limit %u", cause->limit);
		break;
	case NB_BY_PROBES_FAILED:
		append_share(&out, cause, cause->slow > cause->failed, "probes");
		break;
	case NB_BY_PROBES_PASSED:
		APPEND(out, "%u of %u probes succeeded",
		       cause->calls - NB_MAX(cause->failed, cause->slow), cause->calls);
		break;
	default:
		APPEND(out, "%s", nb_triggers[cause->trigger % NB_TRIGGERS].phrase);
	}
	return out;
}

size_t nb_utf8_length(const char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t point = bytes[0] & (0x7fU >> length);

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3f);
	}
	if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
		return 0;
	return length;
}

/* C0, DEL and C1, and the marks that reverse the direction of what follows them. */
static bool is_control(const unsigned char *c)
{
	if (c[0] == 0xe2)
		return (c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) ||
		       (c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9);
	return c[0] < 0x20 || c[0] == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0);
}

char *nb_printable(const char *text)
{
	char *safe = nb_alloc(strlen(text) * 4 + 1, 1);

	for (char *end = safe; *text;) {
		size_t length = nb_utf8_length(text);

		if (!length || is_control((const unsigned char *)text)) {
			end += snprintf(end, sizeof("\\xff"), "\\x%02x", (unsigned char)*text++);
		} else {
			end = mempcpy(end, text, length);
			text += length;
		}
	}
	return safe;
}

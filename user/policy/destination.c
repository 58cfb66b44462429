/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes ADDRESS[/PREFIX][:PORT], HOST[:PORT] and any[:PORT]. */
#include <arpa/inet.h>
#include <ctype.h>

#include "policy/notation.h"

#define V4_OFFSET 96
#define MAX_HOST 253
#define MAX_LABEL 63
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"

struct parts {
	char *host;
	char *prefix; /* these two may be NULL */
	char *port;
	bool bracketed;
};

static char *cut_at(char *separator)
{
	if (!separator)
		return NULL;
	*separator = '\0';
	return separator + 1;
}

/* An IPv6 prefix with a port may be [fd00::/8]:80, [fd00::]/8:80 or fd00::/8:80. */
static struct parts split(char *text)
{
	struct parts parts = { .host = text };
	char *bracket = text[0] == '[' ? strchr(text, ']') : NULL;
	char *tail = strchr(text, '/');

	if (bracket && (!bracket[1] || strchr(":/", bracket[1]))) {
		memmove(bracket, bracket + 1, strlen(bracket));
		parts = (struct parts){ .host = text + 1, .bracketed = true };
		tail = bracket;
	}
	if (tail)
		parts.port = cut_at(strchr(tail, ':'));
	else if (strchr(text, ':') == strrchr(text, ':'))
		parts.port = cut_at(strchr(text, ':'));
	parts.prefix = cut_at(strchr(parts.host, '/'));
	return parts;
}

static bool is_host_name(const char *name)
{
	if (strlen(name) > MAX_HOST)
		return false;
	for (;;) {
		size_t length = strspn(name, LABEL_CHARACTERS);

		if (!length || length > MAX_LABEL || name[0] == '-')
			return false;
		/* A number in last place makes it a mistyped address. */
		if (name[length] != '.')
			return !name[length] && strspn(name, "0123456789") != length;
		name += length + 1;
	}
}

static bool parse_address(const char *text, union nb_addr *addr)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, addr) == 1;
	nb_addr_set_v4(addr, v4.s_addr);
	return true;
}

static int set_prefix(const struct parts *parts, struct nb_destination *to, struct nb_error *error)
{
	unsigned int offset = strchr(parts->host, ':') ? 0 : V4_OFFSET;
	const union nb_addr written = to->endpoint.addr;
	union nb_addr *addr = &to->endpoint.addr;
	uint64_t length = 128 - offset;

	if (parts->prefix &&
	    (nb_count_scan(parts->prefix, &length, error) || length > 128 - offset))
		return nb_fail(error, -EINVAL, "the prefix length must be from 0 to %u",
			       128 - offset);
	to->kind = NB_TO_PREFIX;
	to->prefix_len = offset + length;
	for (unsigned int bit = to->prefix_len; bit < 128; bit++)
		addr->bytes[bit / 8] &= ~(0x80U >> bit % 8);
	if (memcmp(&written, addr, sizeof(written)) != 0)
		return nb_fail(error, -EINVAL, "it has bits set past its prefix; the network is %s",
			       nb_destination_text(to).text);
	/* The kernel's programs see these addresses as what connect() takes them to mean. */
	if (to->prefix_len == 128)
		nb_addr_resolve_unspecified(addr);
	return 0;
}

static int parse_parts(const struct parts *parts, struct nb_destination *to, struct nb_error *error)
{
	size_t length = strlen(parts->host);
	uint64_t port = 0;

	if (parts->port && (nb_count_scan(parts->port, &port, error) || !port || port > UINT16_MAX))
		return nb_fail(error, -EINVAL, "the port must be from 1 to 65535");
	to->endpoint.port = port;
	if (parse_address(parts->host, &to->endpoint.addr))
		return set_prefix(parts, to, error);
	if (!length || !strcmp(parts->host, "*"))
		return nb_fail(error, -EINVAL, "for every address write any or any:PORT");
	if (strchr(parts->host, '*'))
		return nb_fail(error, -EINVAL,
			       "list each host, or use a prefix such as 10.0.0.0/8");
	if (parts->host[length - 1] == '.')
		parts->host[length - 1] = '\0';
	if (parts->prefix || parts->bracketed || !is_host_name(parts->host))
		return nb_fail(error, -EINVAL,
			       "expected ADDRESS[/PREFIX][:PORT], HOST[:PORT] or any[:PORT]");
	if (strcmp(parts->host, "any") != 0) {
		to->kind = NB_TO_HOST;
		to->host = nb_strdup(parts->host);
	}
	return 0;
}

int nb_destination_parse(const char *text, struct nb_destination *destination,
			 struct nb_error *error)
{
	NB_AUTO_FREE char *copy = nb_trimmed(text);
	struct nb_error cause;
	struct parts parts;

	*destination = (struct nb_destination){ .kind = NB_TO_ANY };
	if (strstr(text, "://"))
		return nb_fail(error, -EINVAL, "'%.80s' is a URL; write HOST:PORT", text);
	for (char *at = copy; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	parts = split(copy);
	if (parse_parts(&parts, destination, &cause))
		return nb_fail(error, -EINVAL, "'%.80s' is not a destination: %s", text,
			       cause.text);
	return 0;
}

struct nb_long_text nb_destination_text(const struct nb_destination *to)
{
	bool is_v4 = nb_addr_is_v4(&to->endpoint.addr);
	struct nb_long_text out;
	char prefix[8] = "";
	char port[8] = "";

	if (to->endpoint.port)
		snprintf(port, sizeof(port), ":%u", to->endpoint.port);
	if (to->prefix_len != 128)
		snprintf(prefix, sizeof(prefix), "/%d", to->prefix_len - (is_v4 ? V4_OFFSET : 0));
	if (to->kind == NB_TO_PREFIX)
		snprintf(out.text, sizeof(out.text), is_v4 || !*port ? "%s%s%s" : "[%s%s]%s",
			 nb_addr_text(&to->endpoint.addr).text, prefix, port);
	else
		snprintf(out.text, sizeof(out.text), "%s%s", to->host ?: "any", port);
	return out;
}

bool nb_destination_is_endpoint(const struct nb_destination *to)
{
	return to->kind == NB_TO_PREFIX && to->prefix_len == 128 && to->endpoint.port;
}

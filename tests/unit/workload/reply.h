/* SPDX-License-Identifier: BSD-2-Clause */
/* Builds DNS replies. */
#pragma once

#include <arpa/inet.h>
#include <arpa/nameser.h>

#include "base/base.h"

struct reply {
	unsigned char bytes[1024];
	size_t size;
};

static inline void put(struct reply *reply, const void *bytes, size_t size)
{
	memcpy(reply->bytes + reply->size, bytes, size);
	reply->size += size;
}

static inline void put_16(struct reply *reply, size_t value)
{
	put(reply, &(uint16_t){ htons((uint16_t)value) }, 2);
}

static inline void put_name(struct reply *reply, const char *name)
{
	while (*name) {
		unsigned char length = (unsigned char)strcspn(name, ".");

		put(reply, &length, 1);
		put(reply, name, length);
		name += length + (name[length] == '.');
	}
	put(reply, "", 1);
}

static inline struct reply reply_to(const char *question, int type)
{
	struct reply reply = { .bytes = { 0, 1, 0x81, 0x80, 0, 1 }, .size = NS_HFIXEDSZ };

	put_name(&reply, question);
	put_16(&reply, type);
	put_16(&reply, ns_c_in);
	return reply;
}

/* `value` is an address, or else the name that `owner` is an alias of. */
static inline void put_record(struct reply *reply, const char *owner, int ttl_s, const char *value)
{
	struct reply data = { .size = 4 };
	int type = ns_t_a;

	if (inet_pton(AF_INET6, value, data.bytes) == 1) {
		type = ns_t_aaaa;
		data.size = 16;
	} else if (inet_pton(AF_INET, value, data.bytes) != 1) {
		type = ns_t_cname;
		data.size = 0;
		put_name(&data, value);
	}
	reply->bytes[7]++;
	put_name(reply, owner);
	put_16(reply, type);
	put_16(reply, ns_c_in);
	put(reply, &(uint32_t){ htonl(ttl_s) }, 4);
	put_16(reply, data.size);
	put(reply, data.bytes, data.size);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Addresses in the one form that both sides use: IPv6, with IPv4 mapped into it. */
#pragma once

#include "types.h"

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NB_BE32(x) __builtin_bswap32(x)
#else
#define NB_BE32(x) (x)
#endif

union nb_addr {
	__u8 bytes[16];
	__be32 words[4];
};

struct nb_endpoint {
	union nb_addr addr;
	__u16 port; /* host order, so that bpftool prints it as people know it */
	__u16 zero;
};
NB_ASSERT_SIZE(struct nb_endpoint, 20);

NB_INLINE void nb_addr_set_v4(union nb_addr *addr, __be32 v4)
{
	addr->words[0] = 0;
	addr->words[1] = 0;
	addr->words[2] = NB_BE32(0xffff);
	addr->words[3] = v4;
}

NB_INLINE bool nb_addr_is_v4(const union nb_addr *addr)
{
	return !(addr->words[0] | addr->words[1] | (addr->words[2] ^ NB_BE32(0xffff)));
}

NB_INLINE bool nb_addr_is_loopback(const union nb_addr *addr)
{
	if (nb_addr_is_v4(addr))
		return addr->bytes[12] == 127;
	return !(addr->words[0] | addr->words[1] | addr->words[2] | (addr->words[3] ^ NB_BE32(1)));
}

NB_INLINE bool nb_addr_is_link_local(const union nb_addr *addr)
{
	if (nb_addr_is_v4(addr))
		return addr->bytes[12] == 169 && addr->bytes[13] == 254;
	return addr->bytes[0] == 0xfe && (addr->bytes[1] & 0xc0) == 0x80;
}

/* connect() takes 0.0.0.0 and :: to mean loopback, but decides so only after our hook. */
NB_INLINE void nb_addr_resolve_unspecified(union nb_addr *addr)
{
	if (addr->words[0] | addr->words[1] | addr->words[3])
		return;
	if (addr->words[2] == NB_BE32(0xffff))
		addr->words[3] = NB_BE32(0x7f000001);
	else if (!addr->words[2])
		addr->words[3] = NB_BE32(1);
}

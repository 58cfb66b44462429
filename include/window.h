/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A few bytes of a stream, copied out of a packet or a process, and read a word at a time. */
#pragma once

#include "types.h"

/* It lives on the BPF stack, of which a whole chain of calls has 512 bytes. */
#define NB_WINDOW_SIZE 192

struct nb_window {
	__u32 at;
	__u32 len;
	__u8 bytes[NB_WINDOW_SIZE + 8]; /* a word may be read at any position */
};

/* Eight characters as nb_window_peek() would give them. */
#define NB_WORD(s)                                                                        \
	((__u64)(s)[0] | (__u64)(s)[1] << 8 | (__u64)(s)[2] << 16 | (__u64)(s)[3] << 24 | \
	 (__u64)(s)[4] << 32 | (__u64)(s)[5] << 40 | (__u64)(s)[6] << 48 | (__u64)(s)[7] << 56)
#define NB_EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

/* Eight bytes with the first one lowest. Those past `len` mean nothing. */
NB_INLINE __u64 nb_window_word(const struct nb_window *window, __u64 at)
{
	__u64 word;

	NB_OPAQUE(at); /* or the compiler drops the test that the verifier needs */
	if (at > NB_WINDOW_SIZE)
		return 0;
#ifdef __bpf__
	word = *(const __u64 *)&window->bytes[at]; /* memcpy() would load byte by byte */
#else
	__builtin_memcpy(&word, &window->bytes[at], sizeof(word));
#endif
	return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? word : __builtin_bswap64(word);
}

NB_INLINE __u64 nb_window_peek(const struct nb_window *window)
{
	return nb_window_word(window, window->at);
}

/* Empties the window for as many of `available` bytes as fit, at least one, and says how many. */
NB_INLINE __u64 nb_window_open(struct nb_window *window, __u64 available)
{
	__u64 last = available - 1;

	NB_OPAQUE(last); /* in this form the verifier sees both bounds */
	if (last >= NB_WINDOW_SIZE)
		last = NB_WINDOW_SIZE - 1;
	NB_OPAQUE(last);
	window->at = 0;
	window->len = last + 1;
	return last + 1;
}

NB_INLINE __u32 nb_window_left(const struct nb_window *window)
{
	return window->len - window->at;
}

/* The lowest `count` bytes of a word, for a count from 1 to 8. */
NB_INLINE __u64 nb_word_head(__u64 word, __u32 count)
{
	return word & ~0ULL >> ((64 - 8 * count) & 63);
}

/* Zero unless some byte is below `bound`. The lowest bit that is set marks the first such byte. */
NB_INLINE __u64 nb_word_below(__u64 word, __u8 bound)
{
	return (word - NB_EACH_BYTE(bound)) & ~word & NB_EACH_BYTE(0x80);
}

/* The position of that byte. BPF cannot count trailing zeros, but it can multiply. */
NB_INLINE __u32 nb_word_first(__u64 marks)
{
	return ((marks & -marks) >> 7) * 0x0001020304050607ULL >> 56;
}

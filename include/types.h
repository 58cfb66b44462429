/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Integer types and the few primitives that code shared with BPF relies on. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#define NB_INLINE static inline __attribute__((always_inline, unused))
#define NB_BYTE __attribute__((packed))
#define NB_ASSERT_SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type " changed size")
#define NB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NB_MAX(a, b) ((a) > (b) ? (a) : (b))

/*
 * In BPF this makes a global function, which the verifier checks once instead of once per path
 * that leads to it. The price is that it must test its pointers for NULL and return an integer.
 */
#ifdef __bpf__
#define NB_VERIFIED_ONCE __attribute__((weak, noinline))
#define NB_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
#else
#define NB_VERIFIED_ONCE static inline __attribute__((unused))
#define NB_OPAQUE(variable) ((void)0)
#endif

/* For memory that other CPUs, or the other side of the kernel boundary, write meanwhile. */
#define NB_READ(place) (*(const volatile __typeof__(place) *)&(place))
#define NB_WRITE(place, value) (*(volatile __typeof__(place) *)&(place) = (value))
#define NB_ADD(place, amount) __sync_fetch_and_add(&(place), (amount))
#define NB_SWAP(place, value) __sync_lock_test_and_set(&(place), (value))
#define NB_CAS(place, from, to) (__sync_val_compare_and_swap(&(place), (from), (to)) == (from))

/*
 * Counts one at an index, if the array has it. The compiler must be made to test the very register
 * that it then uses, or an older verifier loses track of the bound.
 */
#define NB_ADD_AT(array, index)                    \
	do {                                       \
		__u64 nb_at = (index);             \
		NB_OPAQUE(nb_at);                  \
		if (nb_at < NB_COUNT(array))       \
			NB_ADD((array)[nb_at], 1); \
	} while (0)

#define NB_US 1000ULL
#define NB_MS 1000000ULL
#define NB_SECOND 1000000000ULL

/* Shares are in parts per million. */
#define NB_WHOLE 1000000U

/* The usual expansion of the first column of a table macro. */
#define NB_AS_ENUM(constant, ...) constant,

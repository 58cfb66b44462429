/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the instructions of a function at which to watch it being entered and left. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NB_MAX_FUNCTION_BYTES 4096
#define NB_MAX_EXITS 8

struct nb_site {
	uint16_t offset; /* from the start of the function */
	uint16_t depth; /* bytes from the stack pointer there up to the return address */
};

struct nb_sites {
	struct nb_site entry; /* the argument registers are still as the caller set them */
	struct nb_site exits[NB_MAX_EXITS]; /* the result is in its register */
	size_t exit_count; /* 0: the function only jumps on to another */
};

/* -ENOEXEC unless every instruction boundary of this x86-64 function is certain. */
int nb_sites_find(const uint8_t *code, size_t size, struct nb_sites *sites);

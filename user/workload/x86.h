/* SPDX-License-Identifier: BSD-2-Clause */
/* Where x86-64 instructions begin and end, and where they lead. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum nb_x86_kind {
	NB_X86_PLAIN,
	NB_X86_JUMP, /* conditional or not, to a known place */
	NB_X86_INDIRECT_JUMP,
	NB_X86_CALL, /* to a known place */
	NB_X86_RETURN,
};

struct nb_x86_instruction {
	enum nb_x86_kind kind;
	uint8_t length;
	int32_t distance; /* of a jump or call, from the end of the instruction */
};

/* Knows what compilers emit for ordinary code. Anything else is -ENOEXEC, never a guess. */
int nb_x86_decode(const uint8_t *code, size_t size, struct nb_x86_instruction *instruction);

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Places uprobes within a function. A return probe swaps the return address on the target's stack,
 * which can kill it, so each way out gets an ordinary probe instead. The kernel emulates a probed
 * push, call or jump, and single-steps all else at several times the cost. So a probe moves to
 * such an instruction where all that lies between is known to leave our registers alone.
 */
#include "workload/sites.h"

#include "base/base.h"
#include "workload/x86.h"

/* The registers that a probe needs. */
#define RESULT 1
#define ARGUMENTS 2

/* An instruction of a prologue or an epilogue, known by its first bytes under a mask. */
static const struct idiom {
	const char *bytes;
	const char *mask;
	int spoils;
	int popped; /* bytes; 1 and -1 stand for the last byte of the instruction */
} idioms[] = {
	{ "\xf3\x0f\x1e\xfa", "\xff\xff\xff\xff", 0, 0 }, /* endbr64 */
	{ "\x48\x83\xec\x08", "\xff\xff\xff\x80", 0, -1 }, /* sub $N, %rsp */
	{ "\x48\x83\xc4\x08", "\xff\xff\xff\x80", 0, 1 }, /* add $N, %rsp */
	{ "\x64\x48\x8b\x04", "\xff\xff\xff\xff", RESULT, 0 }, /* mov %fs:N, %rax */
	{ "\x48\x89\x44\x24", "\xff\xff\xff\xff", 0, 0 }, /* mov %rax, N(%rsp) */
	{ "\x31\xc0", "\xff\xff", RESULT, 0 }, /* xor %eax, %eax */
	{ "\x31\xc9", "\xff\xff", ARGUMENTS, 0 }, /* the same of %ecx */
	{ "\x31\xd2", "\xff\xff", ARGUMENTS, 0 }, /* %edx */
	{ "\x31\xf6", "\xff\xff", ARGUMENTS, 0 }, /* %esi */
	{ "\x31\xff", "\xff\xff", ARGUMENTS, 0 }, /* %edi */
	{ "\x45\x31\xc0", "\xff\xff\xc0", ARGUMENTS, 0 }, /* xor among %r8d to %r15d */
	{ "\x85\xd2", "\xff\xff", 0, 0 }, /* test %edx, %edx */
	{ "\x5b", "\xff", 0, 8 }, /* pop %rbx */
	{ "\x5d", "\xff", 0, 8 }, /* pop %rbp */
	{ "\x41\x5c", "\xff\xfc", 0, 8 }, /* pop %r12 to %r15 */
};

struct function {
	const uint8_t *code;
	size_t size;
	uint8_t length[NB_MAX_FUNCTION_BYTES]; /* of the instruction that starts here, or 0 */
	uint8_t kind[NB_MAX_FUNCTION_BYTES];
	bool is_target[NB_MAX_FUNCTION_BYTES];
	bool has_unknown_targets;
};

static int decode(struct function *function)
{
	struct nb_x86_instruction found;

	for (size_t at = 0; at < function->size; at += found.length) {
		if (nb_x86_decode(function->code + at, function->size - at, &found))
			return -ENOEXEC;
		function->length[at] = found.length;
		function->kind[at] = found.kind;
		function->has_unknown_targets |= found.kind == NB_X86_INDIRECT_JUMP;

		int64_t target = (int64_t)at + found.length + found.distance;

		if (found.kind != NB_X86_JUMP && found.kind != NB_X86_CALL)
			continue;
		if (target >= 0 && target < (int64_t)function->size)
			function->is_target[target] = true;
		else if (found.kind == NB_X86_JUMP)
			function->has_unknown_targets = true; /* cold code, which may jump back */
	}
	/*
	 * A jump into the middle of an instruction means that we misread
	 * the code, or data in it.
	 */
	for (size_t at = 0; at < function->size; at++)
		if (function->is_target[at] && !function->length[at])
			return -ENOEXEC;
	return 0;
}

static bool fits(const struct idiom *idiom, const uint8_t *code, size_t length)
{
	for (size_t i = 0; idiom->mask[i]; i++)
		if (i >= length || ((code[i] ^ (uint8_t)idiom->bytes[i]) & (uint8_t)idiom->mask[i]))
			return false;
	return true;
}

/* If the instruction is an idiom that does not spoil `needed`, adds what it pops to `popped`. */
static bool step_over(const struct function *function, size_t at, int needed, int *popped)
{
	const uint8_t *code = function->code + at;
	size_t length = function->length[at];

	for (const struct idiom *idiom = idioms; idiom < idioms + NB_COUNT(idioms); idiom++) {
		if (idiom->spoils == needed || !fits(idiom, code, length))
			continue;
		*popped += idiom->popped * (abs(idiom->popped) == 1 ? code[length - 1] : 1);
		return true;
	}
	return false;
}

static bool is_emulated(const struct function *function, size_t at)
{
	const uint8_t *code = function->code + at;
	bool pushes = code[code[0] == 0x41] >> 3 == 0x50 >> 3;

	return pushes || function->kind[at] == NB_X86_JUMP || function->kind[at] == NB_X86_CALL;
}

static struct nb_site find_entry(const struct function *function)
{
	int popped = 0;

	for (size_t at = 0; at < function->size && !function->is_target[at] && popped <= 0;
	     at += function->length[at]) {
		if (is_emulated(function, at))
			return (struct nb_site){ at, -popped };
		if (!step_over(function, at, ARGUMENTS, &popped))
			break;
	}
	return (struct nb_site){ 0, 0 };
}

static size_t previous(const struct function *function, size_t at)
{
	while (at && !function->length[--at])
		;
	return at;
}

/* The JNE after a look at %fs:0x28, which is taken only to abort on a smashed stack. */
static bool is_stack_check(const struct function *function, size_t at)
{
	const uint8_t *code = function->code + at;
	size_t before = previous(function, at);

	return (code[0] == 0x75 || (code[0] == 0x0f && code[1] == 0x85)) &&
	       !function->is_target[at] && function->length[before] == 9 &&
	       function->code[before] == 0x64 && !memcmp(code - 5, "\x25\x28\0\0", 5);
}

static struct nb_site find_exit(const struct function *function, size_t ret)
{
	int popped = 0;

	for (size_t at = ret; at && !function->is_target[at] && popped >= 0;) {
		at = previous(function, at);
		if (is_stack_check(function, at))
			return (struct nb_site){ at, popped };
		if (!step_over(function, at, RESULT, &popped))
			break;
	}
	return (struct nb_site){ ret, 0 };
}

int nb_sites_find(const uint8_t *code, size_t size, struct nb_sites *sites)
{
	struct function function = { .code = code, .size = size };

	if (!size || size > NB_MAX_FUNCTION_BYTES || decode(&function))
		return -ENOEXEC;
	*sites = (struct nb_sites){ 0 };
	if (!function.has_unknown_targets)
		sites->entry = find_entry(&function);
	for (size_t at = 0; at < size; at++) {
		if (function.kind[at] != NB_X86_RETURN)
			continue;
		if (sites->exit_count == NB_MAX_EXITS)
			return -ENOEXEC;
		sites->exits[sites->exit_count++] = function.has_unknown_targets ?
							    (struct nb_site){ at, 0 } :
							    find_exit(&function, at);
	}
	return 0;
}

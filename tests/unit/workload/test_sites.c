/* SPDX-License-Identifier: BSD-2-Clause */
/* Where uprobes go in a function, and the instruction lengths on which that rests. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/base.h"
#include "workload/sites.h"
#include "workload/x86.h"

#define SUB_24 "\x48\x83\xec\x18"
#define ADD_24 "\x48\x83\xc4\x18"
#define CALL_AWAY "\xe8\x00\x10\x00\x00"
#define JUMP_AWAY "\xe9\x00\x10\x00\x00"
#define CHECK_CANARY "\x64\x48\x2b\x14\x25\x28\x00\x00\x00"
#define XOR_EAX "\x31\xc0"
#define XOR_EDX "\x31\xd2"
#define RET "\xc3"

#define FIND(code, sites) nb_sites_find((const uint8_t *)(code), sizeof(code) - 1, (sites))

static void expect_site(struct nb_site site, int offset, int depth)
{
	assert_int_equal(site.offset, offset);
	assert_int_equal(site.depth, depth);
}

static void probes_move_to_instructions_that_the_kernel_emulates(void **state)
{
	struct nb_sites sites;

	assert_int_equal(FIND(SUB_24 CALL_AWAY CHECK_CANARY "\x75\x08" ADD_24 XOR_EDX
							    "\x5b" RET CALL_AWAY,
			      &sites),
			 0);
	expect_site(sites.entry, 4, 24);
	assert_int_equal(sites.exit_count, 1);
	expect_site(sites.exits[0], 18, 32);
}

static void probes_stay_put_where_their_registers_would_be_spoilt(void **state)
{
	struct nb_sites sites;

	assert_int_equal(
		FIND(XOR_EDX CALL_AWAY CHECK_CANARY "\x75\x03" XOR_EAX RET CALL_AWAY, &sites), 0);
	expect_site(sites.entry, 0, 0);
	expect_site(sites.exits[0], 20, 0);
}

static void a_probe_stays_on_a_return_that_can_be_reached_another_way(void **state)
{
	struct nb_sites sites;

	assert_int_equal(FIND("\x74\x0b" CHECK_CANARY "\x75\x05" ADD_24 RET CALL_AWAY, &sites), 0);
	expect_site(sites.exits[0], 17, 0);
}

static void a_return_opcode_inside_an_operand_is_no_exit(void **state)
{
	struct nb_sites sites;

	assert_int_equal(FIND("\x89\xc3\xb8\xc3\xc3\xc3\xc3" JUMP_AWAY, &sites), 0);
	assert_int_equal(sites.exit_count, 0);
}

static void doubtful_code_gets_no_probe(void **state)
{
	struct nb_sites sites;

	assert_int_equal(FIND("\xeb\x01\xb8\xc3\x00\x00\x00" RET, &sites), -ENOEXEC);
	assert_int_equal(FIND(RET "\xb8\x00", &sites), -ENOEXEC);
	assert_int_equal(FIND("\x62\xf1\x7c\x48\x10\x00" RET, &sites), -ENOEXEC);
	assert_int_equal(FIND(RET RET RET RET RET RET RET RET RET, &sites), -ENOEXEC);
}

/* A line of objdump's: "ADDRESS:\tBYTES\tMNEMONIC". Yields how many bytes. */
static size_t parse_bytes(const char *line, uint8_t *bytes, size_t room)
{
	const char *at = strchr(line, '\t');
	size_t count = 0;

	if (!at || !strchr(++at, '\t'))
		return 0;
	for (; count < room && at[0] != ' ' && at[0] != '\t'; at += 3)
		bytes[count++] = strtoul(at, NULL, 16);
	return count;
}

static void lengths_agree_with_objdump_on_the_whole_c_library(void **state)
{
	// NOLINTNEXTLINE(cert-env33-c): a fixed command
	FILE *listing = /* NOLINTNEXTLINE(cert-env33-c): a fixed command */
		popen("objdump -d --insn-width=15 \"$(cc -print-file-name=libc.so.6)\"", "r");
	size_t total = 0, known = 0;
	char line[512];

	while (fgets(line, sizeof(line), listing)) {
		struct nb_x86_instruction found;
		uint8_t bytes[15] = { 0 };
		size_t count = parse_bytes(line, bytes, sizeof(bytes));

		total += count != 0;
		if (!count || nb_x86_decode(bytes, sizeof(bytes), &found))
			continue;
		known++;
		if (found.length != count ||
		    (found.kind == NB_X86_RETURN) !=
			    (strstr(line, "\tret") || strstr(line, " ret")))
			fail_msg("length %d, kind %d: %s", found.length, found.kind, line);
	}
	assert_int_equal(pclose(listing), 0);
	assert_true(total > 100000 && known > total * 9 / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(probes_move_to_instructions_that_the_kernel_emulates),
		cmocka_unit_test(probes_stay_put_where_their_registers_would_be_spoilt),
		cmocka_unit_test(a_probe_stays_on_a_return_that_can_be_reached_another_way),
		cmocka_unit_test(a_return_opcode_inside_an_operand_is_no_exit),
		cmocka_unit_test(doubtful_code_gets_no_probe),
#ifdef __x86_64__
		cmocka_unit_test(lengths_agree_with_objdump_on_the_whole_c_library),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

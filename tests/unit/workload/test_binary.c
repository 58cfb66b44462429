/* SPDX-License-Identifier: BSD-2-Clause */
/* What is recognised in programs and libraries, which the compiler makes for each test. */
#include <fcntl.h>

#include "scratch.h"
#include "workload/binary.h"

#define READ "int SSL_read(void) { return 1; }"
#define VERSION_3 "int SSL_CTX_new_ex(void) { return 0; }"

static struct nb_binary read_library_of(const char *source)
{
	NB_AUTO_FREE char *path = nb_format("%s/library.so", scratch);
	NB_AUTO_FREE char *command = nb_format("cc -O2 -shared -fPIC -s -x c -o %s -", path);
	FILE *compiler = popen(command, "w"); // NOLINT(cert-env33-c)
	struct nb_binary binary;

	fputs(source, compiler);
	assert_int_equal(pclose(compiler), 0);

	NB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	nb_binary_read(fd, &binary);
	return binary;
}

static void other_tls_stacks_are_named(void **state)
{
	assert_int_equal(read_library_of("int plain;").kind, NB_NO_TLS);
	assert_int_equal(read_library_of(READ).kind, NB_OPENSSL_RELATIVE);
	assert_int_equal(read_library_of("const char path[] = \"src/rustls-0.23.1/x.rs\";").kind,
			 NB_RUSTLS);
}

#ifdef __x86_64__
static void openssl_3_is_probed(void **state)
{
	struct nb_binary binary = read_library_of(VERSION_3 READ);

	assert_int_equal(binary.kind, NB_OPENSSL);
	assert_int_equal(binary.functions[NB_SSL_READ].sites.exit_count, 1);
}
#endif

static void one_function_that_cannot_be_seen_to_return_rules_out_the_library(void **state)
{
	const char *source = VERSION_3 READ
		"int other(void); int SSL_write(void) { return other(); }";

	assert_int_equal(read_library_of(source).kind, NB_OPENSSL_UNREADABLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(other_tls_stacks_are_named),
#ifdef __x86_64__
		cmocka_unit_test(openssl_3_is_probed),
#endif
		cmocka_unit_test(one_function_that_cannot_be_seen_to_return_rules_out_the_library),
	};

	return cmocka_run_group_tests(tests, scratch_make, scratch_remove);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Which files the daemon will take its policy from. */
#include <sys/stat.h>

#include "../scratch_dir.h"
#include "policy/node.h"
#include "policy/policy.h"

/* The complaint, or "" if it loads. */
static const char *verdict(const char *path, bool must_be_protected)
{
	const struct nb_policy_source source = { .path = path,
						 .must_be_protected = must_be_protected };
	static struct nb_error error;
	struct nb_policy *policy;

	if (nb_policy_load(&source, &policy, &error))
		return error.text;
	nb_policy_free(policy);
	return "";
}

static void make_policy(mode_t directory_mode, mode_t file_mode)
{
	mkdir("etc", 0);
	assert_int_equal(chmod("etc", directory_mode), 0);
	append_to("etc/p.yaml", "");
	assert_int_equal(chmod("etc/p.yaml", file_mode), 0);
}

static void a_file_that_others_can_write_is_refused_by_the_daemon_alone(void **state)
{
	make_policy(0755, 0644);
	assert_string_equal(verdict("etc/p.yaml", true), "");
	make_policy(0755, 0664);
	assert_non_null(strstr(verdict("etc/p.yaml", true), "p.yaml is writable by its group"));
	make_policy(0755, 0646);
	assert_non_null(strstr(verdict("etc/p.yaml", true), "p.yaml is writable by everyone"));
	assert_string_equal(verdict("etc/p.yaml", false), "");
}

static void a_directory_that_others_can_write_must_be_sticky(void **state)
{
	make_policy(0777, 0644);
	assert_non_null(strstr(verdict("etc/p.yaml", true), "etc is writable by everyone"));
	make_policy(01777, 0644);
	assert_string_equal(verdict("etc/p.yaml", true), "");
	assert_int_equal(chmod(".", 0770), 0);
	assert_non_null(strstr(verdict("etc/p.yaml", true), "writable by its group"));
}

static void every_link_on_the_way_counts(void **state)
{
	make_policy(0755, 0644);
	assert_int_equal(mkdir("hop", 0755), 0);
	assert_int_equal(symlink("../etc", "hop/second"), 0);
	assert_int_equal(symlink("hop/second/", "first"), 0);
	assert_string_equal(verdict("first/p.yaml", true), "");
	assert_int_equal(chmod("hop", 0777), 0);
	assert_non_null(strstr(verdict("first/p.yaml", true), "hop is writable by everyone"));
}

static void what_is_no_policy_file_is_refused_at_once(void **state)
{
	assert_int_equal(mkfifo("pipe", 0600), 0);
	assert_string_equal(verdict("pipe", true), "pipe: not a regular file");
	assert_string_equal(verdict(".", false), ".: cannot read the policy: Is a directory");
	assert_string_equal(verdict("gone", false),
			    "gone: cannot open the policy: No such file or directory");
	append_to("big", "");
	assert_int_equal(truncate("big", NB_POLICY_MAX_BYTES + 1), 0);
	assert_string_equal(verdict("big", false), "big:1:1: the file is larger than 16 MiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH_DIR(a_file_that_others_can_write_is_refused_by_the_daemon_alone),
		IN_SCRATCH_DIR(a_directory_that_others_can_write_must_be_sticky),
		IN_SCRATCH_DIR(every_link_on_the_way_counts),
		IN_SCRATCH_DIR(what_is_no_policy_file_is_refused_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

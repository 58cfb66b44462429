/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a test in an empty directory of its own. */
#pragma once

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>

#include "base/base.h"

#include <cmocka.h>

#define IN_SCRATCH_DIR(test) \
	cmocka_unit_test_setup_teardown(test, enter_scratch_dir, leave_scratch_dir)

static inline int enter_scratch_dir(void **state)
{
	*state = nb_strdup("/tmp/netbreaker-test-XXXXXX");
	return mkdtemp(*state) ? chdir(*state) : -1;
}

static inline int remove_entry(const char *path, const struct stat *info, int type,
			       struct FTW *walk)
{
	return remove(path);
}

static inline int leave_scratch_dir(void **state)
{
	NB_AUTO_FREE char *path = *state;

	return chdir("/") ?: nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline void append_to(const char *path, const char *text)
{
	NB_AUTO_FCLOSE FILE *file = fopen(path, "a");

	assert_non_null(file);
	fputs(text, file);
}

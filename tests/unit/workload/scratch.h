/* SPDX-License-Identifier: BSD-2-Clause */
/* A directory for one test, and what the tests of this module do in it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <sys/stat.h>

#include "base/base.h"

static char scratch[64];

/* On tmpfs, which like the cgroup tree never uses an inode number twice. */
static inline int scratch_make(void **state)
{
	NB_COPY(scratch, "/dev/shm/netbreaker-test-XXXXXX");
	return !mkdtemp(scratch);
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
			       struct FTW *place)
{
	return remove(path);
}

static inline void remove_tree(const char *path)
{
	NB_AUTO_FREE char *full = nb_format("%s%s", scratch, path);

	assert_int_equal(nftw(full, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static inline int scratch_remove(void **state)
{
	remove_tree("");
	return 0;
}

/* Makes every directory that a slash follows. */
static inline void make_parents(const char *path)
{
	NB_AUTO_FREE char *full = nb_format("%s%s", scratch, path);

	for (char *slash = full + strlen(scratch); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		assert_true(!mkdir(full, 0700) || errno == EEXIST);
		*slash = '/';
	}
}

static inline void write_file(const char *path, const char *text)
{
	NB_AUTO_FREE char *full = nb_format("%s%s", scratch, path);
	NB_AUTO_FCLOSE FILE *file = NULL;

	make_parents(path);
	file = fopen(full, "we");
	assert_non_null(file);
	fputs(text, file);
}

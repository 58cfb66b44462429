/* SPDX-License-Identifier: BSD-2-Clause */
/* What every part of user space uses: memory, ownership, errors, the log and the clocks. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "types.h"

#define NB_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

#define NB_PIN_DIR "/sys/fs/bpf/netbreaker"
#define NB_RUN_DIR "/run/netbreaker"
#define NB_STATE_DIR "/var/lib/netbreaker"
#define NB_DEFAULT_POLICY "/etc/netbreaker/policy.yaml"

/*
 * These end the process when memory runs out. That is the safe way to fail: the lease lapses and
 * every call goes through. New memory is zeroed.
 */
void *nb_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *nb_resize(void *items, size_t old_count, size_t count, size_t size)
	__attribute__((returns_nonnull));
char *nb_strdup(const char *text) __attribute__((returns_nonnull));
char *nb_format(const char *format, ...) NB_PRINTF(1, 2) __attribute__((returns_nonnull));

/* Appends a zeroed item to an array that only this macro has grown, and yields its address. */
#define NB_PUSH(items, count) \
	((items) = nb_make_room((items), (count), sizeof(*(items))), &(items)[(count)++])
void *nb_make_room(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Copies into a char array, cutting the text short if need be. */
#define NB_COPY(array, text) nb_copy((array), sizeof(array), (text))
void nb_copy(char *to, size_t size, const char *text);

static inline void nb_cleanup_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void nb_cleanup_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void nb_cleanup_fclose(FILE **file)
{
	if (*file)
		fclose(*file);
}

#define NB_AUTO_FREE __attribute__((cleanup(nb_cleanup_free)))
#define NB_AUTO_CLOSE __attribute__((cleanup(nb_cleanup_close)))
#define NB_AUTO_FCLOSE __attribute__((cleanup(nb_cleanup_fclose)))

/* Hands a descriptor on, so that NB_AUTO_CLOSE leaves it open. */
static inline int nb_take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* A sentence for the user: what failed, why, and what to do about it. */
struct nb_error {
	char text[1024];
};

/* Fills in `error` and yields `code`, a negative errno. The format may use %m. */
#define nb_fail(error, code, ...)                   \
	({                                          \
		int nb_code = (code);               \
		nb_error_set((error), __VA_ARGS__); \
		nb_code < 0 ? nb_code : -EIO;       \
	})
void nb_error_set(struct nb_error *error, const char *format, ...) NB_PRINTF(2, 3);

/* One line on stderr, after "netbreaker: ", with control characters escaped. Any thread. */
void nb_log(const char *format, ...) NB_PRINTF(1, 2);

/* The clock of bpf_ktime_get_ns(). Decisions use no other. */
uint64_t nb_now_ns(void);
/* Time since 1970, for display and for what must outlast a reboot. */
uint64_t nb_wall_ns(void);

/* A stable 64-bit name for some text; chain calls through `seed`, starting from 0. */
uint64_t nb_hash(uint64_t seed, const char *text);

/* The kernel may be adding to the counts meanwhile. */
uint64_t nb_sum(const __u64 *counts, size_t count);

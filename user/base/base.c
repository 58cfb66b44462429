/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory, errors and clocks. */
#include "base/base.h"

#include <stdarg.h>
#include <time.h>

static void *checked(void *memory)
{
	if (!memory) {
		fputs("netbreaker: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *nb_alloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size));
}

void *nb_resize(void *items, size_t old_count, size_t count, size_t size)
{
	char *resized = checked(reallocarray(items, count ? count : 1, size));

	if (count > old_count)
		memset(resized + old_count * size, 0, (count - old_count) * size);
	return resized;
}

void *nb_make_room(void *items, size_t count, size_t size)
{
	/* The capacity is the next power of two, so it need not be stored. */
	if (!(count & (count - 1)))
		items = checked(reallocarray(items, count ? count * 2 : 1, size));
	memset((char *)items + count * size, 0, size);
	return items;
}

char *nb_strdup(const char *text)
{
	return checked(strdup(text));
}

char *nb_format(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}

void nb_copy(char *to, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memcpy(to, text, length);
	to[length] = '\0';
}

void nb_error_set(struct nb_error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NB_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t nb_now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t nb_wall_ns(void)
{
	return read_clock(CLOCK_REALTIME);
}

/* FNV-1a, the final NUL included. Pinned state holds these values, so they must not change. */
uint64_t nb_hash(uint64_t seed, const char *text)
{
	uint64_t hash = seed ? seed : 0xcbf29ce484222325ULL;

	do
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3ULL;
	while (*text++);
	return hash;
}

uint64_t nb_sum(const __u64 *counts, size_t count)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += __atomic_load_n(&counts[i], __ATOMIC_RELAXED);
	return sum;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The history's two files. A line is one write() to the end, which the kernel keeps whole. */
#include "daemon/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/store.h"

#define CURRENT "history.jsonl"
#define SET_ASIDE "history.1.jsonl"

static bool is_named(int fd, const char *name)
{
	NB_AUTO_FREE char *path = nb_store_path(name);
	struct stat named, opened;

	return !stat(path, &named) && !fstat(fd, &opened) && named.st_ino == opened.st_ino &&
	       named.st_dev == opened.st_dev;
}

/*
 * Whoever holds the lock is doing this already. Never wait: `off` must
 * work while a daemon hangs.
 */
static void set_aside(int fd)
{
	NB_AUTO_FREE char *from = nb_store_path(CURRENT);
	NB_AUTO_FREE char *to = nb_store_path(SET_ASIDE);

	if (!flock(fd, LOCK_EX | LOCK_NB) && is_named(fd, CURRENT))
		rename(from, to);
}

int nb_journal_append(const char *line)
{
	NB_AUTO_CLOSE int fd = nb_store_create(CURRENT, O_RDWR | O_APPEND);
	NB_AUTO_FREE char *text = NULL;
	char last = '\n';
	struct stat info;
	ssize_t written;

	if (fd < 0)
		return fd;
	if (fstat(fd, &info) || (info.st_size && pread(fd, &last, 1, info.st_size - 1) < 0))
		return -errno;
	/* A crash or a full disk may have torn the last line. It must not take this one with it. */
	text = nb_format("%s%s\n", last == '\n' ? "" : "\n", line);
	written = write(fd, text, strlen(text));
	if (written != (ssize_t)strlen(text))
		return written < 0 ? -errno : -ENOSPC;
	if (info.st_size + written >= NB_JOURNAL_FILE_BYTES)
		set_aside(fd);
	return 0;
}

/* Leaves a line that has no end yet for the next time. */
static bool read_line(struct nb_journal_reader *reader, FILE *file)
{
	ssize_t length;

	if (!file)
		return false;
	clearerr(file);
	length = getline(&reader->line, &reader->size, file);
	if (length > 0 && reader->line[length - 1] == '\n') {
		reader->line[length - 1] = '\0';
		return true;
	}
	if (length > 0)
		fseeko(file, -length, SEEK_CUR);
	return false;
}

static bool is_open(const struct nb_journal_reader *reader, const char *name)
{
	return (reader->newer && is_named(fileno(reader->newer), name)) ||
	       (reader->older && is_named(fileno(reader->older), name));
}

/* Moves on to the oldest file that is new to the reader. Returns 1 if there is one. */
static int advance(struct nb_journal_reader *reader, struct nb_error *error)
{
	static const char *const names[] = { SET_ASIDE, CURRENT };

	if (is_open(reader, CURRENT))
		return 0;
	for (size_t i = 0; i < NB_COUNT(names); i++) {
		NB_AUTO_FREE char *path = nb_store_path(names[i]);
		FILE *file;

		if (is_open(reader, names[i]))
			continue;
		file = fopen(path, "re");
		if (!file && errno == ENOENT)
			continue;
		if (!file)
			return nb_fail(error, -errno, "cannot read %s: %m%s", path,
				       errno == EACCES ? "; run this as root" : "");
		nb_cleanup_fclose(&reader->older);
		reader->older = reader->newer;
		reader->newer = file;
		return 1;
	}
	return 0;
}

int nb_journal_read(struct nb_journal_reader *reader, struct nb_error *error)
{
	int moved = 1;

	while (moved > 0) {
		if (read_line(reader, reader->older) || read_line(reader, reader->newer))
			return 1;
		if (reader->newer && ferror(reader->newer))
			return nb_fail(error, -EIO, "cannot read the history in %s: %m",
				       nb_store_dir);
		moved = advance(reader, error);
	}
	return moved;
}

void nb_journal_reader_clear(struct nb_journal_reader *reader)
{
	nb_cleanup_fclose(&reader->older);
	nb_cleanup_fclose(&reader->newer);
	free(reader->line);
	*reader = (struct nb_journal_reader){ 0 };
}

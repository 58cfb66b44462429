/* SPDX-License-Identifier: BSD-2-Clause */
/* The state directory. */
#include "daemon/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"

const char *nb_store_dir = NB_STATE_DIR;

char *nb_store_path(const char *name)
{
	return nb_format("%s/%s", nb_store_dir, name);
}

int nb_store_create(const char *name, int flags)
{
	NB_AUTO_FREE char *path = nb_store_path(name);
	int fd = open(path, flags | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 && errno == ENOENT && (!mkdir(nb_store_dir, 0700) || errno == EEXIST))
		fd = open(path, flags | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 ? -errno : fd;
}

static int write_whole(const char *name, const json_t *contents)
{
	int fd = nb_store_create(name, O_WRONLY | O_TRUNC);
	NB_AUTO_FCLOSE FILE *file = NULL;

	if (fd < 0)
		return fd;
	file = fdopen(fd, "w");
	if (!file)
		abort();
	if (json_dumpf(contents, file, JSON_INDENT(2)) || fputc('\n', file) == EOF ||
	    fflush(file) || fsync(fd))
		return -errno;
	return 0;
}

int nb_store_replace(const char *name, const json_t *contents, struct nb_error *error)
{
	NB_AUTO_FREE char *draft = nb_format("%s.new", name);
	NB_AUTO_FREE char *draft_path = nb_store_path(draft);
	NB_AUTO_FREE char *path = nb_store_path(name);
	NB_AUTO_CLOSE int directory = -1;
	int err = write_whole(draft, contents);

	if (!err && rename(draft_path, path))
		err = -errno;
	if (err) {
		unlink(draft_path);
		return nb_fail(error, err, "cannot write %s: %s", path, strerror(-err));
	}
	/* The new file is in place whatever comes of this; it only hastens it to the disk. */
	directory = open(nb_store_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory >= 0)
		fsync(directory);
	return 0;
}

json_t *nb_store_text(const char *text)
{
	NB_AUTO_FREE char *safe = nb_printable(text ?: "");

	return *safe ? json_string(safe) : json_null();
}

const char *nb_store_get(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

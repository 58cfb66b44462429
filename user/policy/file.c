/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the file, and makes sure that only root could have written it. */
#include "policy/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "policy/node.h"

#define MAX_STEPS 1024

static int check_entry(const char *path, const struct stat *info, struct nb_error *why)
{
	/*
	 * In a sticky directory others cannot replace what root owns. A
	 * link's mode means nothing.
	 */
	bool mode_matters = !S_ISLNK(info->st_mode) &&
			    !(S_ISDIR(info->st_mode) && (info->st_mode & S_ISVTX));

	if (info->st_uid && info->st_uid != geteuid())
		return nb_fail(why, -EPERM, "%s belongs to user %u; mend it with chown root", path,
			       info->st_uid);
	if (mode_matters && (info->st_mode & (S_IWGRP | S_IWOTH)))
		return nb_fail(why, -EPERM, "%s is writable by %s; mend it with chmod go-w", path,
			       info->st_mode & S_IWOTH ? "everyone" : "its group");
	return 0;
}

/* Checks every entry that the kernel passes on its way to an absolute path, through links too. */
static int check_way(const char *path, struct nb_error *why)
{
	char **pending = NULL;
	size_t count = 0;
	int err = 0;

	*NB_PUSH(pending, count) = nb_strdup(path);
	for (size_t i = 0; !err && i < count; i++) {
		NB_AUTO_FREE char *copy = nb_strdup(pending[i]);
		const char *parent = dirname(copy);
		char target[PATH_MAX] = "";
		struct stat info;

		if (i == MAX_STEPS)
			err = nb_fail(why, -ELOOP, "too many links lead to it");
		else if (lstat(pending[i], &info) ||
			 (S_ISLNK(info.st_mode) && readlink(pending[i], target, PATH_MAX - 1) < 0))
			err = nb_fail(why, -errno, "%s: %m", pending[i]);
		else
			err = check_entry(pending[i], &info, why);
		if (strcmp(parent, pending[i]) != 0)
			*NB_PUSH(pending, count) = nb_strdup(parent);
		/* With a slash at its end, lstat() would look through a further link. */
		for (size_t end = strlen(target); end > 1 && target[end - 1] == '/'; end--)
			target[end - 1] = '\0';
		if (target[0])
			*NB_PUSH(pending, count) = target[0] == '/' ?
							   nb_strdup(target) :
							   nb_format("%s/%s", parent, target);
	}
	while (count)
		free(pending[--count]);
	free(pending);
	return err;
}

static int check_protected(const char *path, int fd, struct nb_error *error)
{
	NB_AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
	NB_AUTO_FREE char *absolute = here ? nb_format("%s/%s", here, path) : nb_strdup(path);
	struct nb_error why;
	struct stat info;
	int err;

	if (fstat(fd, &info) || !S_ISREG(info.st_mode))
		return nb_fail(error, -EINVAL, "%s: not a regular file", path);
	err = check_entry(path, &info, &why) ?: check_way(absolute, &why);
	if (err)
		return nb_fail(error, err, "%s: refusing a policy that others can change: %s", path,
			       why.text);
	return 0;
}

int nb_policy_read_file(const struct nb_policy_source *source, char **text, size_t *size,
			struct nb_error *error)
{
	const struct nb_node start = { .origin = source->path, .line = 1, .column = 1 };
	/* A pipe in the file's place must not stall the daemon. */
	int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | (source->must_be_protected ? O_NONBLOCK : 0);
	NB_AUTO_CLOSE int fd = open(source->path, flags);
	size_t room = 0;
	ssize_t got;
	int err;

	if (fd < 0)
		return nb_fail(error, -errno, "%s: cannot open the policy: %m", source->path);
	err = source->must_be_protected ? check_protected(source->path, fd, error) : 0;
	if (err)
		return err;
	*size = 0;
	do {
		if (*size == room) {
			room = NB_MIN(2 * room + BUFSIZ, NB_POLICY_MAX_BYTES + 1);
			*text = nb_resize(*text, *size, room + 1, 1);
		}
		got = read(fd, *text + *size, room - *size);
		*size += NB_MAX(got, 0);
	} while (got > 0 && *size <= NB_POLICY_MAX_BYTES);
	if (got < 0)
		return nb_fail(error, -errno, "%s: cannot read the policy: %m", source->path);
	if (*size > NB_POLICY_MAX_BYTES)
		return nb_node_fail(&start, error, "the file is larger than %u MiB",
				    NB_POLICY_MAX_BYTES >> 20);
	return 0;
}

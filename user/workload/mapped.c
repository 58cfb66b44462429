/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds TLS libraries through /proc, which reaches into containers and to deleted files alike. */
#include "workload/mapped.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/base.h"

/* The failure to open it, or zero. */
static int visit_file(const char *path, const char *name, const struct nb_mapped_visitor *visitor)
{
	struct stat status;

	/* A process can map a device, and opening one may do something. */
	if (stat(path, &status))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -ENOENT;

	NB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return -errno;
	visitor->file(visitor->context, fd, name);
	return 0;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* A line of /proc/PID/maps: "START-END r-xp OFFSET DEVICE INODE /PATH". */
static int visit_mapping(pid_t pid, char *line, const struct nb_mapped_visitor *visitor)
{
	const char *name = strrchr(line, '/');
	char *rest;
	unsigned long start = strtoul(line, &rest, 16);
	unsigned long end = name ? strtoul(rest + 1, &rest, 16) : 0;

	if (!name || !starts_with(rest, " r-x"))
		return 0;
	if (starts_with(name, "/libjvm.so"))
		visitor->kind(visitor->context, NB_JAVA);
	/* Not libgnutls itself, which many programs on OpenSSL map for the sake of LDAP. */
	if (starts_with(name, "/libcurl-gnutls.so"))
		visitor->kind(visitor->context, NB_GNUTLS);
	if (!starts_with(name, "/libssl.") && !starts_with(name, "/libssl-") &&
	    !starts_with(name, "/libnode."))
		return 0;

	NB_AUTO_FREE char *path = nb_format("/proc/%d/map_files/%lx-%lx", pid, start, end);

	line[strcspn(line, "\n")] = '\0';
	return visit_file(path, strchr(line, '/'), visitor);
}

static int visit_process(pid_t pid, const char *program, const struct nb_mapped_visitor *visitor)
{
	NB_AUTO_FREE char *maps_path = nb_format("/proc/%d/maps", pid);
	NB_AUTO_FREE char *name = nb_alloc(PATH_MAX, 1);
	NB_AUTO_FREE char *line = NULL;
	NB_AUTO_FCLOSE FILE *maps = fopen(maps_path, "re");
	size_t size = 0;

	if (!maps || readlink(program, name, PATH_MAX - 1) < 0)
		return -errno;
	while (getline(&line, &size, maps) > 0) {
		int err = visit_mapping(pid, line, visitor);

		if (err && err != -ENOENT) /* which was only unmapped meanwhile */
			return err;
	}
	return visit_file(program, name, visitor);
}

int nb_mapped_by_process(pid_t pid, const struct nb_mapped_visitor *visitor)
{
	NB_AUTO_FREE char *program = nb_format("/proc/%d/exe", pid);
	int err = visit_process(pid, program, visitor);

	/* A process that ends under our eyes can give any error, EACCES too. */
	if (err == -ENOENT || err == -ESRCH || (err && access(program, F_OK) && errno == ENOENT))
		return 0;
	return err;
}

static bool visit_in(const char *directory, const char *name, int mode,
		     const struct nb_mapped_visitor *visitor)
{
	NB_AUTO_FREE char *path = nb_format("%s/%s", *directory ? directory : ".", name);

	return !access(path, mode) && !visit_file(path, path, visitor);
}

static void visit_program(const char *command, const struct nb_mapped_visitor *visitor)
{
	NB_AUTO_FREE char *directories = nb_strdup(getenv("PATH") ?: "/bin:/usr/bin");

	if (strchr(command, '/')) {
		visit_file(command, command, visitor);
		return;
	}
	for (char *rest = directories; rest;)
		if (visit_in(strsep(&rest, ":"), command, X_OK, visitor))
			return;
}

/* The loader's own list for this process: LD_LIBRARY_PATH, then the system's directories. */
static void visit_default_library(const struct nb_mapped_visitor *visitor)
{
	void *self = dlopen(NULL, RTLD_LAZY);
	NB_AUTO_FREE Dl_serinfo *search = NULL;
	Dl_serinfo size;

	if (!self || dlinfo(self, RTLD_DI_SERINFOSIZE, &size))
		return;
	search = nb_alloc(NB_MAX(size.dls_size, sizeof(size)), 1);
	*search = size;
	if (dlinfo(self, RTLD_DI_SERINFO, search))
		return;
	for (unsigned int i = 0; i < search->dls_cnt; i++)
		if (visit_in(search->dls_serpath[i].dls_name, "libssl.so.3", R_OK, visitor))
			return;
}

void nb_mapped_by_command(const char *command, const struct nb_mapped_visitor *visitor)
{
	visit_program(command, visitor);
	visit_default_library(visitor);
}

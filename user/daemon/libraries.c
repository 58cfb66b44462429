/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps one set of uprobes on each copy of OpenSSL in use, and remembers
 * the files that need none.
 */
#include "daemon/libraries.h"

#include <fcntl.h>
#include <sys/stat.h>

#define REMEMBERED_FILES 64

struct version {
	dev_t device;
	ino_t inode;
	off_t size;
	struct timespec modified;
};

struct library {
	struct version version;
	struct nb_link_set links; /* none: the entry is free */
	int fd;
	uint64_t cgroup_id; /* where it was last met; 0 once that has gone */
	bool is_doubted;
};

struct nb_libraries {
	struct nb_uprobes *uprobes;
	struct library probed[NB_MAX_LIBRARIES];
	struct {
		struct version version;
		int verdict;
	} others[REMEMBERED_FILES];
	size_t next_other;
};

static struct version version_of(int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct version){ status.st_dev, status.st_ino, status.st_size, status.st_mtim };
}

static bool is_same(const struct version *a, const struct version *b)
{
	return a->device == b->device && a->inode == b->inode && a->size == b->size &&
	       a->modified.tv_sec == b->modified.tv_sec &&
	       a->modified.tv_nsec == b->modified.tv_nsec;
}

static void drop_those(struct nb_libraries *libraries, bool (*is_due)(const struct library *))
{
	struct nb_link_set all = { 0 };

	for (size_t i = 0; i < NB_MAX_LIBRARIES; i++) {
		struct library *library = &libraries->probed[i];

		if (!library->links.count || !is_due(library))
			continue;
		for (size_t link = 0; link < library->links.count; link++)
			*NB_PUSH(all.items, all.count) = library->links.items[link];
		free(library->links.items);
		close(library->fd);
		*library = (struct library){ 0 };
	}
	nb_link_set_close_later(&all);
}

static int place_probes(struct nb_libraries *libraries, size_t index, int fd,
			const struct nb_binary *binary, bool exits)
{
	for (size_t f = 0; f < NB_SSL_FUNCTIONS; f++) {
		const struct nb_ssl_code *code = &binary->functions[f];
		const struct nb_site *sites = exits ? code->sites.exits : &code->sites.entry;
		size_t count = exits ? code->sites.exit_count : !!code->sites.exit_count;

		for (size_t i = 0; i < count; i++) {
			union nb_ssl_site site = { { sites[i].depth, index, f } };
			int err = nb_uprobes_place(libraries->uprobes, fd,
						   code->file_offset + sites[i].offset, site, exits,
						   &libraries->probed[index].links);

			if (err)
				return err;
		}
	}
	return 0;
}

static int probe(struct nb_libraries *libraries, int fd, const struct nb_binary *binary,
		 uint64_t cgroup_id)
{
	NB_AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	size_t index = 0;
	int err;

	if (copy < 0)
		return -errno;
	while (index < NB_MAX_LIBRARIES && libraries->probed[index].links.count)
		index++;
	if (index == NB_MAX_LIBRARIES)
		return -ENOSPC;

	struct library *library = &libraries->probed[index];

	nb_uprobes_prepare_library(libraries->uprobes, index);
	/* Exits first, so that every call that is seen to begin is seen to end. */
	err = place_probes(libraries, index, fd, binary, true) ?:
		      place_probes(libraries, index, fd, binary, false);
	if (err || !library->links.count) {
		nb_link_set_close_later(&library->links);
		return err ?: NB_NO_TLS;
	}
	library->version = version_of(fd);
	library->fd = nb_take_fd(&copy);
	library->cgroup_id = cgroup_id;
	return NB_OPENSSL;
}

static int meet_new(struct nb_libraries *libraries, int fd, const char *name, uint64_t cgroup_id)
{
	struct nb_binary binary;
	int verdict;

	nb_binary_read(fd, &binary);
	if (binary.kind != NB_OPENSSL)
		return binary.kind;
	nb_libraries_drop_changed(libraries);
	verdict = probe(libraries, fd, &binary, cgroup_id);
	if (verdict == NB_OPENSSL)
		nb_log("inspect_tls: reading statuses through %s", name);
	return verdict;
}

int nb_libraries_meet(struct nb_libraries *libraries, int fd, const char *name, uint64_t cgroup_id)
{
	struct version version = version_of(fd);
	int verdict;

	for (size_t i = 0; i < NB_MAX_LIBRARIES; i++) {
		struct library *library = &libraries->probed[i];

		if (library->links.count && is_same(&library->version, &version)) {
			library->cgroup_id = cgroup_id;
			library->is_doubted = false;
			return NB_OPENSSL;
		}
	}
	for (size_t i = 0; i < REMEMBERED_FILES; i++)
		if (is_same(&libraries->others[i].version, &version))
			return libraries->others[i].verdict;

	verdict = meet_new(libraries, fd, name, cgroup_id);
	if (verdict != NB_OPENSSL && verdict != -ENOSPC && verdict != -EMFILE) {
		size_t at = libraries->next_other++ % REMEMBERED_FILES;

		libraries->others[at].version = version;
		libraries->others[at].verdict = verdict;
	}
	return verdict;
}

static bool has_changed(const struct library *library)
{
	struct version now = version_of(library->fd);

	return !is_same(&library->version, &now);
}

void nb_libraries_drop_changed(struct nb_libraries *libraries)
{
	drop_those(libraries, has_changed);
}

void nb_libraries_forget_cgroup(struct nb_libraries *libraries, uint64_t cgroup_id)
{
	for (size_t i = 0; i < NB_MAX_LIBRARIES; i++)
		if (libraries->probed[i].cgroup_id == cgroup_id)
			libraries->probed[i].cgroup_id = 0;
}

bool nb_libraries_doubt(struct nb_libraries *libraries)
{
	bool any = false;

	for (size_t i = 0; i < NB_MAX_LIBRARIES; i++) {
		struct library *library = &libraries->probed[i];
		struct stat status;

		library->is_doubted =
			library->links.count &&
			(!library->cgroup_id || fstat(library->fd, &status) || !status.st_nlink);
		any |= library->is_doubted;
	}
	return any;
}

static bool is_doubted(const struct library *library)
{
	return library->is_doubted;
}

void nb_libraries_drop_doubted(struct nb_libraries *libraries)
{
	drop_those(libraries, is_doubted);
}

struct nb_libraries *nb_libraries_new(struct nb_uprobes *uprobes)
{
	struct nb_libraries *libraries = nb_alloc(1, sizeof(*libraries));

	libraries->uprobes = uprobes;
	return libraries;
}

static bool always(const struct library *library)
{
	return true;
}

void nb_libraries_free(struct nb_libraries *libraries)
{
	if (libraries)
		drop_those(libraries, always);
	free(libraries);
}

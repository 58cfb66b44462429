/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's pinned maps. A new set is staged and then swapped in by one rename, so a daemon that
 * is killed at any point leaves either the old set or the new.
 */
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "kernel/private.h"

#define BPFFS "/sys/fs/bpf"
#define STAGING_DIR NB_PIN_DIR "/staging"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path) && errno != ENOENT ? -1 : 0;
}

int nb_pins_remove(const char *path)
{
	return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) && errno != ENOENT ? -errno : 0;
}

int nb_pins_prepare(struct nb_error *error)
{
	struct statfs filesystem;

	if ((statfs(BPFFS, &filesystem) || filesystem.f_type != BPF_FS_MAGIC) &&
	    mount("bpf", BPFFS, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700"))
		return nb_fail(error, -errno, "cannot mount the BPF file system on " BPFFS ": %m");
	if (mkdir(NB_PIN_DIR, 0700) && errno != EEXIST)
		return nb_fail(error, -errno, "cannot make " NB_PIN_DIR ": %m");
	return 0;
}

int nb_pins_open_map(const char *name)
{
	NB_AUTO_FREE char *path = nb_format(NB_MAPS_DIR "/%s", name);

	return bpf_obj_get(path);
}

static int describe_pin(const char *name, struct bpf_map_info *info)
{
	NB_AUTO_CLOSE int fd = nb_pins_open_map(name);
	uint32_t length = sizeof(*info);

	memset(info, 0, sizeof(*info));
	return fd < 0 ? fd : bpf_obj_get_info_by_fd(fd, info, &length);
}

/* 0 if nothing is pinned. Every layout starts nb_control with its number. */
static uint32_t pinned_layout(void)
{
	NB_AUTO_CLOSE int fd = nb_pins_open_map("nb_control");
	struct bpf_map_info info;
	uint32_t only = 0;

	if (fd < 0 || describe_pin("nb_control", &info))
		return access(NB_MAPS_DIR, F_OK) ? 0 : UINT32_MAX;

	NB_AUTO_FREE uint32_t *value = nb_alloc(info.value_size + sizeof(*value), 1);

	return info.key_size != sizeof(only) || bpf_map_lookup_elem(fd, &only, value) ? UINT32_MAX :
											*value;
}

static int refuse_layout(const char *what, struct nb_error *error)
{
	return nb_fail(
		error, -EPROTO,
		"the state pinned in " NB_PIN_DIR
		" has a layout that this version does not know (%s), "
		"and was left as it is; it rejects nothing without a daemon. Start the version that "
		"wrote it, or run `netbreaker cleanup` to start afresh",
		what);
}

/* These belong to sockets and cgroups, or to nothing, and so serve tables of any size. */
static bool outlives_resizing(const struct nb_bpf *bpf, const struct bpf_map *map)
{
	return map == bpf->maps.nb_cgroups || map == bpf->maps.nb_conns || map == bpf->maps.nb_held;
}

/* libbpf would reuse a map of any shape. */
static int compare_pins(struct nb_bpf *bpf, struct nb_error *error)
{
	struct bpf_map_info info;
	struct bpf_map *map;
	bool resized = false;

	bpf_object__for_each_map(map, bpf->obj) {
		if (describe_pin(bpf_map__name(map), &info))
			continue;
		if (info.type != bpf_map__type(map) || info.key_size != bpf_map__key_size(map) ||
		    info.value_size != bpf_map__value_size(map))
			return refuse_layout(bpf_map__name(map), error);
		resized |= info.max_entries != bpf_map__max_entries(map);
	}
	return resized;
}

int nb_pins_reuse(struct nb_bpf *bpf, struct nb_error *error)
{
	uint32_t layout = pinned_layout();
	struct bpf_map *map;
	int resized;

	if (!layout)
		return 0;
	if (layout != NB_LAYOUT) {
		NB_AUTO_FREE char *what = nb_format("%d, not %d", (int)layout, NB_LAYOUT);

		return refuse_layout(what, error);
	}
	resized = compare_pins(bpf, error);
	if (resized < 0)
		return resized;
	bpf_object__for_each_map(map, bpf->obj) {
		NB_AUTO_CLOSE int fd = nb_pins_open_map(bpf_map__name(map));

		if (fd >= 0 && (!resized || outlives_resizing(bpf, map)) &&
		    bpf_map__reuse_fd(map, fd))
			return nb_fail(error, -errno, "cannot reuse the pinned map %s: %m",
				       bpf_map__name(map));
	}
	return resized;
}

int nb_pins_publish(struct nb_bpf *bpf, struct nb_error *error)
{
	struct bpf_map *map;

	nb_pins_remove(STAGING_DIR);
	if (mkdir(STAGING_DIR, 0700))
		return nb_fail(error, -errno, "cannot make " STAGING_DIR ": %m");
	bpf_object__for_each_map(map, bpf->obj) {
		NB_AUTO_FREE char *path = nb_format(STAGING_DIR "/%s", bpf_map__name(map));

		if (!bpf_map__is_internal(map) && bpf_obj_pin(bpf_map__fd(map), path))
			return nb_fail(error, -errno, "cannot pin %s: %m", path);
	}
	if (renameat2(AT_FDCWD, STAGING_DIR, AT_FDCWD, NB_MAPS_DIR,
		      access(NB_MAPS_DIR, F_OK) ? 0 : RENAME_EXCHANGE))
		return nb_fail(error, -errno, "cannot move the maps to " NB_MAPS_DIR ": %m");
	nb_pins_remove(STAGING_DIR);
	return 0;
}

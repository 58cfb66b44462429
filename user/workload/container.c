/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Container names, from the runtimes' state files. Both write a container's name before they make
 * its cgroup, and replace files by renaming. Their sockets would not do: a runtime may be hung,
 * and connecting to a stopped one starts it.
 */
#include "workload/container.h"

#include <glob.h>

#define DOCKER_CONFIG "/etc/docker/daemon.json"
#define DOCKER_STATE "/var/lib/docker"
#define DOCKER_SNAP_STATE "/var/snap/docker/common/var-lib-docker"
#define PODMAN_CONFIG "/etc/containers/storage.conf"
#define PODMAN_STATE "/var/lib/containers/storage"
#define PODMAN_TRANSIENT_STATE "/run/containers/storage"

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

bool nb_container_recognise(const char *directory, struct nb_container *container)
{
	static const struct {
		const char *before, *after;
		bool podman;
	} forms[] = {
		{ "docker-", ".scope", false }, /* the systemd driver */
		{ "", "", false }, /* the cgroupfs driver */
		{ "libpod-", ".scope", true },
		{ "libpod-", "", true },
		{ "libpod-payload-", "", true }, /* --cgroups=split, as Quadlet runs them */
	};

	for (size_t i = 0; i < NB_COUNT(forms); i++) {
		size_t skip = strlen(forms[i].before);

		if (strncmp(directory, forms[i].before, skip) != 0 ||
		    strspn(directory + skip, "0123456789abcdef") != NB_CONTAINER_ID_LENGTH ||
		    strcmp(directory + skip + NB_CONTAINER_ID_LENGTH, forms[i].after) != 0)
			continue;
		NB_COPY(container->id, directory + skip);
		container->podman = forms[i].podman;
		return true;
	}
	return false;
}

/* One string of a file that holds a JSON object, to be freed, or NULL. */
static char *read_member(const char *path, const char *key)
{
	AUTO_JSON json_t *object =
		json_load_file(path, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
	const char *value = json_string_value(json_object_get(object, key));

	return value ? nb_strdup(value) : NULL;
}

static char *docker_name_in(const char *root, const char *state, const char *id)
{
	NB_AUTO_FREE char *path = nb_format("%s%s/containers/%s/config.v2.json", root, state, id);
	NB_AUTO_FREE char *name = read_member(path, "Name");

	return name ? nb_strdup(name + (*name == '/')) : NULL;
}

static char *docker_name(struct nb_runtimes *runtimes, const char *id)
{
	char *name;

	if (!runtimes->docker_directory) {
		NB_AUTO_FREE char *config = nb_format("%s" DOCKER_CONFIG, runtimes->root);
		NB_AUTO_FREE char *moved = read_member(config, "data-root");

		runtimes->docker_directory = nb_strdup(moved && *moved ? moved : DOCKER_STATE);
	}
	name = docker_name_in(runtimes->root, runtimes->docker_directory, id);
	return name ? name : docker_name_in(runtimes->root, DOCKER_SNAP_STATE, id);
}

static char *podman_directory(const char *root)
{
	NB_AUTO_FREE char *config = nb_format("%s" PODMAN_CONFIG, root);
	NB_AUTO_FCLOSE FILE *file = fopen(config, "re");
	char line[1024], value[1024];

	while (file && fgets(line, sizeof(line), file))
		if (sscanf(line, " graphroot = %*1[\"']%1023[^\"']", value) == 1)
			return nb_strdup(value);
	return nb_strdup(PODMAN_STATE);
}

static void read_podman_list(json_t *names, const char *path)
{
	AUTO_JSON json_t *list = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);

	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *entry = json_array_get(list, i);
		const char *id = json_string_value(json_object_get(entry, "id"));
		json_t *name = json_array_get(json_object_get(entry, "names"), 0);

		if (id && name)
			json_object_set(names, id, name);
	}
}

/* Each storage driver has a directory, and containers run with --rm have a list of their own. */
static void read_podman_lists(json_t *names, const char *root, const char *state)
{
	NB_AUTO_FREE char *pattern = nb_format("%s%s/*-containers/*containers.json", root, state);
	glob_t paths;

	if (glob(pattern, 0, NULL, &paths))
		return;
	for (size_t i = 0; i < paths.gl_pathc; i++)
		read_podman_list(names, paths.gl_pathv[i]);
	globfree(&paths);
}

static char *podman_name(struct nb_runtimes *runtimes, const char *id)
{
	const char *name;

	if (!runtimes->podman_names) {
		NB_AUTO_FREE char *state = podman_directory(runtimes->root);

		runtimes->podman_names = json_object();
		read_podman_lists(runtimes->podman_names, runtimes->root, state);
		read_podman_lists(runtimes->podman_names, runtimes->root, PODMAN_TRANSIENT_STATE);
	}
	name = json_string_value(json_object_get(runtimes->podman_names, id));
	return name ? nb_strdup(name) : NULL;
}

char *nb_container_name(struct nb_runtimes *runtimes, const struct nb_container *container)
{
	return (container->podman ? podman_name : docker_name)(runtimes, container->id);
}

void nb_runtimes_forget(struct nb_runtimes *runtimes)
{
	free(runtimes->docker_directory);
	json_decref(runtimes->podman_names);
	*runtimes = (struct nb_runtimes){ .root = runtimes->root };
}

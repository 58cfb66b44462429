/* SPDX-License-Identifier: BSD-2-Clause */
/* Matches cgroups by path, by systemd unit and by container. */
#include "workload/selectors.h"

/* A shorter run of hex digits is a name: "db" must not select one container in 256. */
#define SHORTEST_ID 6
/* A service may make cgroups of its own, but not lead the search for containers on for ever. */
#define DEEPEST_CONTAINER 8

static bool ends_with(const char *text, size_t length, const char *end)
{
	return length >= strlen(end) && !memcmp(text + length - strlen(end), end, strlen(end));
}

static void add_path(struct nb_selectors *selectors, const struct nb_workload *workload)
{
	NB_AUTO_FREE char *path = nb_strdup(workload->pattern);

	nb_globs_add(&selectors->paths, path, workload->id);
	for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
		*slash = '\0';
		nb_globs_add(&selectors->ancestors, path, 0);
	}
}

/* "web" is web.service, and the template "web@.service" stands for all its instances. */
static void add_unit(struct nb_selectors *selectors, const struct nb_workload *workload)
{
	static const char *const types[] = { ".service", ".scope", ".slice",
					     ".socket",	 ".mount", ".swap" };
	const char *name = workload->pattern, *type = types[0];
	size_t length = strlen(name), stem = length;
	NB_AUTO_FREE char *pattern = NULL;

	for (size_t i = 0; i < NB_COUNT(types); i++) {
		if (ends_with(name, length, types[i])) {
			type = types[i];
			stem = length - strlen(type);
		}
	}
	pattern =
		nb_format("%.*s%s%s", (int)stem, name, ends_with(name, stem, "@") ? "*" : "", type);
	nb_globs_add(&selectors->units, pattern, workload->id);
}

static void add_container(struct nb_selectors *selectors, const struct nb_workload *workload)
{
	/* `docker inspect` prints names with a slash before them. */
	const char *name = workload->pattern + (*workload->pattern == '/');
	size_t digits = strspn(name, "0123456789abcdef");

	nb_globs_add(&selectors->container_names, name, workload->id);
	if (!name[digits] && digits >= SHORTEST_ID) {
		NB_AUTO_FREE char *pattern = nb_format("%s*", name);

		nb_globs_add(&selectors->container_ids, pattern, workload->id);
	}
}

static void each_set(struct nb_selectors *selectors, void (*act)(struct nb_globs *globs))
{
	act(&selectors->paths);
	act(&selectors->ancestors);
	act(&selectors->units);
	act(&selectors->container_names);
	act(&selectors->container_ids);
}

void nb_selectors_clear(struct nb_selectors *selectors)
{
	each_set(selectors, nb_globs_clear);
}

void nb_selectors_compile(struct nb_selectors *selectors, const struct nb_policy *policy)
{
	static void (*const add[])(struct nb_selectors *, const struct nb_workload *) = {
		[NB_SELECT_CGROUP] = add_path,
		[NB_SELECT_UNIT] = add_unit,
		[NB_SELECT_CONTAINER] = add_container,
	};

	nb_selectors_clear(selectors);
	for (size_t i = 0; i < policy->workload_count; i++)
		if (policy->workloads[i].pattern)
			add[policy->workloads[i].selector](selectors, &policy->workloads[i]);
	each_set(selectors, nb_globs_seal);
}

/* A workload that names one thing takes it from any whose glob merely covers it. */
static void claim(struct nb_choice *choice, uint64_t workload_id, const char *instance)
{
	uint64_t *last = NB_PUSH(choice->workload_ids, choice->count);

	*last = workload_id;
	if (choice->instance && (*instance || !*choice->instance))
		return;
	*last = choice->workload_ids[0];
	choice->workload_ids[0] = workload_id;
	free(choice->instance);
	choice->instance = nb_strdup(instance);
}

/* The instance runs from the first part of the text that a wildcard helped to match. */
static void claim_by_name(const struct nb_glob *glob, const char *text, void *choice)
{
	const char *slash = memrchr(text, '/', glob->fixed);

	if (!strcmp(glob->pattern, text))
		claim(choice, glob->value, "");
	else if (strcmp(text, "/") != 0) /* the root is not one of its own children */
		claim(choice, glob->value, slash ? slash + 1 : text);
}

static void claim_by_id(const struct nb_glob *glob, const char *text, void *choice)
{
	claim(choice, glob->value, "");
}

static void lead_on(const struct nb_glob *glob, const char *text, void *choice)
{
	((struct nb_choice *)choice)->leads_on = true;
}

/*
 * The system's units have only slices above them. Anything deeper was named by whoever runs that
 * unit, and must not pass for one of the system's.
 */
static bool is_below_slices(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		if (!ends_with(path, (size_t)(slash - path), ".slice"))
			return false;
	return true;
}

static void apply_units(const struct nb_selectors *selectors, const char *path, const char *last,
			struct nb_choice *choice)
{
	if (!selectors->units.count || !is_below_slices(path))
		return;
	/* systemd puts an underscore before a name that could clash with a cgroup's files. */
	nb_globs_match(&selectors->units, last + (*last == '_'), claim_by_name, choice);
	choice->leads_on |= ends_with(last, strlen(last), ".slice");
}

static unsigned int depth_of(const char *path)
{
	unsigned int depth = 0;

	for (; *path; path++)
		depth += *path == '/';
	return depth;
}

static void apply_containers(const struct nb_selectors *selectors, struct nb_runtimes *runtimes,
			     const char *last, struct nb_choice *choice)
{
	struct nb_container container;
	NB_AUTO_FREE char *name = NULL;

	if (!selectors->container_names.count)
		return;
	if (!nb_container_recognise(last, &container)) {
		/* --cgroup-parent puts containers anywhere, but users make their own cgroups. */
		choice->leads_on |= strncmp(last, "user@", strlen("user@")) != 0;
		return;
	}
	name = nb_container_name(runtimes, &container);
	if (name)
		nb_globs_match(&selectors->container_names, name, claim_by_name, choice);
	nb_globs_match(&selectors->container_ids, container.id, claim_by_id, choice);
	/* Under cgroupfs, a Podman pod's cgroup is a bare id, like a Docker container's. */
	choice->leads_on |= !name && !strcmp(last, container.id);
	choice->nameless = !name;
}

struct nb_choice nb_selectors_apply(const struct nb_selectors *selectors,
				    struct nb_runtimes *runtimes, const char *path)
{
	const char *last = strrchr(path, '/') + 1;
	struct nb_choice choice = { .leads_on = !*last };

	nb_globs_match(&selectors->paths, path, claim_by_name, &choice);
	nb_globs_match(&selectors->ancestors, path, lead_on, &choice);
	apply_units(selectors, path, last, &choice);
	if (depth_of(path) <= DEEPEST_CONTAINER)
		apply_containers(selectors, runtimes, last, &choice);
	return choice;
}

void nb_choice_clear(struct nb_choice *choice)
{
	free(choice->workload_ids);
	free(choice->instance);
	*choice = (struct nb_choice){ 0 };
}

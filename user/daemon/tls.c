/* SPDX-License-Identifier: BSD-2-Clause */
/* Looks at each process of an inspected cgroup as it makes a socket, and probes what it maps. */
#include "daemon/tls.h"

#include "daemon/libraries.h"
#include "workload/cgroup.h"
#include "workload/mapped.h"

#define TICKS_PER_SWEEP 60

#define AS_NAME(constant, name) name,
static const char *const kind_names[] = { NB_TLS_KIND_TABLE(AS_NAME) };

struct selected {
	struct nb_tls *tls;
	const struct nb_cgroup *cgroup;
	bool inspects;
	struct nb_link_set watch;
	unsigned int kinds; /* a bit for each enum nb_tls_kind met */
	int err; /* the latest failure to look or to probe */
};

struct nb_tls {
	struct event_base *base;
	struct nb_kernel *kernel;
	struct selected *selected;
	size_t count;
	struct nb_error load_error;

	/* Only while some cgroup inspects, and for a while after. */
	struct nb_uprobes *uprobes;
	struct nb_libraries *libraries;
	struct event *callers;
	struct event *tick;
	unsigned int ticks;
};

static struct selected *find(const struct nb_tls *tls, const struct nb_cgroup *cgroup)
{
	for (size_t i = 0; i < tls->count; i++)
		if (tls->selected[i].cgroup == cgroup)
			return &tls->selected[i];
	return NULL;
}

static struct selected *nearest_to(const struct nb_tls *tls, const char *path)
{
	struct selected *nearest = NULL;

	for (size_t i = 0; i < tls->count; i++) {
		const struct nb_cgroup *cgroup = tls->selected[i].cgroup;
		size_t length = strcmp(cgroup->path, "/") ? strlen(cgroup->path) : 0;

		if (!strncmp(path, cgroup->path, length) && strchr("/", path[length]) &&
		    (!nearest || cgroup->level > nearest->cgroup->level))
			nearest = &tls->selected[i];
	}
	return nearest;
}

static void remember_failure(struct selected *selected, int err)
{
	if (!err || err == selected->err)
		return;
	selected->err = err;
	nb_log("inspect_tls: cannot probe the processes of %s: %s", selected->cgroup->path,
	       strerror(-err));
}

static void meet_kind(void *context, enum nb_tls_kind kind)
{
	((struct selected *)context)->kinds |= 1U << kind;
}

static void meet_file(void *context, int fd, const char *name)
{
	struct selected *selected = context;
	int verdict = nb_libraries_meet(selected->tls->libraries, fd, name, selected->cgroup->id);

	if (verdict < 0)
		remember_failure(selected, verdict);
	else
		meet_kind(selected, verdict);
}

static void examine(void *context, pid_t pid)
{
	NB_AUTO_FREE char *path = nb_cgroup_of(pid);
	struct selected *selected = path ? nearest_to(context, path) : NULL;
	struct nb_mapped_visitor visitor = { meet_file, meet_kind, selected };

	if (selected && selected->inspects)
		remember_failure(selected, nb_mapped_by_process(pid, &visitor));
}

static bool examine_each(pid_t pid, void *context)
{
	examine(context, pid);
	return true;
}

static void stop(struct nb_tls *tls)
{
	if (!tls->uprobes)
		return;
	for (size_t i = 0; i < tls->count; i++)
		nb_link_set_close(&tls->selected[i].watch);
	event_free(tls->tick);
	event_free(tls->callers);
	nb_libraries_free(tls->libraries);
	nb_uprobes_free(tls->uprobes);
	tls->uprobes = NULL;
}

static void sweep(struct nb_tls *tls)
{
	bool doubts = nb_libraries_doubt(tls->libraries), needed = false;

	for (size_t i = 0; i < tls->count; i++) {
		needed |= tls->selected[i].inspects;
		if (doubts && tls->selected[i].inspects)
			nb_cgroup_each_process(tls->selected[i].cgroup->path, examine_each, tls);
	}
	nb_libraries_drop_doubted(tls->libraries);
	if (!needed)
		stop(tls);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct nb_tls *tls = context;

	nb_libraries_drop_changed(tls->libraries);
	if (++tls->ticks % TICKS_PER_SWEEP == 0)
		sweep(tls);
}

static void on_callers(evutil_socket_t fd, short what, void *context)
{
	nb_uprobes_read_callers(((struct nb_tls *)context)->uprobes);
}

static void start(struct nb_tls *tls)
{
	if (nb_uprobes_load(tls->kernel, examine, tls, &tls->uprobes, &tls->load_error)) {
		nb_log("%s", tls->load_error.text);
		return;
	}
	tls->libraries = nb_libraries_new(tls->uprobes);
	tls->callers = event_new(tls->base, nb_uprobes_callers_fd(tls->uprobes),
				 EV_READ | EV_PERSIST, on_callers, tls);
	event_add(tls->callers, NULL);
	tls->tick = event_new(tls->base, -1, EV_PERSIST, on_tick, tls);
	event_add(tls->tick, &(struct timeval){ .tv_sec = 1 });
	for (size_t i = 0; i < tls->count; i++)
		nb_uprobes_select(tls->uprobes, tls->selected[i].cgroup->id, false);
}

static int watch(struct nb_tls *tls, struct selected *selected)
{
	NB_AUTO_CLOSE int fd = nb_cgroup_open(selected->cgroup->path);
	int err = fd < 0 ? fd : nb_uprobes_watch_callers(tls->uprobes, fd, &selected->watch);

	if (!err)
		nb_cgroup_each_process(selected->cgroup->path, examine_each, tls);
	return err;
}

static bool asks_for_inspection(const struct nb_workload *workload)
{
	for (size_t i = 0; i < workload->rule_count; i++)
		if (workload->rules[i].settings.inspect_tls)
			return true;
	return false;
}

void nb_tls_select(struct nb_tls *tls, const struct nb_cgroup *cgroup,
		   const struct nb_workload *workload)
{
	struct selected *selected = find(tls, cgroup) ?: NB_PUSH(tls->selected, tls->count);
	bool inspected = selected->inspects;

	selected->tls = tls;
	selected->cgroup = cgroup;
	selected->inspects = asks_for_inspection(workload);
	if (selected->inspects && !tls->uprobes && !tls->load_error.text[0])
		start(tls);
	if (!tls->uprobes)
		return;
	remember_failure(selected, nb_uprobes_select(tls->uprobes, cgroup->id, selected->inspects));
	if (selected->inspects && !selected->watch.count)
		remember_failure(selected, watch(tls, selected));
	if (inspected && !selected->inspects) {
		nb_link_set_close(&selected->watch);
		nb_libraries_forget_cgroup(tls->libraries, cgroup->id);
		/* The operator may have turned it off to be rid of the probes: do not dawdle. */
		tls->ticks = TICKS_PER_SWEEP - 1;
	}
}

void nb_tls_deselect(struct nb_tls *tls, const struct nb_cgroup *cgroup)
{
	struct selected *selected = find(tls, cgroup);

	if (!selected)
		return;
	if (tls->uprobes) {
		nb_link_set_close(&selected->watch);
		nb_uprobes_deselect(tls->uprobes, cgroup->id);
		nb_libraries_forget_cgroup(tls->libraries, cgroup->id);
	}
	*selected = tls->selected[--tls->count];
	tls->selected[tls->count] = (struct selected){ 0 };
}

void nb_tls_expect_command(struct nb_tls *tls, const char *command)
{
	for (size_t i = 0; tls->uprobes && i < tls->count; i++) {
		struct nb_mapped_visitor visitor = { meet_file, meet_kind, &tls->selected[i] };

		if (tls->selected[i].inspects)
			nb_mapped_by_command(command, &visitor);
	}
}

void nb_tls_note(const struct nb_tls *tls, const struct nb_cgroup *cgroup, char *note, size_t size)
{
	const struct selected *selected = find(tls, cgroup);
	size_t at = 0;

	note[0] = '\0';
	if (!selected || !selected->inspects)
		return;
	if (!tls->uprobes)
		at = snprintf(note, size, "%s", tls->load_error.text);
	else if (selected->err)
		at = snprintf(note, size, "cannot probe OpenSSL: %s", strerror(-selected->err));
	for (int kind = NB_OPENSSL + 1; kind < NB_TLS_KINDS && at < size; kind++)
		if (selected->kinds & 1U << kind)
			at += snprintf(note + at, size - at, "%s%s: TLS not visible",
				       at ? "; " : "", kind_names[kind]);
}

struct nb_tls *nb_tls_new(struct event_base *base, struct nb_kernel *kernel)
{
	struct nb_tls *tls = nb_alloc(1, sizeof(*tls));

	tls->base = base;
	tls->kernel = kernel;
	nb_uprobes_disown(kernel);
	return tls;
}

void nb_tls_free(struct nb_tls *tls)
{
	if (!tls)
		return;
	stop(tls);
	free(tls->selected);
	free(tls);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mirrors the part of the cgroup tree that the policy can select. An inotify event says only
 * where to look: what is reported is what is there now, so late and repeated events do no harm.
 */
#include "workload/follow.h"

#include <dirent.h>
#include <search.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "workload/cgroup.h"
#include "workload/selectors.h"

/* A directory that is selected, or that leads to some that may be. */
struct node {
	struct nb_cgroup cgroup; /* reported while `choice.count` is not 0 */
	struct nb_choice choice;
	int watch; /* or 0 */
	bool unseen;
	LIST_HEAD(, node) children;
	LIST_ENTRY(node) siblings;
};

/* How a workload has fared. */
struct tally {
	uint64_t workload_id;
	enum nb_selector selector;
	bool selects, owns;
};

struct nb_follower {
	struct nb_follow_hooks hooks;
	struct nb_selectors selectors;
	struct nb_runtimes runtimes;
	struct node top; /* the parent of the root */
	void *by_path, *by_watch; /* tsearch() trees of nodes */
	int inotify;
	struct event *readable, *retry;
	bool failing;

	struct tally *tallies; /* sorted */
	size_t tally_count;
	bool tallied, any_nameless;
};

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct node *)a)->cgroup.path, ((const struct node *)b)->cgroup.path);
}

static int compare_watches(const void *a, const void *b)
{
	return ((const struct node *)a)->watch - ((const struct node *)b)->watch;
}

static int compare_tallies(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	return (a->workload_id > b->workload_id) - (a->workload_id < b->workload_id);
}

static struct node *find(void *const *tree, const struct node *key, comparison_fn_t compare)
{
	struct node **found = tfind(key, tree, compare);

	return found ? *found : NULL;
}

/* Out of watches or descriptors, we cannot be told of changes, so we look until that passes. */
static void retry_later(struct nb_follower *follower, const char *path, int error)
{
	if (!follower->failing)
		nb_log("cannot watch cgroup %s: %s; looking every second instead (check the "
		       "fs.inotify sysctls and the limit on open files)",
		       path, strerror(error));
	follower->failing = true;
	if (!evtimer_pending(follower->retry, NULL))
		evtimer_add(follower->retry, &(struct timeval){ .tv_sec = 1 });
}

static void watch(struct nb_follower *follower, struct node *node, int fd)
{
	/* By descriptor, since the path may lead to a newer cgroup already. */
	NB_AUTO_FREE char *path = nb_format("/proc/self/fd/%d", fd);
	int added = inotify_add_watch(follower->inotify, path, IN_CREATE | IN_DELETE);

	if (added < 0) {
		retry_later(follower, node->cgroup.path, follower->inotify < 0 ? EMFILE : errno);
		return;
	}
	node->watch = added;
	if (!tsearch(node, &follower->by_watch, compare_watches))
		abort();
}

/* The kernel keeps the watch of a removed cgroup until we remove it. */
static void unwatch(struct nb_follower *follower, struct node *node)
{
	if (!node->watch)
		return;
	inotify_rm_watch(follower->inotify, node->watch);
	tdelete(node, &follower->by_watch, compare_watches);
	node->watch = 0;
}

static void deselect(struct nb_follower *follower, struct node *node)
{
	if (node->choice.count && follower->hooks.lost)
		follower->hooks.lost(follower->hooks.context, &node->cgroup);
	nb_choice_clear(&node->choice);
	node->cgroup.user = NULL;
}

static void drop(struct nb_follower *follower, struct node *node);

static void drop_children(struct nb_follower *follower, struct node *node, bool only_unseen)
{
	for (struct node *child = LIST_FIRST(&node->children), *next; child; child = next) {
		next = LIST_NEXT(child, siblings);
		if (child->unseen || !only_unseen)
			drop(follower, child);
	}
}

static void drop(struct nb_follower *follower, struct node *node)
{
	drop_children(follower, node, false);
	deselect(follower, node);
	unwatch(follower, node);
	tdelete(node, &follower->by_path, compare_paths);
	LIST_REMOVE(node, siblings);
	free((char *)node->cgroup.path);
	free(node);
}

static struct node *add(struct nb_follower *follower, struct node *parent, const char *path,
			uint64_t id)
{
	struct node *node = nb_alloc(1, sizeof(*node));

	node->cgroup.path = nb_strdup(path);
	node->cgroup.id = id;
	node->cgroup.level = parent == &follower->top ? 0 : parent->cgroup.level + 1;
	LIST_INSERT_HEAD(&parent->children, node, siblings);
	if (!tsearch(node, &follower->by_path, compare_paths))
		abort();
	return node;
}

/* Takes over what `choice` holds. */
static void reselect(struct nb_follower *follower, struct node *node, struct nb_choice *choice,
		     int fd)
{
	if (node->choice.count && choice->count &&
	    node->cgroup.workload_id == choice->workload_ids[0] &&
	    !strcmp(node->cgroup.instance, choice->instance)) {
		/* The hooks may have kept the address of the instance. */
		free(choice->instance);
		free(node->choice.workload_ids);
		choice->instance = node->choice.instance;
		node->choice = *choice;
		return;
	}
	deselect(follower, node);
	node->choice = *choice;
	if (!choice->count)
		return;
	node->cgroup.workload_id = choice->workload_ids[0];
	node->cgroup.instance = choice->instance;
	follower->hooks.found(follower->hooks.context, &node->cgroup, fd);
}

static void visit(struct nb_follower *follower, struct node *parent, const char *name);

static void visit_children(struct nb_follower *follower, struct node *node, int fd)
{
	struct dirent **entries;
	int count = scandirat(fd, ".", &entries, NULL, NULL);
	struct node *child;

	if (count < 0) {
		if (errno != ENOENT)
			retry_later(follower, node->cgroup.path, errno);
		return;
	}
	for (child = LIST_FIRST(&node->children); child; child = LIST_NEXT(child, siblings))
		child->unseen = true;
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (entries[i]->d_type == DT_DIR && strcmp(name, ".") != 0 &&
		    strcmp(name, "..") != 0)
			visit(follower, node, name);
		free(entries[i]);
	}
	free(entries);
	drop_children(follower, node, true);
}

/* Brings one directory, and all below it, into line with the tree and the policy. */
static void visit(struct nb_follower *follower, struct node *parent, const char *name)
{
	NB_AUTO_FREE char *path =
		nb_format("%s/%s", parent->cgroup.level ? parent->cgroup.path : "", name);
	struct node *node =
		find(&follower->by_path, &(struct node){ .cgroup.path = path }, compare_paths);
	NB_AUTO_CLOSE int fd = nb_cgroup_open(path);
	struct nb_choice choice;
	struct stat status;
	bool exists = fd >= 0 && !fstat(fd, &status);

	follower->tallied = false;
	if (node)
		node->unseen = false;
	if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM) {
		retry_later(follower, path, -fd);
		return;
	}
	/* A cgroup's id is its inode number, and is never used again. */
	if (node && (!exists || node->cgroup.id != status.st_ino)) {
		drop(follower, node);
		node = NULL;
	}
	if (!exists)
		return;
	if (!node)
		node = add(follower, parent, path, status.st_ino);
	choice = nb_selectors_apply(&follower->selectors, &follower->runtimes, path);
	reselect(follower, node, &choice, fd);
	if (choice.leads_on) {
		/* Watch first: a child made between the two is then seen twice, not missed. */
		if (!node->watch)
			watch(follower, node, fd);
		visit_children(follower, node, fd);
	} else if (choice.count || choice.nameless) {
		unwatch(follower, node);
		drop_children(follower, node, false);
	} else {
		drop(follower, node);
	}
}

static void visit_all(struct nb_follower *follower)
{
	evtimer_del(follower->retry);
	visit(follower, &follower->top, "");
	nb_runtimes_forget(&follower->runtimes);
	follower->failing = evtimer_pending(follower->retry, NULL);
}

static void on_retry(evutil_socket_t fd, short what, void *follower)
{
	visit_all(follower);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	_Alignas(struct inotify_event) char events[4096];
	struct nb_follower *follower = context;
	ssize_t size = read(fd, events, sizeof(events));

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const void *)(events + at);
		struct node *parent = find(&follower->by_watch,
					   &(struct node){ .watch = event->wd }, compare_watches);

		if (event->mask & IN_Q_OVERFLOW)
			visit_all(follower);
		else if (parent && (event->mask & IN_ISDIR) && event->len)
			visit(follower, parent, event->name);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	nb_runtimes_forget(&follower->runtimes);
}

struct nb_follower *nb_follower_new(struct event_base *base, const struct nb_follow_hooks *hooks)
{
	struct nb_follower *follower = nb_alloc(1, sizeof(*follower));

	follower->hooks = *hooks;
	follower->runtimes.root = "";
	follower->retry = evtimer_new(base, on_retry, follower);
	follower->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	follower->readable =
		event_new(base, follower->inotify, EV_READ | EV_PERSIST, on_readable, follower);
	if (follower->inotify >= 0)
		event_add(follower->readable, NULL);
	return follower;
}

void nb_follower_free(struct nb_follower *follower)
{
	if (!follower)
		return;
	follower->hooks.lost = NULL;
	drop_children(follower, &follower->top, false);
	event_free(follower->readable);
	event_free(follower->retry);
	nb_cleanup_close(&follower->inotify);
	nb_selectors_clear(&follower->selectors);
	free(follower->tallies);
	free(follower);
}

void nb_follower_select(struct nb_follower *follower, const struct nb_policy *policy)
{
	free(follower->tallies);
	follower->tally_count = policy->workload_count;
	follower->tallies = nb_alloc(policy->workload_count, sizeof(struct tally));
	for (size_t i = 0; i < policy->workload_count; i++) {
		follower->tallies[i].workload_id = policy->workloads[i].id;
		follower->tallies[i].selector = policy->workloads[i].selector;
	}
	qsort(follower->tallies, follower->tally_count, sizeof(struct tally), compare_tallies);
	nb_selectors_compile(&follower->selectors, policy);
	visit_all(follower);
}

static struct tally *tally_of(const struct nb_follower *follower, uint64_t workload_id)
{
	if (!follower->tally_count)
		return NULL;
	return bsearch(&(struct tally){ .workload_id = workload_id }, follower->tallies,
		       follower->tally_count, sizeof(struct tally), compare_tallies);
}

static void tally_below(struct nb_follower *follower, const struct node *node)
{
	const struct node *child;

	follower->any_nameless |= node->choice.nameless;
	for (size_t i = 0; i < node->choice.count; i++) {
		struct tally *tally = tally_of(follower, node->choice.workload_ids[i]);

		if (tally) {
			tally->selects = true;
			tally->owns |= i == 0;
		}
	}
	for (child = LIST_FIRST(&node->children); child; child = LIST_NEXT(child, siblings))
		tally_below(follower, child);
}

const char *nb_follower_problem(struct nb_follower *follower, uint64_t workload_id)
{
	static const char *const absent[] = {
		[NB_SELECT_CGROUP] = "no such cgroup exists",
		[NB_SELECT_UNIT] = "no such unit is running",
		[NB_SELECT_CONTAINER] = "no such container is running",
	};
	const struct tally *tally = tally_of(follower, workload_id);

	if (!follower->tallied) {
		for (size_t i = 0; i < follower->tally_count; i++)
			follower->tallies[i].selects = follower->tallies[i].owns = false;
		follower->any_nameless = false;
		tally_below(follower, &follower->top);
		follower->tallied = true;
	}
	if (!tally || tally->owns)
		return NULL;
	if (tally->selects)
		return "all that it selects belongs to other workloads";
	if (tally->selector == NB_SELECT_CONTAINER && follower->any_nameless)
		return "no such container is running, unless it is one whose name cannot be read";
	return absent[tally->selector];
}

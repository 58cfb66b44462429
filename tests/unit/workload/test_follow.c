/* SPDX-License-Identifier: BSD-2-Clause */
/* The follower on real inotify, with a scratch directory standing in for the cgroup tree. */
#include <fcntl.h>
#include <glob.h>

#include "scratch.h"
#include "workload/cgroup.h"
#include "workload/follow.h"

static struct event_base *base;
static struct nb_follower *follower;
static char story[256]; /* its latest part */
static int held;

int nb_cgroup_open(const char *path)
{
	NB_AUTO_FREE char *full = nb_format("%s%s", scratch, path);
	int fd = open(full, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static void tell(char sign, const struct nb_cgroup *cgroup)
{
	size_t length = strlen(story);

	snprintf(story + length, sizeof(story) - length, "%c%d:%s(%s)", sign,
		 (int)cgroup->workload_id, cgroup->path, cgroup->instance);
}

static void on_found(void *context, struct nb_cgroup *cgroup, int fd)
{
	unsigned int level = 0;
	struct stat status;

	for (const char *at = cgroup->path; *at; at++)
		level += *at == '/';
	assert_int_equal(fstat(fd, &status), 0);
	assert_int_equal(cgroup->id, status.st_ino);
	assert_int_equal(cgroup->level, level);
	tell('+', cgroup);
	held++;
}

static void on_lost(void *context, struct nb_cgroup *cgroup)
{
	tell('-', cgroup);
	held--;
}

static void expect(const char *expected)
{
	event_base_loop(base, EVLOOP_NONBLOCK);
	if (expected)
		assert_string_equal(story, expected);
	*story = '\0';
}

/* The workloads' ids are 1 and 2. */
static void select_paths(char *first, char *second)
{
	struct nb_workload workloads[] = { { .id = 1, .pattern = first },
					   { .id = 2, .pattern = second } };

	nb_follower_select(follower, &(struct nb_policy){ .workloads = workloads,
							  .workload_count = second ? 2 : 1 });
}

/* Open descriptors, plus one for each inotify watch. */
static size_t resources(void)
{
	size_t count;
	char line[512];
	glob_t paths;

	assert_int_equal(glob("/proc/self/fdinfo/*", 0, NULL, &paths), 0);
	count = paths.gl_pathc;
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		NB_AUTO_FCLOSE FILE *file = fopen(paths.gl_pathv[i], "re");

		while (file && fgets(line, sizeof(line), file))
			count += !strncmp(line, "inotify ", 8);
	}
	globfree(&paths);
	return count;
}

static int start(void **state)
{
	base = event_base_new();
	follower = nb_follower_new(base, &(struct nb_follow_hooks){ on_found, on_lost, NULL });
	*story = '\0';
	held = 0;
	return scratch_make(state);
}

static int stop(void **state)
{
	nb_follower_free(follower);
	event_base_free(base);
	return scratch_remove(state);
}

static void test_a_cgroup_is_found_though_its_ancestors_come_later(void **state)
{
	select_paths("/a/*/c", NULL);
	assert_string_equal(nb_follower_problem(follower, 1), "no such cgroup exists");
	make_parents("/a/b/c/d/");
	expect("+1:/a/b/c(b/c)");
	assert_null(nb_follower_problem(follower, 1));
	remove_tree("/a");
	expect("-1:/a/b/c(b/c)");
	assert_non_null(nb_follower_problem(follower, 1));
}

static void test_a_thousand_recreations_leave_nothing_behind(void **state)
{
	size_t before;

	make_parents("/a/b/");
	select_paths("/a/b", NULL);
	assert_string_equal(story, "+1:/a/b()");
	expect(NULL);
	before = resources();
	for (int i = 0; i < 1000; i++) {
		remove_tree(i % 2 ? "/a" : "/a/b");
		make_parents("/a/b/");
		expect(NULL);
		assert_int_equal(held, 1);
	}
	assert_int_equal(resources(), before);
	remove_tree("/a/b");
	make_parents("/a/b/");
	expect("-1:/a/b()+1:/a/b()");
}

static void test_a_new_policy_disturbs_only_what_it_changes(void **state)
{
	make_parents("/a/b/");
	make_parents("/c/");
	select_paths("/a/b", "/c");
	expect(NULL);
	select_paths("/a/b", NULL);
	expect("-2:/c()");
	select_paths("/a/*", "/a/b");
	expect("-1:/a/b()+2:/a/b()");
	assert_string_equal(nb_follower_problem(follower, 1),
			    "all that it selects belongs to other workloads");
}

static void test_changes_lost_to_an_overflow_are_found(void **state)
{
	NB_AUTO_FCLOSE FILE *limit = fopen("/proc/sys/fs/inotify/max_queued_events", "re");
	char line[32];

	make_parents("/old/");
	select_paths("/old", "/new");
	expect(NULL);
	assert_non_null(fgets(line, sizeof(line), limit));
	for (long left = strtol(line, NULL, 10); left >= 0; left -= 2) {
		make_parents("/noise/");
		remove_tree("/noise");
	}
	remove_tree("/old");
	make_parents("/new/");
	expect("+2:/new()-1:/old()");
}

static void test_a_thousand_workloads_cost_no_descriptor_or_watch_each(void **state)
{
	static struct nb_workload workloads[1000];
	static char patterns[1000][32];
	size_t before = resources();

	for (int i = 0; i < 1000; i++) {
		NB_AUTO_FREE char *path = nb_format("/a/%d-x/", i);

		make_parents(path);
		snprintf(patterns[i], sizeof(patterns[i]), "/a/%d-%c", i, i % 2 ? '*' : 'x');
		workloads[i] = (struct nb_workload){ .id = i + 1, .pattern = patterns[i] };
	}
	nb_follower_select(follower,
			   &(struct nb_policy){ .workloads = workloads, .workload_count = 1000 });
	for (int i = 0; i < 1000; i++)
		assert_null(nb_follower_problem(follower, i + 1));
	assert_int_equal(held, 1000);
	assert_int_equal(resources(), before + 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_cgroup_is_found_though_its_ancestors_come_later),
		TEST(test_a_thousand_recreations_leave_nothing_behind),
		TEST(test_a_new_policy_disturbs_only_what_it_changes),
		TEST(test_changes_lost_to_an_overflow_are_found),
		TEST(test_a_thousand_workloads_cost_no_descriptor_or_watch_each),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

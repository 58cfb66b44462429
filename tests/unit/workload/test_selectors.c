/* SPDX-License-Identifier: BSD-2-Clause */
/* Which cgroups the `cgroup`, `unit` and `container` keys select, and under which instance. */
#include "scratch.h"
#include "workload/selectors.h"

#define ID "db12345678901234567890123456789012345678901234567890123456789abc"
#define NONE "(not selected)"

struct example {
	char *pattern;
	const char *path, *instance;
};

static struct nb_choice apply(struct nb_workload *workloads, size_t count, const char *path)
{
	struct nb_policy policy = { .workloads = workloads, .workload_count = count };
	struct nb_runtimes runtimes = { .root = scratch };
	struct nb_selectors selectors = { 0 };
	struct nb_choice choice;

	nb_selectors_compile(&selectors, &policy);
	choice = nb_selectors_apply(&selectors, &runtimes, path);
	nb_selectors_clear(&selectors);
	nb_runtimes_forget(&runtimes);
	return choice;
}

/* As the follower does: a cgroup is reached only if each of its ancestors leads on. */
static bool is_reached(struct nb_workload *workload, const char *path)
{
	bool reached = true;

	for (const char *slash = path; reached && (slash = strchr(slash + 1, '/'));) {
		NB_AUTO_FREE char *ancestor = strndup(path, (size_t)(slash - path));
		struct nb_choice choice = apply(workload, 1, ancestor);

		reached = choice.leads_on;
		nb_choice_clear(&choice);
	}
	return reached;
}

static void check(enum nb_selector selector, const struct example *examples, size_t count)
{
	for (const struct example *example = examples; example < examples + count; example++) {
		struct nb_workload workload = { .selector = selector, .pattern = example->pattern };
		struct nb_choice choice = apply(&workload, 1, example->path);
		bool selected = choice.count && is_reached(&workload, example->path);
		const char *instance = selected ? choice.instance : NONE;

		if (strcmp(instance, example->instance) != 0)
			fail_msg("%s on %s gave \"%s\"", example->pattern, example->path, instance);
		nb_choice_clear(&choice);
	}
}

static void test_paths(void **state)
{
	static const struct example examples[] = {
		{ "/a/b", "/a/b", "" },
		{ "/a/b", "/a/bc", NONE },
		{ "/a/b", "/a", NONE },
		{ "/a/web-*", "/a/web-1", "web-1" },
		{ "/a/web-*", "/a/web-1/child", NONE },
		{ "/a/*/web", "/a/blue/web", "blue/web" },
		{ "/a/web-[12]", "/a/web-2", "web-2" },
		{ "/a/web-?", "/a/web-10", NONE },
		{ "/a[1]/b", "/a[1]/b", "" },
		{ "/a\\x2db/*", "/a\\x2db/c", "c" },
		{ "/*", "/", NONE },
		{ "/", "/", "" },
	};

	check(NB_SELECT_CGROUP, examples, NB_COUNT(examples));
}

static void test_units(void **state)
{
	static const struct example examples[] = {
		{ "web", "/system.slice/web.service", "" },
		{ "web.service", "/a.slice/a-b.slice/web.service", "" },
		{ "web", "/system.slice/web.socket", NONE },
		{ "org.web", "/system.slice/org.web.service", "" },
		{ "web-*", "/system.slice/web-1.service", "web-1.service" },
		{ "web@", "/system.slice/system-web.slice/web@1.service", "web@1.service" },
		{ "web@.service", "/system.slice/system-web.slice/web@1.service", "web@1.service" },
		{ "web@1", "/system.slice/system-web.slice/web@1.service", "" },
		{ "web@a\\x2d*", "/system.slice/web@a\\x2db.service", "web@a\\x2db.service" },
		{ "cpu", "/system.slice/_cpu.service", "" },
		{ "_web", "/system.slice/__web.service", "" },
		{ "a-b.slice", "/a.slice/a-b.slice", "" },
		{ "web", "/user.slice/user-1.slice/user@1.service/app.slice/web.service", NONE },
		{ "web", "/machine.slice/machine-a.scope/system.slice/web.service", NONE },
	};

	check(NB_SELECT_UNIT, examples, NB_COUNT(examples));
}

static void test_docker_containers(void **state)
{
	static const struct example examples[] = {
		{ "shop-web-1", "/system.slice/docker-" ID ".scope", "" },
		{ "/shop-web-1", "/docker/" ID, "" },
		{ "shop-web-*", "/own/parent/" ID, "shop-web-1" },
		{ "shop", "/docker/" ID, NONE },
		{ ID, "/docker/" ID, "" },
		{ "db1234", "/docker/" ID, "" },
		{ "db", "/docker/" ID, NONE },
		{ "db*", "/docker/" ID, NONE },
		{ "*", "/docker/" ID "0", NONE },
		{ "*", "/user.slice/user-1.slice/user@1.service/docker-" ID ".scope", NONE },
	};

	write_file("/var/lib/docker/containers/" ID "/config.v2.json",
		   "{\"Name\":\"/shop-web-1\"}");
	check(NB_SELECT_CONTAINER, examples, NB_COUNT(examples));
	remove_tree("/var");
	write_file("/etc/docker/daemon.json", "{\"data-root\": \"/data\"}");
	write_file("/data/containers/" ID "/config.v2.json", "{\"Name\":\"/shop-web-1\"}");
	check(NB_SELECT_CONTAINER, examples, NB_COUNT(examples));
}

static void test_podman_containers(void **state)
{
	static const char list[] = "[{\"id\":\"1\"},7,{\"id\":\"" ID "\",\"names\":[\"web\"]}]";
	static const struct example examples[] = {
		{ "web", "/machine.slice/libpod-" ID ".scope", "" },
		{ "w*", "/libpod_parent/libpod-" ID, "web" },
		{ "web", "/libpod_parent/" ID "/libpod-" ID, "" },
		{ "web", "/system.slice/web.service/libpod-payload-" ID, "" },
		{ "web", "/machine.slice/libpod-conmon-" ID ".scope", NONE },
	};

	write_file("/var/lib/containers/storage/overlay-containers/containers.json", list);
	check(NB_SELECT_CONTAINER, examples, NB_COUNT(examples));
	remove_tree("/var");
	write_file("/etc/containers/storage.conf",
		   "[storage]\n# graphroot = \"/not\"\n  graphroot=\"/data\" # moved\n");
	write_file("/data/vfs-containers/volatile-containers.json", list);
	check(NB_SELECT_CONTAINER, examples, NB_COUNT(examples));
}

static void test_a_container_with_damaged_state_is_still_found_by_id(void **state)
{
	static const struct example examples[] = {
		{ "*", "/docker/" ID, NONE },
		{ "db1234567890", "/docker/" ID, "" },
	};

	write_file("/var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\":\"/sh");
	check(NB_SELECT_CONTAINER, examples, NB_COUNT(examples));
}

static void test_the_most_particular_workload_wins(void **state)
{
	struct nb_workload workloads[] = {
		{ .id = 1, .pattern = "/system.slice/*" },
		{ .id = 2, .pattern = "/system.slice/web*" },
		{ .id = 3, .pattern = "web", .selector = NB_SELECT_UNIT },
	};

	for (size_t count = 1; count <= NB_COUNT(workloads); count++) {
		struct nb_choice choice = apply(workloads, count, "/system.slice/web.service");

		assert_int_equal(choice.count, count);
		assert_int_equal(choice.workload_ids[0], count);
		nb_choice_clear(&choice);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_make, scratch_remove)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_paths),
		TEST(test_units),
		TEST(test_docker_containers),
		TEST(test_podman_containers),
		TEST(test_a_container_with_damaged_state_is_still_found_by_id),
		TEST(test_the_most_particular_workload_wins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

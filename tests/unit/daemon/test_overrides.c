/* SPDX-License-Identifier: BSD-2-Clause */
/* Targets, the choice among overrides, and their file. */
#include <sys/stat.h>

#include "../scratch_dir.h"
#include "daemon/overrides.h"
#include "daemon/store.h"

#define AUTO_OVERRIDES __attribute__((cleanup(nb_overrides_clear)))

static char *stored_v1;
static struct nb_error error;

static struct nb_target target(const char *text)
{
	struct nb_target parsed;

	assert_int_equal(nb_target_parse(text, &parsed, &error), 0);
	return parsed;
}

static int put(struct nb_overrides *overrides, const char *text, enum nb_force force,
	       uint64_t until_ns)
{
	const struct nb_override override = { target(text), force, .until_wall_ns = until_ns };

	return nb_overrides_put(overrides, &override, &error);
}

static enum nb_force force_on(const struct nb_overrides *overrides, const char *workload,
			      const char *rule, const char *address)
{
	const struct nb_target at = target(address ?: "none");
	const struct nb_override *found =
		nb_overrides_find(overrides, workload, rule, address ? &at.endpoint : NULL);

	return found ? found->force : NB_UNFORCED;
}

static void a_target_is_a_workload_a_rule_or_an_address(void **state)
{
	static const char *const bad[] = { "", "/rule", "shop/", "a/b/c" };
	struct nb_target parsed = target("shop/10.0.0.1:80");

	assert_string_equal(parsed.workload, "shop");
	assert_string_equal(parsed.rule, "10.0.0.1:80");
	parsed = target("[::ffff:10.0.0.1]:80");
	assert_string_equal(parsed.workload, "");
	assert_string_equal(nb_target_text(&parsed).text, "10.0.0.1:80");
	assert_string_equal(target("Shop Floor").workload, "Shop Floor");
	for (size_t i = 0; i < NB_COUNT(bad); i++)
		assert_int_equal(nb_target_parse(bad[i], &parsed, &error), -EINVAL);
}

static void the_most_specific_override_applies(void **state)
{
	AUTO_OVERRIDES struct nb_overrides overrides = {};

	put(&overrides, "shop/pay", NB_FORCE_CLOSED, 1);
	put(&overrides, "10.0.0.1:80", NB_FORCE_SHED, 1);
	put(&overrides, "shop", NB_FORCE_OPEN, 1);
	assert_int_equal(force_on(&overrides, "shop", "pay", "10.0.0.1:80"), NB_FORCE_SHED);
	assert_int_equal(force_on(&overrides, "shop", "pay", "10.0.0.1:81"), NB_FORCE_CLOSED);
	assert_int_equal(force_on(&overrides, "shop", "rest", NULL), NB_FORCE_OPEN);
	assert_int_equal(force_on(&overrides, "mail", "pay", NULL), NB_UNFORCED);
}

static void a_reset_lifts_what_lies_within_its_target(void **state)
{
	AUTO_OVERRIDES struct nb_overrides overrides = {};
	const struct nb_target shop = target("shop"), rest = target("shop/rest");

	put(&overrides, "shop", NB_FORCE_OPEN, 1);
	put(&overrides, "shop/pay", NB_FORCE_OPEN, 1);
	put(&overrides, "10.0.0.1:80", NB_FORCE_OPEN, 1);
	assert_int_equal(nb_overrides_remove(&overrides, &rest), 0);
	assert_int_equal(nb_overrides_remove(&overrides, &shop), 2);
	assert_int_equal(force_on(&overrides, "shop", "pay", "10.0.0.1:80"), NB_FORCE_OPEN);
}

static void each_expires_at_its_own_time(void **state)
{
	AUTO_OVERRIDES struct nb_overrides overrides = {};
	struct nb_override expired;

	put(&overrides, "late", NB_FORCE_OPEN, 200);
	put(&overrides, "soon", NB_FORCE_OPEN, 100);
	assert_false(nb_overrides_expire(&overrides, 99, &expired));
	assert_true(nb_overrides_expire(&overrides, 100, &expired));
	assert_string_equal(expired.target.workload, "soon");
	assert_false(nb_overrides_expire(&overrides, 100, &expired));
}

static void at_the_limit_one_can_still_be_replaced(void **state)
{
	AUTO_OVERRIDES struct nb_overrides overrides = {};

	for (int i = 0; i < NB_MAX_OVERRIDES; i++)
		assert_int_equal(put(&overrides, nb_count_text(i).text, NB_FORCE_OPEN, 1), 0);
	assert_int_equal(put(&overrides, "more", NB_FORCE_OPEN, 1), -ENOSPC);
	assert_int_equal(put(&overrides, "7", NB_FORCE_CLOSED, 1), 0);
	assert_int_equal(force_on(&overrides, "7", "any", NULL), NB_FORCE_CLOSED);
}

static void version_1_loads_and_survives_a_save(void **state)
{
	AUTO_OVERRIDES struct nb_overrides old = {}, again = {};

	nb_store_dir = stored_v1;
	assert_int_equal(nb_overrides_load(&old, &error), 0);
	assert_int_equal(old.count, 2);
	assert_int_equal(force_on(&old, "checkout", "payments", NULL), NB_FORCE_CLOSED);
	assert_int_equal(force_on(&old, "mail", "any", "[::1]:8080"), NB_FORCE_SHED);
	assert_int_equal(old.items[0].until_wall_ns, 1798903600000000001);
	assert_string_equal(old.items[0].reason, "the \"503\" is a false alarm");
	assert_int_equal(old.items[1].shed_ppm, 300000);

	nb_store_dir = "state";
	assert_int_equal(nb_overrides_load(&again, &error), 0);
	assert_int_equal(again.count, 0);
	NB_COPY(old.items[1].reason, "\xff\033[2J");
	assert_int_equal(nb_overrides_save(&old, &error), 0);
	assert_int_equal(nb_overrides_load(&again, &error), 0);
	assert_int_equal(again.count, 2);
	assert_int_equal(again.items[0].since_wall_ns, old.items[0].since_wall_ns);
	assert_string_equal(again.items[0].who, "root");
	assert_string_equal(again.items[1].reason, "\\xff\\x1b[2J");
}

static void a_failed_save_keeps_the_old_file(void **state)
{
	AUTO_OVERRIDES struct nb_overrides overrides = {};

	nb_store_dir = ".";
	put(&overrides, "shop", NB_FORCE_OPEN, 1);
	assert_int_equal(nb_overrides_save(&overrides, &error), 0);
	assert_int_equal(symlink("/dev/full", "overrides.json.new"), 0);
	nb_overrides_clear(&overrides);
	assert_int_equal(nb_overrides_save(&overrides, &error), -ENOSPC);
	assert_int_equal(nb_overrides_load(&overrides, &error), 0);
	assert_int_equal(overrides.count, 1);
}

static void a_damaged_or_later_file_is_an_error(void **state)
{
	static const char *const cases[][2] = {
		{ "{\"version\": 1, \"overri", "line 1" },
		{ "[]", "no version" },
		{ "{\"version\": 2}", "a later netbreaker" },
		{ "{\"version\": 1, \"overrides\": [{\"target\": \"a\"}]}",
		  "override 1 is damaged" },
	};
	struct nb_overrides overrides;

	nb_store_dir = ".";
	for (size_t i = 0; i < NB_COUNT(cases); i++) {
		append_to("overrides.json", cases[i][0]);
		assert_true(nb_overrides_load(&overrides, &error) < 0);
		assert_non_null(strstr(error.text, cases[i][1]));
		assert_int_equal(overrides.count, 0);
		assert_int_equal(unlink("overrides.json"), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH_DIR(a_target_is_a_workload_a_rule_or_an_address),
		IN_SCRATCH_DIR(the_most_specific_override_applies),
		IN_SCRATCH_DIR(a_reset_lifts_what_lies_within_its_target),
		IN_SCRATCH_DIR(each_expires_at_its_own_time),
		IN_SCRATCH_DIR(at_the_limit_one_can_still_be_replaced),
		IN_SCRATCH_DIR(version_1_loads_and_survives_a_save),
		IN_SCRATCH_DIR(a_failed_save_keeps_the_old_file),
		IN_SCRATCH_DIR(a_damaged_or_later_file_is_an_error),
	};

	stored_v1 = realpath("tests/stored/v1", NULL);
	return cmocka_run_group_tests(tests, NULL, NULL);
}

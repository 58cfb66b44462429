/* SPDX-License-Identifier: BSD-2-Clause */
/* When an address joins a name, and when it leaves. Addresses are told apart by a number. */
#include "scratch.h"
#include "workload/addresses.h"

#define DAY (86400 * NB_SECOND)

static struct nb_addresses set;
static uint32_t used;

static bool is_used(void *context, const union nb_addr *addr)
{
	return addr->words[3] == used;
}

static void answer(uint32_t first, uint32_t second, uint64_t now_ns)
{
	struct nb_address_list list = { 0 };

	nb_address_list_add(&list, &(union nb_addr){ .words[3] = first });
	nb_address_list_add(&list, &(union nb_addr){ .words[3] = second });
	nb_addresses_answer(&set, &list, now_ns);
}

static void learn(uint32_t number, uint64_t expires_ns)
{
	nb_addresses_learn(&set, &(union nb_addr){ .words[3] = number }, expires_ns, 0);
}

static bool has(uint32_t number)
{
	for (size_t i = 0; i < set.all.count; i++)
		if (set.all.items[i].words[3] == number)
			return true;
	return false;
}

static int reset(void **state)
{
	nb_addresses_clear(&set);
	set = (struct nb_addresses){ .in_use = is_used };
	used = 0;
	return 0;
}

static void test_a_reordered_answer_is_no_change(void **state)
{
	answer(1, 2, 0);
	set.changed = false;
	answer(2, 1, 0);
	assert_false(set.changed);
}

static void test_a_dropped_address_lingers_then_lasts_while_in_use(void **state)
{
	answer(1, 2, 0);
	answer(3, 3, DAY);
	assert_int_equal(nb_addresses_expire(&set, DAY), DAY + NB_LINGER_NS);
	assert_true(has(1) && has(2) && has(3));
	used = 2;
	nb_addresses_expire(&set, DAY + NB_LINGER_NS);
	assert_true(!has(1) && has(2) && has(3));
	used = 0;
	assert_int_equal(nb_addresses_expire(&set, 2 * DAY), UINT64_MAX);
	assert_true(!has(2) && has(3));
}

static void test_only_a_good_answer_disproves_an_address(void **state)
{
	learn(1, 1);
	nb_addresses_expire(&set, DAY);
	assert_true(has(1));
	answer(2, 2, DAY);
	nb_addresses_answer(&set, &(struct nb_address_list){ 0 }, DAY);
	nb_addresses_expire(&set, 2 * DAY);
	assert_true(!has(1) && has(2));
}

static void test_a_flood_displaces_neither_the_answer_nor_what_is_in_use(void **state)
{
	answer(1, 2, 0);
	used = 3;
	for (uint32_t number = 3; number <= 2000; number++)
		learn(number, number);
	assert_int_equal(set.all.count, NB_MAX_ADDRESSES);
	assert_true(has(1) && has(2) && has(3) && !has(4) && has(2000));
	answer(5000, 5001, 0);
	assert_true(has(5000) && has(5001));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, reset)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_reordered_answer_is_no_change),
		TEST(test_a_dropped_address_lingers_then_lasts_while_in_use),
		TEST(test_only_a_good_answer_disproves_an_address),
		TEST(test_a_flood_displaces_neither_the_answer_nor_what_is_in_use),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

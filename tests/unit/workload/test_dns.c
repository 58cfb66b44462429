/* SPDX-License-Identifier: BSD-2-Clause */
/* resolv.conf, the hosts file and DNS replies. */
#include "base/text.h"
#include "reply.h"
#include "scratch.h"
#include "workload/dns.h"

static struct nb_resolv_conf read_conf(char *text)
{
	NB_AUTO_FCLOSE FILE *file = fmemopen(text, strlen(text), "r");
	struct nb_resolv_conf conf;

	nb_resolv_conf_read(&conf, file);
	return conf;
}

static void expect_search(char *text, const char *host, const char *expected)
{
	struct nb_resolv_conf conf = read_conf(text);
	char names[256] = "", *name;

	for (size_t i = 0; (name = nb_resolv_conf_expand(&conf, host, i)); i++) {
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s ", name);
		free(name);
	}
	assert_string_equal(names, expected);
	nb_resolv_conf_clear(&conf);
}

static void test_the_search_list_is_walked_as_ndots_says(void **state)
{
	expect_search("search a b\n", "db", "db.a db.b db ");
	expect_search("search a b\n", "db.x", "db.x db.x.a db.x.b ");
	expect_search("search a b\noptions edns0 ndots:5", "db.x", "db.x.a db.x.b db.x ");
	expect_search("search a\noptions ndots:0\n", "db", "db db.a ");
	expect_search("search a\r\ndomain\tB. # old\r\n", "db", "db.b db ");
	expect_search("search .\n;search a\n", "db", "db ");
}

static void test_the_first_three_valid_servers_are_used(void **state)
{
	struct nb_resolv_conf conf = read_conf("nameserver\nnameserver x\nnameserver ::1\n"
					       "nameserver 10.0.0.2\nnameserver 10.0.0.3\n"
					       "nameserver 10.0.0.4\n");

	assert_int_equal(conf.server_count, 3);
	assert_string_equal(nb_addr_text(&conf.servers[0]).text, "::1");
	assert_string_equal(nb_addr_text(&conf.servers[2]).text, "10.0.0.3");
	nb_resolv_conf_read(&conf, NULL);
	assert_string_equal(nb_addr_text(&conf.servers[0]).text, "127.0.0.1");
}

static void note_host(const char *host, const union nb_addr *addr, void *seen)
{
	sprintf(strchr(seen, '\0'), "%s=%s ", host, nb_addr_text(addr).text);
}

static void test_hosts_file(void **state)
{
	char text[] = "# 10.0.0.9 no\n10.0.0.1\tDB db.x. # no\r\n\nbad no\n::1 six", seen[128] = "";
	NB_AUTO_FCLOSE FILE *file = fmemopen(text, strlen(text), "r");

	nb_hosts_read(file, note_host, seen);
	assert_string_equal(seen, "db=10.0.0.1 db.x=10.0.0.1 six=::1 ");
}

static void test_an_alias_is_followed_and_shortens_the_ttl(void **state)
{
	struct reply reply = reply_to("Db.Test", ns_t_aaaa);
	struct nb_answer answer;

	put_record(&reply, "Db.Test", 7, "real.test");
	put_record(&reply, "real.test", 60, "fd00::1");
	assert_true(nb_answer_parse(reply.bytes, reply.size, &answer));
	assert_string_equal(answer.question, "db.test");
	assert_int_equal(answer.count, 1);
	assert_string_equal(nb_addr_text(&answer.addrs[0]).text, "fd00::1");
	assert_int_equal(answer.ttl_s, 7);
}

static void test_only_a_whole_successful_reply_gives_addresses(void **state)
{
	struct reply reply = reply_to("db.test", ns_t_a);
	struct nb_answer answer;

	put_record(&reply, "db.test", 60, "10.0.0.1");
	for (size_t size = 0; size <= reply.size; size++)
		assert_int_equal(nb_answer_parse(reply.bytes, size, &answer), size == reply.size);
	reply.bytes[3] |= ns_r_nxdomain;
	assert_false(nb_answer_parse(reply.bytes, reply.size, &answer));
	reply.bytes[2] = reply.bytes[3] = 0; /* a query */
	assert_false(nb_answer_parse(reply.bytes, reply.size, &answer));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_search_list_is_walked_as_ndots_says),
		cmocka_unit_test(test_the_first_three_valid_servers_are_used),
		cmocka_unit_test(test_hosts_file),
		cmocka_unit_test(test_an_alias_is_followed_and_shortens_the_ttl),
		cmocka_unit_test(test_only_a_whole_successful_reply_gives_addresses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

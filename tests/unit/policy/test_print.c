/* SPDX-License-Identifier: BSD-2-Clause */
/* Random policies load back from their print with the same value in every field. */
#include "load.h"
#include "policy/keys.h"

#define POLICIES 1500

static unsigned short seed[3] = { 1, 2, 3 };

static uint64_t draw(uint64_t below)
{
	return ((uint64_t)nrand48(seed) << 31 | nrand48(seed)) % below;
}

#define PICK(...)                                                 \
	({                                                        \
		static const char *const all[] = { __VA_ARGS__ }; \
		all[draw(NB_COUNT(all))];                         \
	})

static const char *awkward_text(void)
{
	return PICK("plain", "\"null\"", "\"~\"", "\"*\"", "\"a: b # c\"", "\" edge \"",
		    "\"'\\\"\"", "\"<<\"", "\"- \\\\\"", "caf\xc3\xa9 \xf0\x9f\x94\x8c", "\"[{,\"");
}

/* As likely to be small as large, and often no round number. */
static uint64_t draw_within(const struct nb_key *key)
{
	uint64_t span = key->max - key->min;

	return key->min + draw((span >> draw(64 - __builtin_clzll(span))) + 1);
}

static void write_value(FILE *out, const struct nb_key *key)
{
	size_t choices = 0;

	while (key->choices && key->choices[choices].word)
		choices++;
	if (key->may_be_off && !draw(4))
		fputs("off", out);
	else if (choices)
		fputs(key->choices[draw(choices)].word, out);
	else if (key->type == &nb_rate_type && draw(2))
		fprintf(out, "%d.%d/%s", (int)draw(5000) + 1, (int)draw(10), PICK("s", "m", "7s"));
	else if (key->type->notation)
		fputs(key->type->notation(draw_within(key)).text, out);
	else if (key->type == &nb_window_type)
		fprintf(out, "%d %s", (int)draw(900) + 100, PICK("ms", "s", "calls"));
	else if (key->type == &nb_status_type)
		fprintf(out, "[%d, %s]", (int)draw(400) + 200, PICK("5xx", "429-431", "599"));
	else if (key->type == &nb_grpc_type)
		fprintf(out, "[%d, INTERNAL]", (int)draw(16) + 1);
	else if (key->type == &nb_link_type)
		fputs(awkward_text(), out);
	else
		fputs(PICK("siblings", "spare:80", "'[fd00::9]:80'", "10.0.0.1:80", "{status: 204}",
			   "{body: \"a\\r\\n\\e\\N\\L \"}", "{body: 'null'}"),
		      out);
}

static void write_keys(FILE *out, const char *indent)
{
	for (const struct nb_key *key = nb_rule_keys; key->name; key++) {
		if (draw(12))
			continue;
		fprintf(out, "%s%s: ", indent, key->name);
		write_value(out, key);
		fputc('\n', out);
	}
}

static char *random_policy(void)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs("defaults:\n", out);
	write_keys(out, "  ");
	fprintf(out, "workloads:\n- name: %s\n  %s: %s\n", awkward_text(),
		PICK("cgroup", "unit", "container"), awkward_text());
	write_keys(out, "  ");
	fprintf(out, "  rules:\n  - name: %s\n    to: %s\n", awkward_text(),
		PICK("any", "10.0.0.1:80", "[a, 'b:1']"));
	write_keys(out, "    ");
	fprintf(out, "  - to: %s\n", PICK("'[fd00::/8]:443'", "10.0.0.0/8", "'::1'", "any:53"));
	write_keys(out, "    ");
	fclose(out);
	return text;
}

static void expect_same_rule(const struct nb_rule *a, const struct nb_rule *b)
{
	assert_int_equal(a->id, b->id);
	assert_int_equal(a->to_count, b->to_count);
	assert_int_equal(a->settings.fallback.kind, b->settings.fallback.kind);
	assert_string_equal(a->settings.fallback.body ?: "", b->settings.fallback.body ?: "");
	assert_string_equal(a->settings.runbook ?: "", b->settings.runbook ?: "");
	for (const struct nb_key *key = nb_rule_keys; key->name; key++) {
		bool holds_pointers = key->type == &nb_link_type || key->type == &nb_fallback_type;

		if (!holds_pointers && memcmp((const char *)&a->settings + key->offset,
					      (const char *)&b->settings + key->offset, key->size))
			fail_msg("%s changed", key->name);
	}
}

static void a_policy_loads_back_from_its_print(void **state)
{
	size_t valid = 0;

	for (int i = 0; i < POLICIES; i++) {
		NB_AUTO_FREE char *text = random_policy();
		AUTO_POLICY struct nb_policy *policy = NULL;
		AUTO_POLICY struct nb_policy *again = NULL;
		NB_AUTO_FREE char *print = NULL;
		struct nb_error error;

		if (nb_policy_parse(&as_check, text, strlen(text), &policy, &error)) {
			/* Each value is valid, so only a combination can be refused. */
			assert_non_null(strstr(error.text, "(line "));
			continue;
		}
		valid++;
		print = printed(policy);
		again = load(print);
		expect_same(print, text);
		assert_string_equal(again->workloads->pattern, policy->workloads->pattern);
		for (size_t rule = 0; rule < 2; rule++)
			expect_same_rule(&policy->workloads->rules[rule],
					 &again->workloads->rules[rule]);
	}
	assert_in_range(valid, POLICIES / 5, POLICIES);
}

static void rates_print_as_they_were_meant(void **state)
{
	static const char *const rates[] = { "1/s", "3/s", "7/m", "1/h", "300000/s", "1/7s" };

	for (size_t i = 0; i < NB_COUNT(rates); i++) {
		struct nb_error error;
		uint64_t interval_ns;

		assert_int_equal(nb_rate_scan(rates[i], &interval_ns, &error), 0);
		assert_string_equal(nb_rate_notation(interval_ns).text, rates[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_policy_loads_back_from_its_print),
		cmocka_unit_test(rates_print_as_they_were_meant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

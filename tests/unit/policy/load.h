/* SPDX-License-Identifier: BSD-2-Clause */
/* Loads policies from text. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "policy/notation.h"

#include <cmocka.h>

#define AUTO_POLICY __attribute__((cleanup(cleanup_policy)))
#define WORKLOAD "workloads:\n  - name: shop\n    unit: shop\n"

static const struct nb_policy_source as_check = { .path = "p.yaml", .either_kind = true };

static inline void cleanup_policy(struct nb_policy **policy)
{
	nb_policy_free(*policy);
}

static inline struct nb_policy *load_from(const struct nb_policy_source *source, const char *text)
{
	struct nb_policy *policy = NULL;
	struct nb_error error;

	if (nb_policy_parse(source, text, strlen(text), &policy, &error)) {
		fail_msg("%s\nin:\n%.4000s", error.text, text);
		abort();
	}
	return policy;
}

static inline struct nb_policy *load(const char *text)
{
	return load_from(&as_check, text);
}

static inline const struct nb_settings *settings_of(const struct nb_policy *policy, size_t rule)
{
	return &policy->workloads[0].rules[rule].settings;
}

static inline char *printed(const struct nb_policy *policy)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	nb_policy_print(policy, out);
	fclose(out);
	return text;
}

static inline void expect_refusal_from(const struct nb_policy_source *source, const char *text,
				       const char *complaint)
{
	struct nb_policy *policy = NULL;
	struct nb_error error;

	if (!nb_policy_parse(source, text, strlen(text), &policy, &error))
		fail_msg("accepted:\n%.400s", text);
	if (!strstr(error.text, complaint))
		fail_msg("\n%.400s\ngave: %s\n not: %s", text, error.text, complaint);
}

static inline void expect_refusal(const char *text, const char *complaint)
{
	expect_refusal_from(&as_check, text, complaint);
}

static inline void expect_same(const char *one, const char *other)
{
	AUTO_POLICY struct nb_policy *policy = load(one);
	AUTO_POLICY struct nb_policy *reference = load(other);
	NB_AUTO_FREE char *got = printed(policy);
	NB_AUTO_FREE char *wanted = printed(reference);

	assert_string_equal(got, wanted);
}

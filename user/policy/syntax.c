/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns libyaml's complaints into advice. */
#include "policy/syntax.h"

#include <regex.h>

#include "policy/node.h"

static const struct {
	const char *pattern;
	const char *advice;
} slips[] = {
	{ "^[^#\"']*[[, ][0-9a-fA-F]*:[0-9a-fA-F]*:",
	  "put an IPv6 address in quotes, as in \"[::1]:80\"" },
	{ "^[^#\"']*[-:,[] *\\*",
	  "put a pattern that starts with * in quotes; for every destination write 'to: any'" },
	{ "^[ -]*\t", "indent with spaces, not tabs" },
	{ "^[^#]*\xc2\xa0", "this line holds a no-break space; type a plain one" },
	{ "^```", "remove the ``` lines around it" },
};

static const char *advice_for(const char *text, unsigned int line_number)
{
	const char *advice = NULL;
	char line[512];

	for (; line_number > 1 && strchr(text, '\n'); line_number--)
		text = strchr(text, '\n') + 1;
	NB_COPY(line, text);
	*strchrnul(line, '\n') = '\0';
	for (size_t i = 0; !advice && i < NB_COUNT(slips); i++) {
		regex_t regex;

		if (regcomp(&regex, slips[i].pattern, REG_EXTENDED | REG_NOSUB))
			continue;
		if (!regexec(&regex, line, 0, NULL, 0))
			advice = slips[i].advice;
		regfree(&regex);
	}
	return advice;
}

/* libyaml places a fault of the encoding by its offset alone. */
static int fail_encoding(const yaml_parser_t *parser, const char *origin, const char *text,
			 struct nb_error *error)
{
	struct nb_node at = { .origin = origin, .line = 1, .column = 1 };

	for (size_t i = 0; i < parser->problem_offset; i++) {
		at.line += text[i] == '\n';
		at.column = text[i] == '\n' ? 1 : at.column + 1;
	}
	return nb_node_fail(&at, error, "%s; save the policy as UTF-8 text", parser->problem);
}

int nb_syntax_fail(const yaml_parser_t *parser, const char *origin, const char *text,
		   struct nb_error *error)
{
	struct nb_node at = { .origin = origin,
			      .line = parser->problem_mark.line + 1,
			      .column = parser->problem_mark.column + 1 };
	const char *advice;

	if (parser->error == YAML_MEMORY_ERROR)
		abort();
	if (parser->error == YAML_READER_ERROR)
		return fail_encoding(parser, origin, text, error);
	advice = advice_for(text, at.line);
	if (!advice && parser->context && advice_for(text, parser->context_mark.line + 1)) {
		at.line = parser->context_mark.line + 1;
		at.column = parser->context_mark.column + 1;
		advice = advice_for(text, at.line);
	}
	if (advice)
		return nb_node_fail(&at, error, "not valid YAML: %s", advice);
	if (parser->context)
		return nb_node_fail(&at, error, "not valid YAML: %s %s from line %zu",
				    parser->problem, parser->context,
				    parser->context_mark.line + 1);
	return nb_node_fail(&at, error, "not valid YAML: %s", parser->problem);
}

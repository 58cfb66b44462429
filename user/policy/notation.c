/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes counts, durations, shares and rates. */
#include "policy/notation.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#define DIGITS "0123456789"
#define NO_BREAK_SPACE "\xc2\xa0"
#define PERCENT (NB_WHOLE / 100.0)

static const struct unit {
	uint64_t ns;
	const char *names[6]; /* the first is printed */
} units[] = {
	{ NB_DAY, { "d", "day", "days" } },
	{ NB_HOUR, { "h", "hr", "hrs", "hour", "hours" } },
	{ NB_MINUTE, { "m", "min", "mins", "minute", "minutes" } },
	{ NB_SECOND, { "s", "sec", "secs", "second", "seconds" } },
	{ NB_MS, { "ms", "msec", "millisecond", "milliseconds" } },
	{ NB_US, { "us", "\xc2\xb5s" } },
	{ 1, { "ns" } },
};

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text) || !strncmp(text, NO_BREAK_SPACE, 2))
		text += isspace((unsigned char)*text) ? 1 : 2;
	return text;
}

char *nb_trimmed(const char *text)
{
	const char *start = skip_spaces(text);
	const char *end = start;

	for (const char *at = start; *at; at = skip_spaces(end))
		end = at + 1;
	return nb_format("%.*s", (int)(end - start), start);
}

bool nb_take_word(const char **text, const char *word)
{
	const char *start = skip_spaces(*text);
	size_t length = strlen(word);

	if (strncasecmp(start, word, length) != 0 ||
	    (isalpha((unsigned char)word[length - 1]) && isalpha((unsigned char)start[length])))
		return false;
	*text = skip_spaces(start + length);
	return true;
}

bool nb_is_word(const char *text, const char *word)
{
	return nb_take_word(&text, word) && !*text;
}

bool nb_is_off(const char *text)
{
	return nb_is_word(text, "off") || nb_is_word(text, "false") || nb_is_word(text, "no") ||
	       nb_is_word(text, "none");
}

/* Not strtod(), which follows the locale and reads signs, exponents, hexadecimal and "nan". */
bool nb_take_number(const char **text, double *number)
{
	const char *at = skip_spaces(*text);
	size_t whole = strspn(at, DIGITS);
	size_t decimals = at[whole] == '.' ? strspn(at + whole + 1, DIGITS) : 0;
	size_t length = whole + (decimals ? 1 + decimals : 0);

	if (!length || length > 40)
		return false;
	*number = 0;
	for (size_t i = 0; i < length; i++)
		if (i != whole)
			*number = *number * 10 + (at[i] - '0');
	*number /= pow(10, (double)decimals);
	*text = skip_spaces(at + length);
	return true;
}

/* What is not zero stays so, because zero means off. */
static uint64_t rounded(double number)
{
	if (number >= 1e18)
		return UINT64_MAX;
	return number > 0 && number < 1 ? 1 : (uint64_t)llround(number);
}

bool nb_take_whole(const char **text, uint64_t *number)
{
	double value;

	if (!nb_take_number(text, &value) || value != floor(value))
		return false;
	*number = rounded(value);
	return true;
}

static uint64_t take_unit(const char **text)
{
	for (size_t i = 0; i < NB_COUNT(units); i++)
		for (const char *const *name = units[i].names; *name; name++)
			if (nb_take_word(text, *name))
				return units[i].ns;
	return 0;
}

int nb_count_scan(const char *text, uint64_t *count, struct nb_error *error)
{
	const char *rest = text;

	if (!nb_take_whole(&rest, count) || *rest)
		return nb_fail(error, -EINVAL, "'%.80s' is not a whole number, such as 1000", text);
	return 0;
}

int nb_duration_scan(const char *text, uint64_t *ns, struct nb_error *error)
{
	const char *rest = text;
	double total = 0;
	double number;

	if (nb_take_number(&rest, &number) && !*rest)
		return nb_fail(error, -EINVAL, "'%.80s' has no unit; write %gs or %gms", text,
			       number, number);
	rest = text;
	do {
		uint64_t unit = nb_take_number(&rest, &number) ? take_unit(&rest) : 0;

		if (!unit)
			return nb_fail(error, -EINVAL,
				       "'%.80s' is not a duration, such as 250ms, 1.5s or 2m",
				       text);
		total += number * (double)unit;
	} while (*rest);
	*ns = rounded(total);
	return 0;
}

int nb_share_scan(const char *text, uint64_t *ppm, struct nb_error *error)
{
	const char *rest = text;
	double number;

	if (!nb_take_number(&rest, &number) || !nb_is_word(rest, "%"))
		return nb_fail(error, -EINVAL, "'%.80s' is not a percentage, such as 50%% or 0.5%%",
			       text);
	*ppm = rounded(number * PERCENT);
	return 0;
}

int nb_rate_scan(const char *text, uint64_t *interval_ns, struct nb_error *error)
{
	const char *rest = text;
	double periods = 1;
	uint64_t unit = 0;
	double calls = 0;

	if (nb_take_number(&rest, &calls)) {
		nb_take_word(&rest, "calls");
		if (nb_take_word(&rest, "/") || nb_take_word(&rest, "per")) {
			nb_take_number(&rest, &periods);
			unit = take_unit(&rest);
		}
	}
	if (!unit || *rest)
		return nb_fail(error, -EINVAL, "'%.80s' is not a rate, such as 100/s or 30/m",
			       text);
	*interval_ns = calls > 0 ? rounded(periods * (double)unit / calls) : UINT64_MAX;
	return 0;
}

int nb_duration_parse(const char *text, uint64_t *ns, struct nb_error *error)
{
	int err = nb_duration_scan(text, ns, error);

	if (!err && (*ns < NB_MS || *ns > 365 * NB_DAY))
		return nb_fail(error, -ERANGE, "'%.80s' is not between 1ms and 365d", text);
	return err;
}

int nb_share_parse(const char *text, uint32_t *ppm, struct nb_error *error)
{
	uint64_t share = 0;
	int err = nb_share_scan(text, &share, error);

	if (share > NB_WHOLE)
		return nb_fail(error, -ERANGE, "'%.80s' is more than 100%%", text);
	*ppm = share;
	return err;
}

struct nb_short_text nb_count_notation(uint64_t count)
{
	struct nb_short_text out;

	snprintf(out.text, sizeof(out.text), "%" PRIu64, count);
	return out;
}

struct nb_short_text nb_duration_notation(uint64_t ns)
{
	const struct unit *unit = &units[1]; /* 24h reads better than 1d */
	struct nb_short_text out = { "0s" };

	while (ns % unit->ns)
		unit++;
	if (ns)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", ns / unit->ns,
			 unit->names[0]);
	return out;
}

struct nb_short_text nb_share_notation(uint64_t ppm)
{
	return nb_share_text(ppm);
}

/* The interval was rounded, so look for the roundest number of calls that gives it. */
struct nb_short_text nb_rate_notation(uint64_t interval_ns)
{
	struct nb_short_text out;

	for (const struct unit *unit = &units[3]; unit != units; unit--) {
		for (uint64_t step = 1000000; step; step /= 10) {
			uint64_t calls =
				(unit->ns + step * interval_ns / 2) / (step * interval_ns) * step;

			if (!calls || rounded((double)unit->ns / (double)calls) != interval_ns)
				continue;
			snprintf(out.text, sizeof(out.text), "%" PRIu64 "/%s", calls,
				 unit->names[0]);
			return out;
		}
	}
	snprintf(out.text, sizeof(out.text), "1/%.40s", nb_duration_notation(interval_ns).text);
	return out;
}

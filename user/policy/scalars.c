/* SPDX-License-Identifier: BSD-2-Clause */
/* The types of key that hold one number, word or link. */
#include "policy/keys.h"

#define MIN_WINDOW_NS (100 * NB_MS)
#define MAX_WINDOW_CALLS 10000

static void store(void *field, size_t size, uint64_t number)
{
	if (size == sizeof(uint64_t))
		*(uint64_t *)field = number;
	else if (size == sizeof(uint32_t))
		*(uint32_t *)field = number;
	else
		*(uint8_t *)field = number;
}

static uint64_t fetch(const void *field, size_t size)
{
	if (size == sizeof(uint64_t))
		return *(const uint64_t *)field;
	return size == sizeof(uint32_t) ? *(const uint32_t *)field : *(const uint8_t *)field;
}

static int parse_number(struct nb_reader *reader, const struct nb_key *key,
			const struct nb_node *value, void *field)
{
	const struct nb_type *type = key->type;
	bool inverse = type == &nb_rate_type; /* it is kept as the time between calls */
	struct nb_error cause;
	uint64_t number;

	if (nb_read_text(reader, key->name, value))
		return -EINVAL;
	if (nb_is_off(value->text))
		return nb_node_fail(value, reader->error, "%s cannot be off", key->name);
	if (type->scan(value->text, &number, &cause))
		return nb_node_fail(value, reader->error, "%s: %s", key->name, cause.text);
	if (number < key->min || number > key->max)
		return nb_node_fail(value, reader->error, "%s must be from %s to %s%s, not '%.80s'",
				    key->name, type->notation(inverse ? key->max : key->min).text,
				    type->notation(inverse ? key->min : key->max).text,
				    key->may_be_off ? ", or off" : "", value->text);
	store(field, key->size, number);
	return 0;
}

static void print_number(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	nb_emit_text(out, key->type->notation(fetch(field, key->size)).text);
}

const struct nb_type nb_count_type = { parse_number, print_number, nb_count_scan,
				       nb_count_notation };
const struct nb_type nb_duration_type = { parse_number, print_number, nb_duration_scan,
					  nb_duration_notation };
const struct nb_type nb_share_type = { parse_number, print_number, nb_share_scan,
				       nb_share_notation };
const struct nb_type nb_rate_type = { parse_number, print_number, nb_rate_scan, nb_rate_notation };

static bool means(const char *text, const char *word)
{
	if (nb_is_off(word))
		return nb_is_off(text);
	if (!strcmp(word, "true") && (nb_is_word(text, "yes") || nb_is_word(text, "on")))
		return true;
	return nb_is_word(text, word);
}

static int parse_choice(struct nb_reader *reader, const struct nb_key *key,
			const struct nb_node *value, void *field)
{
	char words[128];
	char *end = words;

	if (nb_read_text(reader, key->name, value))
		return -EINVAL;
	for (const struct nb_choice *choice = key->choices; choice->word; choice++) {
		if (means(value->text, choice->word)) {
			store(field, key->size, choice->value);
			return 0;
		}
		if (choice != key->choices)
			end = stpcpy(end, choice[1].word ? ", " : " or ");
		end = stpcpy(end, choice->word);
	}
	return nb_node_fail(value, reader->error, "%s must be %.*s, not '%.80s'", key->name,
			    (int)(end - words), words, value->text);
}

static void print_choice(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	for (const struct nb_choice *choice = key->choices; choice->word; choice++)
		if ((uint64_t)choice->value == fetch(field, key->size))
			nb_emit_text(out, choice->word);
}

const struct nb_type nb_choice_type = { .parse = parse_choice, .print = print_choice };

static int parse_window(struct nb_reader *reader, const struct nb_key *key,
			const struct nb_node *value, void *field)
{
	const struct nb_key by_time = { key->name, .size = sizeof(uint64_t),
					.type = &nb_duration_type, .min = MIN_WINDOW_NS,
					.max = NB_DAY };
	struct nb_breaker_config *config = field;
	const char *rest = value->text;
	uint64_t calls;

	if (!nb_take_whole(&rest, &calls) ||
	    (*rest && !nb_is_word(rest, "calls") && !nb_is_word(rest, "call")))
		return parse_number(reader, &by_time, value, &config->window_ns);
	if (!*rest)
		return nb_node_fail(value, reader->error,
				    "window: '%s' has no unit; write '%ss' or '%s calls'",
				    value->text, value->text, value->text);
	if (!calls || calls > MAX_WINDOW_CALLS)
		return nb_node_fail(value, reader->error, "window must be from 1 to %d calls",
				    MAX_WINDOW_CALLS);
	config->window_calls = calls;
	return 0;
}

static void print_window(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	const struct nb_breaker_config *config = field;
	NB_AUTO_FREE char *calls = nb_format("%u calls", config->window_calls);

	nb_emit_text(out,
		     config->window_calls ? calls : nb_duration_notation(config->window_ns).text);
}

const struct nb_type nb_window_type = { .parse = parse_window, .print = print_window };

static int parse_link(struct nb_reader *reader, const struct nb_key *key,
		      const struct nb_node *value, void *field)
{
	return nb_read_label(reader, key->name, value, NB_TEXT_SIZE, field);
}

static void print_link(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	nb_emit_text(out, *(char *const *)field);
}

const struct nb_type nb_link_type = { .parse = parse_link, .print = print_link };

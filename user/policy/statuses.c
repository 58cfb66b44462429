/* SPDX-License-Identifier: BSD-2-Clause */
/* The types of key that hold a set of HTTP or gRPC statuses. */
#include "policy/keys.h"

#define FIRST_FINAL_STATUS 200

static const char *const grpc_names[] = {
	"OK",
	"CANCELLED",
	"UNKNOWN",
	"INVALID_ARGUMENT",
	"DEADLINE_EXCEEDED",
	"NOT_FOUND",
	"ALREADY_EXISTS",
	"PERMISSION_DENIED",
	"RESOURCE_EXHAUSTED",
	"FAILED_PRECONDITION",
	"ABORTED",
	"OUT_OF_RANGE",
	"UNIMPLEMENTED",
	"INTERNAL",
	"UNAVAILABLE",
	"DATA_LOSS",
	"UNAUTHENTICATED",
};

/* 503, 502-504 or 5xx. */
static bool scan_range(const char *text, uint64_t *first, uint64_t *last)
{
	if (!nb_take_whole(&text, first))
		return false;
	*last = *first;
	if (*first < 10 && nb_take_word(&text, "xx")) {
		*first *= 100;
		*last = *first + 99;
	} else if (nb_take_word(&text, "-") && !nb_take_whole(&text, last)) {
		return false;
	}
	return !*text && *first <= *last;
}

static int parse_statuses(struct nb_reader *reader, const struct nb_key *key,
			  const struct nb_node *value, void *field)
{
	const struct nb_node *list = nb_read_list(reader, key->name, value);
	struct nb_status_set *set = field;

	for (unsigned int i = 0; list && i < list->count; i++) {
		const struct nb_node *item = list->items[i];
		uint64_t first;
		uint64_t last;

		if (!scan_range(item->text, &first, &last) || first < FIRST_FINAL_STATUS ||
		    last > NB_STATUS_MAX)
			return nb_node_fail(
				item, reader->error,
				"%s: '%.80s' is not a final status (200 to 599) or a range, such as 502-504 or 5xx",
				key->name, item->text);
		for (uint64_t bit = first - NB_STATUS_MIN; bit <= last - NB_STATUS_MIN; bit++)
			set->bits[bit / 64] |= 1ULL << bit % 64;
	}
	return list ? 0 : -EINVAL;
}

static void print_statuses(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	nb_emit_open(out, NB_NODE_LIST, true);
	for (unsigned int last = NB_STATUS_MIN; last <= NB_STATUS_MAX; last++) {
		NB_AUTO_FREE char *range = NULL;
		unsigned int first = last;

		if (!nb_status_in(field, first))
			continue;
		while (nb_status_in(field, last + 1))
			last++;
		range = first == last ? nb_format("%u", first) : nb_format("%u-%u", first, last);
		nb_emit_text(out, range);
	}
	nb_emit_close(out, NB_NODE_LIST);
}

const struct nb_type nb_status_type = { .parse = parse_statuses, .print = print_statuses };

static int add_grpc_status(struct nb_reader *reader, const struct nb_key *key,
			   const struct nb_node *item, uint32_t *set)
{
	struct nb_guess guess = { .typed = item->text };

	for (unsigned int code = 1; code < NB_COUNT(grpc_names); code++) {
		if (nb_is_word(item->text, grpc_names[code]) ||
		    nb_is_word(item->text, nb_count_notation(code).text)) {
			*set |= 1U << code;
			return 0;
		}
	}
	for (unsigned int code = 1; code < NB_COUNT(grpc_names); code++)
		nb_guess_offer(&guess, grpc_names[code]);
	return nb_node_fail(item, reader->error,
			    "%s: '%.80s' is not the name or number (1 to 16) of a gRPC error%s",
			    key->name, item->text, nb_guess_text(&guess).text);
}

static int parse_grpc(struct nb_reader *reader, const struct nb_key *key,
		      const struct nb_node *value, void *field)
{
	const struct nb_node *list = nb_read_list(reader, key->name, value);
	int err = list ? 0 : -EINVAL;

	for (unsigned int i = 0; !err && i < list->count; i++)
		err = add_grpc_status(reader, key, list->items[i], field);
	return err;
}

static void print_grpc(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	nb_emit_open(out, NB_NODE_LIST, true);
	for (unsigned int code = 0; code < NB_COUNT(grpc_names); code++)
		if (*(const uint32_t *)field >> code & 1)
			nb_emit_text(out, grpc_names[code]);
	nb_emit_close(out, NB_NODE_LIST);
}

const struct nb_type nb_grpc_type = { .parse = parse_grpc, .print = print_grpc };

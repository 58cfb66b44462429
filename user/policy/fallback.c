/* SPDX-License-Identifier: BSD-2-Clause */
/* The type of the key `fallback`: a standby, the rule's other addresses, or a fixed answer. */
#include "policy/keys.h"

#define MAX_BODY_BYTES 16384

static int parse_answer(struct nb_reader *reader, const struct nb_node *map,
			struct nb_fallback_settings *fallback)
{
	static const char *const names[] = { "status", "body", NULL };
	static const struct nb_key status_key = { "status", .size = sizeof(uint32_t),
						  .type = &nb_count_type, .min = 200,
						  .max = NB_STATUS_MAX };
	const struct nb_node *status = nb_node_get(map, "status");
	const struct nb_node *body = nb_node_get(map, "body");
	uint32_t code = 503;

	if (nb_read_map(reader, "fallback", map, names, NULL) ||
	    (status && nb_key_parse(reader, &status_key, status, &code)))
		return -EINVAL;
	if (body && body->kind > NB_NODE_TEXT)
		return nb_node_fail(body, reader->error, "body must be text; put JSON in quotes");
	if (body && strlen(body->text) > MAX_BODY_BYTES)
		return nb_node_fail(body, reader->error, "body is longer than %d bytes",
				    MAX_BODY_BYTES);
	if (status && body && *body->text && (code == 204 || code == 205 || code == 304))
		return nb_node_fail(
			body, reader->error,
			"body can never take effect with status: %u (line %u): such an answer has none",
			code, status->line);
	fallback->kind = NB_RESPONDER;
	fallback->status = code;
	fallback->body = nb_reader_keep(reader, nb_strdup(body ? body->text : ""));
	return 0;
}

static int parse_fallback(struct nb_reader *reader, const struct nb_key *key,
			  const struct nb_node *value, void *field)
{
	struct nb_fallback_settings *fallback = field;
	const struct nb_destination *standby = &fallback->standby;

	if (value->kind == NB_NODE_MAP)
		return parse_answer(reader, value, fallback);
	if (nb_is_word(value->text, "siblings")) {
		fallback->kind = NB_SIBLINGS;
		return 0;
	}
	if (nb_read_text(reader, key->name, value) ||
	    nb_read_destination(reader, key->name, value, &fallback->standby))
		return -EINVAL;
	if (!nb_destination_is_endpoint(standby) && !(standby->host && standby->endpoint.port))
		return nb_node_fail(
			value, reader->error,
			"fallback must be HOST:PORT, siblings, {status: 503, body: TEXT} or off, not '%.80s'",
			value->text);
	fallback->kind = NB_STANDBY;
	return 0;
}

static void print_fallback(yaml_emitter_t *out, const struct nb_key *key, const void *field)
{
	const struct nb_fallback_settings *fallback = field;

	if (fallback->kind == NB_SIBLINGS) {
		nb_emit_text(out, "siblings");
	} else if (fallback->kind == NB_STANDBY) {
		nb_emit_text(out, nb_destination_text(&fallback->standby).text);
	} else {
		nb_emit_open(out, NB_NODE_MAP, true);
		nb_emit_text(out, "status");
		nb_emit_text(out, nb_count_notation(fallback->status).text);
		nb_emit_text(out, "body");
		nb_emit_text(out, fallback->body);
		nb_emit_close(out, NB_NODE_MAP);
	}
}

const struct nb_type nb_fallback_type = { .parse = parse_fallback, .print = print_fallback };

/* SPDX-License-Identifier: BSD-2-Clause */
/* JSON written as it is made. */
#include "cli/json.h"

#include <jansson.h>

#include "base/text.h"

/*
 * The outermost object's members, and the items of its lists, each get a
 * line: it can be grepped.
 */
#define LINED_DEPTH 2

static void start_value(struct nb_json *json, const char *key)
{
	struct nb_writer *writer = &json->writer;

	if (json->follows_value)
		nb_write(writer, ",");
	if (json->depth && json->depth <= LINED_DEPTH)
		nb_write(writer, json->depth == 1 ? "\n " : "\n  ");
	if (key) {
		nb_write(writer, "\"");
		nb_write(writer, key);
		nb_write(writer, "\":");
	}
	json->follows_value = true;
}

void nb_json_open(struct nb_json *json, const char *key, char bracket)
{
	start_value(json, key);
	nb_write_bytes(&json->writer, &bracket, 1);
	json->depth++;
	json->follows_value = false;
}

void nb_json_close(struct nb_json *json, char bracket)
{
	nb_write_bytes(&json->writer, &bracket, 1);
	json->follows_value = true;
	if (!--json->depth) {
		nb_write(&json->writer, "\n");
		nb_writer_flush(&json->writer);
	}
}

void nb_json_count(struct nb_json *json, const char *key, uint64_t count)
{
	start_value(json, key);
	nb_write_count(&json->writer, count);
}

void nb_json_seconds(struct nb_json *json, const char *key, uint64_t ns)
{
	start_value(json, key);
	nb_write_seconds(&json->writer, ns);
}

void nb_json_flag(struct nb_json *json, const char *key, bool flag)
{
	start_value(json, key);
	nb_write(&json->writer, flag ? "true" : "false");
}

static bool is_plain(const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
			return false;
	return true;
}

static void write_escaped(struct nb_writer *writer, const char *text)
{
	NB_AUTO_FREE char *printable = nb_printable(text);
	json_t *string = json_string(text) ?: json_string(printable);
	NB_AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

	json_decref(string);
	nb_write(writer, quoted);
}

void nb_json_text(struct nb_json *json, const char *key, const char *text)
{
	start_value(json, key);
	if (!text) {
		nb_write(&json->writer, "null");
	} else if (is_plain(text)) {
		nb_write(&json->writer, "\"");
		nb_write(&json->writer, text);
		nb_write(&json->writer, "\"");
	} else {
		write_escaped(&json->writer, text);
	}
}

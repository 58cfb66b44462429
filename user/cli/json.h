/* SPDX-License-Identifier: BSD-2-Clause */
/* JSON written as it is made: a tree of 10,000 circuits would take ten times as long. */
#pragma once

#include "daemon/writer.h"

struct nb_json {
	struct nb_writer writer;
	unsigned int depth;
	bool follows_value;
};

/* `key` is NULL inside a list, and otherwise a name of ours that needs no escaping. */
void nb_json_open(struct nb_json *json, const char *key, char bracket);
void nb_json_close(struct nb_json *json, char bracket);
void nb_json_count(struct nb_json *json, const char *key, uint64_t count);
void nb_json_seconds(struct nb_json *json, const char *key, uint64_t ns);
void nb_json_flag(struct nb_json *json, const char *key, bool flag);
/* Any bytes: what is not UTF-8 is spelled \xNN. NULL is null. */
void nb_json_text(struct nb_json *json, const char *key, const char *text);

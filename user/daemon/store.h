/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files that outlast a restart share: their directory and their JSON. */
#pragma once

#include <jansson.h>

#include "base/base.h"

extern const char *nb_store_dir; /* NB_STATE_DIR, except in tests */

/* To be freed. */
char *nb_store_path(const char *name);
/* As open() with O_CREAT, making the directory if need be. A descriptor or a negative errno. */
int nb_store_create(const char *name, int flags);
/* After a crash the file holds either all of its old contents or all of the new. */
int nb_store_replace(const char *name, const json_t *contents, struct nb_error *error);

/* Any bytes as printable text; null if there are none. */
json_t *nb_store_text(const char *text);
/* A member's text, or "". */
const char *nb_store_get(const json_t *object, const char *key);

/* SPDX-License-Identifier: BSD-2-Clause */
/* What to tell the author of a file that is not YAML. */
#pragma once

#include <yaml.h>

#include "base/base.h"

/* Yields -EINVAL, with the parser's complaint about `text` and, for a common slip, the mend. */
int nb_syntax_fail(const yaml_parser_t *parser, const char *origin, const char *text,
		   struct nb_error *error);

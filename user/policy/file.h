/* SPDX-License-Identifier: BSD-2-Clause */
/* The policy's file. */
#pragma once

#include "policy/policy.h"

/* `*text` ends with a NUL, and is the caller's to free even after a failure. */
int nb_policy_read_file(const struct nb_policy_source *source, char **text, size_t *size,
			struct nb_error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The two forms of `status`. */
#pragma once

#include "cli/client.h"

void nb_status_print_json(const struct nb_answers *answers, FILE *out);
/* Unless `all` is set, each list is cut to what a person can read, worst first. */
void nb_status_print_table(const struct nb_answers *answers, bool all, FILE *out);

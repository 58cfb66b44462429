/* SPDX-License-Identifier: BSD-2-Clause */
/* A policy drawn from what one daemon or `run` has seen. */
#pragma once

#include "daemon/report.h"

#define NB_SUGGESTED_RULES 50 /* for each workload, the busiest destinations */

void nb_suggest_print(const struct nb_report *report, FILE *out);

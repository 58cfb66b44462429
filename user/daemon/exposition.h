/* SPDX-License-Identifier: BSD-2-Clause */
/* A report in Prometheus's text format. */
#pragma once

#include "base/text.h"
#include "daemon/ledger.h"
#include "daemon/writer.h"

/* The circuits that get series of their own, worst first. Every circuit counts under its rule. */
#define NB_DETAILED_CIRCUITS 200

void nb_expose_report(const struct nb_report *report, struct nb_ledger *ledger, FILE *out);

/* For the two files that make it. */

/* One metric. Its HELP and TYPE lines go out with its first sample. */
struct nb_family {
	struct nb_writer *writer;
	const char *scope; /* the name is netbreaker_, this, then `name` */
	const char *name;
	const char *type;
	const char *help;
	bool begun;
};

/* Starts a sample, up to its value. `labels` and `more` are lists of labels, or "". */
void nb_family_start(struct nb_family *family, const char *suffix, const char *labels,
		     const char *more);
void nb_family_count(struct nb_family *family, const char *labels, const char *more,
		     uint64_t count);
/* Adds name="value", escaped, to a list from malloc() or to NULL. An empty value adds nothing. */
char *nb_labels_add(char *labels, const char *name, const char *value);
/* name="value" for words of our own. */
struct nb_short_text nb_label(const char *name, const char *value);

void nb_expose_traffic(const struct nb_report *report, const struct nb_ledger *ledger,
		       struct nb_writer *writer);

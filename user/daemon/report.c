/* SPDX-License-Identifier: BSD-2-Clause */
/* Ownership of a report's rows. */
#include "daemon/report.h"

void nb_report_clear(struct nb_report *report)
{
	free(report->workloads);
	free(report->rules);
	free(report->names);
	free(report->overrides);
	free(report->circuits);
	free(report->prefixes);
	*report = (struct nb_report){};
}

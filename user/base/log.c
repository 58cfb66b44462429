/* SPDX-License-Identifier: BSD-2-Clause */
/* The log. */
#include <stdarg.h>

#include "base/base.h"
#include "base/text.h"

void nb_log(const char *format, ...)
{
	NB_AUTO_FREE char *safe = NULL;
	char line[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	safe = nb_printable(line);
	fprintf(stderr, "netbreaker: %s\n", safe);
}

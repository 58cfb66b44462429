/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling the service manager how the daemon is, in the protocol of sd_notify(3). */
#pragma once

#include "base/base.h"

/*
 * Sends lines such as "READY=1". Does nothing outside a service manager. A manager that is behind
 * can make it wait for up to a second, so the deciding thread must not call it.
 */
void nb_notify(const char *format, ...) NB_PRINTF(1, 2);

/* SPDX-License-Identifier: BSD-2-Clause */
/* c-ares. Its later releases warn of calls for which Debian 12's has no replacement. */
#pragma once

#define CARES_NO_DEPRECATED
#include <sys/select.h>

#include <ares.h>

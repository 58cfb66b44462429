/* SPDX-License-Identifier: BSD-2-Clause */
/* Giving up the privileges that a running daemon does not need. */
#pragma once

#include "base/base.h"

/*
 * Keeps only the capabilities listed in privilege.c, for good. Capabilities belong to a thread, so
 * call this before starting any, and after binding low ports and raising resource limits.
 */
int nb_privilege_drop(struct nb_error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* What must hold before anything is loaded. Each failure is one sentence that says what to do. */
#pragma once

#include "base/base.h"

int nb_check_privileges(struct nb_error *error);
int nb_check_btf(struct nb_error *error);
int nb_check_clock(struct nb_error *error);

/* SPDX-License-Identifier: BSD-2-Clause */
/* The last check of `doctor`: trips and recovers a real circuit, against a server of its own. */
#pragma once

#include "base/base.h"

/* Starts `netbreaker run -- netbreaker doctor --drill`, out of everyone's sight, and judges it. */
int nb_drill_conduct(struct nb_error *error);

/* What runs inside: both the client and the server. */
int nb_drill_perform(struct nb_error *error);

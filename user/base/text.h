/* SPDX-License-Identifier: BSD-2-Clause */
/* Values as people read them. */
#pragma once

#include <stdint.h>

#include "circuit.h"

/* Returned by value, so that nb_duration_text(ns).text can stand in a printf() call. */
struct nb_short_text {
	char text[64];
};

struct nb_long_text {
	char text[512];
};

struct nb_short_text nb_addr_text(const union nb_addr *addr); /* 10.0.0.1, ::1 */
struct nb_short_text nb_endpoint_text(const struct nb_endpoint *endpoint); /* [::1]:80 */
struct nb_short_text nb_duration_text(uint64_t ns); /* rounded: 250us, 1.5s, 3m20s */
struct nb_short_text nb_share_text(uint32_t ppm); /* 50%, 12.5% */
struct nb_short_text nb_count_text(uint64_t count); /* 1,204 */

/* "41 of 50 calls failed in 10s (38 HTTP 503, 3 connect unanswered); limit 50%" */
struct nb_long_text nb_cause_text(const struct nb_cause *cause);

/* A copy that is safe on a terminal: control characters and invalid UTF-8 become \xNN. */
char *nb_printable(const char *text);

/* The length of the valid UTF-8 character that starts `text`, or 0. */
size_t nb_utf8_length(const char *text);

/* The tables of reasons.h, indexed by their enums. */
struct nb_word {
	const char *name;
	const char *phrase;
};

extern const struct nb_word nb_states[NB_STATES];
extern const struct nb_word nb_reasons[NB_SUCCESS + 1];
extern const struct nb_word nb_rejections[NB_REJECTIONS];
extern const struct nb_word nb_protocols[NB_PROTOCOLS];
extern const struct nb_word nb_faults[NB_FAULTS];
extern const struct nb_word nb_triggers[NB_TRIGGERS];

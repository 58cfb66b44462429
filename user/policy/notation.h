/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers, units and words as a policy writes them. Case and spaces carry no meaning. */
#pragma once

#include "base/text.h"
#include "policy/policy.h"

#define NB_MINUTE (60 * NB_SECOND)
#define NB_HOUR (60 * NB_MINUTE)
#define NB_DAY (24 * NB_HOUR)

/* Each of these moves `*text` past what it names, and past the spaces around that, or fails. */
bool nb_take_word(const char **text, const char *word);
bool nb_take_number(const char **text, double *number);
bool nb_take_whole(const char **text, uint64_t *number);

/* A copy without the spaces at either end. */
char *nb_trimmed(const char *text);

bool nb_is_word(const char *text, const char *word);
/* Also the forms into which YAML tools rewrite `off`. */
bool nb_is_off(const char *text);

/* These take a value of any size; one too large for the result gives UINT64_MAX. */
int nb_count_scan(const char *text, uint64_t *count, struct nb_error *error);
int nb_duration_scan(const char *text, uint64_t *ns, struct nb_error *error);
int nb_share_scan(const char *text, uint64_t *ppm, struct nb_error *error);
int nb_rate_scan(const char *text, uint64_t *interval_ns, struct nb_error *error);

/* Exact: each scans back as the same value. */
struct nb_short_text nb_count_notation(uint64_t count);
struct nb_short_text nb_duration_notation(uint64_t ns);
struct nb_short_text nb_share_notation(uint64_t ppm);
struct nb_short_text nb_rate_notation(uint64_t interval_ns);

/* Finds, among the words offered, the one that a mistyped word most likely meant. */
struct nb_guess {
	const char *typed;
	const char *best;
	size_t distance;
};

void nb_guess_offer(struct nb_guess *guess, const char *word);
/* "; did you mean 'WORD'?", or nothing. */
struct nb_short_text nb_guess_text(const struct nb_guess *guess);

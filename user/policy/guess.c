/* SPDX-License-Identifier: BSD-2-Clause */
/* Suggestions for mistyped words. */
#include <ctype.h>

#include "policy/notation.h"

#define LONGEST 40

/* Levenshtein's, ignoring case. */
static size_t edit_distance(const char *typed, const char *word)
{
	size_t length = strnlen(word, LONGEST);
	size_t row[LONGEST + 1];

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; typed[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < length; j++) {
			bool differ = tolower((unsigned char)typed[i]) !=
				      tolower((unsigned char)word[j]);
			size_t replaced = diagonal + differ;
			size_t shifted = NB_MIN(row[j], row[j + 1]) + 1;

			diagonal = row[j + 1];
			row[j + 1] = NB_MIN(replaced, shifted);
		}
	}
	return row[length];
}

void nb_guess_offer(struct nb_guess *guess, const char *word)
{
	size_t length = strnlen(guess->typed, LONGEST);
	size_t distance;
	bool related;

	if (length == LONGEST)
		return;
	distance = edit_distance(guess->typed, word);
	related = distance <= NB_MAX(length / 3, NB_MIN(length / 2, 2)) ||
		  (length > 3 && strcasestr(word, guess->typed)) ||
		  (strlen(word) > 3 && strcasestr(guess->typed, word));
	if (related && (!guess->best || distance < guess->distance)) {
		guess->best = word;
		guess->distance = distance;
	}
}

struct nb_short_text nb_guess_text(const struct nb_guess *guess)
{
	struct nb_short_text out = { "" };

	if (guess->best)
		snprintf(out.text, sizeof(out.text), "; did you mean '%s'?", guess->best);
	return out;
}

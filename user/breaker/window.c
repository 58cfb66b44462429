/* SPDX-License-Identifier: BSD-2-Clause */
/* Sliding windows: ten buckets of time, or an exact queue of the mishaps among the last calls. */
#include "breaker/window.h"

#include "base/base.h"

/* So that the sum of all buckets fits 32 bits. */
#define BUCKET_CALLS_MAX (UINT32_MAX / NB_WINDOW_BUCKETS)
#define FIRST_MARKS 4

struct mark {
	uint64_t call; /* its number, from 1 */
	uint64_t lagged_ns;
	uint16_t status;
	enum nb_reason reason;
	bool failed;
	bool slow;
};

/* A ring, oldest first, that grows with the mishaps and not with the window. */
struct nb_marks {
	uint32_t first;
	uint32_t count;
	uint32_t room;
	uint32_t failed;
	uint32_t slow;
	struct mark items[];
};

static void note_status(struct nb_evidence *evidence, uint16_t status)
{
	if (!status)
		return;
	evidence->statuses_differ |= evidence->status && evidence->status != status;
	evidence->status = status;
}

static void note_failure(struct nb_evidence *evidence, enum nb_reason reason, uint16_t status)
{
	evidence->failed++;
	if (nb_reason_is_failure(reason))
		evidence->reasons[reason]++;
	note_status(evidence, status);
}

void nb_evidence_add(struct nb_evidence *evidence, const struct nb_mishap *mishap)
{
	if (mishap->verdict == NB_LAGGED) {
		evidence->slow++;
		evidence->undecided++;
		return;
	}
	if (mishap->verdict == NB_FAILED_LATE)
		evidence->undecided--;
	note_failure(evidence, mishap->reason, mishap->status);
}

static void merge(struct nb_evidence *sum, const struct nb_evidence *part)
{
	sum->failed += part->failed;
	sum->slow += part->slow;
	sum->undecided += part->undecided;
	for (int reason = 0; reason < NB_FAILURES; reason++)
		sum->reasons[reason] += part->reasons[reason];
	sum->statuses_differ |= part->statuses_differ;
	note_status(sum, part->status);
}

static struct mark *mark_at(struct nb_marks *marks, uint32_t index)
{
	return &marks->items[(marks->first + index) % marks->room];
}

static struct nb_marks *with_room(struct nb_marks *old)
{
	uint32_t room = old ? 2 * old->room : FIRST_MARKS;
	struct nb_marks *marks;

	if (old && old->count < old->room)
		return old;
	marks = nb_alloc(1, sizeof(*marks) + room * sizeof(struct mark));
	if (old) {
		*marks = *old;
		for (uint32_t i = 0; i < old->count; i++)
			marks->items[i] = *mark_at(old, i);
		free(old);
	}
	marks->first = 0;
	marks->room = room;
	return marks;
}

static void advance_calls(struct nb_window *window, uint64_t count)
{
	struct nb_marks *marks = window->marks;

	window->head += NB_MIN(count, window->size);
	if (!marks)
		return;
	while (marks->count && window->head - mark_at(marks, 0)->call >= window->size) {
		marks->failed -= mark_at(marks, 0)->failed;
		marks->slow -= mark_at(marks, 0)->slow;
		marks->first = (marks->first + 1) % marks->room;
		marks->count--;
	}
	if (!marks->count)
		nb_window_release(window);
}

static struct mark *find_undecided(struct nb_marks *marks, uint64_t lagged_ns)
{
	for (uint32_t i = 0; marks && i < marks->count; i++) {
		struct mark *mark = mark_at(marks, i);

		if (!mark->failed && mark->lagged_ns == lagged_ns)
			return mark;
	}
	return NULL;
}

static struct mark *add_mark(struct nb_window *window)
{
	struct mark *mark;

	advance_calls(window, 1);
	window->marks = with_room(window->marks);
	mark = mark_at(window->marks, window->marks->count++);
	*mark = (struct mark){ .call = window->head };
	return mark;
}

static void mark_mishap(struct nb_window *window, const struct nb_mishap *mishap)
{
	struct mark *mark = mishap->verdict == NB_FAILED_LATE ?
				    find_undecided(window->marks, mishap->lagged_ns) :
				    add_mark(window);

	if (!mark)
		return;
	if (mishap->verdict == NB_LAGGED) {
		mark->slow = true;
		mark->lagged_ns = mishap->lagged_ns;
		window->marks->slow++;
	} else {
		mark->failed = true;
		mark->reason = mishap->reason;
		mark->status = mishap->status;
		window->marks->failed++;
	}
}

/* A slow call goes into the bucket of its deadline, where its late failure finds it again. */
static void bucket_mishap(struct nb_window *window, const struct nb_mishap *mishap)
{
	uint64_t bucket = window->head;
	unsigned int index;

	if (mishap->verdict != NB_FAILED && mishap->lagged_ns)
		bucket = NB_MIN(bucket, mishap->lagged_ns / window->bucket_ns);
	if (window->head - bucket >= NB_WINDOW_BUCKETS)
		return;
	index = bucket % NB_WINDOW_BUCKETS;
	if (mishap->verdict == NB_FAILED_LATE) {
		if (!window->buckets || !window->buckets[index].undecided)
			return;
	} else if (window->calls[index] < BUCKET_CALLS_MAX) {
		window->calls[index]++;
	} else {
		return;
	}
	if (!window->buckets)
		window->buckets = nb_alloc(NB_WINDOW_BUCKETS, sizeof(*window->buckets));
	nb_evidence_add(&window->buckets[index], mishap);
}

static uint64_t bucket_ns_of(const struct nb_breaker_config *config)
{
	return config->window_calls ? 0 : NB_MAX(config->window_ns / NB_WINDOW_BUCKETS, 1);
}

void nb_window_start(struct nb_window *window, const struct nb_moment *at)
{
	nb_window_release(window);
	*window = (struct nb_window){ .bucket_ns = bucket_ns_of(at->config),
				      .size = at->config->window_calls };
	nb_window_slide(window, at->now_ns);
}

void nb_window_release(struct nb_window *window)
{
	free(window->buckets);
	free(window->marks);
	window->buckets = NULL;
	window->marks = NULL;
}

bool nb_window_has_shape(const struct nb_window *window, const struct nb_breaker_config *config)
{
	return window->size == config->window_calls && window->bucket_ns == bucket_ns_of(config);
}

void nb_window_slide(struct nb_window *window, uint64_t now_ns)
{
	struct nb_window_counts left;
	uint64_t head;

	if (!window->bucket_ns)
		return;
	head = now_ns / window->bucket_ns;
	if (head <= window->head)
		return;
	for (uint64_t age = 0; age < NB_MIN(head - window->head, NB_WINDOW_BUCKETS); age++) {
		unsigned int index = (head - age) % NB_WINDOW_BUCKETS;

		window->calls[index] = 0;
		if (window->buckets)
			window->buckets[index] = (struct nb_evidence){ 0 };
	}
	window->head = head;
	left = nb_window_count(window);
	if (!left.failed && !left.slow)
		nb_window_release(window);
}

void nb_window_pass(struct nb_window *window, uint64_t count)
{
	uint32_t *calls = &window->calls[window->head % NB_WINDOW_BUCKETS];

	if (window->size)
		advance_calls(window, count);
	else
		*calls += NB_MIN(count, BUCKET_CALLS_MAX - *calls);
}

void nb_window_mishap(struct nb_window *window, const struct nb_mishap *mishap)
{
	if (window->size)
		mark_mishap(window, mishap);
	else
		bucket_mishap(window, mishap);
}

struct nb_window_counts nb_window_count(const struct nb_window *window)
{
	struct nb_window_counts counts = { .calls = NB_MIN(window->head, window->size) };

	if (window->marks) {
		counts.failed = window->marks->failed;
		counts.slow = window->marks->slow;
	}
	for (int i = 0; i < NB_WINDOW_BUCKETS; i++) {
		counts.calls += window->calls[i];
		if (window->buckets) {
			counts.failed += window->buckets[i].failed;
			counts.slow += window->buckets[i].slow;
		}
	}
	return counts;
}

struct nb_evidence nb_window_evidence(const struct nb_window *window)
{
	struct nb_evidence sum = { 0 };

	for (int i = 0; window->buckets && i < NB_WINDOW_BUCKETS; i++)
		merge(&sum, &window->buckets[i]);
	for (uint32_t i = 0; window->marks && i < window->marks->count; i++) {
		const struct mark *mark = mark_at(window->marks, i);

		sum.slow += mark->slow;
		sum.undecided += !mark->failed;
		if (mark->failed)
			note_failure(&sum, mark->reason, mark->status);
	}
	return sum;
}

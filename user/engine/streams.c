/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps a decoder for each HTTP/2 connection, and counts the calls that come out of it. */
#include "engine/engine.h"
#include "proto/answers.h"

/* With so many events in a period, reading them on a timer costs less than being woken. */
#define POLL_PERIOD_NS (20 * NB_MS)
#define POLL_FROM_EVENTS 24
#define SWEEP_PERIOD_NS (500 * NB_MS)

struct nb_reader {
	uint64_t cookie;
	uint32_t circuit; /* of its latest call */
	bool is_gone; /* as of the last sweep; events of it may still have been on their way */
	struct nb_answers *answers;
};

/* After a failure, the next answer may be the one that opens the circuit. */
static void set_alarm(struct nb_engine *engine)
{
	bool may_wait = engine->streams.due_ns != UINT64_MAX && !engine->streams.just_failed;
	uint32_t alarm = may_wait ? NB_ALARM_WHEN_CROWDED : NB_ALARM_AT_ONCE;

	/* An exchange, so that a record that skipped its wake-up is seen by the next read. */
	if (NB_READ(engine->control->streams_alarm) != alarm)
		NB_SWAP(engine->control->streams_alarm, alarm);
}

static void count(void *context, const struct nb_ending *ending)
{
	struct nb_engine *engine = context;
	struct nb_watch *watch = nb_watch_get(engine, ending->circuit);
	struct nb_ending counted = *ending;

	if (ending->now_ns < engine->started_ns) /* left in the ring by an earlier daemon */
		counted.reason = NB_IGNORE_STALE;
	if (watch)
		nb_watch_count(engine, watch, &counted);
	engine->streams.just_failed = watch && nb_watch_is_closed(watch) &&
				      nb_reason_is_failure(counted.reason);
}

static void forget(struct nb_reader *reader)
{
	nb_answers_free(reader->answers);
	*reader = (struct nb_reader){ 0 };
}

static struct nb_reader *reader_for(struct nb_engine *engine, const struct nb_stream_event *event)
{
	struct nb_streams *streams = &engine->streams;
	struct nb_reader *reader;

	if (event->slot >= streams->span) {
		uint32_t span = NB_READ(engine->control->slot_span);

		streams->readers =
			nb_resize(streams->readers, streams->span, span, sizeof(*reader));
		streams->span = span;
	}
	reader = &streams->readers[event->slot];
	if (reader->cookie == event->cookie)
		return reader;
	if (!(event->news & NB_STREAM_PIECE))
		return NULL;
	forget(reader);
	reader->cookie = event->cookie;
	reader->answers = nb_answers_new(count, engine);
	return reader;
}

static struct nb_slot *followed_slot(struct nb_engine *engine, uint32_t index, uint64_t cookie)
{
	struct nb_slot *slot = &nb_kernel_slots(engine->kernel, index + 1)[index];

	return NB_READ(slot->cookie) == cookie && slot->flags & NB_SLOT_MULTIPLEXED ? slot : NULL;
}

/* The kernel ends the connection's other streams, and counts it, at its next packet. */
static void stop_following(struct nb_engine *engine, const struct nb_stream_event *event,
			   struct nb_watch *watch)
{
	struct nb_slot *slot = followed_slot(engine, event->slot, event->cookie);

	if (slot)
		NB_WRITE(slot->protocol, NB_UNFOLLOWED);
	if (watch)
		__sync_fetch_and_or(&watch->circuit->protocols, 1U << NB_UNFOLLOWED);
}

void nb_streams_take(struct nb_engine *engine, const struct nb_stream_event *event)
{
	static const struct nb_terms no_terms;
	struct nb_reader *reader = reader_for(engine, event);
	struct nb_watch *watch;

	if (!reader)
		return;
	engine->streams.heard++;
	if (nb_stream_event_has_call(event))
		reader->circuit = event->ending.circuit;
	reader->is_gone = false;
	watch = nb_watch_get(engine, reader->circuit);
	if (!nb_answers_take(reader->answers, event, watch ? &watch->circuit->terms : &no_terms,
			     engine->now_ns))
		stop_following(engine, event, watch);
	if (event->news & NB_STREAM_ALL_END)
		forget(reader);
	/* The service loop may be the reader, and then nothing else would set it soon. */
	if (engine->streams.due_ns == UINT64_MAX)
		set_alarm(engine);
}

static void sweep(struct nb_engine *engine)
{
	for (uint32_t index = 1; index < engine->streams.span; index++) {
		struct nb_reader *reader = &engine->streams.readers[index];
		struct nb_watch *watch;
		uint64_t patience_ns;

		if (reader->is_gone)
			forget(reader);
		if (!reader->cookie)
			continue;
		reader->is_gone = !followed_slot(engine, index, reader->cookie);
		watch = nb_watch_get(engine, reader->circuit);
		if (!watch || nb_watch_is_closed(watch))
			continue;
		patience_ns = nb_watch_settings(watch)->breaker.probe_timeout_ns;
		nb_answers_pass_probes(reader->answers,
				       engine->now_ns - NB_MIN(patience_ns, engine->now_ns));
	}
	engine->streams.swept_ns = engine->now_ns;
}

void nb_streams_tend(struct nb_engine *engine)
{
	struct nb_streams *streams = &engine->streams;

	if (engine->now_ns - streams->period_began_ns >= POLL_PERIOD_NS ||
	    streams->heard >= POLL_FROM_EVENTS) {
		streams->due_ns = streams->heard >= POLL_FROM_EVENTS ?
					  engine->now_ns + POLL_PERIOD_NS :
					  UINT64_MAX;
		streams->heard = 0;
		streams->period_began_ns = engine->now_ns;
	}
	if (engine->now_ns - streams->swept_ns >= SWEEP_PERIOD_NS)
		sweep(engine);
	set_alarm(engine);
}

void nb_streams_free(struct nb_engine *engine)
{
	for (uint32_t index = 0; index < engine->streams.span; index++)
		forget(&engine->streams.readers[index]);
	free(engine->streams.readers);
}

/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The life of a stream: its entry in nb_streams, its call, and what the daemon hears of it. */
#include "multiplex.h"

/* The daemon is woken before its next poll once this share of the ring buffer is unread. */
#define RING_SHARE_TO_WAKE 4

static __always_inline struct nb_stream_key key_of(const struct nb_http2 *h2, __u32 stream)
{
	return (struct nb_stream_key){ .cookie = h2->cookie, .stream = stream };
}

/* The index of the slot with the stream's unanswered call, or 0. */
static __always_inline __u32 call_of(const struct nb_stream_key *key, const struct nb_stream *entry)
{
	union nb_stream_call call = { .word = NB_READ(entry->call.word) };

	return call.stream == key->stream && nb_slot_owned(call.slot, key->cookie) ? call.slot : 0;
}

/* The same, for only one of those who ask: a reset can cross an answer. */
static __always_inline __u32 take_call(const struct nb_stream_key *key, struct nb_stream *entry)
{
	union nb_stream_call waiting = { .stream = key->stream, .slot = call_of(key, entry) };
	union nb_stream_call taken = { .stream = key->stream };

	return waiting.slot && NB_CAS(entry->call.word, waiting.word, taken.word) ? waiting.slot :
										    0;
}

/* While records flow the daemon polls, so that an answer costs no wake-up. */
static __always_inline int wakeup_flags(bool urgent)
{
	struct nb_control *control = nb_control_get();

	if (!control || urgent)
		return BPF_RB_FORCE_WAKEUP;
	if (NB_READ(control->streams_alarm) == NB_ALARM_RUNG ||
	    (NB_READ(control->streams_alarm) == NB_ALARM_WHEN_CROWDED &&
	     bpf_ringbuf_query(&nb_events, BPF_RB_AVAIL_DATA) < NB_RING_SIZE / RING_SHARE_TO_WAKE))
		return BPF_RB_NO_WAKEUP;
	NB_WRITE(control->streams_alarm, NB_ALARM_RUNG);
	return BPF_RB_FORCE_WAKEUP;
}

/* If this is lost, the daemon ends the calls concerned when it finds the connection gone. */
__noinline int nb_streams_tell(const struct nb_stream_key *key, __u32 connection, __u32 news,
			       __u32 reason)
{
	struct nb_stream_event *event;

	if (!key)
		return 0;
	event = bpf_ringbuf_reserve(&nb_events, offsetof(struct nb_stream_event, ending), 0);
	if (!event) {
		nb_count_fault(NB_FAULT_EVENT_LOST);
		return 0;
	}
	event->type = NB_EVENT_STREAM;
	event->news = news;
	event->reason = reason;
	event->size = 0;
	event->slot = connection;
	event->stream = key->stream;
	event->cookie = key->cookie;
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}

__noinline int nb_streams_uncount(struct nb_http2 *h2, __u32 count)
{
	struct nb_slot *slot;

	if (!h2 || !count || NB_ADD(h2->under_way, -count) != count || h2->miscounted)
		return 0;
	slot = nb_slot_owned(h2->slot, h2->cookie);
	if (!slot || !slot->flags)
		return 0;
	slot->flags = NB_SLOT_MULTIPLEXED;
	/* Another may have opened meanwhile. The swap orders this read after the write. */
	if (!NB_CAS(h2->under_way, 0, 0))
		slot->flags = NB_SLOT_MULTIPLEXED | NB_SLOT_BUSY;
	return 0;
}

/* What it comes to when a stream ends for `reason` before any answer. */
__noinline int nb_streams_drop_reason(const struct nb_slot *slot, __u32 reason, __u64 race_ns)
{
	if (!slot || reason == NB_FAIL_GAVE_UP)
		return nb_call_give_up_reason(slot, false);

	__u64 age_ns = bpf_ktime_get_ns() - slot->started_ns;

	if (age_ns < race_ns)
		return NB_IGNORE_RACE;
	if (nb_reason_is_failure(reason) && nb_stream_has_stalled(NB_READ(slot->call), age_ns))
		return NB_IGNORE_SILENT;
	return (int)reason;
}

/* Ends a stream that no status has ended. True for the one caller that deleted its entry. */
static __always_inline bool drop(const struct nb_stream_key *key, struct nb_stream *entry,
				 enum nb_reason reason, __u64 race_ns)
{
	__u32 connection = entry->connection;
	__u32 index = take_call(key, entry);
	struct nb_slot *slot = nb_slot_at(index);

	if (!slot) {
		/* Once it has begun to answer, its caller has nothing to give up on. */
		nb_streams_tell(key, connection, NB_STREAM_ENDS,
				reason == NB_FAIL_GAVE_UP ? NB_IGNORE_CANCELLED : reason);
	} else {
		nb_call_end_as(slot, nb_streams_drop_reason(slot, reason, race_ns));
		if (index != connection)
			nb_slot_free(index, key->cookie);
	}
	return !bpf_map_delete_elem(&nb_streams, key);
}

struct sweeping {
	struct nb_sweep sweep;
	__u32 ended;
};

static long sweep_one(void *map, const struct nb_stream_key *found, struct nb_stream *entry,
		      struct sweeping *sweeping)
{
	const struct nb_sweep *sweep = &sweeping->sweep;
	struct nb_stream_key key = *found;
	enum nb_reason reason = sweep->reason;

	if (key.cookie != sweep->cookie || entry->connection != sweep->connection) {
		/* Left behind when the daemon took the slots of a circuit back. */
		if (!nb_slot_owned(entry->connection, key.cookie))
			bpf_map_delete_elem(&nb_streams, &key);
		return 0;
	}
	if (key.stream < sweep->first)
		return 0;
	/* Proxies close connections under quiet streams that are well. */
	if (!entry->call.slot && reason != NB_FAIL_GAVE_UP && nb_reason_is_failure(reason))
		reason = NB_IGNORE_SILENT;
	NB_ADD(sweeping->ended, drop(&key, entry, reason, sweep->race_ns));
	return 0;
}

/* This walks the whole table, but only when a connection ends with streams under way. */
__noinline int nb_streams_sweep(const struct nb_sweep *sweep)
{
	if (!sweep)
		return 0;

	struct sweeping sweeping = { .sweep = *sweep };

	bpf_for_each_map_elem(&nb_streams, sweep_one, &sweeping, 0);
	return (int)sweeping.ended;
}

__noinline int nb_streams_close(__u32 index, __u64 cookie, __u32 reason)
{
	struct nb_sweep sweep = { .cookie = cookie, .connection = index, .reason = reason };
	struct nb_slot *slot = nb_slot_owned(index, cookie);

	if (!slot || !(slot->flags & NB_SLOT_MULTIPLEXED))
		return 0;
	if (slot->flags & NB_SLOT_BUSY)
		nb_streams_sweep(&sweep);
	slot->flags = 0;
	return nb_streams_tell(&(struct nb_stream_key){ .cookie = cookie }, index,
			       NB_STREAM_ALL_END, reason);
}

/* No answer is due while the request goes on, unless the rule takes each send for a turn. */
static __always_inline bool makes_answer_due(const struct nb_http2 *h2,
					     const struct nb_circuit *circuit)
{
	return h2->request.flags & NB_H2_END_STREAM || circuit->terms.turns;
}

__noinline int nb_streams_open(struct nb_http2 *h2, __u32 index)
{
	struct nb_slot *own = h2 ? nb_slot_owned(h2->slot, h2->cookie) : NULL;
	struct nb_circuit *circuit = own ? nb_circuit_at(own->circuit) : NULL;

	if (!circuit)
		return 0;

	struct nb_stream_key key = key_of(h2, h2->request.stream);
	struct nb_stream entry = { .call = { { key.stream, index } }, .connection = h2->slot };
	struct nb_slot *slot = nb_slot_owned(index, key.cookie);

	if (slot && !makes_answer_due(h2, circuit))
		nb_call_clear(slot, circuit, NB_CALL_WAITING);
	NB_ADD(h2->under_way, 1);
	if (NB_READ(own->flags) == NB_SLOT_MULTIPLEXED)
		own->flags = NB_SLOT_MULTIPLEXED | NB_SLOT_BUSY;
	if (!bpf_map_update_elem(&nb_streams, &key, &entry, BPF_ANY))
		return 0;

	h2->miscounted = true;
	NB_ADD(h2->under_way, -1);
	nb_count_fault(NB_FAULT_SLOTS_FULL);
	nb_call_end_as(slot, NB_IGNORE_UNFOLLOWED);
	return index == h2->slot ? 0 : nb_slot_free(index, key.cookie);
}

__noinline int nb_streams_begin_beside(const struct nb_http2 *h2, struct nb_pass *pass)
{
	const struct nb_slot *own = h2 ? nb_slot_owned(h2->slot, h2->cookie) : NULL;

	if (!own || !pass)
		return 0;

	__u32 index = nb_slot_take(h2->cookie, own->circuit);
	struct nb_slot *slot = nb_slot_at(index);

	if (!slot)
		return nb_pass_return(nb_circuit_at(own->circuit), pass);
	slot->flags = NB_SLOT_STREAM;
	slot->protocol = own->protocol;
	slot->connection = h2->slot;
	pass->bits |= NB_CALL_WAITING;
	nb_call_begin(slot, pass);
	return (int)index;
}

static __always_inline void on_more_request(const struct nb_http2 *h2,
					    const struct nb_stream_key *key)
{
	const struct nb_stream *entry = bpf_map_lookup_elem(&nb_streams, key);
	struct nb_slot *slot = entry ? nb_slot_at(call_of(key, entry)) : NULL;
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return;
	if (!(slot->call & (NB_CALL_SLOW | NB_CALL_COUNTED)))
		slot->started_ns = bpf_ktime_get_ns();
	if (makes_answer_due(h2, circuit))
		nb_call_mark(slot, NB_CALL_WAITING);
}

static __always_inline void end_stream(struct nb_http2 *h2, const struct nb_stream_key *key,
				       enum nb_reason reason)
{
	struct nb_stream *entry = bpf_map_lookup_elem(&nb_streams, key);

	if (entry && drop(key, entry, reason, 0))
		nb_streams_uncount(h2, 1);
}

__noinline int nb_streams_on_request(struct nb_http2 *h2)
{
	if (!h2)
		return NB_HTTP2_LOST;

	struct nb_stream_key key = key_of(h2, h2->request.stream);
	__u32 unwelcome = NB_READ(h2->first_unwelcome);
	enum nb_http2_type type = h2->request.type;

	if (type == NB_H2_HEADERS && key.stream > h2->last_stream) {
		h2->last_stream = key.stream;
		return unwelcome && key.stream >= unwelcome ? NB_HTTP2_MORE : NB_HTTP2_OPENS;
	}
	if (type == NB_H2_HEADERS || type == NB_H2_DATA)
		on_more_request(h2, &key);
	else if (type == NB_H2_RST_STREAM)
		end_stream(h2, &key, NB_FAIL_GAVE_UP);
	return NB_HTTP2_MORE;
}

/* A server that has sent its SETTINGS owes nothing more until the first stream. */
static __always_inline void on_settings(const struct nb_http2 *h2)
{
	struct nb_slot *slot = nb_slot_owned(h2->slot, h2->cookie);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (circuit && !NB_READ(h2->last_stream))
		nb_call_clear(slot, circuit, NB_CALL_WAITING);
}

__noinline int nb_streams_on_response(struct nb_http2 *h2)
{
	if (!h2)
		return NB_HTTP2_LOST;

	const struct nb_http2_side *frame = &h2->response;
	struct nb_stream_key key = key_of(h2, frame->stream);
	bool is_reset = frame->type == NB_H2_RST_STREAM;

	if (frame->type == NB_H2_SETTINGS)
		on_settings(h2);
	else if (is_reset || (frame->type == NB_H2_DATA && frame->flags & NB_H2_END_STREAM))
		end_stream(h2, &key,
			   is_reset ? nb_http2_reason_for_error(frame->error) : NB_IGNORE_SILENT);
	return NB_HTTP2_MORE;
}

/* Moves the call, if this is its first answer, from its slot into the event. */
static __always_inline void hand_over(struct nb_http2 *h2, struct nb_stream_event *event)
{
	struct nb_stream_key key = key_of(h2, h2->response.stream);
	struct nb_stream *entry = bpf_map_lookup_elem(&nb_streams, &key);
	__u32 index = entry ? take_call(&key, entry) : 0;
	struct nb_slot *slot = nb_slot_at(index);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!entry)
		return;
	event->stream = key.stream;
	if (circuit) {
		event->ending = nb_ending_of(slot, NB_NO_CALL, bpf_ktime_get_ns());
		event->ending.call = nb_call_clear(slot, circuit, NB_CALL_OWN_BITS);
		if (index != h2->slot)
			nb_slot_empty(slot, circuit, key.cookie);
	}
	if (h2->response.flags & NB_H2_END_STREAM) {
		event->news |= NB_STREAM_ENDS;
		nb_streams_uncount(h2, !bpf_map_delete_elem(&nb_streams, &key));
	}
}

__noinline int nb_streams_on_piece(struct nb_http2 *h2, struct nb_stream_event *event, __u32 size)
{
	if (!h2 || !event)
		return BPF_RB_NO_WAKEUP;
	*event = (struct nb_stream_event){
		.type = NB_EVENT_STREAM,
		.news = NB_STREAM_PIECE | h2->is_retiring * NB_STREAM_RETIRING,
		.reason = NB_IGNORE_SILENT,
		.size = size,
		.is_first = !h2->has_answered,
		.slot = h2->slot,
		.cookie = h2->cookie,
	};
	h2->has_answered = true;
	if (nb_http2_block_is_whole(&h2->response)) {
		event->news |= NB_STREAM_BLOCK_ENDS;
		if (h2->response.type == NB_H2_HEADERS)
			hand_over(h2, event);
	}
	return wakeup_flags(event->ending.call & NB_CALL_PROBE);
}

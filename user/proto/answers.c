/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of a stream's header blocks gives its verdict, and what that verdict is. */
#include "proto/answers.h"

#include "base/base.h"
#include "proto/hpack.h"

#define GRPC_CODES 32 /* the bits of nb_terms.failure_grpc */
#define GRPC_DEADLINE_EXCEEDED 4
#define GRPC_UNAVAILABLE 14
/* No proxy's idle timeout is shorter. */
#define LONG_REPLY_NS NB_SECOND

/* A call that has begun to be answered: by a 1xx status, or by the headers of a gRPC reply. */
struct open_call {
	uint32_t stream;
	bool awaits_trailers;
	struct nb_ending ending;
};

struct nb_answers {
	nb_answer_sink *sink;
	void *context;
	struct nb_hpack *hpack; /* NULL once lost */
	bool has_begun;
	struct nb_answer answer; /* what the present block has said so far */
	struct open_call *calls;
	size_t call_count;
	size_t call_room;
};

static struct open_call *open_call(struct nb_answers *answers, const struct nb_stream_event *event)
{
	if (answers->call_count == answers->call_room) {
		answers->call_room = 2 * answers->call_room + 1;
		answers->calls = nb_resize(answers->calls, answers->call_count, answers->call_room,
					   sizeof(*answers->calls));
	}
	answers->calls[answers->call_count] =
		(struct open_call){ .stream = event->stream, .ending = event->ending };
	return &answers->calls[answers->call_count++];
}

/* Newest first: short calls come and go behind the streams that stay. */
static struct open_call *find_call(struct nb_answers *answers, uint32_t stream)
{
	for (size_t i = answers->call_count; i--;)
		if (answers->calls[i].stream == stream)
			return &answers->calls[i];
	return NULL;
}

/* A success keeps the time of its first answer, so that a long stream is not slow. */
static void end_call(struct nb_answers *answers, struct open_call *call, enum nb_reason reason,
		     uint64_t now_ns)
{
	struct nb_ending ending = call->ending;

	*call = answers->calls[--answers->call_count];
	ending.reason = reason;
	if (nb_reason_is_failure(reason))
		ending.now_ns = now_ns;
	answers->sink(answers->context, &ending);
}

static void end_all(struct nb_answers *answers, enum nb_reason reason, uint64_t now_ns)
{
	while (answers->call_count)
		end_call(answers, &answers->calls[answers->call_count - 1], reason, now_ns);
}

/* NB_NO_CALL while the verdict is still to come. */
static enum nb_reason judge(struct open_call *call, const struct nb_answer *answer,
			    const struct nb_terms *terms)
{
	if (!call->awaits_trailers) {
		if (answer->status < NB_STATUS_MIN)
			return NB_IGNORE_UNFOLLOWED;
		if (answer->status < 200)
			return NB_NO_CALL;
		call->ending.status = answer->status;
		call->ending.retry_after_s = answer->retry_after_s;
		if (nb_status_in(&terms->failure_status, answer->status))
			return NB_FAIL_HTTP;
		call->awaits_trailers = answer->is_grpc && answer->status == 200;
	}
	if (!answer->has_grpc_status)
		return call->awaits_trailers ? NB_NO_CALL : NB_SUCCESS;
	if (answer->grpc_status >= GRPC_CODES || !(terms->failure_grpc >> answer->grpc_status & 1))
		return NB_SUCCESS;
	call->ending.status = answer->grpc_status;
	return NB_FAIL_GRPC;
}

/* Healthy gRPC servers give two of the failure statuses as well. */
static enum nb_reason excuse_grpc(const struct nb_ending *ending, bool is_retiring, uint64_t now_ns)
{
	/* The caller has used up its own time. */
	if (ending->status == GRPC_DEADLINE_EXCEEDED &&
	    nb_stream_has_stalled(ending->call, nb_ending_age_ns(ending)))
		return NB_IGNORE_SILENT;
	/* A long call has outlasted the grace that its connection was given. */
	if (ending->status == GRPC_UNAVAILABLE && is_retiring &&
	    now_ns >= ending->started_ns + NB_STALL_NS)
		return NB_IGNORE_RACE;
	return NB_FAIL_GRPC;
}

static void read_piece(struct nb_answers *answers, const struct nb_stream_event *event)
{
	answers->has_begun |= event->is_first;
	if (answers->hpack && answers->has_begun &&
	    !nb_hpack_read(answers->hpack, event->block, event->size,
			   event->news & NB_STREAM_BLOCK_ENDS, &answers->answer))
		return;
	nb_hpack_free(answers->hpack);
	answers->hpack = NULL;
}

struct nb_answers *nb_answers_new(nb_answer_sink *sink, void *context)
{
	struct nb_answers *answers = nb_alloc(1, sizeof(*answers));

	answers->sink = sink;
	answers->context = context;
	answers->hpack = nb_hpack_new();
	return answers;
}

void nb_answers_free(struct nb_answers *answers)
{
	if (!answers)
		return;
	end_all(answers, NB_IGNORE_UNFOLLOWED, 0);
	nb_hpack_free(answers->hpack);
	free(answers->calls);
	free(answers);
}

bool nb_answers_take(struct nb_answers *answers, const struct nb_stream_event *event,
		     const struct nb_terms *terms, uint64_t now_ns)
{
	bool is_new = nb_stream_event_has_call(event);
	struct open_call *call = is_new ? open_call(answers, event) :
					  find_call(answers, event->stream);
	enum nb_reason reason = NB_NO_CALL;

	if (event->news & NB_STREAM_PIECE)
		read_piece(answers, event);
	if (!answers->hpack) {
		end_all(answers, NB_IGNORE_UNFOLLOWED, 0);
		return false;
	}
	if (event->news & NB_STREAM_BLOCK_ENDS) {
		if (call)
			reason = judge(call, &answers->answer, terms);
		if (reason == NB_FAIL_GRPC)
			reason = excuse_grpc(&call->ending, event->news & NB_STREAM_RETIRING,
					     now_ns);
		answers->answer = (struct nb_answer){ 0 };
	}
	if (reason == NB_NO_CALL && event->news & NB_STREAM_ENDS)
		reason = event->reason;
	/* Proxies reset quiet streams that are well. */
	if (call && reason == NB_FAIL_RESET && now_ns >= call->ending.now_ns + LONG_REPLY_NS)
		reason = NB_IGNORE_SILENT;
	if (call && reason != NB_NO_CALL)
		end_call(answers, call, reason, is_new ? event->ending.now_ns : now_ns);
	if (event->news & NB_STREAM_ALL_END)
		end_all(answers, event->reason, now_ns);
	return true;
}

void nb_answers_pass_probes(struct nb_answers *answers, uint64_t since_ns)
{
	for (size_t i = answers->call_count; i--;) {
		struct open_call *call = &answers->calls[i];

		if (call->awaits_trailers && call->ending.call & NB_CALL_PROBE &&
		    call->ending.now_ns <= since_ns)
			end_call(answers, call, NB_SUCCESS, 0);
	}
}

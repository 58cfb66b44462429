/* SPDX-License-Identifier: BSD-2-Clause */
/* Encodes replies, and checks all that arrives over a control socket. */
#include "daemon/wire.h"

#include "daemon/exchange.h"

/* The arrays of a report, in the order in which they follow the head. */
#define TABLES(X)                    \
	X(workloads, workload_count) \
	X(rules, rule_count)         \
	X(names, name_count)         \
	X(overrides, override_count) \
	X(prefixes, prefix_count)    \
	X(circuits, circuit_count)

#define AS_FIELD(rows, count) uint32_t count;

struct head {
	uint64_t stamp; /* first in every release */
	int code;
	struct nb_error error;
	struct nb_health health;
	TABLES(AS_FIELD)
};

#define ENDS(array) (memchr((array), '\0', sizeof(array)) != NULL)
#define IS_BOOL(place) (*(const unsigned char *)&(place) <= 1)
#define BELOW(value, end) ((size_t)(value) < (size_t)(end))

uint64_t nb_wire_stamp(void)
{
	uint64_t stamp = nb_hash(0, NB_VERSION) ^ sizeof(struct nb_request);
	const struct nb_report *report = NULL;

#define MIX(rows, count) stamp = nb_hash(stamp + sizeof(*report->rows), #rows);
	TABLES(MIX)
	return stamp + sizeof(struct head);
}

static bool override_is_valid(const struct nb_override *override)
{
	return ENDS(override->target.workload) && ENDS(override->target.rule) &&
	       ENDS(override->who) && ENDS(override->reason) && override->force <= NB_FORCE_SHED &&
	       override->shed_ppm <= NB_WHOLE;
}

bool nb_request_is_valid(const struct nb_request *request)
{
	return BELOW(request->verb, NB_VERBS) && override_is_valid(&request->override) &&
	       (request->verb != NB_ASK_FORCE || request->override.force != NB_UNFORCED);
}

static bool health_is_valid(const struct nb_health *health)
{
	return ENDS(health->policy) && ENDS(health->reload_error) && IS_BOOL(health->is_daemon) &&
	       IS_BOOL(health->off) && IS_BOOL(health->can_abort);
}

static bool workloads_row_is_valid(const struct nb_report *report, size_t i)
{
	const struct nb_workload_row *row = &report->workloads[i];

	return ENDS(row->name) && ENDS(row->instance) && ENDS(row->pattern) && ENDS(row->cgroup) &&
	       ENDS(row->problem) && ENDS(row->note) && IS_BOOL(row->attached) &&
	       BELOW(row->selector, NB_SELECT_CONTAINER + 1);
}

static bool rules_row_is_valid(const struct nb_report *report, size_t i)
{
	const struct nb_rule_row *row = &report->rules[i];

	return ENDS(row->workload) && ENDS(row->name) && ENDS(row->runbook) &&
	       row->mode <= NB_MODE_OFF && row->pooled <= NB_POOLED_OFF &&
	       row->fallback <= NB_RESPONDER;
}

static bool names_row_is_valid(const struct nb_report *report, size_t i)
{
	const struct nb_name_row *row = &report->names[i];

	return row->rule < report->rule_count && ENDS(row->host) && ENDS(row->problem);
}

static bool overrides_row_is_valid(const struct nb_report *report, size_t i)
{
	return override_is_valid(&report->overrides[i]);
}

static bool prefixes_row_is_valid(const struct nb_report *report, size_t i)
{
	const struct nb_prefix_row *row = &report->prefixes[i];

	return row->rule < report->rule_count &&
	       (row->name == NB_NO_ROW || row->name < report->name_count) &&
	       row->prefix_len <= 128 && IS_BOOL(row->any) && IS_BOOL(row->is_standby);
}

static bool circuits_row_is_valid(const struct nb_report *report, size_t i)
{
	const struct nb_circuit_row *row = &report->circuits[i];

	return row->workload < report->workload_count && row->rule < report->rule_count &&
	       (row->name == NB_NO_ROW || row->name < report->name_count) &&
	       (row->override == NB_NO_ROW || row->override < report->override_count) &&
	       row->state < NB_STATES && row->memory.state < NB_STATES &&
	       row->memory.trip.trigger < NB_TRIGGERS && IS_BOOL(row->memory.has_succeeded) &&
	       IS_BOOL(row->is_standby) && IS_BOOL(row->capped) && IS_BOOL(row->throttled);
}

void nb_reply_encode(struct nb_reply *reply, struct evbuffer *out)
{
	struct nb_report *report = &reply->report;
	struct head head;

	memset(&head, 0, sizeof(head));
	head.stamp = nb_wire_stamp();
	head.code = reply->code;
	head.health = report->health;
	NB_COPY(head.error.text, reply->error.text);
#define PUT_COUNT(rows, count) head.count = report->count;
	TABLES(PUT_COUNT)
	evbuffer_add(out, &head, sizeof(head));
#define PUT_ROWS(rows, count) \
	nb_exchange_hand_over(out, report->rows, report->count * sizeof(*report->rows));
	TABLES(PUT_ROWS)
	*report = (struct nb_report){};
}

static void *take(const char **next, size_t count, size_t size)
{
	void *rows = memcpy(nb_alloc(count, size), *next, count * size);

	*next += count * size;
	return rows;
}

static bool all(const struct nb_report *report, size_t count,
		bool (*is_valid)(const struct nb_report *, size_t))
{
	for (size_t i = 0; i < count; i++)
		if (!is_valid(report, i))
			return false;
	return true;
}

int nb_reply_decode(const void *bytes, size_t size, struct nb_reply *reply)
{
	struct nb_report *report = &reply->report;
	uint64_t expected = sizeof(struct head);
	const char *next = bytes;
	struct head head = {};

	*reply = (struct nb_reply){};
	if (size < sizeof(head.stamp))
		return -EBADMSG;
	memcpy(&head, bytes, NB_MIN(size, sizeof(head)));
	if (head.stamp != nb_wire_stamp())
		return -EPROTONOSUPPORT;
#define ADD_SIZE(rows, count) expected += (uint64_t)head.count * sizeof(*report->rows);
	TABLES(ADD_SIZE)
	if (size != expected || head.code > 0 || !ENDS(head.error.text) ||
	    !health_is_valid(&head.health))
		return -EBADMSG;

	next += sizeof(head);
#define GET_ROWS(rows, count)       \
	report->count = head.count; \
	report->rows = take(&next, head.count, sizeof(*report->rows));
	TABLES(GET_ROWS)
#define AND_VALID(rows, count) &&all(report, report->count, rows##_row_is_valid)
	if (!(true TABLES(AND_VALID))) {
		nb_report_clear(report);
		return -EBADMSG;
	}
	report->health = head.health;
	reply->code = head.code;
	reply->error = head.error;
	return 0;
}

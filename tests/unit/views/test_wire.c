/* SPDX-License-Identifier: BSD-2-Clause */
/* The control protocol. */
#include "expect.h"

#include "daemon/service.h"

static int decode(struct evbuffer *wire, size_t size, struct nb_reply *reply)
{
	return nb_reply_decode(evbuffer_pullup(wire, -1), size, reply);
}

/* Sends the sample, and puts what arrives in its place. */
static int send_report(void)
{
	struct evbuffer *wire = evbuffer_new();
	int code;

	nb_reply_encode(&answers.items->reply, wire);
	code = decode(wire, evbuffer_get_length(wire), &answers.items->reply);
	evbuffer_free(wire);
	return code;
}

static void test_a_report_arrives_as_it_left(void **state)
{
	struct nb_circuit_row sent = *report->circuits;

	add_override(report, NB_FORCE_OPEN);
	assert_int_equal(send_report(), 0);
	assert_int_equal(report->circuit_count, 1);
	assert_memory_equal(&report->circuits->totals, &sent.totals, sizeof(sent.totals));
	assert_string_equal(report->rules->name, "payments");
	assert_string_equal(report->overrides->reason, "drill");
	assert_int_equal(report->health.pid, 42);
}

static void test_every_truncation_is_refused(void **state)
{
	struct evbuffer *wire = evbuffer_new();
	struct nb_reply reply;

	nb_reply_encode(&answers.items->reply, wire);
	for (size_t size = 0; size < evbuffer_get_length(wire); size++)
		assert_int_equal(decode(wire, size, &reply), -EBADMSG);
	*evbuffer_pullup(wire, -1) ^= 1;
	assert_int_equal(decode(wire, sizeof(uint64_t), &reply), -EPROTONOSUPPORT);
	evbuffer_free(wire);
}

#define assert_refused(damage)                             \
	do {                                               \
		damage;                                    \
		assert_int_equal(send_report(), -EBADMSG); \
		*report = sample_report();                 \
	} while (0)

static void test_rows_that_would_mislead_a_printer_are_refused(void **state)
{
	assert_refused(report->circuits->workload = 1);
	assert_refused(report->circuits->rule = 1);
	assert_refused(report->circuits->name = 0);
	assert_refused(report->circuits->override = 0);
	assert_refused(report->circuits->state = NB_STATES);
	assert_refused(report->rules->mode = NB_MODE_OFF + 1);
	assert_refused(memset(report->rules->runbook, 'x', NB_TEXT_SIZE));
	assert_refused(memset(report->health.policy, 'x', NB_TEXT_SIZE));
}

static int refuse_reload(void *calls, const char *who, struct nb_error *error)
{
	++*(int *)calls;
	return nb_fail(error, -EINVAL, "not for %s", who);
}

static void test_a_request_is_served_only_when_whole_and_valid(void **state)
{
	struct nb_request request = { nb_wire_stamp(), NB_ASK_RELOAD, { .who = "root" } };
	struct evbuffer *wire = evbuffer_new();
	int calls = 0;
	struct nb_service service = { .reload = refuse_reload, .context = &calls };
	struct nb_reply reply;

	nb_control_answer(&service, (char *)&request, sizeof(request) - 1, wire);
	assert_int_equal(evbuffer_get_length(wire), 0);
	nb_control_answer(&service, (char *)&request, sizeof(request), wire);
	assert_int_equal(decode(wire, evbuffer_get_length(wire), &reply), 0);
	assert_string_equal(reply.error.text, "not for root");
	nb_report_clear(&reply.report);

	memset(request.override.who, 'x', sizeof(request.override.who));
	nb_control_answer(&service, (char *)&request, sizeof(request), wire);
	assert_int_equal(calls, 1);
	evbuffer_free(wire);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_a_report_arrives_as_it_left),
		TEST(test_every_truncation_is_refused),
		TEST(test_rows_that_would_mislead_a_printer_are_refused),
		TEST(test_a_request_is_served_only_when_whole_and_valid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

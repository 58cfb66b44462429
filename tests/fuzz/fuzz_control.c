/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The control protocol, both ways. Random bytes would never pass the stamp and the sizes, so the
 * input is taken both as it is and as a list of changes to a valid message. Every reply that is
 * accepted goes through every printer.
 */
#include <jansson.h>

#include "../unit/views/sample.h"
#include "cli/explain.h"
#include "cli/status.h"
#include "cli/suggest.h"
#include "daemon/exposition.h"
#include "daemon/service.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

/* Each change is two bytes of place, one of length and one of value. */
static void change(void *message, size_t message_size, const uint8_t *data, size_t size)
{
	for (; size >= 4; data += 4, size -= 4) {
		size_t place = (size_t)(data[0] << 8 | data[1]) % message_size;
		size_t length = data[2] < 128 ? 1 : (size_t)(data[2] - 127) * 2;

		memset((char *)message + place, data[3], NB_MIN(length, message_size - place));
	}
}

static void require_safe(char *text)
{
	require(is_safe_on_a_terminal(text));
	free(text);
}

static void print_all(struct nb_answers *answers)
{
	struct nb_report *report = &answers->items->reply.report;
	struct nb_question anything = { "any", "pay.test", 0, &(union nb_addr){}, 1, 0, NULL };
	char *text = CAPTURE(nb_status_print_json(answers, out));
	json_t *json = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
	struct nb_ledger ledger = {};

	require(json);
	json_decref(json);
	require_safe(text);
	require_safe(CAPTURE(nb_status_print_table(answers, true, out)));
	require_safe(CAPTURE(nb_explain_print(&anything, answers, out)));
	require_safe(CAPTURE(nb_suggest_print(report, out)));
	/* Metrics never come off the wire, and may trust an id to be a place in the table. */
	for (size_t i = 0; i < report->circuit_count; i++)
		report->circuits[i].id %= 16;
	require_safe(CAPTURE(nb_expose_report(report, &ledger, out)));
	nb_ledger_clear(&ledger);
}

static void receive(const void *bytes, size_t size)
{
	NB_AUTO_ANSWERS struct nb_answers answers = answers_of((struct nb_report){});

	if (!nb_reply_decode(bytes, size, &answers.items->reply))
		print_all(&answers);
}

static void give_report(void *context, struct nb_report *report)
{
	*report = sample_report();
	*NB_PUSH(report->names, report->name_count) = (struct nb_name_row){ .host = "pay.test" };
	*NB_PUSH(report->prefixes, report->prefix_count) = (struct nb_prefix_row){ .any = true };
	add_override(report, NB_FORCE_SHED);
	add_circuit(report, 8)->override = 0;
}

static int take_reload(void *context, const char *who, struct nb_error *error)
{
	require(strlen(who) < NB_NAME_SIZE);
	return nb_fail(error, -EINVAL, "%s", who);
}

static int take_reset(void *context, const struct nb_target *target, const char *who,
		      struct nb_error *error)
{
	require(strlen(target->workload) < NB_NAME_SIZE && strlen(target->rule) < NB_NAME_SIZE);
	return take_reload(context, who, error);
}

static int take_force(void *context, const struct nb_override *override, struct nb_error *error)
{
	require(strlen(override->reason) < NB_TEXT_SIZE && override->shed_ppm <= NB_WHOLE);
	require(override->force >= NB_FORCE_OPEN && override->force <= NB_FORCE_SHED);
	return take_reset(context, &override->target, override->who, error);
}

/* Whatever was asked, what the server says must be a reply. It is then changed and received. */
static void exchange(const void *request, size_t request_size, const uint8_t *data, size_t size)
{
	struct nb_service service = { give_report, take_reload, take_force, take_reset, NULL };
	struct evbuffer *wire = evbuffer_new();
	struct nb_reply reply;
	size_t length;

	nb_control_answer(&service, request, request_size, wire);
	length = evbuffer_get_length(wire);
	if (length) {
		require(!nb_reply_decode(evbuffer_pullup(wire, -1), length, &reply));
		nb_report_clear(&reply.report);
	}
	if (length && size) {
		change(evbuffer_pullup(wire, -1), length, data, size);
		receive(evbuffer_pullup(wire, -1), length);
	}
	evbuffer_free(wire);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct nb_request request = { .stamp = nb_wire_stamp(), .verb = NB_ASK_REPORT };

	receive(data, size);
	exchange(data, size, NULL, 0);
	exchange(&request, sizeof(request), data, size);
	request.verb = size % NB_VERBS;
	change(&request, sizeof(request), data, size);
	exchange(&request, sizeof(request), NULL, 0);
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the circuits that bear on a question. */
#include "cli/explain.h"

#include "route.h"

static bool in_prefix(const union nb_addr *addr, const union nb_addr *prefix, unsigned int bits)
{
	return !memcmp(addr, prefix, bits / 8) &&
	       (bits % 8 == 0 ||
		!((addr->bytes[bits / 8] ^ prefix->bytes[bits / 8]) >> (8 - bits % 8)));
}

bool nb_question_covers(const struct nb_question *question, const struct nb_endpoint *to)
{
	if (question->port && question->port != to->port)
		return false;
	for (size_t i = 0; i < question->addr_count; i++)
		if (in_prefix(&to->addr, &question->addrs[i], question->prefix_len))
			return true;
	return false;
}

static bool overlaps(const struct nb_prefix_row *prefix, const struct nb_question *question,
		     const union nb_addr *addr)
{
	if (question->port && prefix->to.port && question->port != prefix->to.port)
		return false;
	return in_prefix(addr, &prefix->to.addr,
			 NB_MIN(prefix->prefix_len, question->prefix_len)) &&
	       (prefix->any || !question->prefix_len ||
		nb_addr_is_v4(addr) == nb_addr_is_v4(&prefix->to.addr));
}

/* The kernel's own choice among a workload's routes, for one address and port. */
static bool rule_wins(const struct nb_report *report, uint32_t rule,
		      const struct nb_question *question, const union nb_addr *addr)
{
	struct nb_route best[2] = {}; /* for every port, and for this one */
	const struct nb_route *chosen;

	for (size_t i = 0; i < report->prefix_count; i++) {
		const struct nb_prefix_row *prefix = &report->prefixes[i];
		uint32_t bits = prefix->any ? NB_ROUTE_ANY_BITS :
					      NB_ROUTE_FAMILY_BITS + prefix->prefix_len;
		struct nb_route *route = &best[prefix->to.port != 0];

		if (bits > route->prefix_bits && overlaps(prefix, question, addr) &&
		    !strcmp(report->rules[prefix->rule].workload, report->rules[rule].workload))
			*route = (struct nb_route){ .prefix_bits = bits,
						    .terms.rule = prefix->rule,
						    .terms.is_standby = prefix->is_standby };
	}
	chosen = nb_route_choose(best[1].prefix_bits ? &best[1] : NULL,
				 best[0].prefix_bits ? &best[0] : NULL,
				 &(struct nb_endpoint){ .addr = *addr, .port = question->port });
	return chosen && chosen->terms.rule == rule && !chosen->terms.is_standby;
}

/* The circuit of a `per: rule` has no address, so its rule's routes must tell. */
static bool rule_covers(const struct nb_report *report, uint32_t rule,
			const struct nb_question *question)
{
	bool exact = question->port && question->prefix_len == 128;

	for (size_t i = 0; i < report->prefix_count; i++)
		for (size_t j = 0; report->prefixes[i].rule == rule && j < question->addr_count;
		     j++)
			if (!report->prefixes[i].is_standby &&
			    overlaps(&report->prefixes[i], question, &question->addrs[j]) &&
			    (!exact || rule_wins(report, rule, question, &question->addrs[j])))
				return true;
	return false;
}

bool nb_question_meets(const struct nb_question *question, const struct nb_report *report,
		       const struct nb_target *target)
{
	if (!*target->workload)
		return nb_question_covers(question, &target->endpoint);
	for (uint32_t rule = 0; rule < report->rule_count; rule++)
		if (nb_target_covers(target, report->rules[rule].workload, report->rules[rule].name,
				     NULL) &&
		    rule_covers(report, rule, question))
			return true;
	return false;
}

static bool bears_on(const struct nb_view *view, const struct nb_question *question)
{
	/* A name that only the workload can resolve may stand for any address. */
	if (question->unresolved)
		return nb_explain_is_rejecting(view) && (!question->port || !view->row->to.port ||
							 question->port == view->row->to.port);
	return view->row->to.port ? nb_question_covers(question, &view->row->to) :
				    rule_covers(view->report, view->row->rule, question);
}

void nb_question_find(const struct nb_question *question, const struct nb_answers *answers,
		      struct nb_views *views)
{
	size_t kept = 0;

	for (size_t i = 0; i < answers->count; i++)
		nb_views_add(views, &answers->items[i].reply.report);
	for (size_t i = 0; i < views->count; i++)
		if (bears_on(&views->items[i], question))
			views->items[kept++] = views->items[i];
	views->count = kept;
	nb_views_sort_worst_first(views);
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Every key: its field, type, default and bounds, and when it can have no effect. */
#include "policy/keys.h"

#define IDLE_IF(condition, reason, ...)                                                 \
	do {                                                                            \
		static const struct nb_idleness idleness = { reason, { __VA_ARGS__ } }; \
		if (condition)                                                          \
			return &idleness;                                               \
	} while (0)

static bool uses_rates(const struct nb_settings *settings)
{
	return settings->breaker.failure_rate_ppm ||
	       (settings->slow_call_ns && settings->breaker.slow_rate_ppm);
}

static bool outlasts(uint64_t ns, uint64_t timeout_ns)
{
	return timeout_ns && ns >= timeout_ns;
}

static const struct nb_idleness *needs_rates(const struct nb_rule *rule)
{
	IDLE_IF(!uses_rates(&rule->settings), "no rate is tested", "failure_rate", "slow_call",
		"slow_rate");
	return NULL;
}

static const struct nb_idleness *needs_opening(const struct nb_rule *rule)
{
	IDLE_IF(!uses_rates(&rule->settings) && !rule->settings.breaker.consecutive_failures,
		"the circuit never opens", "failure_rate", "consecutive_failures", "slow_call");
	return NULL;
}

static const struct nb_idleness *span_idle(const struct nb_rule *rule)
{
	IDLE_IF(!rule->settings.breaker.consecutive_failures, "runs of failures are not counted",
		"consecutive_failures");
	return NULL;
}

static const struct nb_idleness *unreachable_idle(const struct nb_rule *rule)
{
	const struct nb_settings *settings = &rule->settings;

	IDLE_IF(outlasts(settings->unreachable_after_ns, settings->connect_timeout_ns) &&
			outlasts(settings->unreachable_after_ns, settings->response_timeout_ns),
		"the call is aborted first", "connect_timeout", "response_timeout");
	return NULL;
}

static const struct nb_idleness *slow_call_idle(const struct nb_rule *rule)
{
	IDLE_IF(outlasts(rule->settings.slow_call_ns, rule->settings.response_timeout_ns),
		"the call is aborted first", "response_timeout");
	return NULL;
}

static const struct nb_idleness *slow_rate_idle(const struct nb_rule *rule)
{
	IDLE_IF(!rule->settings.slow_call_ns, "no call counts as slow", "slow_call");
	return NULL;
}

static const struct nb_idleness *max_open_idle(const struct nb_rule *rule)
{
	if (rule->settings.max_open_endpoints_ppm == NB_WHOLE)
		return NULL;
	IDLE_IF(rule->settings.per_rule, "the rule has one circuit", "per");
	IDLE_IF(rule->to_count == 1 && nb_destination_is_endpoint(rule->to),
		"the rule has one endpoint", "to");
	return needs_opening(rule);
}

static const struct nb_idleness *connecting_idle(const struct nb_rule *rule)
{
	const uint32_t *limit = rule->settings.limit;

	IDLE_IF(limit[NB_CONNECTIONS] && limit[NB_CONNECTING] > limit[NB_CONNECTIONS],
		"an unfinished connect counts as a connection", "max_connections");
	return NULL;
}

static const struct nb_idleness *burst_idle(const struct nb_rule *rule)
{
	IDLE_IF(!rule->settings.rate_interval_ns, "there is no rate to exceed", "rate_limit");
	return NULL;
}

static const struct nb_idleness *siblings_idle(const struct nb_rule *rule)
{
	IDLE_IF(rule->settings.per_rule, "all of the rule's addresses open together", "per");
	IDLE_IF(rule->to_count == 1 && rule->to->prefix_len == 128,
		"a single address has no siblings", "to");
	for (size_t i = 0; i < rule->to_count; i++)
		IDLE_IF(rule->to[i].kind == NB_TO_ANY,
			"unrelated servers cannot stand in for each other", "to");
	return NULL;
}

static bool is_ipv4(const struct nb_destination *to)
{
	return to->kind == NB_TO_PREFIX && nb_addr_is_v4(&to->endpoint.addr);
}

static const struct nb_idleness *standby_idle(const struct nb_rule *rule)
{
	const struct nb_destination *standby = &rule->settings.fallback.standby;
	bool all_ipv4 = true;

	IDLE_IF(rule->to_count == 1 && !strcmp(nb_destination_text(rule->to).text,
					       nb_destination_text(standby).text),
		"the standby is the rule's only destination", "to");
	for (size_t i = 0; i < rule->to_count; i++)
		all_ipv4 &= is_ipv4(&rule->to[i]);
	IDLE_IF(all_ipv4 && standby->kind == NB_TO_PREFIX && !is_ipv4(standby),
		"an IPv4 socket cannot reach an IPv6 standby", "to");
	return NULL;
}

static const struct nb_idleness *fallback_idle(const struct nb_rule *rule)
{
	if (rule->settings.fallback.kind == NB_SIBLINGS)
		return siblings_idle(rule);
	return rule->settings.fallback.kind == NB_STANDBY ? standby_idle(rule) : NULL;
}

#define MEMBER(type, member) offsetof(type, member), sizeof(((type *)0)->member)
#define FIELD(member) MEMBER(struct nb_settings, member)
#define WINDOW_FIELDS \
	offsetof(struct nb_settings, breaker), offsetof(struct nb_breaker_config, min_calls)
#define COUNT(preset, most) &nb_count_type, preset, .min = 1, .max = (most)
#define DURATION(preset) &nb_duration_type, preset, .min = NB_MS, .max = NB_DAY
#define SHARE(preset, most) &nb_share_type, preset, .min = 1, .max = (most)
#define CHOICE(preset, ...)                                            \
	&nb_choice_type, preset, .choices = (const struct nb_choice[]) \
	{                                                              \
		__VA_ARGS__,                                           \
		{                                                      \
			NULL, 0                                        \
		}                                                      \
	}
#define OR_OFF .may_be_off = true
#define MILLION 1000000

const struct nb_key nb_rule_keys[] = {
	{ "mode", FIELD(mode),
	  CHOICE("enforce", { "enforce", NB_ENFORCE }, { "observe", NB_OBSERVE },
		 { "off", NB_MODE_OFF }) },
	{ "window", WINDOW_FIELDS, &nb_window_type, "10s", .idle = needs_rates },
	{ "min_calls", FIELD(breaker.min_calls), COUNT("20", MILLION), .idle = needs_rates },
	{ "failure_rate", FIELD(breaker.failure_rate_ppm), SHARE("50%", NB_WHOLE), OR_OFF },
	{ "failure_status", FIELD(failure_status), &nb_status_type, "500, 502-504", OR_OFF },
	{ "failure_grpc", FIELD(failure_grpc), &nb_grpc_type,
	  "UNAVAILABLE, DEADLINE_EXCEEDED, INTERNAL", OR_OFF },
	{ "consecutive_failures", FIELD(breaker.consecutive_failures), COUNT("10", MILLION),
	  OR_OFF },
	{ "consecutive_span", FIELD(breaker.consecutive_span_ns), &nb_duration_type, "1s",
	  .max = NB_DAY, .idle = span_idle },
	{ "open_for", FIELD(breaker.open_for_ns), DURATION("5s"), .idle = needs_opening },
	{ "open_for_max", FIELD(breaker.open_for_max_ns), DURATION("30s"), .idle = needs_opening },
	{ "jitter", FIELD(breaker.jitter_ppm), &nb_share_type, "20%", .max = NB_WHOLE, OR_OFF,
	  .idle = needs_opening },
	{ "probes", FIELD(breaker.probes), COUNT("5", 10000), .idle = needs_opening },
	{ "probe_timeout", FIELD(breaker.probe_timeout_ns), DURATION("5s"), .idle = needs_opening },
	{ "reject_with", FIELD(reject_errno),
	  CHOICE("ECONNREFUSED", { "ECONNREFUSED", ECONNREFUSED },
		 { "EHOSTUNREACH", EHOSTUNREACH }) },
	{ "unreachable_after", FIELD(unreachable_after_ns), DURATION("2s"), OR_OFF,
	  .idle = unreachable_idle },
	{ "cancel_grace", FIELD(cancel_grace_ns), DURATION("1s") },
	{ "slow_call", FIELD(slow_call_ns), DURATION("off"), OR_OFF, .idle = slow_call_idle },
	{ "slow_rate", FIELD(breaker.slow_rate_ppm), SHARE("80%", NB_WHOLE), OR_OFF,
	  .idle = slow_rate_idle },
	{ "calls", FIELD(turns), CHOICE("auto", { "auto", false }, { "turns", true }) },
	{ "pooled", FIELD(pooled),
	  CHOICE("http", { "http", NB_POOLED_HTTP }, { "all", NB_POOLED_ALL },
		 { "off", NB_POOLED_OFF }) },
	{ "connect_timeout", FIELD(connect_timeout_ns), DURATION("off"), OR_OFF },
	{ "response_timeout", FIELD(response_timeout_ns), DURATION("off"), OR_OFF },
	{ "per", FIELD(per_rule), CHOICE("endpoint", { "endpoint", false }, { "rule", true }) },
	{ "max_open_endpoints", FIELD(max_open_endpoints_ppm), SHARE("100%", NB_WHOLE),
	  .idle = max_open_idle },
	{ "max_connections", FIELD(limit[NB_CONNECTIONS]), COUNT("off", MILLION), OR_OFF },
	{ "max_connecting", FIELD(limit[NB_CONNECTING]), COUNT("off", MILLION), OR_OFF,
	  .idle = connecting_idle },
	{ "max_in_flight", FIELD(limit[NB_IN_FLIGHT]), COUNT("off", MILLION), OR_OFF },
	{ "rate_limit", FIELD(rate_interval_ns), &nb_rate_type, "off", .min = NB_US, .max = NB_HOUR,
	  OR_OFF },
	{ "burst", FIELD(burst), COUNT(NULL, MILLION), .idle = burst_idle },
	{ "retry_budget", FIELD(retry_budget_ppm), SHARE("off", 10ULL * NB_WHOLE), OR_OFF },
	{ "ramp", FIELD(ramp_ns), DURATION("off"), OR_OFF, .idle = needs_opening },
	{ "fallback", FIELD(fallback), &nb_fallback_type, "off", OR_OFF, .idle = fallback_idle },
	{ "runbook", FIELD(runbook), &nb_link_type, "off", OR_OFF },
	{ "inspect_tls", FIELD(inspect_tls),
	  CHOICE("false", { "true", true }, { "false", false }) },
	{},
};
_Static_assert(NB_COUNT(nb_rule_keys) <= NB_MAX_KEYS, "raise NB_MAX_KEYS");
_Static_assert(offsetof(struct nb_breaker_config, min_calls) == sizeof(uint64_t) + sizeof(uint32_t),
	       "the window's two fields must come first");

#define LIMIT(member, preset, most)                                            \
	{                                                                      \
#member, MEMBER(struct nb_limits, member), COUNT(preset, most) \
	}

const struct nb_key nb_limit_keys[] = {
	LIMIT(circuits, "2048", 1 << 20),
	LIMIT(connections, "60000", 1 << 22),
	LIMIT(cgroups, "1024", 1 << 16),
	LIMIT(routes, "65536", 1 << 22),
	{},
};

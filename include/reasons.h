/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Every state, reason and fault that netbreaker names. A row gives the constant, its name in JSON
 * and metrics, and its words in a sentence. Rows index arrays in pinned maps: adding one changes
 * NB_LAYOUT.
 */
#pragma once

#include "types.h"

#define NB_STATE_TABLE(X)                \
	X(NB_CLOSED, "closed", "closed") \
	X(NB_OPEN, "open", "open")       \
	X(NB_HALF_OPEN, "half-open", "half-open")

enum NB_BYTE nb_state { NB_STATE_TABLE(NB_AS_ENUM) NB_STATES };

#define NB_FAILURE_TABLE(X)                                                   \
	X(NB_FAIL_REFUSED, "refused", "connect refused")                      \
	X(NB_FAIL_UNREACHABLE, "unreachable", "unreachable")                  \
	X(NB_FAIL_UNANSWERED, "connect_unanswered", "connect unanswered")     \
	X(NB_FAIL_UNACKNOWLEDGED, "unacknowledged", "bytes unacknowledged")   \
	X(NB_FAIL_HTTP, "http_status", "HTTP status")                         \
	X(NB_FAIL_GRPC, "grpc_status", "gRPC status")                         \
	X(NB_FAIL_CLOSED, "peer_closed", "closed by the peer")                \
	X(NB_FAIL_RESET, "peer_reset", "reset by the peer")                   \
	X(NB_FAIL_GAVE_UP, "caller_timeout", "given up by the caller")        \
	X(NB_FAIL_CONNECT_TIMEOUT, "connect_timeout", "past connect_timeout") \
	X(NB_FAIL_RESPONSE_TIMEOUT, "response_timeout", "past response_timeout")

#define NB_IGNORED_TABLE(X)                                                 \
	X(NB_IGNORE_CANCELLED, "cancelled", "cancelled by the caller")      \
	X(NB_IGNORE_RACE, "keep_alive_race", "lost a keep-alive race")      \
	X(NB_IGNORE_PROXIED, "proxied", "about a site behind a proxy")      \
	X(NB_IGNORE_SILENT, "silent", "ended with no answer due")           \
	X(NB_IGNORE_LOCAL, "local", "failed or aborted on this host")       \
	X(NB_IGNORE_STALE, "stale", "not admitted under the present state") \
	X(NB_IGNORE_UNFOLLOWED, "unfollowed", "on a stream that could not be followed")

/* How a call ended. Failures come first, so that an array of NB_FAILURES holds them alone. */
enum NB_BYTE nb_reason {
	NB_FAILURE_TABLE(NB_AS_ENUM) NB_IGNORED_TABLE(NB_AS_ENUM) NB_SLOW,
	NB_SUCCESS,
	NB_NO_CALL, /* what was admitted turned out not to be a call, and is not counted */
};
#define NB_FAILURES NB_IGNORE_CANCELLED
#define NB_REASONS NB_SUCCESS /* those counted on the circuit; successes are counted per CPU */

NB_INLINE bool nb_reason_is_failure(enum nb_reason reason)
{
	return reason < NB_FAILURES;
}

NB_INLINE bool nb_reason_is_ignored(enum nb_reason reason)
{
	return reason >= NB_FAILURES && reason < NB_SLOW;
}

/* The bulkheads. They are also the first rejections, in this order. */
enum nb_limit { NB_CONNECTIONS, NB_CONNECTING, NB_IN_FLIGHT, NB_LIMITS };

#define NB_REJECTION_TABLE(X)                                               \
	X(NB_REJECT_CONNECTIONS, "max_connections", "over max_connections") \
	X(NB_REJECT_CONNECTING, "max_connecting", "over max_connecting")    \
	X(NB_REJECT_IN_FLIGHT, "max_in_flight", "over max_in_flight")       \
	X(NB_REJECT_OPEN, "open", "by the open circuit")                    \
	X(NB_REJECT_FORCED, "forced", "by force open")                      \
	X(NB_REJECT_RATE, "rate_limit", "over rate_limit")                  \
	X(NB_REJECT_BUDGET, "retry_budget", "over retry_budget")            \
	X(NB_REJECT_RAMP, "ramp", "while traffic ramps up")                 \
	X(NB_REJECT_SHED, "shed", "by force shed")

enum NB_BYTE nb_rejection { NB_REJECTION_TABLE(NB_AS_ENUM) NB_REJECTIONS };

/* What a connection speaks, which settles how much of its calls can be seen. */
#define NB_PROTOCOL_TABLE(X)                                                      \
	X(NB_UNKNOWN, "unknown", "nothing sent yet")                              \
	X(NB_HTTP1, "http1", "HTTP/1 status")                                     \
	X(NB_HTTP2, "http2", "HTTP/2 and gRPC status")                            \
	X(NB_HTTPS, "https", "HTTP status inside TLS")                            \
	X(NB_TLS, "tls", "TLS, status not visible")                               \
	X(NB_OTHER, "tcp", "TCP, status not visible")                             \
	X(NB_TUNNEL, "tunnel", "upgraded or tunnelled, status not visible")       \
	X(NB_UNFOLLOWED, "unfollowed", "stream not followed, status not visible") \
	X(NB_DIVERTED, "fallback", "on a fallback")

enum NB_BYTE nb_protocol { NB_PROTOCOL_TABLE(NB_AS_ENUM) NB_PROTOCOLS };

/* Our own troubles. Each lets the call through. */
#define NB_FAULT_TABLE(X)                                                                         \
	X(NB_FAULT_CIRCUITS_FULL, "circuits_full", "calls unprotected: limits.circuits reached")  \
	X(NB_FAULT_SLOTS_FULL, "connections_full", "calls unwatched: limits.connections reached") \
	X(NB_FAULT_NO_MEMORY, "no_memory", "calls unwatched: no kernel memory")                   \
	X(NB_FAULT_EVENT_LOST, "events_lost", "events lost to a full ring buffer")                \
	X(NB_FAULT_NO_LEASE, "no_lease", "calls let through because the lease had lapsed")        \
	X(NB_FAULT_CANNOT_ABORT, "cannot_abort", "calls let through: socket not abortable")

enum nb_fault { NB_FAULT_TABLE(NB_AS_ENUM) NB_FAULTS };

/* Why a circuit last changed state. */
#define NB_TRIGGER_TABLE(X)                                                  \
	X(NB_BY_NOTHING, "none", "no change yet")                            \
	X(NB_BY_FAILURE_RATE, "failure_rate", "failure rate")                \
	X(NB_BY_SLOW_RATE, "slow_rate", "slow rate")                         \
	X(NB_BY_CONSECUTIVE, "consecutive_failures", "consecutive failures") \
	X(NB_BY_TIMER, "open_time_over", "open time over")                   \
	X(NB_BY_PROBES_FAILED, "probes_failed", "probes failed")             \
	X(NB_BY_PROBES_PASSED, "probes_passed", "probes passed")             \
	X(NB_BY_OPERATOR, "operator", "reset or forced")

enum NB_BYTE nb_trigger { NB_TRIGGER_TABLE(NB_AS_ENUM) NB_TRIGGERS };

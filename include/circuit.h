/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A circuit as it lies in kernel memory: its gate, its terms and its counters. */
#pragma once

#include "address.h"
#include "reasons.h"

enum NB_BYTE nb_mode { NB_ENFORCE, NB_OBSERVE, NB_MODE_OFF };
enum NB_BYTE nb_pooled { NB_POOLED_HTTP, NB_POOLED_ALL, NB_POOLED_OFF };
enum NB_BYTE nb_force { NB_UNFORCED, NB_FORCE_OPEN, NB_FORCE_CLOSED, NB_FORCE_SHED };
enum NB_BYTE nb_fallback { NB_NO_FALLBACK, NB_STANDBY, NB_SIBLINGS, NB_RESPONDER };

#define NB_STATUS_MIN 100
#define NB_STATUS_MAX 599

struct nb_status_set {
	__u64 bits[8]; /* bit 0 is status NB_STATUS_MIN */
};

NB_INLINE bool nb_status_in(const struct nb_status_set *set, __u32 status)
{
	__u32 bit = status - NB_STATUS_MIN;

	return bit <= NB_STATUS_MAX - NB_STATUS_MIN &&
	       (set->bits[(bit / 64) & 7] >> (bit % 64) & 1);
}

/*
 * One word, so that a permit is always taken from, and returned to, the generation that issued
 * it. The daemon writes the state and the generation; both sides move the permits.
 */
union nb_gate {
	struct {
		enum nb_state state;
		__u8 zero;
		__u16 generation;
		__u32 permits;
	};
	__u64 word;
};
NB_ASSERT_SIZE(union nb_gate, 8);

/* The numbers that user space chose. Zero turns a limit off. Each field is valid on its own. */
struct nb_terms {
	__u64 rule; /* see nb_rule.id */
	__u64 rate_interval_ns; /* between two calls, on average */
	__u64 rate_burst_ns; /* how far ahead of that schedule calls may run */
	__u32 limit[NB_LIMITS];
	__u32 shed_ppm;
	__u32 slow_call_ms;
	__u32 cancel_grace_ms;
	__u32 failure_grpc; /* a bit per status code */
	enum nb_mode mode;
	enum nb_pooled pooled;
	enum nb_force force;
	enum nb_fallback fallback;
	enum nb_rejection rate_reason;
	enum nb_rejection shed_reason;
	__u8 reject_errno;
	bool turns;
	bool per_rule;
	bool has_timeouts;
	bool inspect_tls;
	bool is_standby; /* the rule covers this address only because it is the rule's fallback */
	struct nb_status_set failure_status;
};
NB_ASSERT_SIZE(struct nb_terms, 128);

struct nb_circuit_key {
	__u32 workload; /* index into nb_workloads */
	__u32 netns; /* inode of the network namespace, for loopback addresses only */
	struct nb_endpoint
		to; /* with `per: rule` the port is 0 and the address holds the rule id */
	__u32 zero;
};
NB_ASSERT_SIZE(struct nb_circuit_key, 32);

/* The evidence for a change of state, frozen at that moment. */
struct nb_cause {
	__u64 span_ns; /* of the time window, or of the consecutive run; 0 for a count window */
	__u32 calls;
	__u32 failed;
	__u32 slow;
	__u32 limit; /* the rate in parts per million, or the length of run, that was reached */
	__u32 reasons[NB_FAILURES]; /* `failed`, by reason */
	__u16 status; /* the latest failing HTTP or gRPC status; 0 if none or mixed */
	enum nb_trigger trigger;
	__u8 zero;
};
NB_ASSERT_SIZE(struct nb_cause, 72);

/* What a breaker must remember across a restart of the daemon. The kernel never reads it. */
struct nb_memory {
	__u64 since_ns; /* when the present state began */
	__u64 until_ns; /* when the open time or the round of probes ends */
	__u64 tripped_ns; /* when it last left the closed state */
	struct nb_cause trip; /* why it did */
	__u32 failed_rounds; /* sets the back-off */
	enum nb_state state;
	bool has_succeeded;
	__u16 zero;
};
NB_ASSERT_SIZE(struct nb_memory, 104);

/* What an outcome means to the breaker. */
enum NB_BYTE nb_verdict {
	NB_PASSED,
	NB_FAILED,
	NB_LAGGED, /* slow, and so far no more than that */
	NB_FAILED_LATE, /* a call that was counted as slow has now failed too */
	NB_VERDICTS,
};

enum nb_life {
	NB_FREE,
	NB_CLAIMED, /* being filled in */
	NB_LIVE,
	NB_RETIRED, /* out of the index; free once no program can still be looking at it */
};

/* Running totals of everything but successes. */
struct nb_totals {
	__u64 outcomes[NB_REASONS];
	__u64 rejected[NB_REJECTIONS];
	__u64 would_reject[NB_REJECTIONS]; /* in observe mode, or while switched off */
	__u64 fallbacks; /* rejected connects that a fallback took; also counted in `rejected` */
	__u64 unfollowed; /* connections whose stream was lost */
};

struct nb_circuit {
	/*
	 * Read by every call and seldom written, so that each CPU keeps
	 * these lines in its cache.
	 */
	union nb_gate gate;
	enum nb_life life;
	__u16 protocols; /* a bit for each enum nb_protocol seen */
	bool answers; /* the peer has sent bytes, or was sent a request: silence is no success */
	bool greets; /* the peer speaks first, as SMTP and MySQL servers do */
	struct nb_circuit_key key;
	bool watch_successes; /* the next success could open the circuit, so report it */
	bool was_watched; /* some daemon has fed its successes to a breaker */
	__u8 zero[10];
	__u32 caller_netns; /* where the fallback responder is needed */
	struct nb_terms terms;

	/* Written by calls that fail, are rejected or fall under a limit. */
	__u64 rate_due_ns; /* when the next call would be exactly on schedule */
	__u64 gave_up_ns; /* the last give-up that counted */
	__u64 rejected_ns; /* the last rejection */
	__u32 use[NB_LIMITS]; /* kept only for limits that are set */
	__u32 peak[NB_LIMITS];
	__u32 unreported[NB_VERDICTS]; /* outcomes that found the ring buffer full */
	__u32 wake_pending;
	__u32 unreported_reason;
	struct nb_totals totals;

	struct nb_memory memory;
	__u8 padding[24]; /* to whole cache lines */
};
NB_ASSERT_SIZE(struct nb_circuit, 704);

/* Bucket i ends at 250 us * 4^i; the last is unbounded. */
#define NB_LATENCY_BUCKETS 10
#define NB_LATENCY_FIRST_NS (250 * NB_US)

/* One CPU's count for one circuit: the only memory that a success writes besides its slot. */
struct nb_tally {
	__u64 successes;
	__u64 latency_sum_ns; /* of answered calls, whatever the answer */
	__u32 latency[NB_LATENCY_BUCKETS]; /* these wrap; the daemon adds up their differences */
	__u64 zero;
};
NB_ASSERT_SIZE(struct nb_tally, 64);

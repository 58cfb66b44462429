/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The records of the ring buffer. Each starts with its type. */
#pragma once

#include "circuit.h"

#define NB_RING_SIZE (256 * 1024)

enum NB_BYTE nb_event_type {
	NB_EVENT_OUTCOME,
	NB_EVENT_HELD,
	NB_EVENT_DNS,
	NB_EVENT_STREAM, /* see streams.h */
	NB_EVENT_TYPES,
};

/* An outcome that could change a circuit's state. Most successes are only counted. */
struct nb_outcome {
	enum nb_event_type type;
	enum nb_verdict verdict;
	enum nb_reason reason;
	__u8 zero;
	__u16 generation;
	__u16 status;
	__u32 circuit;
	__u32 retry_after_s;
	__u64 began_ns;
	__u64 ended_ns;
	__u64 successes; /* the circuit's total at that moment, which puts outcomes in order */
};
NB_ASSERT_SIZE(struct nb_outcome, 40);

/* A request was dropped on its way out. nb_held says which socket has this cookie. */
struct nb_held_event {
	enum nb_event_type type;
	__u8 zero[7];
	__u64 cookie;
};
NB_ASSERT_SIZE(struct nb_held_event, 16);

#define NB_DNS_SIZE 1232

/* A workload whose rules name hosts received this from port 53. */
struct nb_dns_event {
	enum nb_event_type type;
	__u8 zero[3];
	__u32 size;
	__u64 workload; /* nb_workload.id */
	__u8 message[NB_DNS_SIZE];
};
NB_ASSERT_SIZE(struct nb_dns_event, 16 + NB_DNS_SIZE);

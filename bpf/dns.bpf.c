/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Passes on the DNS answers that a workload receives: rotating DNS tells each asker its own. */
#include <linux/udp.h>

#include "packet.h"

#define DNS_PORT 53

/* Outcomes matter more than answers, so they keep half of the ring to themselves. */
static __always_inline bool ring_is_crowded(void)
{
	return bpf_ringbuf_query(&nb_events, BPF_RB_AVAIL_DATA) >
	       bpf_ringbuf_query(&nb_events, BPF_RB_RING_SIZE) / 2;
}

__noinline int nb_dns_overhear(struct __sk_buff *skb)
{
	__u32 offset = 0;
	const struct udphdr *udp = nb_transport_header(skb, IPPROTO_UDP, &offset);
	const struct nb_instance *instance;
	struct nb_dns_event *event;
	__u64 size;

	if (!udp || (void *)(udp + 1) > (void *)(long)skb->data_end ||
	    udp->source != bpf_htons(DNS_PORT))
		return 0;
	instance = nb_instance_at(nb_selection_get()->workload);
	if (!instance || !instance->overhears_dns || ring_is_crowded())
		return 0;
	offset += sizeof(*udp);
	size = skb->len - offset - 1;
	NB_OPAQUE(size);
	if (size >= NB_DNS_SIZE)
		return 0;
	size++;
	event = bpf_ringbuf_reserve(&nb_events, sizeof(*event), 0);
	if (!event)
		return 0;
	event->type = NB_EVENT_DNS;
	event->size = size;
	event->workload = instance->workload;
	if (bpf_skb_load_bytes(skb, offset, event->message, size))
		bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
	return 0;
}

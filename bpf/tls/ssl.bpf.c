/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The uprobes on OpenSSL's read and write functions: one where a call enters, one where it leaves.
 * Neither is a return probe, and neither knows the layout of any of OpenSSL's structures.
 */
#include "plain.h"
#include "tls.h"

#define MAX_CGROUP_DEPTH 32
#define CGROUP_ID_BITS 36
/* Every OpenSSL 3 keeps the random this near the start of an object several times as large. */
#define SEARCHED_BYTES 1024
#define SEARCH_STEP_BYTES 128

/* struct pt_regs on x86-64, the only machine code in which the daemon places these. */
struct registers {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

/* Where its return address lies tells a call from others, nested or on another coroutine. */
struct frame {
	__u64 process;
	__u64 address;
};

struct invocation {
	struct nb_session_key session;
	__u64 buffer; /* 0 once it has returned */
	__u64 count_address; /* where the _ex functions put their result */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct frame);
	__type(value, struct invocation);
} nb_ssl_calls SEC(".maps");

/* Every selected cgroup, and whether its workload has inspect_tls. */
NB_SPARSE_MAP(nb_ssl_cgroups, BPF_MAP_TYPE_HASH, __u64, bool, 1);

const volatile __u32 nb_reader; /* see nb_control.tls_reader */
__u16 nb_random_offsets[NB_MAX_LIBRARIES]; /* 0 until a search has found it */
__u64 nb_selections; /* counts changes to nb_ssl_cgroups */
__u64 nb_verdicts[256]; /* a cache: that count, a cgroup's id, and whether it is inspected */

static __always_inline bool is_current_reader(void)
{
	const struct nb_control *control = nb_control_get();

	return control && NB_READ(control->tls_reader) == nb_reader;
}

__noinline int nb_ssl_nearest_inspects(void)
{
	bool inspected = false;

	for (int level = 0; level < MAX_CGROUP_DEPTH; level++) {
		__u64 id = bpf_get_current_ancestor_cgroup_id(level);
		const bool *inspects = id ? bpf_map_lookup_elem(&nb_ssl_cgroups, &id) : NULL;

		if (!id)
			return inspected;
		if (inspects)
			inspected = *inspects;
	}
	return false;
}

/* A uprobe fires in every process that maps the file. Nothing may be read before this is true. */
static __always_inline bool is_inspected(void)
{
	__u64 cgroup = bpf_get_current_cgroup_id();
	__u64 *verdict = &nb_verdicts[cgroup % NB_COUNT(nb_verdicts)];
	__u64 question = (NB_READ(nb_selections) << CGROUP_ID_BITS | cgroup) << 1;
	__u64 answer = NB_READ(*verdict);

	if ((answer & ~1ULL) != question || cgroup >> CGROUP_ID_BITS) {
		answer = question | (nb_ssl_nearest_inspects() & 1);
		NB_WRITE(*verdict, answer);
	}
	return answer & 1;
}

/* The offset in this object of a random that some socket has sent, or 0. */
__noinline int nb_ssl_search(__u64 ssl, __u32 from)
{
	__u64 words[SEARCH_STEP_BYTES / sizeof(__u64) + 1];

	if (bpf_probe_read_user(words, sizeof(words), (const void *)(ssl + from)))
		return 0;
	/* Most words are pointers or small numbers, and not worth a look-up. */
	for (__u32 i = 0; i < NB_COUNT(words) - 1; i++)
		if (words[i] >> 47 && bpf_map_lookup_elem(&nb_sessions, &words[i]))
			return (int)(from + i * sizeof(__u64));
	return 0;
}

static __always_inline bool writes(union nb_ssl_site site)
{
	return site.function >= NB_SSL_WRITE;
}

static __always_inline bool counts_in_int(union nb_ssl_site site)
{
	return site.function == NB_SSL_READ || site.function == NB_SSL_WRITE;
}

/* Fills in the key of the session that this object stands for. False if it has none. */
__noinline int nb_ssl_identify(__u64 ssl, __u64 cookie, struct nb_session_key *key)
{
	union nb_ssl_site site = { .cookie = cookie };
	__u16 *known = &nb_random_offsets[site.library % NB_MAX_LIBRARIES];
	__u32 offset = *known;

	for (__u32 from = 0; !offset && writes(site) && from < SEARCHED_BYTES;
	     from += SEARCH_STEP_BYTES)
		offset = nb_ssl_search(ssl, from);
	if (!offset || !key)
		return false;
	NB_LEARN(*known, offset);
	return !bpf_probe_read_user(key, sizeof(*key), (const void *)(ssl + offset));
}

static __always_inline struct frame frame_at(__u64 address)
{
	return (struct frame){ bpf_get_current_pid_tgid() >> 32, address };
}

/* For the probe at the exit, which has only the result. With no buffer, tells it to do nothing. */
__noinline int nb_ssl_remember(__u64 address, const struct nb_session_key *key, __u64 buffer,
			       __u64 count_address)
{
	if (!key)
		return 0;

	struct frame frame = frame_at(address);
	struct invocation call = { *key, buffer, count_address };
	struct invocation *earlier = bpf_map_lookup_elem(&nb_ssl_calls, &frame);

	if (earlier)
		*earlier = call;
	else if (buffer)
		bpf_map_update_elem(&nb_ssl_calls, &frame, &call, BPF_ANY);
	return 0;
}

SEC("uprobe")
int nb_ssl_enter(struct registers *registers)
{
	if (!is_inspected() || !is_current_reader())
		return 0;

	union nb_ssl_site site = { .cookie = bpf_get_attach_cookie(registers) };
	__s64 size = counts_in_int(site) ? (__s32)NB_READ(registers->dx) : (__s64)registers->dx;
	struct nb_session *session = NULL;
	struct nb_session_key key = { 0 };
	enum nb_entry entry = NB_ENTRY_FOREIGN;

	if (size > 0 && nb_ssl_identify(registers->di, site.cookie, &key))
		session = bpf_map_lookup_elem(&nb_sessions, &key);
	if (session) {
		entry = writes(site) ? nb_https_before_write(session, registers->di, site.library,
							     registers->si, size) :
				       nb_https_before_read(session, registers->di, site.library);
		if (entry == NB_ENTRY_LOST || (entry == NB_ENTRY_FOLLOW && !nb_https_send(session)))
			nb_https_lose(session);
	}

	__u64 fourth = NB_READ(registers->cx), fifth = NB_READ(registers->r8);

	nb_ssl_remember(registers->sp + site.depth, &key,
			entry == NB_ENTRY_FOREIGN ? 0 : NB_READ(registers->si),
			site.function == NB_SSL_WRITE_EX2 ? fifth : fourth);
	return 0;
}

SEC("uprobe")
int nb_ssl_leave(struct registers *registers)
{
	union nb_ssl_site site = { .cookie = bpf_get_attach_cookie(registers) };
	struct frame frame = frame_at(registers->sp + site.depth);
	struct invocation *call = bpf_map_lookup_elem(&nb_ssl_calls, &frame);

	if (!call || !call->buffer)
		return 0;

	struct nb_session *session = bpf_map_lookup_elem(&nb_sessions, &call->session);
	struct nb_slot *slot = nb_session_slot(session);
	__s32 result = (__s32)NB_READ(registers->ax);
	__u64 buffer = call->buffer, count = NB_MAX(result, 0);

	call->buffer = 0;
	if (!slot || slot->protocol != NB_HTTPS || !is_current_reader())
		return 0;
	session->inside = 0;
	if (count && !counts_in_int(site) &&
	    bpf_probe_read_user(&count, sizeof(count), (const void *)call->count_address))
		nb_https_lose(session);
	else if (writes(site))
		session->ahead -= NB_MIN(count, session->ahead);
	else
		nb_https_after_read(session, buffer, count);
	return 0;
}

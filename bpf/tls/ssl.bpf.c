/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The uprobes on OpenSSL's read and write functions: one where a call enters, one where it leaves.
 * Neither is a return probe, and neither knows the layout of any of OpenSSL's structures.
 */
#include "http2.h"
#include "plain.h"
#include "tls.h"

#define MAX_CGROUP_DEPTH 32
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

static __always_inline bool is_current_reader(void)
{
	const struct nb_control *control = nb_control_get();

	return control && NB_READ(control->tls_reader) == nb_reader;
}

/* A uprobe fires in every process that maps the file. Nothing may be read before this is true. */
__noinline int nb_ssl_is_inspected(void)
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

static __always_inline struct nb_session *session_at(__u64 address, struct nb_session_key *key)
{
	if (bpf_probe_read_user(key, sizeof(*key), (const void *)address))
		return NULL;
	return nb_session_find(*key);
}

/* The offset in this object of a random that some socket has sent, or 0. */
__noinline int nb_ssl_search(__u64 ssl, __u32 from)
{
	struct nb_session_key key;
	__u64 words[SEARCH_STEP_BYTES / sizeof(__u64)];

	if (bpf_probe_read_user(words, sizeof(words), (const void *)(ssl + from)))
		return 0;
	/* Most words are pointers or small numbers, and not worth a look-up. */
	for (__u32 i = 0; i < NB_COUNT(words); i++)
		if (words[i] >> 47 && session_at(ssl + from + i * sizeof(__u64), &key))
			return (int)(from + i * sizeof(__u64));
	return 0;
}

static __always_inline __u64 first_word(const struct nb_plain *plain)
{
	__u64 word = 0;

	if (plain->end - plain->address >= sizeof(word))
		bpf_probe_read_user(&word, sizeof(word), (const void *)plain->address);
	return word;
}

static __always_inline bool may_start_request(__u64 word)
{
	return (__u8)word >= 'A' && (__u8)word <= 'Z' &&
	       nb_word_head(word, 5) != NB_WORD("HTTP/\0\0\0");
}

__noinline int nb_ssl_lose(struct nb_session *session)
{
	struct nb_slot *slot = nb_session_slot(session);

	if (!slot || slot->protocol != NB_HTTPS)
		return 0;
	if (session->is_http2)
		return 0;
	else
		nb_http1_lose_call(slot, &session->http);
	return 0;
}

/* Takes up a session at a write that starts with a request, which a server's never does. */
__noinline int nb_ssl_claim(struct nb_session *session, __u64 ssl, const struct nb_plain *plain)
{
	struct nb_slot *slot = nb_session_slot(session);
	struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit || !plain || !circuit->terms.inspect_tls || session->declined_ssl == ssl ||
	    session->is_http2 || (slot->protocol != NB_TLS && slot->protocol != NB_HTTPS))
		return false;

	__u64 word = first_word(plain);

	session->declined_ssl = ssl;
	if (!may_start_request(word))
		return false;
	if (slot->protocol == NB_HTTPS) /* what an earlier daemon's probes left */
		nb_call_end_as(slot, NB_IGNORE_UNFOLLOWED);
	if (word == NB_WORD(NB_H2_PREFACE)) {
		return false;
	} else {
		session->http = (struct nb_http1){ 0 };
		if (!nb_https1_send(session, plain) || !session->http.requests)
			return false;
		session->ahead = plain->end - plain->address;
	}
	session->ssl = ssl;
	session->declined_ssl = 0;
	session->inside = 0;
	session->reading = false;
	session->reader = nb_reader;
	nb_slot_speaks(slot, circuit, NB_HTTPS);
	return true;
}

/*
 * The request must be admitted before it can leave, so it is followed on the way in. OpenSSL may
 * take only part of it, and the caller then offers the rest again.
 */
static __always_inline void before_write(struct nb_session *session, struct nb_plain *plain)
{
	__u64 size = plain->end - plain->address;

	session->wrote = true;
	if (size <= session->ahead)
		return;
	plain->address += session->ahead;
	session->ahead = size;
	if (!(session->is_http2 ? 0 : nb_https1_send(session, plain)))
		nb_ssl_lose(session);
}

static __always_inline bool writes(union nb_ssl_site site)
{
	return site.function >= NB_SSL_WRITE;
}

static __always_inline bool counts_in_int(union nb_ssl_site site)
{
	return site.function == NB_SSL_READ || site.function == NB_SSL_WRITE;
}

/* True if the call is on a session that we follow, which `key` then names. */
__noinline int nb_ssl_begin(__u64 ssl, struct nb_plain *plain, __u64 cookie,
			    struct nb_session_key *key)
{
	union nb_ssl_site site = { .cookie = cookie };
	__u16 *known = &nb_random_offsets[site.library % NB_MAX_LIBRARIES];
	__u32 offset = *known;

	if (!plain || !key)
		return false;
	for (__u32 from = 0; !offset && writes(site) && from < SEARCHED_BYTES;
	     from += SEARCH_STEP_BYTES)
		offset = nb_ssl_search(ssl, from);
	if (offset)
		NB_LEARN(*known, offset);

	struct nb_session *session = offset ? session_at(ssl + offset, key) : NULL;
	struct nb_slot *slot = nb_session_slot(session);
	const struct nb_circuit *circuit = slot ? nb_circuit_at(slot->circuit) : NULL;

	if (!circuit)
		return false;
	if (!nb_session_is_read(session, slot, circuit) &&
	    !(writes(site) && nb_ssl_claim(session, ssl, plain)))
		return false;
	if (session->ssl != ssl)
		return false;
	/* Two mounts of one image are two libraries to the daemon, and both fire. */
	if (session->inside && session->inside != site.library + 1)
		return true;
	if (session->inside) { /* the last call left unseen, and its bytes with it */
		nb_ssl_lose(session);
		return false;
	}
	session->inside = site.library + 1;
	if (writes(site)) {
		before_write(session, plain);
	} else {
		NB_WRITE(session->reading, true);
		nb_session_resume(session, slot);
	}
	return true;
}

static __always_inline struct frame frame_of(const struct registers *registers,
					     union nb_ssl_site site)
{
	return (struct frame){ bpf_get_current_pid_tgid() >> 32, registers->sp + site.depth };
}

SEC("uprobe")
int nb_ssl_enter(struct registers *registers)
{
	if (!nb_ssl_is_inspected() || !is_current_reader())
		return 0;

	union nb_ssl_site site = { .cookie = bpf_get_attach_cookie(registers) };
	__s64 size = counts_in_int(site) ? (__s32)NB_READ(registers->dx) : (__s64)registers->dx;
	__u64 fourth = NB_READ(registers->cx), fifth = NB_READ(registers->r8);
	struct nb_plain plain = { registers->si, registers->si + size };
	struct frame frame = frame_of(registers, site);
	struct invocation *earlier = bpf_map_lookup_elem(&nb_ssl_calls, &frame);
	struct invocation call = {
		.buffer = plain.address,
		.count_address = site.function == NB_SSL_WRITE_EX2 ? fifth : fourth,
	};

	if (size <= 0 || !nb_ssl_begin(registers->di, &plain, site.cookie, &call.session))
		call.buffer = 0;
	if (earlier)
		*earlier = call;
	else if (call.buffer)
		bpf_map_update_elem(&nb_ssl_calls, &frame, &call, BPF_ANY);
	return 0;
}

static __always_inline void after_read(struct nb_session *session, struct nb_slot *slot,
				       __u64 buffer, __u64 count)
{
	struct nb_plain plain = { buffer, buffer + count };

	NB_WRITE(session->reading, false);
	session->drained = !count;
	if (!count)
		return;
	session->heard = true;
	if (!(session->is_http2 ? 0 : nb_https1_receive(session, &plain)))
		nb_ssl_lose(session);
	else /* an answer that is still due may be right behind, for the caller's next read */
		nb_session_pause(session, slot);
}

SEC("uprobe")
int nb_ssl_leave(struct registers *registers)
{
	union nb_ssl_site site = { .cookie = bpf_get_attach_cookie(registers) };
	struct frame frame = frame_of(registers, site);
	struct invocation *call = bpf_map_lookup_elem(&nb_ssl_calls, &frame);

	if (!call || !call->buffer)
		return 0;

	struct nb_session *session = nb_session_find(call->session);
	struct nb_slot *slot = nb_session_slot(session);
	__s32 result = (__s32)NB_READ(registers->ax);
	__u64 buffer = call->buffer, count = NB_MAX(result, 0);

	call->buffer = 0;
	if (!slot || slot->protocol != NB_HTTPS || !is_current_reader())
		return 0;
	session->inside = 0;
	if (count && !counts_in_int(site) &&
	    bpf_probe_read_user(&count, sizeof(count), (const void *)call->count_address))
		nb_ssl_lose(session);
	else if (writes(site))
		session->ahead -= NB_MIN(count, session->ahead);
	else
		after_read(session, slot, buffer, count);
	return 0;
}

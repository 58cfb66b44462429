/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Tells the daemon which processes to search for OpenSSL, a handshake ahead of their requests. */
#include "../kernel.h"

#define MAX_PID_NAMESPACE_DEPTH 8

struct pid_namespace {
	struct ns_common ns;
} NB_RELOCATED;

struct upid {
	int nr;
	struct pid_namespace *ns;
} NB_RELOCATED;

struct pid {
	unsigned int level;
	struct upid numbers[1];
} NB_RELOCATED;

struct mm_struct {
	unsigned long exec_vm;
} NB_RELOCATED;

struct task_struct___caller {
	struct task_struct___caller *group_leader;
	struct mm_struct *mm;
	struct pid *thread_pid;
	__u64 start_time;
	__u64 self_exec_id;
} NB_RELOCATED;

/* A process as it is now. exec() and dlopen() make it another. */
struct image {
	__u64 pid;
	__u64 started_ns;
	__u64 execs;
	__u64 code_pages;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct image);
	__type(value, bool);
} nb_ssl_reported SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 * 1024);
} nb_ssl_callers SEC(".maps");

const volatile __u32 nb_pid_namespace; /* the daemon's */

/* The number by which the daemon knows a process, or 0. */
static __always_inline int number_of(const struct pid *pid)
{
	const void *numbers = (const void *)pid + bpf_core_field_offset(pid->numbers);
	__u32 depth = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level <= depth && level < MAX_PID_NAMESPACE_DEPTH; level++) {
		const struct upid *upid = numbers + (__u64)level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(upid, ns, ns.inum) == nb_pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

SEC("cgroup/sock_create")
int nb_ssl_caller(struct bpf_sock *sk)
{
	const struct task_struct___caller *task = (const void *)bpf_get_current_task();
	const struct task_struct___caller *leader = BPF_CORE_READ(task, group_leader);
	int pid = number_of(BPF_CORE_READ(leader, thread_pid));
	struct image image = {
		.pid = pid,
		.started_ns = BPF_CORE_READ(leader, start_time),
		.execs = BPF_CORE_READ(leader, self_exec_id),
		.code_pages = BPF_CORE_READ(task, mm, exec_vm),
	};
	bool yes = true;

	if (pid && !bpf_map_lookup_elem(&nb_ssl_reported, &image) &&
	    !bpf_ringbuf_output(&nb_ssl_callers, &pid, sizeof(pid), 0))
		bpf_map_update_elem(&nb_ssl_reported, &image, &yes, BPF_ANY);
	return 1;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* Trials of single kernel features, for `doctor`. Each error names the mend. */
#include "kernel/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#define BPFFS "/sys/fs/bpf"
#define UPROBE_TYPE_FILE "/sys/bus/event_source/devices/uprobe/type"

static const struct {
	enum bpf_prog_type program;
	enum bpf_func_id helper;
	const char *what;
} helpers[] = {
	{ BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_FUNC_set_retval, "a connect hook choose its errno" },
	{ BPF_PROG_TYPE_SOCK_OPS, BPF_FUNC_skc_to_tcp_sock, "a sockops program read its socket" },
	{ BPF_PROG_TYPE_CGROUP_SKB, BPF_FUNC_loop, "a packet hook use bpf_loop()" },
	{ BPF_PROG_TYPE_CGROUP_SOCK, BPF_FUNC_sk_storage_get, "a socket hook use socket storage" },
};

static const enum bpf_map_type maps[] = { BPF_MAP_TYPE_RINGBUF, BPF_MAP_TYPE_SK_STORAGE,
					  BPF_MAP_TYPE_LPM_TRIE };

static int make_map(void)
{
	return bpf_map_create(BPF_MAP_TYPE_ARRAY, "nb_doctor", sizeof(__u32), 1, 1, NULL);
}

int nb_feature_try_bpf(struct nb_error *error)
{
	static const char mend[] = "boot Linux 6.1 or later, built with CONFIG_CGROUP_BPF";
	NB_AUTO_CLOSE int map = make_map();

	if (map < 0)
		return nb_fail(
			error, map,
			"bpf() fails: %m; run on the host, outside any seccomp filter or user namespace, on a kernel with CONFIG_BPF_SYSCALL");
	for (size_t i = 0; i < NB_COUNT(maps); i++)
		if (libbpf_probe_bpf_map_type(maps[i], NULL) != 1)
			return nb_fail(error, -EOPNOTSUPP, "the kernel makes no %s map; %s",
				       libbpf_bpf_map_type_str(maps[i]), mend);
	/* The trial of a helper also succeeds when the whole type of program is refused. */
	for (size_t i = 0; i < NB_COUNT(helpers); i++)
		if (libbpf_probe_bpf_prog_type(helpers[i].program, NULL) != 1 ||
		    libbpf_probe_bpf_helper(helpers[i].program, helpers[i].helper, NULL) != 1)
			return nb_fail(error, -EOPNOTSUPP, "the kernel does not let %s; %s",
				       helpers[i].what, mend);
	return 0;
}

/* Where none is mounted, one that belongs to no directory, and goes when it is closed. */
static int open_bpffs(void)
{
	NB_AUTO_CLOSE int context = -1;
	struct statfs mounted;

	if (statfs(BPFFS, &mounted))
		return -1;
	if (mounted.f_type == BPF_FS_MAGIC)
		return open(BPFFS, O_PATH | O_CLOEXEC);
	context = fsopen("bpf", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

int nb_feature_try_pinning(struct nb_error *error)
{
	NB_AUTO_CLOSE int map = make_map();
	NB_AUTO_CLOSE int bpffs = open_bpffs();
	NB_AUTO_FREE char *path = NULL;

	if (bpffs < 0)
		return nb_fail(error, -errno,
			       "cannot mount a BPF file system: %m; run `mount -t bpf bpf " BPFFS
			       "` on the host");
	path = nb_format("/proc/self/fd/%d/netbreaker-doctor-%d", bpffs, getpid());
	if (bpf_obj_pin(map, path))
		return nb_fail(error, -errno,
			       "cannot pin in " BPFFS ": %m; run `mount -o remount,rw " BPFFS "`");
	unlink(path);
	return 0;
}

static __attribute__((noinline)) void uprobe_target(void)
{
	__asm__ volatile("nop");
}

/* Turns the address of code in the executable, which is visited first, into a file offset. */
static int to_file_offset(struct dl_phdr_info *object, size_t size, void *place)
{
	__u64 address = *(__u64 *)place - object->dlpi_addr;

	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*(__u64 *)place = address - segment->p_vaddr + segment->p_offset;
	}
	return 1;
}

static int open_uprobe(void)
{
	NB_AUTO_FCLOSE FILE *file = fopen(UPROBE_TYPE_FILE, "re");
	struct perf_event_attr event = { .size = sizeof(event),
					 .uprobe_path = (uintptr_t) "/proc/self/exe",
					 .probe_offset = (uintptr_t)uprobe_target };
	char type[16];

	if (!file || !fgets(type, sizeof(type), file))
		return -1;
	event.type = strtoul(type, NULL, 10);
	dl_iterate_phdr(to_file_offset, &event.probe_offset);
	return (int)syscall(SYS_perf_event_open, &event, getpid(), -1, -1, PERF_FLAG_FD_CLOEXEC);
}

int nb_feature_try_uprobes(struct nb_error *error)
{
	/* Returning 1 lets the event be counted. */
	static const struct bpf_insn count[] = { { .code = BPF_ALU64 | BPF_MOV, .imm = 1 },
						 { .code = BPF_JMP | BPF_EXIT } };
	NB_AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "nb_doctor", "Dual BSD/GPL",
						  count, NB_COUNT(count), NULL);
	NB_AUTO_CLOSE int event = program < 0 ? -1 : open_uprobe();
	uint64_t hits = 0;

	if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program))
		return nb_fail(
			error, -errno,
			"cannot set a uprobe: %m; boot a kernel with CONFIG_UPROBE_EVENTS and CONFIG_BPF_EVENTS, and allow perf_event_open()");
	uprobe_target();
	if (read(event, &hits, sizeof(hits)) < 0 || !hits)
		return nb_fail(
			error, -EOPNOTSUPP,
			"a uprobe was set but did not fire; boot Linux 6.1 or later, outside any emulator");
	return 0;
}

/* SPDX-License-Identifier: BSD-2-Clause */
/* The command of `run`: its cgroup, its user and its process. */
#include "cli/child.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "cli/command.h"
#include "workload/cgroup.h"

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define REMOVAL_TRIES 200

static int choose_user(struct nb_child *child, const char *user, struct nb_error *error)
{
	const char *wanted = user ?: getenv("SUDO_UID"),
		   *sudo_gid = user ? NULL : getenv("SUDO_GID");
	const struct passwd *account;
	unsigned long id;
	char *end;

	if (!wanted)
		return 0;
	id = strtoul(wanted, &end, 10);
	account = user ? getpwnam(user) : NULL;
	if (!account && (*wanted < '0' || *wanted > '9' || *end || id >= (uid_t)-1))
		return nb_fail(error, -ENOENT, "there is no user '%s'", wanted);
	account = account ?: getpwuid((uid_t)id);
	child->changes_user = true;
	child->uid = account ? account->pw_uid : (uid_t)id;
	child->gid = account ? account->pw_gid : (gid_t)id;
	if (sudo_gid)
		child->gid = (gid_t)strtoul(sudo_gid, NULL, 10);
	child->user = account ? nb_strdup(account->pw_name) : NULL;
	child->home = account ? nb_strdup(account->pw_dir) : NULL;
	return 0;
}

static char *directory_of(const char *cgroup)
{
	struct nb_error error;

	return nb_format("%s%s", nb_cgroup_mount(&error), cgroup);
}

int nb_child_prepare(struct nb_child *child, const char *user, struct nb_error *error)
{
	int code = choose_user(child, user, error);

	if (code)
		return code;
	child->parent_cgroup = nb_cgroup_of(getpid());
	if (!child->parent_cgroup)
		return nb_fail(error, -ENOENT, "this process is in no cgroup v2 cgroup");

	/* The time tells it from one that a killed `run` with this process id left behind. */
	NB_AUTO_FREE char *cgroup = nb_format("%s/netbreaker-run-%d-%llx",
					      child->parent_cgroup[1] ? child->parent_cgroup : "",
					      getpid(), nb_now_ns() / NB_MS);
	NB_AUTO_FREE char *directory = directory_of(cgroup);

	if (mkdir(directory, 0755))
		return nb_fail(error, -errno, "cannot make the cgroup %s: %m", directory);
	child->cgroup = nb_strdup(cgroup);
	return 0;
}

static int move_process(const char *cgroup, pid_t pid)
{
	NB_AUTO_CLOSE int directory = nb_cgroup_open(cgroup);
	NB_AUTO_CLOSE int procs = openat(directory, "cgroup.procs", O_WRONLY | O_CLOEXEC);

	return procs < 0 || dprintf(procs, "%d", pid) < 0 ? -errno : 0;
}

/* All that needs memory or a lock is done before the clone, since another thread may hold one. */
struct launch {
	gid_t *groups;
	int group_count;
};

static void set_environment(const struct nb_child *child)
{
	if (!child->user)
		return;
	setenv("HOME", child->home, 1);
	setenv("USER", child->user, 1);
	setenv("LOGNAME", child->user, 1);
}

static void list_groups(const struct nb_child *child, struct launch *launch)
{
	if (!child->user)
		return;
	getgrouplist(child->user, child->gid, NULL, &launch->group_count);
	launch->groups = nb_alloc((size_t)launch->group_count, sizeof(*launch->groups));
	if (getgrouplist(child->user, child->gid, launch->groups, &launch->group_count) < 0)
		launch->group_count = 0;
}

static _Noreturn void fail_in_child(int status, const char *what, const char *name)
{
	const char *parts[] = { "netbreaker: cannot ",	what, name, ": ",
				strerrordesc_np(errno), "\n" };

	for (size_t i = 0; i < NB_COUNT(parts); i++)
		if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
			break;
	_exit(status);
}

/* Raw system calls: the C library's would wait for threads that this process does not have. */
static _Noreturn void become_command(const struct nb_child *child, const struct launch *launch,
				     const char *name)
{
	if (child->changes_user &&
	    (syscall(SYS_setgroups, launch->group_count, launch->groups) ||
	     syscall(SYS_setgid, child->gid) || syscall(SYS_setuid, child->uid)))
		fail_in_child(NB_EXIT_RUN_FAILED, "change user for ", name);
	signal(SIGPIPE, child->on_broken_pipe);
	sigprocmask(SIG_SETMASK, &child->mask, NULL);
	execvp(child->argv[0], child->argv);
	fail_in_child(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "run ", name);
}

/* It is born in its cgroup: moving a process there waits for an RCU grace period. */
int nb_child_start(struct nb_child *child, struct nb_error *error)
{
	NB_AUTO_CLOSE int cgroup = nb_cgroup_open(child->cgroup);
	NB_AUTO_FREE char *name = nb_printable(child->argv[0]);
	struct clone_args arguments = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = (uint64_t)cgroup,
	};
	struct launch launch = { 0 };
	int code = 0;

	set_environment(child);
	list_groups(child, &launch);
	child->pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (!child->pid)
		become_command(child, &launch, name);
	if (child->pid < 0)
		code = nb_fail(error, -errno, "cannot start a process in %s: %m", child->cgroup);
	free(launch.groups);
	return code;
}

static bool move_out(pid_t pid, void *child)
{
	move_process(((const struct nb_child *)child)->parent_cgroup, pid);
	return true;
}

static int remove_if_directory(const char *path, const struct stat *status, int type,
			       struct FTW *walk)
{
	return type == FTW_DP ? rmdir(path) : 0;
}

void nb_child_clear(struct nb_child *child)
{
	NB_AUTO_FREE char *directory = child->cgroup ? directory_of(child->cgroup) : NULL;

	/* A survivor may fork while we move it, and one that is exiting cannot be moved. */
	for (int try = 1; directory && rmdir(directory) && errno != ENOENT; try++) {
		nb_cgroup_each_process(child->cgroup, move_out, child);
		if (!nftw(directory, remove_if_directory, 4, FTW_DEPTH | FTW_PHYS))
			break;
		if (try == REMOVAL_TRIES) {
			nb_log("cannot remove the cgroup %s: %m", directory);
			break;
		}
		usleep(5000);
	}
	free(child->cgroup);
	free(child->parent_cgroup);
	free(child->user);
	free(child->home);
}

netbreaker(8)

# NAME

netbreaker - circuit breaker for any Linux process

# SYNOPSIS

*netbreaker* [_COMMAND_] [_ARGUMENTS_]

# DESCRIPTION

netbreaker attaches eBPF programs to chosen cgroups and watches how their
outbound TCP calls end. Each workload has a circuit for each destination. When
too many calls fail or hang, the circuit opens: *connect*(2) fails at once, and
no packet leaves. After a while a few calls are admitted as probes, and if they
succeed the circuit closes.

Every rejection needs a lease that netbreaker renews. If it dies or hangs, the
kernel lets all calls through within five seconds.

It needs Linux 6.1 or later, with cgroup v2 and BTF. Every command but *check*
needs root. _COMMAND_ *--help* lists a command's options and exit statuses.

# PROTECTING

*run* [*-c* _FILE_] [*--set* _KEY_=_VALUE_]... [*--user* _USER_] [*--fail-if-rejected*] *--* _CMD_...
	Protect one command and its children, with no daemon, and leave nothing
	behind. _CMD_ runs as _USER_, or else as the caller of *sudo*(8). Its
	exit status is passed on, and 125 means that netbreaker itself failed.
	With *--fail-if-rejected*, a command that had calls rejected does not end
	as a success.

*daemon* [*-c* _FILE_] [*--metrics* _ADDR_:_PORT_]
	Protect the workloads of a policy, in the foreground. *--metrics* serves
	Prometheus metrics at /metrics. A policy file that others can write is
	refused.

*check* _FILE_
	Validate a policy, and print it with every default filled in.

*reload*
	Apply the daemon's policy file again, keeping state. A bad file changes
	nothing. SIGHUP does the same.

*suggest* [run-_PID_]
	Print a policy drawn from the traffic seen so far.

*doctor*
	Try each kernel feature, name the mend for each that fails, then trip and
	recover a circuit against a server of its own.

# LOOKING

*status* [*--json*] [*--all*]
	Show circuits and workloads, and whatever is not protected. This is the
	default command.

*explain* _DEST_
	Say whether calls to an address, host name or URL are rejected, why, until
	when, and how to stop it.

*events* [*--follow*] [*--json*]
	Print the history of transitions and of operators' actions.

*top*
	Watch the circuits live.

# OVERRIDING

A _TARGET_ is _WORKLOAD_, _WORKLOAD_/_RULE_ or _ADDRESS_:_PORT_.

*force* *open*|*closed*|*shed* _N_% _TARGET_ [*--for* _DURATION_] [*--reason* _TEXT_]
	Reject all calls, none, or a share of them, for an hour unless told
	otherwise. The daemon's overrides outlast reloads and restarts.

*reset* _TARGET_
	Lift the target's overrides, and close its circuits.

*off*
	Stop rejecting, everywhere, until *on*. It lasts across restarts.

*on*
	Resume rejecting.

*cleanup*
	Remove the programs and pins that a daemon has left.

The last three work with the daemon dead or hung.

# EXIT STATUS

0 on success, 1 on failure, 2 for a wrong command line, and 3 when there is no
daemon or *run* to ask.

# FILES

_/etc/netbreaker/policy.yaml_
	The daemon's policy: see *netbreaker-policy*(5).

_/var/lib/netbreaker/_
	History and overrides.

_/run/netbreaker/_
	Control sockets.

_/sys/fs/bpf/netbreaker/_
	The daemon's pinned maps and links, which *bpftool*(8) can read.

# EXAMPLES

Protect a batch job, and fail it if it skipped work:

	sudo netbreaker run --set slow_call=2s --fail-if-rejected -- ./import

Learn whether a refused connection was netbreaker's doing, and let it through:

	sudo netbreaker explain 192.0.2.7:8080++
	sudo netbreaker force closed 192.0.2.7:8080 --for 30m

# SEE ALSO

*netbreaker-policy*(5), and the pages in _/usr/share/doc/netbreaker/_, of which
_operating.md_ is the one to start with.

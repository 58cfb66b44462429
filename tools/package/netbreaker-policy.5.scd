netbreaker-policy(5)

# NAME

netbreaker-policy - what netbreaker protects, and when it rejects

# DESCRIPTION

A policy is a YAML file, by default _/etc/netbreaker/policy.yaml_. An unknown
key, a duplicate, a duration with no unit and a setting that can never take
effect are errors. *netbreaker check* _FILE_ reports them by line.

```
defaults:
  open_for: 10s
workloads:
  - name: checkout
    unit: checkout.service
    rules:
      - name: payments
        to: [192.0.2.0/24:8080, payments.internal:8080]
        slow_call: 2s
      - to: any
        mode: observe
```

# STRUCTURE

*workloads*
	A list. Each has a *name*, and one of *unit* (systemd's), *container*
	(Docker's or Podman's, by name or id) and *cgroup* (a path below the v2
	root, with its descendants). With a glob, each match has its own circuits.

*rules*
	A workload's list of rules, or the top-level list of *netbreaker run*. Left
	out, it is one rule to *any*. Each has *to* and may have a *name*.

*to*
	One or a list of _ADDRESS_[/_PREFIX_][:_PORT_], _HOST_[:_PORT_] and
	*any*[:_PORT_]. The longest prefix wins, then an explicit port. *any*
	leaves out port 53 and link-local addresses.

*defaults*
	The keys below may stand here, on a workload or on a rule. The innermost
	wins. Defaults are in brackets.

*limits*
	The sizes of the kernel's tables: *circuits* [2048], *connections* [60000],
	*cgroups* [1024] and *routes* [65536]. Calls that do not fit go through.

# WHAT FAILS

*calls* [auto]
	A call is a request where HTTP can be seen, and otherwise a connection.
	With _turns_, it is each send followed by a reply.

*failure_status* [500, 502-504], *failure_grpc* [UNAVAILABLE, DEADLINE_EXCEEDED, INTERNAL]
	The statuses that are failures.

*inspect_tls* [false]
	Read statuses inside OpenSSL, with uprobes.

*unreachable_after* [2s]
	A SYN or sent bytes unacknowledged for this long are a failure.

*cancel_grace* [1s]
	A caller that gives up sooner has cancelled; later, it has timed out.

*slow_call* [off]
	A call unanswered for this long is slow.

*connect_timeout*, *response_timeout* [off]
	Abort a call after this long. It is a failure.

# WHEN A CIRCUIT OPENS

*window* [10s], *min_calls* [20]
	Rates are taken over a time or a number of calls (_100 calls_), once it
	holds this many.

*failure_rate* [50%], *slow_rate* [80%]
	Reaching either opens the circuit.

*consecutive_failures* [10], *consecutive_span* [1s]
	So does a run of this many failed or slow calls that has lasted this long.

*per* [endpoint]
	With _rule_, all of a rule's addresses share one circuit.

*max_open_endpoints* [100%]
	The most of a rule's endpoints that may be open at once.

# WHILE IT IS OPEN

*mode* [enforce]
	_observe_ counts what it would reject and rejects nothing; _off_ ignores
	the calls.

*reject_with* [ECONNREFUSED]
	Or _EHOSTUNREACH_.

*pooled* [http]
	Which established connections are stopped at their next request: _http_,
	_all_ or _off_.

*fallback* [off]
	Where rejected connects go: a standby's _HOST_:_PORT_, _siblings_ for a
	healthy address of the same rule, or a built-in answer such as
	_{status: 503, body: TEXT}_.

*runbook* [off]
	A link that *netbreaker explain* and the alerts show.

# HOW IT CLOSES

*open_for* [5s], *open_for_max* [30s], *jitter* [20%]
	The time until probes are admitted. It doubles with each failed round, up
	to the maximum, and varies by the jitter.

*probes* [5], *probe_timeout* [5s]
	How many calls are admitted, and how long their verdict may take.

*ramp* [off]
	The time over which traffic returns after closing.

# LIMITS ON A CIRCUIT

*max_connections*, *max_connecting*, *max_in_flight* [off]
	Bulkheads on connections, unfinished connects and unanswered calls.

*rate_limit* [off], *burst* [one second's worth]
	Calls in a time, as _100/s_.

*retry_budget* [off]
	While calls fail, admit at most this share above the last healthy rate.

# SEE ALSO

*netbreaker*(8), _/usr/share/doc/netbreaker/policy.md_

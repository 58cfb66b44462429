/* SPDX-License-Identifier: BSD-2-Clause */
/* When a circuit opens, how long it stays open, and how its probes are judged. */
#include "breaker/breaker.h"

#include "base/base.h"
#include "breaker/window.h"

/* Probes need a measure even where only the consecutive rule opens the circuit. */
#define PROBE_FAILURE_RATE_PPM (NB_WHOLE / 2)
#define FAILED_ROUNDS_MAX 63

/* While closed, the mishaps since the last success; while half-open, the probes that have ended. */
struct series {
	uint32_t calls;
	struct nb_evidence evidence;
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t first_lagged_ns;
};

/* What a circuit that has only ever succeeded does without. */
struct trouble {
	struct series series;
	struct nb_cause cause;
	uint64_t retry_at_ns; /* as Retry-After last asked */
};

struct nb_breaker {
	struct nb_memory memory;
	struct nb_window window;
	uint64_t succeeded_ns;
	struct trouble *trouble;
};

static struct trouble *trouble_of(struct nb_breaker *breaker)
{
	if (!breaker->trouble) {
		breaker->trouble = nb_alloc(1, sizeof(*breaker->trouble));
		breaker->trouble->cause = breaker->memory.trip;
	}
	return breaker->trouble;
}

static bool reaches(uint64_t part, uint64_t whole, uint32_t rate_ppm)
{
	return rate_ppm && part && part * NB_WHOLE >= whole * rate_ppm;
}

static struct nb_cause cause_of(enum nb_trigger trigger, uint32_t limit, uint32_t calls,
				const struct nb_evidence *evidence)
{
	struct nb_cause cause = {
		.trigger = trigger,
		.limit = limit,
		.calls = calls,
		.failed = evidence->failed,
		.slow = evidence->slow,
		.status = evidence->statuses_differ ? 0 : evidence->status,
	};

	memcpy(cause.reasons, evidence->reasons, sizeof(cause.reasons));
	return cause;
}

static uint64_t backed_off_ns(const struct nb_breaker_config *config, uint32_t failed_rounds)
{
	uint64_t max_ns = NB_MAX(config->open_for_max_ns, config->open_for_ns);
	uint32_t doublings = NB_MIN(failed_rounds, FAILED_ROUNDS_MAX);

	return config->open_for_ns > max_ns >> doublings ? max_ns :
							   config->open_for_ns << doublings;
}

/* Jitter comes after the cap, so that circuits at the cap still spread. */
static uint64_t open_time_ns(struct nb_breaker *breaker, const struct nb_moment *at)
{
	uint64_t retry_at_ns = NB_MAX(trouble_of(breaker)->retry_at_ns, at->now_ns);
	uint64_t asked_ns = retry_at_ns - at->now_ns;
	uint64_t own_ns = backed_off_ns(at->config, breaker->memory.failed_rounds);
	double jitter = (double)at->config->jitter_ppm / NB_WHOLE;
	double draw = (double)at->random / UINT32_MAX;

	own_ns += (int64_t)((double)own_ns * jitter * (2 * draw - 1));
	/* Only upwards: the server asked us not to come sooner. */
	asked_ns += (uint64_t)((double)asked_ns * jitter * draw);
	return NB_MAX(own_ns, asked_ns);
}

/* The one place where the state changes. */
static enum nb_step move(struct nb_breaker *breaker, enum nb_state state, struct nb_cause cause,
			 const struct nb_moment *at)
{
	struct nb_memory *memory = &breaker->memory;

	memory->state = state;
	memory->since_ns = at->now_ns;
	if (state == NB_CLOSED) {
		memory->until_ns = 0;
		nb_window_start(&breaker->window, at);
	} else if (state == NB_OPEN) {
		memory->until_ns = at->now_ns + open_time_ns(breaker, at);
	} else {
		memory->until_ns = at->now_ns + at->config->probe_timeout_ns;
	}
	*trouble_of(breaker) = (struct trouble){ .cause = cause };
	return NB_MOVE;
}

static enum nb_step trip(struct nb_breaker *breaker, struct nb_cause cause,
			 const struct nb_moment *at)
{
	struct nb_memory *memory = &breaker->memory;

	/* A healthy spell is one that lasts as long as the back-off that it wipes out. */
	if (at->now_ns - memory->since_ns >= backed_off_ns(at->config, memory->failed_rounds))
		memory->failed_rounds = 0;
	memory->tripped_ns = at->now_ns;
	memory->trip = cause;
	return move(breaker, NB_OPEN, cause, at);
}

static enum nb_trigger rate_reached(struct nb_window_counts counts,
				    const struct nb_breaker_config *config)
{
	if (counts.calls < config->min_calls)
		return NB_BY_NOTHING;
	if (reaches(counts.failed, counts.calls, config->failure_rate_ppm))
		return NB_BY_FAILURE_RATE;
	if (reaches(counts.slow, counts.calls, config->slow_rate_ppm))
		return NB_BY_SLOW_RATE;
	return NB_BY_NOTHING;
}

static struct nb_cause rate_cause(const struct nb_window *window, enum nb_trigger trigger,
				  const struct nb_breaker_config *config)
{
	struct nb_evidence evidence = nb_window_evidence(window);
	uint32_t limit = trigger == NB_BY_SLOW_RATE ? config->slow_rate_ppm :
						      config->failure_rate_ppm;
	struct nb_cause cause = cause_of(trigger, limit, nb_window_count(window).calls, &evidence);

	cause.span_ns = config->window_ns;
	return cause;
}

static uint64_t run_span_ns(const struct nb_breaker *breaker)
{
	const struct series *run = &breaker->trouble->series;
	uint64_t first_ns = NB_MAX(run->first_ns, breaker->succeeded_ns);

	return NB_MAX(run->last_ns, first_ns) - first_ns;
}

static bool run_reached(const struct nb_breaker *breaker, const struct nb_breaker_config *config)
{
	return config->consecutive_failures && breaker->trouble &&
	       breaker->trouble->series.calls >= config->consecutive_failures &&
	       run_span_ns(breaker) >= config->consecutive_span_ns;
}

static struct nb_cause run_cause(const struct nb_breaker *breaker,
				 const struct nb_breaker_config *config)
{
	const struct series *run = &breaker->trouble->series;
	struct nb_cause cause = cause_of(NB_BY_CONSECUTIVE, config->consecutive_failures,
					 run->calls, &run->evidence);

	cause.span_ns = run_span_ns(breaker);
	return cause;
}

static enum nb_step judge_closed(struct nb_breaker *breaker, const struct nb_moment *at)
{
	enum nb_trigger by_rate = rate_reached(nb_window_count(&breaker->window), at->config);

	if (by_rate == NB_BY_NOTHING && !run_reached(breaker, at->config))
		return NB_STAY;
	if (!at->may_open)
		return NB_HELD_BACK;
	if (by_rate == NB_BY_NOTHING)
		return trip(breaker, run_cause(breaker, at->config), at);
	return trip(breaker, rate_cause(&breaker->window, by_rate, at->config), at);
}

/* With `final` the verdict rests on the probes that have ended, as they now stand. */
static enum nb_step judge_probes(struct nb_breaker *breaker, bool final, const struct nb_moment *at)
{
	const struct series *probes = &trouble_of(breaker)->series;
	const struct nb_evidence *seen = &probes->evidence;
	uint32_t failure_ppm = at->config->failure_rate_ppm ?: PROBE_FAILURE_RATE_PPM;
	uint32_t slow_ppm = at->config->slow_rate_ppm;
	uint32_t all = final ? probes->calls : NB_MAX(probes->calls, at->config->probes);
	uint32_t awaited = all - probes->calls;
	uint32_t may_fail = final ? 0 : awaited + seen->undecided;
	bool failed = reaches(seen->failed, all, failure_ppm);

	if (failed || reaches(seen->slow, all, slow_ppm)) {
		uint32_t limit = failed ? failure_ppm : slow_ppm;

		if (breaker->memory.has_succeeded &&
		    breaker->memory.failed_rounds < FAILED_ROUNDS_MAX)
			breaker->memory.failed_rounds++;
		return move(breaker, NB_OPEN,
			    cause_of(NB_BY_PROBES_FAILED, limit, probes->calls, seen), at);
	}
	if (reaches(seen->failed + may_fail, all, failure_ppm) ||
	    reaches(seen->slow + awaited, all, slow_ppm))
		return NB_STAY;
	return move(breaker, NB_CLOSED,
		    cause_of(NB_BY_PROBES_PASSED, failure_ppm, probes->calls, seen), at);
}

static bool is_counted_while_it_hangs(const struct nb_mishap *mishap)
{
	return mishap->verdict != NB_FAILED || mishap->reason == NB_FAIL_UNANSWERED ||
	       mishap->reason == NB_FAIL_UNACKNOWLEDGED || mishap->reason == NB_FAIL_GAVE_UP ||
	       mishap->reason == NB_FAIL_CONNECT_TIMEOUT ||
	       mishap->reason == NB_FAIL_RESPONSE_TIMEOUT;
}

/* An error keeps its own date, so that a blip which the daemon reads late is still a blip. */
static void extend(struct series *series, const struct nb_mishap *mishap, uint64_t now_ns)
{
	uint64_t dated_ns = NB_MIN(mishap->dated_ns ?: now_ns, now_ns);

	if (mishap->verdict == NB_FAILED_LATE) {
		if (!series->evidence.undecided || mishap->lagged_ns < series->first_lagged_ns)
			return;
	} else {
		series->first_ns = series->calls ? NB_MIN(series->first_ns, dated_ns) : dated_ns;
		series->calls++;
	}
	if (mishap->verdict == NB_LAGGED &&
	    (!series->evidence.slow || mishap->lagged_ns < series->first_lagged_ns))
		series->first_lagged_ns = mishap->lagged_ns;
	series->last_ns =
		NB_MAX(series->last_ns, is_counted_while_it_hangs(mishap) ? now_ns : dated_ns);
	nb_evidence_add(&series->evidence, mishap);
}

/* Successes only dilute, so the first one that finds min_calls in the window is the one to test. */
static enum nb_step pass_closed(struct nb_breaker *breaker, uint64_t count,
				const struct nb_moment *at)
{
	uint32_t calls;
	uint64_t first;

	if (breaker->trouble)
		breaker->trouble->series = (struct series){ 0 };
	nb_window_slide(&breaker->window, at->now_ns);
	calls = nb_window_count(&breaker->window).calls;
	first = NB_MIN(count, calls < at->config->min_calls ? at->config->min_calls - calls : 1);
	nb_window_pass(&breaker->window, first);
	if (judge_closed(breaker, at) == NB_MOVE)
		return NB_MOVE;
	nb_window_pass(&breaker->window, count - first);
	return judge_closed(breaker, at);
}

static enum nb_step pass_probes(struct nb_breaker *breaker, uint64_t count,
				const struct nb_moment *at)
{
	struct series *probes = &trouble_of(breaker)->series;
	enum nb_step step = NB_STAY;

	while (count && step == NB_STAY) {
		uint64_t taken = probes->calls < at->config->probes ? 1 : count;

		probes->calls += NB_MIN(taken, UINT32_MAX - probes->calls);
		count -= taken;
		step = judge_probes(breaker, false, at);
	}
	return step;
}

struct nb_breaker *nb_breaker_new(const struct nb_memory *memory, const struct nb_moment *at)
{
	struct nb_breaker *breaker = nb_alloc(1, sizeof(*breaker));

	breaker->memory = *memory;
	breaker->memory.since_ns = memory->since_ns ?: at->now_ns;
	nb_window_start(&breaker->window, at);
	return breaker;
}

void nb_breaker_free(struct nb_breaker *breaker)
{
	if (!breaker)
		return;
	nb_window_release(&breaker->window);
	free(breaker->trouble);
	free(breaker);
}

enum nb_step nb_breaker_pass(struct nb_breaker *breaker, uint64_t count, uint64_t not_before_ns,
			     const struct nb_moment *at)
{
	if (!count || breaker->memory.state == NB_OPEN)
		return NB_STAY;
	breaker->memory.has_succeeded = true;
	breaker->succeeded_ns = NB_MAX(breaker->succeeded_ns, not_before_ns);
	if (breaker->memory.state == NB_HALF_OPEN)
		return pass_probes(breaker, count, at);
	return pass_closed(breaker, count, at);
}

enum nb_step nb_breaker_mishap(struct nb_breaker *breaker, const struct nb_mishap *mishap,
			       const struct nb_moment *at)
{
	struct trouble *trouble = trouble_of(breaker);

	if (breaker->memory.state == NB_OPEN)
		return NB_STAY;
	if (mishap->retry_after_ns)
		trouble->retry_at_ns =
			at->now_ns + NB_MIN(mishap->retry_after_ns, at->config->open_for_max_ns);
	extend(&trouble->series, mishap, at->now_ns);
	if (breaker->memory.state == NB_HALF_OPEN)
		return judge_probes(breaker, false, at);
	nb_window_slide(&breaker->window, at->now_ns);
	nb_window_mishap(&breaker->window, mishap);
	return judge_closed(breaker, at);
}

enum nb_step nb_breaker_tick(struct nb_breaker *breaker, const struct nb_moment *at)
{
	struct nb_memory *memory = &breaker->memory;

	if (memory->state == NB_CLOSED || at->now_ns < memory->until_ns)
		return NB_STAY;
	if (memory->state == NB_OPEN)
		return move(breaker, NB_HALF_OPEN, (struct nb_cause){ .trigger = NB_BY_TIMER }, at);
	if (trouble_of(breaker)->series.calls)
		return judge_probes(breaker, true, at);
	memory->until_ns = at->now_ns + at->config->probe_timeout_ns;
	return NB_REFILL;
}

enum nb_step nb_breaker_reset(struct nb_breaker *breaker, const struct nb_moment *at)
{
	breaker->memory.failed_rounds = 0;
	return move(breaker, NB_CLOSED, (struct nb_cause){ .trigger = NB_BY_OPERATOR }, at);
}

void nb_breaker_reconfigure(struct nb_breaker *breaker, const struct nb_moment *at)
{
	if (!nb_window_has_shape(&breaker->window, at->config))
		nb_window_start(&breaker->window, at);
}

const struct nb_memory *nb_breaker_memory(const struct nb_breaker *breaker)
{
	return &breaker->memory;
}

const struct nb_cause *nb_breaker_cause(const struct nb_breaker *breaker)
{
	return breaker->trouble ? &breaker->trouble->cause : &breaker->memory.trip;
}

struct nb_window_counts nb_breaker_window(struct nb_breaker *breaker, const struct nb_moment *at)
{
	nb_window_slide(&breaker->window, at->now_ns);
	return nb_window_count(&breaker->window);
}

bool nb_breaker_on_edge(struct nb_breaker *breaker, const struct nb_moment *at)
{
	struct nb_window_counts counts = nb_breaker_window(breaker, at);

	if (breaker->memory.state != NB_CLOSED || counts.calls >= at->config->min_calls)
		return false;
	counts.calls = at->config->min_calls;
	return rate_reached(counts, at->config) != NB_BY_NOTHING;
}

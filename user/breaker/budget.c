/* SPDX-License-Identifier: BSD-2-Clause */
/* Learns a circuit's healthy call rate, and tells when calls fail enough to be held to it. */
#include "breaker/budget.h"

#include <math.h>

#include "base/base.h"

/* The failure share fades with this time constant, but always rests on so many calls. */
#define SHARE_FADE_NS (500 * NB_MS)
#define SHARE_CALLS 50.0
#define FAILING_SHARE_MIN 0.1
#define FAILING_SHARE_MAX 0.5
#define FAILING_CALLS_MIN 5.0
/* Either ends the failing: so many successes in a row, or so long without a failure. */
#define RECOVERED_CALLS 20
#define QUIET_NS (10 * NB_SECOND)

/* The healthy rate rests on at least BASELINE_CALLS, and on older periods while they agree. */
#define PERIOD_NS NB_SECOND
#define PERIODS 10
#define BASELINE_CALLS 200
#define BASELINE_CALLS_MIN 10

/* The rest of the budget pays for the calls before the limit applied, and for the burst. */
#define STEADY_SHARE 0.75
#define BURST_NS (100 * NB_MS)
#define BURST_CALLS_MIN 2
#define RAMP_FIRST_SHED_PPM 900000

struct period {
	uint64_t successes; /* alone, so that retries never add to the healthy rate */
	uint64_t span_ns;
};

struct nb_budget {
	uint64_t updated_ns;
	uint64_t failed_ns;
	uint64_t streak;
	double calls;
	double failures;
	bool failing;
	bool resting; /* time without calls is a pause, and no part of any rate */
	struct period present;
	struct period healthy[PERIODS]; /* newest first */
};

struct nb_budget *nb_budget_new(uint64_t now_ns)
{
	struct nb_budget *budget = nb_alloc(1, sizeof(*budget));

	budget->updated_ns = now_ns;
	budget->resting = true;
	return budget;
}

void nb_budget_free(struct nb_budget *budget)
{
	free(budget);
}

/* Retrying a share s of calls adds s / (1 - s) to the load: below this, any retries fit. */
static double failing_share(uint32_t budget_ppm)
{
	double share = (double)budget_ppm / ((double)NB_WHOLE + budget_ppm);

	return fmin(fmax(share, FAILING_SHARE_MIN), FAILING_SHARE_MAX);
}

static void weigh(struct nb_budget *budget, uint64_t successes, uint64_t failures, uint64_t now_ns)
{
	double ended = (double)successes + (double)failures;
	double keep = exp(-(double)(now_ns - budget->updated_ns) / SHARE_FADE_NS);

	if (budget->calls > 0)
		keep = fmax(keep, fmin(1, (SHARE_CALLS - ended) / budget->calls));
	budget->calls = budget->calls * keep + ended;
	budget->failures = budget->failures * keep + (double)failures;
	budget->streak = failures ? 0 : budget->streak + successes;
	if (failures)
		budget->failed_ns = now_ns;
	if (now_ns - budget->failed_ns >= QUIET_NS ||
	    (budget->failing && budget->streak >= RECOVERED_CALLS))
		budget->failures = 0;
}

/* Once failing, it takes half the share to stop, so that the limit does not flicker. */
static bool is_failing(const struct nb_budget *budget, uint32_t budget_ppm)
{
	double share = failing_share(budget_ppm) / (budget->failing ? 2 : 1);

	return budget->failures >= share * budget->calls &&
	       budget->failures >= (budget->failing ? 1 : FAILING_CALLS_MIN);
}

static void rest(struct nb_budget *budget)
{
	budget->present = (struct period){ 0 };
	budget->resting = true;
}

static void learn(struct nb_budget *budget, uint64_t successes, uint64_t elapsed_ns)
{
	struct period *present = &budget->present;

	/* The calls that end a rest are left out: nothing says over what time they came. */
	if (budget->resting) {
		budget->resting = !successes;
		return;
	}
	present->successes += successes;
	present->span_ns += elapsed_ns;
	if (!present->successes) {
		if (present->span_ns >= QUIET_NS)
			rest(budget);
	} else if (present->span_ns >= PERIOD_NS) {
		memmove(&budget->healthy[1], &budget->healthy[0], (PERIODS - 1) * sizeof(*present));
		budget->healthy[0] = *present;
		*present = (struct period){ 0 };
	}
}

/* Within three standard deviations of random arrivals at the rate of `known`. */
static bool agrees(const struct period *period, const struct period *known)
{
	double due = (double)known->successes * (double)period->span_ns / (double)known->span_ns;

	return fabs((double)period->successes - due) <= 3 * sqrt(2 * due);
}

static struct nb_rate allowance(const struct nb_budget *budget, uint32_t budget_ppm)
{
	struct period sum = { 0 };
	uint64_t interval_ns;

	for (int i = 0; i < PERIODS; i++) {
		if (sum.successes >= BASELINE_CALLS && !agrees(&budget->healthy[i], &sum))
			break;
		sum.successes += budget->healthy[i].successes;
		sum.span_ns += budget->healthy[i].span_ns;
	}
	if (sum.successes < BASELINE_CALLS_MIN)
		return (struct nb_rate){ 0 };
	interval_ns = (uint64_t)ceil((double)sum.span_ns / (double)sum.successes /
				     (1 + STEADY_SHARE * budget_ppm / NB_WHOLE));
	return (struct nb_rate){ interval_ns,
				 NB_MAX(BURST_NS / interval_ns, BURST_CALLS_MIN) * interval_ns };
}

struct nb_rate nb_budget_update(struct nb_budget *budget, uint32_t budget_ppm, uint64_t successes,
				uint64_t failures, uint64_t throttled, uint64_t now_ns)
{
	weigh(budget, successes, failures, now_ns);
	budget->failing = is_failing(budget, budget_ppm);
	if (budget->failing || throttled)
		rest(budget);
	else
		learn(budget, successes, now_ns - budget->updated_ns);
	budget->updated_ns = now_ns;
	return budget->failing ? allowance(budget, budget_ppm) : (struct nb_rate){ 0 };
}

/* Some calls pass from the first moment, so that a relapse shows at once. */
uint32_t nb_ramp_shed_ppm(uint64_t ramp_ns, uint64_t elapsed_ns)
{
	if (elapsed_ns >= ramp_ns)
		return 0;
	return (uint32_t)(RAMP_FIRST_SHED_PPM * ((double)(ramp_ns - elapsed_ns) / (double)ramp_ns));
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/wall_watch.h"

#include <math.h>

#include "base/nanotime.h"
#include "base/util.h"

/* How far a reading may lie off the line, beyond its own uncertainty. */
#define TOLERANCE_NS 50
/* Linux slews by at most a tenth, so a greater change between two readings is a step. */
#define SLEW_MAX 0.11
/* A smaller step is only covered by the uncertainty, so that the events around it can be placed. */
#define STEP_MIN_NS NS_PER_MS
#define UNREST_SURPRISE_NS 250
/* A slew ends with another turn, usually after a second. */
#define UNREST_NS (3 * NS_PER_S)

/* How much wall minus local changed. */
static double
rise_ns(const struct wall_reading *from, const struct wall_reading *to)
{
	return (double)((to->wall_ns - from->wall_ns) - (to->t_ns - from->t_ns));
}

static double
run_ns(const struct wall_reading *from, const struct wall_reading *to)
{
	return (double)(to->t_ns - from->t_ns);
}

static struct wall_corner
turn(struct wall_watch *watch, const struct wall_reading *at, int64_t stray_ns, bool stepped)
{
	struct wall_corner corner = {*at, stepped};

	corner.reading.uncertainty_ns =
		TOLERANCE_NS + 2 * MAX(watch->most_uncertainty_ns, at->uncertainty_ns) + stray_ns;
	watch->corner = watch->last = *at;
	watch->slope_lo = -SLEW_MAX;
	watch->slope_hi = SLEW_MAX;
	watch->most_uncertainty_ns = at->uncertainty_ns;
	return corner;
}

static void
extend(struct wall_watch *watch, const struct wall_reading *reading)
{
	double run = run_ns(&watch->corner, reading);
	double leeway = (double)(TOLERANCE_NS + reading->uncertainty_ns) / run;

	watch->slope = rise_ns(&watch->corner, reading) / run;
	watch->slope_lo = fmax(watch->slope_lo, watch->slope - leeway);
	watch->slope_hi = fmin(watch->slope_hi, watch->slope + leeway);
	watch->most_uncertainty_ns = MAX(watch->most_uncertainty_ns, reading->uncertainty_ns);
	watch->last = *reading;
}

unsigned int
wall_watch_add(struct wall_watch *watch, const struct wall_reading *reading, bool force,
	       struct wall_corner corners[2])
{
	const struct wall_reading last = watch->last;
	unsigned int count = 0;

	/* The clock went unwatched before the first reading, so that states no uncertainty. */
	if (!watch->started) {
		watch->started = true;
		corners[0] = turn(watch, reading, 0, false);
		corners[0].reading.uncertainty_ns = 0;
		return 1;
	}
	if (reading->t_ns <= last.t_ns)
		return 0;

	double slope = rise_ns(&watch->corner, reading) / run_ns(&watch->corner, reading);
	double rise = rise_ns(&last, reading), run = run_ns(&last, reading);
	double surprise_ns = fabs(rise - watch->slope * run);
	bool kinked = surprise_ns >
		      (double)(2 * (TOLERANCE_NS + reading->uncertainty_ns + last.uncertainty_ns));

	if (last.t_ns != watch->corner.t_ns &&
	    (kinked || slope < watch->slope_lo || slope > watch->slope_hi))
		corners[count++] = turn(watch, &last, 0, false);
	if (kinked) {
		/* It turned somewhere between the two readings, or stepped by a little. */
		bool stepped = fabs(rise) > SLEW_MAX * run + (double)(reading->uncertainty_ns +
								      last.uncertainty_ns) ||
			       (reading->was_set && surprise_ns > STEP_MIN_NS);

		corners[count++] =
			turn(watch, reading, stepped ? 0 : (int64_t)ceil(surprise_ns), stepped);
		if (!stepped)
			watch->slope = rise / run;
		return count;
	}
	extend(watch, reading);
	if (force)
		corners[count++] = turn(watch, reading, 0, false);
	return count;
}

bool
wall_unrest_add(struct wall_unrest *unrest, const struct wall_reading *reading)
{
	const struct wall_reading *earlier = &unrest->earlier, *last = &unrest->last;
	bool turned = false;

	if (earlier->t_ns != 0 && last->t_ns > earlier->t_ns) {
		double ratio = run_ns(last, reading) / run_ns(earlier, last);
		double noise_ns = (double)(reading->uncertainty_ns + last->uncertainty_ns) +
				  ratio * (double)(last->uncertainty_ns + earlier->uncertainty_ns);

		turned = fabs(rise_ns(last, reading) - ratio * rise_ns(earlier, last)) >
			 UNREST_SURPRISE_NS + noise_ns;
	}
	if (turned || reading->was_set)
		unrest->until_ns = reading->t_ns + UNREST_NS;
	unrest->earlier = *last;
	unrest->last = *reading;
	return reading->t_ns < unrest->until_ns;
}

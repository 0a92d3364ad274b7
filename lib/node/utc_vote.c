/* SPDX-License-Identifier: BSD-3-Clause */
#include "node/utc_vote.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "base/compare.h"
#include "base/vector.h"

#define DAY_NS (86400 * NS_PER_S)
/* The kernel adds this to maxerror each second. */
#define MAXERROR_GROWTH_US 500
/* At this it gives the clock up. */
#define MAXERROR_LIMIT_US 16000000
/* A leap that is still announced this soon after midnight is the one that has just been. */
#define LEAP_RECENT_NS (60 * NS_PER_S)
/* Beyond any clock, and safe to add and subtract. */
#define SPAN_MAX_NS 1e17

const char *const utc_outcome_names[] = {"too_few_heard", "known", "unsynchronised", "disagreement",
					 NULL};

/* The midnight at which a leap is over, as Unix time. */
static int64_t
leap_midnight_ns(const struct utc_reading *reading)
{
	return reading->leap_at_ns + MAX(reading->leap_s, 0) * NS_PER_S;
}

struct wall_claim
wall_claim_of(const struct timex *kernel, int state, int64_t before_ns, int64_t after_ns)
{
	int64_t unit_ns = kernel->status & STA_NANO ? 1 : NS_PER_US;
	int64_t half_ns = (after_ns - before_ns + 1) / 2;
	/* Unlike CLOCK_REALTIME, which leaps a tick late, this time agrees with the state. */
	struct utc_reading wall = {before_ns + half_ns,
				   kernel->time.tv_sec * NS_PER_S + kernel->time.tv_usec * unit_ns,
				   half_ns, half_ns + unit_ns};

	if (kernel->status & (STA_INS | STA_DEL) || state == TIME_OOP) {
		int64_t midnight_ns = ((wall.utc_ns - LEAP_RECENT_NS) / DAY_NS + 1) * DAY_NS;

		wall.leap_s = kernel->status & STA_INS || state == TIME_OOP ? -1 : 1;
		wall.leap_at_ns = midnight_ns - MAX(wall.leap_s, 0) * NS_PER_S;
		if (state == TIME_OOP || wall.utc_ns >= midnight_ns)
			wall.utc_ns -= wall.leap_s * NS_PER_S;
	}
	/* With STA_UNSYNC, maxerror means nothing: ntpd starts by setting it to 16 us. */
	if (state < 0 || state == TIME_ERROR || kernel->maxerror < 0 ||
	    kernel->maxerror >= MAXERROR_LIMIT_US)
		return (struct wall_claim){wall};
	/*
	 * timesyncd and phc2sys set maxerror to 0, which no clock achieves. Time daemons truncate
	 * it, and those that use the kernel's loop leave out the offset that it has yet to slew.
	 */
	return (struct wall_claim){wall, true,
				   ((kernel->maxerror ?: MAXERROR_GROWTH_US) + 1) * NS_PER_US +
					   labs(kernel->offset) * unit_ns};
}

bool
utc_rebase(const struct utc_reading *far, const struct offset *offset, struct utc_reading *near)
{
	double age_ns = (double)offset->t_ns + (double)offset->ns - (double)far->t_ns;
	double utc_ns = (double)far->utc_ns + age_ns;

	if (fabs(age_ns) > SPAN_MAX_NS || utc_ns < 0 || utc_ns > UTC_MAX_NS ||
	    (double)offset->hi_ns - (double)offset->lo_ns > SPAN_MAX_NS)
		return false;

	struct utc_reading early = utc_carry(*far, offset->t_ns + offset->lo_ns);
	struct utc_reading late = utc_carry(*far, offset->t_ns + offset->hi_ns);

	*near = utc_carry(*far, offset->t_ns + offset->ns);
	near->t_ns = offset->t_ns;
	near->below_ns = near->utc_ns - (early.utc_ns - early.below_ns);
	near->above_ns = late.utc_ns + late.above_ns - near->utc_ns;
	return true;
}

static bool
same_leap(const struct utc_reading *one, const struct utc_reading *other)
{
	return one->leap_s == other->leap_s && one->leap_at_ns == other->leap_at_ns;
}

/* A wall clock's reading on the count of another reading, which may know of another leap. */
static int64_t
recounted_ns(const struct utc_reading *wall, const struct utc_reading *like)
{
	int64_t unix_ns = utc_after_leap(wall, wall->utc_ns);

	if (same_leap(wall, like))
		return wall->utc_ns;
	return unix_ns - (unix_ns >= leap_midnight_ns(like) ? like->leap_s * NS_PER_S : 0);
}

/* The only leap that most of those who announce one can mean (Boyer and Moore), and its votes. */
static size_t
leading_leap(const struct wall_claim *claims, size_t count, struct utc_reading *leap)
{
	size_t lead = 0, votes = 0;

	for (size_t i = 0; i < count; i++) {
		if (!claims[i].is_synchronised || claims[i].wall.leap_s == 0)
			continue;
		if (lead == 0)
			*leap = claims[i].wall;
		lead = same_leap(leap, &claims[i].wall) ? lead + 1 : lead - 1;
	}
	for (size_t i = 0; i < count && leap->leap_s != 0; i++)
		votes += claims[i].is_synchronised && same_leap(leap, &claims[i].wall);
	return votes;
}

/* The first and last instants in `needed` intervals, whose starts and ends are each sorted. */
static bool
span_overlap(const int64_t *starts_ns, const int64_t *ends_ns, size_t count, size_t needed,
	     int64_t *first_ns, int64_t *last_ns)
{
	bool found = false;

	/* From the start of number i + needed - 1 to the end of number i, at least so many hold. */
	for (size_t i = 0; i + needed <= count; i++) {
		if (starts_ns[i + needed - 1] > ends_ns[i])
			continue;
		if (!found)
			*first_ns = starts_ns[i + needed - 1];
		*last_ns = ends_ns[i];
		found = true;
	}
	return found;
}

struct fleet_utc
utc_vote(const struct wall_claim *claims, size_t count, size_t unheard_count)
{
	struct fleet_utc utc = {UTC_TOO_FEW_HEARD};
	struct utc_reading leap = {0};
	size_t leap_votes = leading_leap(claims, count, &leap), voters = 0, majority;

	for (size_t i = 0; i < count; i++)
		utc.host_count += claims[i].is_synchronised;
	majority = (utc.host_count + unheard_count) / 2 + 1;
	if (utc.host_count + unheard_count == 0)
		utc.outcome = UTC_UNSYNCHRONISED;
	if (utc.host_count == 0 || unheard_count >= majority ||
	    (leap_votes > 0 && leap_votes < majority && leap_votes + unheard_count >= majority))
		return utc;
	if (leap_votes < majority)
		leap = (struct utc_reading){0};

	g_autofree int64_t *starts_ns = g_new(int64_t, 3 * (size_t)utc.host_count);
	int64_t *ends_ns = starts_ns + utc.host_count, *walls_ns = ends_ns + utc.host_count;
	int64_t first_ns = 0, last_ns = 0, median_ns;

	FOR_EACH(claim, claims, count) {
		if (!claim->is_synchronised)
			continue;
		walls_ns[voters] = recounted_ns(&claim->wall, &leap);
		starts_ns[voters] = walls_ns[voters] - claim->wall.below_ns - claim->bound_ns;
		ends_ns[voters] = walls_ns[voters] + claim->wall.above_ns + claim->bound_ns;
		voters++;
	}
	for (size_t list = 0; list < 3; list++)
		qsort(starts_ns + list * voters, voters, sizeof(int64_t), compare_int64s);
	if (!span_overlap(starts_ns, ends_ns, voters, majority - unheard_count, &first_ns,
			  &last_ns)) {
		utc.outcome = UTC_DISAGREEMENT;
		return utc;
	}
	median_ns = walls_ns[(voters - 1) / 2] +
		    (walls_ns[voters / 2] - walls_ns[(voters - 1) / 2]) / 2;
	median_ns = CLAMPED(median_ns, first_ns, last_ns);
	/* Only liars can stretch it so far that it would not pass as a message. */
	if (median_ns < 0 || median_ns > (int64_t)UTC_MAX_NS ||
	    last_ns - first_ns > (int64_t)SPAN_MAX_NS)
		return utc;
	utc.outcome = UTC_KNOWN;
	utc.reading =
		(struct utc_reading){claims->wall.t_ns,   median_ns,       median_ns - first_ns,
				     last_ns - median_ns, leap.leap_at_ns, leap.leap_s};
	return utc;
}

bool
wall_lies_outside(const struct utc_reading *wall, const struct utc_reading *utc, int64_t *error_ns)
{
	*error_ns = recounted_ns(wall, utc) - utc->utc_ns;
	/* A kernel that is not synchronised does not tell which 23:59:59 it is showing. */
	if (utc->leap_s < 0 && llabs(utc->utc_ns - utc->leap_at_ns) < 2 * NS_PER_S &&
	    llabs(*error_ns) < 2 * NS_PER_S && *error_ns < -NS_PER_S / 2)
		return false;
	return *error_ns - wall->below_ns > utc->above_ns ||
	       *error_ns + wall->above_ns < -utc->below_ns;
}

void
fleet_utc_add_outside(struct fleet_utc *utc, const char *node, int64_t error_ns)
{
	size_t place = utc->named_count;

	utc->outside_count++;
	while (place > 0 && llabs(utc->outside[place - 1].wall_error_ns) < llabs(error_ns))
		place--;
	if (place == UTC_OUTSIDE_NAMED)
		return;
	utc->named_count = MIN(utc->named_count + 1, UTC_OUTSIDE_NAMED);
	memmove(&utc->outside[place + 1], &utc->outside[place],
		(utc->named_count - 1 - place) * sizeof(utc->outside[0]));
	g_strlcpy(utc->outside[place].node, node, NODE_NAME_SIZE);
	utc->outside[place].wall_error_ns = error_ns;
}

#define READING(member) FIELD_OF(#member, INTEGER, struct utc_reading, member)
#define UTC(kind, member) FIELD_OF(#member, kind, struct fleet_utc, member)

static const struct field reading_fields[] = {
	{READING(t_ns)},
	{READING(utc_ns), .most = UTC_MAX_NS},
	{READING(below_ns), .most = SPAN_MAX_NS},
	{READING(above_ns), .most = SPAN_MAX_NS},
	{READING(leap_at_ns), .most = UTC_MAX_NS},
	{READING(leap_s), .least = -1, .most = 1},
	{0},
};

const struct field wall_claim_fields[] = {
	{TABLE_OF(reading_fields, struct wall_claim, wall)},
	{FIELD_OF("bound_ns", INTEGER, struct wall_claim, bound_ns), .most = SPAN_MAX_NS,
	 KNOWN_IF(struct wall_claim, is_synchronised)},
	{0},
};

const struct field outside_host_fields[] = {
	{FIELD_OF("node", TEXT, struct outside_host, node), .required = true},
	{FIELD_OF("wall_error_ns", INTEGER, struct outside_host, wall_error_ns)},
	{0},
};

const struct field fleet_utc_fields[] = {
	{UTC(CHOICE, outcome), .choices = utc_outcome_names},
	{TABLE_OF(reading_fields, struct fleet_utc, reading)},
	{UTC(INTEGER, host_count)},
	{UTC(INTEGER, outside_count)},
	{ARRAY_OF("outside", outside_host_fields, struct fleet_utc, outside, named_count)},
	{0},
};

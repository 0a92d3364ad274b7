/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/clock/phc.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/ptp_clock.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SAMPLES 2 /* the first register read after a pause is the slowest */
#define TIMINGS 8
#define PRECISE_COST_MAX 4 /* in bracketed reads; ConnectX's firmware takes far longer */
#define AUDIT_NS NS_PER_S

/*
 * Each method brackets the PHC with CLOCK_REALTIME, which a correlator of its own then converts.
 * The raw times that the kernel also offers ignore this process's time namespace.
 */
typedef int phc_method(int fd, struct clock_bracket *on_wall);

struct phc {
	int fd;
	phc_method *bracketed;
	bool precise;     /* that method is cheap here, and has kept within the brackets */
	int64_t audit_ns; /* when it is next held against them, on the raw clock */
	struct correlator *wall;
};

static int64_t
ptp_ns(const struct ptp_clock_time *time)
{
	return time->sec * NS_PER_S + time->nsec;
}

static void
keep_narrower(struct clock_bracket *best, const struct ptp_clock_time triple[3], bool first)
{
	struct clock_bracket next = {ptp_ns(&triple[0]), ptp_ns(&triple[2]), ptp_ns(&triple[1])};

	if (first || next.after_ns - next.before_ns < best->after_ns - best->before_ns)
		*best = next;
}

static int
read_precise(int fd, struct clock_bracket *on_wall)
{
	/* The hardware pairs the clocks but states no error, so this is an allowance. */
	const int64_t uncertainty_ns = 50;
	struct ptp_sys_offset_precise request = {0};

	if (ioctl(fd, PTP_SYS_OFFSET_PRECISE, &request) != 0)
		return -errno;
	on_wall->before_ns = ptp_ns(&request.sys_realtime) - uncertainty_ns;
	on_wall->after_ns = ptp_ns(&request.sys_realtime) + uncertainty_ns;
	on_wall->ticks = ptp_ns(&request.device);
	return 0;
}

static int
read_extended(int fd, struct clock_bracket *on_wall)
{
	struct ptp_sys_offset_extended request = {.n_samples = SAMPLES};

	if (ioctl(fd, PTP_SYS_OFFSET_EXTENDED, &request) != 0)
		return -errno;
	for (int i = 0; i < SAMPLES; i++)
		keep_narrower(on_wall, request.ts[i], i == 0);
	return 0;
}

/* Every PHC has this one, so clock_gettime(2) on the descriptor is never needed. */
static int
read_basic(int fd, struct clock_bracket *on_wall)
{
	struct ptp_sys_offset request = {.n_samples = SAMPLES};

	if (ioctl(fd, PTP_SYS_OFFSET, &request) != 0)
		return -errno;
	for (int i = 0; i < SAMPLES; i++)
		keep_narrower(on_wall, &request.ts[2 * i], i == 0);
	return 0;
}

/* Reads precisely between two brackets, and tells whether the three can all be true. */
static bool
precise_holds(const struct phc *phc)
{
	struct clock_bracket first = {0}, precise = {0}, last = {0};

	/* A read that fails proves nothing. */
	if (phc->bracketed(phc->fd, &first) != 0 || read_precise(phc->fd, &precise) != 0 ||
	    phc->bracketed(phc->fd, &last) != 0)
		return true;

	int64_t least_ns =
		MIN(first.before_ns - (int64_t)first.ticks, last.before_ns - (int64_t)last.ticks);
	int64_t most_ns =
		MAX(first.after_ns - (int64_t)first.ticks, last.after_ns - (int64_t)last.ticks);

	return precise.after_ns - (int64_t)precise.ticks >= least_ns &&
	       precise.before_ns - (int64_t)precise.ticks <= most_ns;
}

static int
read_phc(void *context, struct clock_bracket *bracket)
{
	struct phc *phc = context;
	struct clock_bracket on_wall = {0};
	struct stamp before, after;

	if (phc->precise && clock_ns(CLOCK_MONOTONIC_RAW) >= phc->audit_ns) {
		phc->audit_ns = clock_ns(CLOCK_MONOTONIC_RAW) + AUDIT_NS;
		phc->precise = precise_holds(phc);
	}
	correlator_read(phc->wall);
	bracket->before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	int rc = phc->precise && read_precise(phc->fd, &on_wall) == 0
			 ? 0
			 : phc->bracketed(phc->fd, &on_wall);

	bracket->after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	if (rc != 0)
		return rc;
	bracket->ticks = on_wall.ticks;

	/* If the wall clock stepped meanwhile, the bracket around the system call still holds. */
	correlator_read(phc->wall);
	if (correlator_convert(phc->wall, on_wall.before_ns, &before) == 0 &&
	    correlator_convert(phc->wall, on_wall.after_ns, &after) == 0 && before.ns <= after.ns) {
		bracket->before_ns = MAX(bracket->before_ns, before.ns - before.slack_ns);
		bracket->after_ns = MIN(bracket->after_ns, after.ns + after.slack_ns);
	}
	return 0;
}

/* The least time that a read takes, or a negative errno if none works. */
static int64_t
cost_ns(const struct phc *phc, phc_method *method)
{
	int64_t least_ns = INT64_MAX;
	int failure = 0;

	for (int i = 0; i < TIMINGS; i++) {
		int64_t start_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		int rc = method(phc->fd, &(struct clock_bracket){0});
		int64_t taken_ns = clock_ns(CLOCK_MONOTONIC_RAW) - start_ns;

		if (rc == 0)
			least_ns = MIN(least_ns, taken_ns);
		else
			failure = rc;
	}
	return least_ns < INT64_MAX ? least_ns : failure;
}

int
phc_open(int index, struct phc **phc, struct error *err)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/ptp%d", index);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && (errno == EACCES || errno == EPERM))
		return error_set(err, EACCES,
				 "may not read %s; allow it with `chmod o+r %s`, or install "
				 "Sonde's udev rule",
				 path, path);
	if (fd < 0)
		return error_errno(err, errno, "cannot open %s", path);

	struct phc *made = g_new0(struct phc, 1);

	made->fd = fd;

	int64_t precise_ns = cost_ns(made, read_precise);
	int64_t bracketed_ns = cost_ns(made, made->bracketed = read_extended);

	if (bracketed_ns < 0)
		bracketed_ns = cost_ns(made, made->bracketed = read_basic);
	made->precise = precise_ns >= 0 && precise_ns <= PRECISE_COST_MAX * bracketed_ns;

	int rc = (int)MIN(bracketed_ns, 0);

	if (rc == 0)
		rc = correlator_create(&correlator_wall, &(struct local_clock){0}, 0, &made->wall);
	if (rc != 0) {
		phc_close(made);
		return error_errno(err, -rc, "cannot read %s", path);
	}
	*phc = made;
	return 0;
}

void
phc_close(struct phc *phc)
{
	if (phc == NULL)
		return;
	correlator_destroy(phc->wall);
	close(phc->fd);
	g_free(phc);
}

struct foreign_clock
phc_clock(struct phc *phc)
{
	return (struct foreign_clock){read_phc, phc, .hz = NS_PER_S, .source = STAMP_NIC};
}

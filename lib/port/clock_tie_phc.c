/* SPDX-License-Identifier: BSD-3-Clause */
#include "clock_tie_phc.h"

#include <fcntl.h>
#include <linux/ptp_clock.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SAMPLES 2 /* the first register read after a pause is the slowest */

/*
 * Each method brackets the PHC with CLOCK_REALTIME, which a tie of its own then converts. The raw
 * times that the kernel also offers ignore this process's time namespace.
 */
typedef int phc_method(int fd, struct clock_bracket *on_wall);

struct phc {
	int fd;
	phc_method *method;
	struct clock_tie *wall;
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
	const int64_t doubt_ns = 50;
	struct ptp_sys_offset_precise request = {0};

	if (ioctl(fd, PTP_SYS_OFFSET_PRECISE, &request) != 0)
		return -errno;
	on_wall->before_ns = ptp_ns(&request.sys_realtime) - doubt_ns;
	on_wall->after_ns = ptp_ns(&request.sys_realtime) + doubt_ns;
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

static int
read_phc(void *context, struct clock_bracket *bracket)
{
	struct phc *phc = context;
	struct clock_bracket on_wall = {0};
	struct stamp before, after;

	clock_tie_read(phc->wall);
	bracket->before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	int rc = phc->method(phc->fd, &on_wall);

	bracket->after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	if (rc != 0)
		return rc;
	bracket->ticks = on_wall.ticks;

	/* If the wall clock stepped meanwhile, the bracket around the system call still holds. */
	clock_tie_read(phc->wall);
	if (clock_tie_convert(phc->wall, on_wall.before_ns, &before) == 0 &&
	    clock_tie_convert(phc->wall, on_wall.after_ns, &after) == 0 && before.ns <= after.ns) {
		bracket->before_ns = MAX(bracket->before_ns, before.ns - before.slack_ns);
		bracket->after_ns = MIN(bracket->after_ns, after.ns + after.slack_ns);
	}
	return 0;
}

static int
choose_method(struct phc *phc)
{
	static phc_method *const best_first[] = {read_precise, read_extended, read_basic};
	struct clock_bracket on_wall;
	int rc = -ENOTSUP;

	for (size_t i = 0; i < ARRAY_SIZE(best_first) && rc != 0; i++) {
		int busy_tries = 3;

		phc->method = best_first[i];
		do
			rc = phc->method(phc->fd, &on_wall);
		while (rc == -EBUSY && --busy_tries > 0);
	}
	return rc;
}

int
phc_open(int index, struct phc **phc, struct error *err)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/ptp%d", index);
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 && (errno == EACCES || errno == EPERM))
		return error_set(err, EACCES, "may not read %s; allow it with `chmod o+r %s`", path,
				 path);
	if (fd < 0)
		return error_errno(err, errno, "cannot open %s", path);

	struct phc *made = calloc(1, sizeof(*made));

	if (made == NULL) {
		close(fd);
		return error_no_memory(err);
	}
	made->fd = fd;
	int rc = choose_method(made);

	if (rc == 0)
		rc = clock_tie_create(&clock_tie_wall, &(struct local_clock){0}, 0, &made->wall);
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
	clock_tie_destroy(phc->wall);
	close(phc->fd);
	free(phc);
}

struct foreign_clock
phc_clock(struct phc *phc)
{
	return (struct foreign_clock){read_phc, phc, .hz = NS_PER_S, .source = STAMP_NIC};
}

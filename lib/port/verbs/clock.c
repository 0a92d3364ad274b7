/* SPDX-License-Identifier: BSD-3-Clause */
#include "port/verbs/clock.h"

#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>

#include "host/sysfs.h"

#define VENDOR_INTEL 0x8086
#define HIGH_WORD_LASTS_NS NS_PER_S /* at 1 GHz, the low word wraps in 4.3 s */
#define ROUNDING_NS 2
#define TRIES 3

int
verbs_clock_read(void *context, struct clock_bracket *bracket)
{
	struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};

	bracket->before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	int code = ibv_query_rt_values_ex(context, &values);

	bracket->after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
	/* Despite its type this counts ticks, and ConnectX puts them all in tv_nsec. */
	bracket->ticks = (uint64_t)timespec_ns(&values.raw_clock);
	return -abs(code);
}

/* One PCIe read where the library makes three, so the bracket is a third as wide. */
static int
read_low_word(void *context, struct clock_bracket *bracket)
{
	struct verbs_clock *clock = context;

	for (int i = 0; i < TRIES; i++) {
		bracket->before_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		uint32_t low = be32toh(*clock->low_word);

#ifdef __aarch64__
		/* Or the time may be read before that load ends. */
		__asm__ volatile("dsb ld" ::: "memory");
#endif
		bracket->after_ns = clock_ns(CLOCK_MONOTONIC_RAW);
		bracket->ticks = clock->last.ticks + (uint32_t)(low - clock->last.ticks);
		if (bracket->after_ns - clock->last.before_ns < HIGH_WORD_LASTS_NS) {
			clock->last = *bracket;
			return 0;
		}

		struct clock_bracket whole;
		int rc = verbs_clock_read(clock->context, &whole);

		if (rc != 0)
			return rc;
		clock->last = whole;
	}
	return -EAGAIN;
}

/* The inverse of mlx5dv_ts_to_ns(). */
static uint64_t
ticks_of(const struct mlx5dv_clock_info *scale, uint64_t phc_ns)
{
	__int128 scaled = (__int128)(int64_t)(phc_ns - scale->nsec) * ((__int128)1 << scale->shift);

	return scale->last_cycles + (uint64_t)((scaled - scale->frac) / scale->mult);
}

static bool
read_scale(const struct verbs_clock *clock, struct mlx5dv_clock_info *scale)
{
	return mlx5dv_get_clock_info(clock->context, scale) == 0 && scale->mult != 0;
}

/* The PHC is this counter, scaled. The kernel publishes the scale, which steering changes. */
static int
read_through_phc(void *context, struct clock_bracket *bracket)
{
	const struct verbs_clock *clock = context;
	const struct foreign_clock phc = phc_clock(clock->phc);

	for (int i = 0; i < TRIES; i++) {
		struct mlx5dv_clock_info before = {0}, after = {0};

		if (!read_scale(clock, &before) || phc.read(phc.context, bracket) != 0 ||
		    !read_scale(clock, &after) || memcmp(&before, &after, sizeof(after)) != 0)
			continue;
		bracket->ticks = ticks_of(&before, bracket->ticks);
		bracket->before_ns -= ROUNDING_NS;
		bracket->after_ns += ROUNDING_NS;
		return 0;
	}
	return -EAGAIN;
}

static int
open_phc(struct verbs_clock *clock, const struct verbs_device *device, uint64_t flags,
	 struct foreign_clock *foreign, struct error *err)
{
	struct mlx5dv_clock_info scale;
	struct sysfs_names names = sysfs_names_read(
		sysfs_path(NULL, "%s/device/ptp", device->context->device->ibdev_path).text);
	int index = -1;

	if (names.count == 1)
		index = (int)strtol(names.entries[0]->d_name + strlen("ptp"), NULL, 10);
	sysfs_names_free(&names);

	/* The PHC is then another counter, which the scale follows only roughly. */
	if (flags & MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS)
		return error_set(err, ENOTSUP,
				 "its PHC is in real-time mode; a udp port gets the NIC's stamps");
	if (index < 0 || !read_scale(clock, &scale))
		return error_set(err, ENOTSUP, "it has no PHC to read instead");
	foreign->read = read_through_phc;
	foreign->mask &= scale.mask;
	return phc_open(index, &clock->phc, err);
}

int
verbs_clock_open(struct verbs_clock *clock, const struct verbs_device *device,
		 struct foreign_clock *foreign, struct error *err)
{
	struct mlx5dv_context mlx5 = {.comp_mask = MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK};

	*clock = (struct verbs_clock){device->context, .last.before_ns = -HIGH_WORD_LASTS_NS};
	if (device->abilities.orig_attr.vendor_id == VENDOR_INTEL)
		return error_set(err, ENOTSUP,
				 "irdma's completion stamps are not times; a udp port gets this "
				 "NIC's real ones");
	if (device->abilities.completion_timestamp_mask == 0)
		return error_set(err, ENOTSUP, "%s has no completion stamps%s", device->name,
				 device->kind == ADDRESS_EFA
					 ? ""
					 : "; a udp port gets at least the kernel's");
	*foreign = (struct foreign_clock){
		.read = verbs_clock_read,
		.context = device->context,
		.hz = device->abilities.hca_core_clock * 1000,
		.mask = device->abilities.completion_timestamp_mask,
		.source = STAMP_NIC,
		.free_running = true,
	};
	if (mlx5dv_query_device(device->context, &mlx5) != 0)
		return 0;
	foreign->context = clock;
	if (mlx5.comp_mask & MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK) {
		clock->low_word = (const volatile uint32_t *)mlx5.hca_core_clock + 1;
		foreign->read = read_low_word;
		return 0;
	}

	int rc = open_phc(clock, device, mlx5.flags, foreign, err);

	if (rc != 0)
		return error_set(
			err, -rc,
			"the kernel hides the clock of %s, as it does with 64 KiB pages, and %s",
			device->name, err->text);
	return 0;
}

void
verbs_clock_close(struct verbs_clock *clock)
{
	phc_close(clock->phc);
}

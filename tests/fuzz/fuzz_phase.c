/* SPDX-License-Identifier: BSD-3-Clause */
/* Files of clocks' readings: columns and journals for `stability`, and the truth of `replay`. */
#include <glib.h>
#include <math.h>

#include "fuzz.h"
#include "number_mutator.h"
#include "recording/truth.h"
#include "stability/phase_files.h"
#include "stability/statistics.h"

static void
measure(const char *path, int64_t column)
{
	const struct phase_settings settings = {.column = column};
	struct phase_set set = {0};
	struct error err;
	int rc = phase_files_read((const char *const[]){path, NULL}, &settings, &set, &err);

	require(rc == 0 || rc == -EINVAL);
	for (size_t i = 0; i < set.count && rc == 0; i++) {
		g_autofree struct stability_point *points = NULL;
		size_t count;

		phase_detrend(&set.series[i].phase);
		points = stability_by_octave(&set.series[i].phase, &count);
		for (size_t p = 0; p < count; p++)
			require(isfinite(points[p].mtie_ns) &&
				isfinite(points[p].adev) == (points[p].terms > 0));
	}
	phase_set_clear(&set);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path = fuzz_file("readings", data, size);
	struct truth *truth = NULL;
	struct error err;
	int64_t offset_ns;

	measure(path, 0);
	measure(path, 2);
	if (truth_read(path, &truth, &err) == 0) {
		truth_offset(truth, "a", "b", 1500, &offset_ns);
		require(!truth_offset(truth, "a", "a", 1500, &offset_ns) || offset_ns == 0);
	}
	truth_destroy(truth);
	return 0;
}

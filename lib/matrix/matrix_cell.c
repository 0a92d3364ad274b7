/* SPDX-License-Identifier: BSD-3-Clause */
#include "matrix/matrix_cell.h"

#include <math.h>

#include "base/vector.h"
#include "estimate/floors.h"

#define FIGURES (offsetof(struct matrix_cell, paths) / sizeof(int64_t))
#define FIGURES_PER_PATH (sizeof(struct matrix_path) / sizeof(int64_t))
#define LARGE_TO_JUDGE 2 /* one may be a stray loss */

void
matrix_cell_use_cluster_time(struct matrix_cell *cell, const struct offset *src,
			     const struct offset *dst, double max_wander_ppb_per_s)
{
	struct offset tx = offset_carry(src, cell->tx_ns, max_wander_ppb_per_s);
	struct offset rx = offset_carry(dst, cell->rx_ns, max_wander_ppb_per_s);
	int64_t ns = ns_minus(ns_plus(rx.t_ns, rx.ns), ns_plus(tx.t_ns, tx.ns));
	/* A stamp's slack bounds it on one side only; on the other it is taken at its word. */
	double slack_ns = cell->slack_ns + fabs((double)ns) / 1024 + 1;
	double lo_ns = ns - slack_ns - ns_minus(rx.ns, rx.lo_ns) - ns_minus(tx.hi_ns, tx.ns);
	double hi_ns = ns + slack_ns + ns_minus(rx.hi_ns, rx.ns) + ns_minus(tx.ns, tx.lo_ns);
	double own_hi_ns = cell->one_way_hi_ns;

	if (cell->stamps == STAMP_NONE || hi_ns - lo_ns >= own_hi_ns || hi_ns < 0 ||
	    lo_ns > own_hi_ns)
		return;
	cell->one_way_lo_ns = floor(MAX(lo_ns, 0));
	cell->one_way_hi_ns = ceil(MIN(hi_ns, own_hi_ns));
	cell->one_way_ns = CLAMPED(ns, cell->one_way_lo_ns, cell->one_way_hi_ns);
}

json_t *
matrix_cell_pack(const struct matrix_cell *cell)
{
	json_t *packed = json_array();
	int64_t figures[FIGURES + FIGURES_PER_PATH * PATHS_MAX];

	memcpy(figures, cell, FIGURES * sizeof(figures[0]));
	for (size_t i = 0; i < cell->path_count; i++)
		memcpy(&figures[FIGURES + i * FIGURES_PER_PATH], &cell->paths[i],
		       sizeof(*cell->paths));
	for (size_t i = 0; i < FIGURES + cell->path_count * FIGURES_PER_PATH; i++)
		json_array_append_new(packed, json_integer(figures[i]));
	return packed;
}

bool
matrix_cell_unpack(const json_t *packed, struct matrix_cell *cell)
{
	int64_t figures[FIGURES + FIGURES_PER_PATH * PATHS_MAX];
	size_t size = json_array_size(packed);
	struct matrix_cell read = {0};

	if (size < FIGURES || size > ARRAY_SIZE(figures))
		return false;
	for (size_t i = 0; i < size; i++)
		figures[i] = json_integer_value(json_array_get(packed, i));
	memcpy(&read, figures, FIGURES * sizeof(figures[0]));
	if (read.stamps < STAMP_NONE || read.stamps > STAMP_NIC)
		return false;
	for (size_t i = FIGURES; i + FIGURES_PER_PATH <= size; i += FIGURES_PER_PATH)
		memcpy(APPEND(read.paths, read.path_count), &figures[i], sizeof(*read.paths));
	*cell = read;
	return true;
}

double
matrix_cell_loss_ratio(const struct matrix_cell *cell)
{
	double lost = (double)cell->lost[FORWARD] + (double)cell->lost[BACKWARD];

	if (cell->completed == 0)
		return 1;
	return MIN(lost / (DIRECTIONS * PACKETS_PER_TRIPLET * (double)cell->sent), 1);
}

bool
matrix_cell_swallows_large(const struct matrix_cell *cell)
{
	for (size_t i = 0; i < cell->path_count; i++)
		for (int way = 0; way < DIRECTIONS; way++) {
			const struct matrix_path *path = &cell->paths[i];

			if (path->large_lost[way] >= LARGE_TO_JUDGE &&
			    path->large_lost[way] == path->large_sent[way] && path->lost[way] == 0)
				return true;
		}
	return false;
}

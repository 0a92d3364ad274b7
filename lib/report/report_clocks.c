/* SPDX-License-Identifier: BSD-3-Clause */
#include <math.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "base/vector.h"
#include "report/report.h"
#include "report/report_parts.h"
#include "stability/statistics.h"

/* Fewer say nothing. */
#define ALLAN_TERMS_MIN 4

struct clock_sample {
	struct offset_sample at; /* first, for offset_sample_compare() */
	int64_t page_ns;
	float below_ns, above_ns; /* the interval's reach from the estimate */
	double drift_ppb;
	bool measured;
};

struct clock_series {
	char node[NODE_NAME_SIZE], reference[NODE_NAME_SIZE];
	int64_t shift_ns, newest_ns;
	struct clock_sample *samples;
	size_t count, capacity;
};

static const struct trend_column clock_columns[] = {{"offset", TREND_MEAN, 1},
						    {"lo", TREND_LEAST},
						    {"hi", TREND_MOST},
						    {"drift", TREND_MEAN, 2},
						    {0}};

void
clock_series_free(void *series)
{
	g_free(((struct clock_series *)series)->samples);
	g_free(series);
}

int64_t
clock_shift_ns(const struct report *report, const char *node)
{
	size_t number = name_find(&report->clocks.numbers, NAME_PARTS(node));

	return number != NAME_UNKNOWN
		       ? ((struct clock_series *)report->clocks.items[number])->shift_ns
		       : 0;
}

void
report_add_clock(struct report *report, const struct clock_record *record, int64_t logged_ns)
{
	struct clock_series *series =
		series_get(report, &report->clocks, NAME_PARTS(record->node), sizeof(*series));
	const struct offset *offset = &record->offset;
	bool dated = logged_ns != RECORD_UNDATED, bounded = !record->unbounded;
	int64_t page_ns = dated ? logged_ns : offset->t_ns;
	bool is_first;

	if (series == NULL)
		return;
	/* A node has no time at first, which deserves no warning. */
	is_first = series->node[0] == '\0' && !record->has_offset &&
		   strcmp(record->status, "contradiction") != 0;
	memcpy(series->node, record->node, sizeof(series->node));
	report->simulated |= record->simulated;
	if (record->status[0] != '\0' && strcmp(record->status, RECORD_STATUS_OK) != 0)
		report_event(report,
			     (struct event){page_ns, dated ? NULL : record->node,
					    is_first ? "note" : "warning", record->node},
			     "its clock's %s was %s", is_first ? "first status" : "status",
			     record->status);
	if (!record->has_offset)
		return;

	if (record->has_cluster)
		page_ns = record->cluster_ns;
	else if (!dated)
		page_ns -= offset->ns;
	if (series->reference[0] == '\0' || page_ns > series->newest_ns) {
		memcpy(series->reference, record->reference, sizeof(series->reference));
		series->newest_ns = page_ns;
		series->shift_ns = page_ns - offset->t_ns;
	}
	if (strcmp(record->node, record->reference) == 0)
		return;

	/* Every sample is kept, so a long journal can exhaust the memory. */
	if (series->count == series->capacity) {
		size_t capacity = 2 * series->capacity + 64;
		void *samples = g_try_renew(struct clock_sample, series->samples, capacity);

		if (samples == NULL) {
			report->rc = error_no_memory(&report->failure);
			return;
		}
		series->samples = samples;
		series->capacity = capacity;
	}
	series->samples[series->count++] =
		(struct clock_sample){offset_sample_of(record),
				      page_ns,
				      bounded ? (float)(offset->ns - offset->lo_ns) : NAN,
				      bounded ? (float)(offset->hi_ns - offset->ns) : NAN,
				      offset->drift_ppb,
				      clock_record_is_measured(record)};
}

/* Drift alone would fill the plot, so a stretch is shown against its least-squares line. */
static void
add_stretch(struct trend *trend, const struct clock_sample *first, size_t count)
{
	double mean_t = 0, mean_offset = 0, spread = 0, covariance = 0, slope;

	for (size_t i = 0; i < count; i++) {
		mean_t += (double)(first[i].at.t_ns - first->at.t_ns) / count;
		mean_offset += (double)(first[i].at.offset_ns - first->at.offset_ns) / count;
	}
	for (size_t i = 0; i < count; i++) {
		double t = (first[i].at.t_ns - first->at.t_ns) - mean_t;

		spread += t * t;
		covariance += t * ((first[i].at.offset_ns - first->at.offset_ns) - mean_offset);
	}
	slope = spread > 0 ? covariance / spread : 0;
	FOR_EACH(sample, first, count) {
		double rest = (sample->at.offset_ns - first->at.offset_ns) - mean_offset -
			      slope * ((sample->at.t_ns - first->at.t_ns) - mean_t);

		trend_add(trend, sample->page_ns,
			  (double[]){rest, rest - sample->below_ns, rest + sample->above_ns,
				     sample->drift_ppb},
			  1);
	}
}

static json_t *
four_digits(double value)
{
	return value > 0 ? rounded_number(value, 3 - (int)floor(log10(value)))
			 : rounded_number(value, 0);
}

/* As [tau in seconds, Allan deviation in ppb, TDEV, MTIE without the mean frequency]. */
static json_t *
stability_to_json(const struct clock_series *series)
{
	g_autofree struct offset_sample *measured = g_new(struct offset_sample, series->count);
	g_autofree struct stability_point *points = NULL;
	json_t *rows = json_array();
	struct phase phase;
	size_t count = 0;

	for (size_t i = 0; i < series->count; i++)
		if (series->samples[i].measured)
			measured[count++] = series->samples[i].at;
	phase = phase_of_offsets(measured, count);
	phase_detrend(&phase);
	points = stability_by_octave(&phase, &count);
	phase_clear(&phase);
	for (size_t i = 0; i < count; i++)
		if (points[i].terms >= ALLAN_TERMS_MIN)
			json_array_append_new(rows, json_pack("[oooo]",
							      rounded_number(points[i].tau_s, 4),
							      four_digits(1e9 * points[i].adev),
							      four_digits(points[i].tdev_ns),
							      four_digits(points[i].mtie_ns)));
	return rows;
}

json_t *
clocks_to_json(struct report *report)
{
	json_t *clocks = json_array();

	for (size_t number = 0; number < report->clocks.count; number++) {
		struct clock_series *series = report->clocks.items[number];
		g_autofree double *scratch = g_new(double, series->count);
		const struct clock_sample *samples = series->samples, *newest = samples;
		json_t *clock = OBJECT({"node", text_or_null(series->node)},
				       {"reference", text_or_null(series->reference)});
		size_t begin = 0, bounded = 0;
		struct trend *trend;

		json_array_append_new(clocks, clock);
		if (series->count == 0)
			continue;

		trend = trend_create(clock_columns);
		qsort(series->samples, series->count, sizeof(*samples), offset_sample_compare);
		for (size_t end = 1; end <= series->count; end++) {
			if (end < series->count &&
			    samples[end].at.stretch == samples[begin].at.stretch)
				continue;
			add_stretch(trend, &samples[begin], end - begin);
			begin = end;
		}

		for (size_t i = 0; i < series->count; i++) {
			if (!isnan(samples[i].below_ns))
				scratch[bounded++] =
					(samples[i].below_ns + samples[i].above_ns) / 2;
			if (samples[i].page_ns > newest->page_ns)
				newest = &samples[i];
		}
		json_object_update_new(
			clock,
			OBJECT({"windows", json_integer(series->count)},
			       {"offset", phrase("%lld", (long long)newest->at.offset_ns)},
			       {"drift", rounded_number(newest->drift_ppb, 2)},
			       {"half_width", rounded_number(median_of(scratch, bounded), 0)},
			       {"stability", stability_to_json(series)},
			       {"trend", trend_to_json(trend, series_points(&report->clocks), 0)}));
		trend_destroy(trend);
	}
	return clocks;
}

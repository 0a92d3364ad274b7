/* SPDX-License-Identifier: BSD-3-Clause */
#include "report/trend.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/util.h"
#include "base/vector.h"

#define FIRST_WIDTH_BITS 20

struct cell {
	double value; /* for a mean, the weighted sum */
	double weight;
};

#define MEDIAN_COLUMNS_MAX 4

/* Medians cannot be merged as bins widen, so they are taken from points that are kept. */
struct sample {
	int64_t t_ns;
	float values[MEDIAN_COLUMNS_MAX];
};

/* Bin number n holds the times t with t >> width_bits == n, and lies in a ring. */
struct trend {
	const struct trend_column *columns;
	size_t column_count;
	int width_bits;
	bool started;
	int64_t first, last; /* bin numbers */
	struct sample *samples;
	size_t sample_count;
	uint64_t offered;
	unsigned short random[3];
	struct cell cells[]; /* of each bin: the columns, and then the time */
};

struct trend *
trend_create(const struct trend_column *columns)
{
	struct trend *trend;
	size_t count = 0;

	while (columns[count].name != NULL)
		count++;
	trend = g_malloc0(sizeof(*trend) + TREND_BINS * (count + 1) * sizeof(struct cell));
	*trend = (struct trend){columns, count, FIRST_WIDTH_BITS};
	return trend;
}

void
trend_destroy(struct trend *trend)
{
	if (trend != NULL)
		g_free(trend->samples);
	g_free(trend);
}

static struct cell *
bin_at(struct trend *trend, int64_t number)
{
	return &trend->cells[(uint64_t)number % TREND_BINS * (trend->column_count + 1)];
}

static void
merge(struct cell *into, enum trend_rule rule, struct cell from)
{
	if (from.weight == 0)
		return;
	if (rule == TREND_MEAN)
		into->value += from.value;
	else if (into->weight == 0 || (from.value < into->value) == (rule == TREND_LEAST))
		into->value = from.value;
	into->weight += from.weight;
}

/* Doubles the bins' width. The time is merged by the closing column's rule, 0 or TREND_MEAN. */
static void
coarsen(struct trend *trend)
{
	for (size_t column = 0; column <= trend->column_count; column++) {
		struct cell wider[TREND_BINS] = {0};

		for (int64_t n = trend->first; n <= trend->last; n++)
			merge(&wider[(uint64_t)(n >> 1) % TREND_BINS], trend->columns[column].rule,
			      bin_at(trend, n)[column]);
		for (int n = 0; n < TREND_BINS; n++)
			bin_at(trend, n)[column] = wider[n];
	}
	trend->first >>= 1;
	trend->last >>= 1;
	trend->width_bits++;
}

double
median_of(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return count > 0 ? values[count / 2] : NAN;
}

static double
median_of_samples(const struct trend *trend, size_t column, size_t begin, size_t end)
{
	double values[TREND_SAMPLES];
	size_t place = 0, count = 0;

	for (size_t i = 0; i < column; i++)
		place += trend->columns[i].rule == TREND_MEDIAN;
	for (size_t i = begin; i < end; i++)
		if (!isnan(trend->samples[i].values[place]))
			values[count++] = trend->samples[i].values[place];
	return median_of(values, count);
}

double
trend_median(const struct trend *trend, size_t column)
{
	return median_of_samples(trend, column, 0, trend->sample_count);
}

void
trend_add(struct trend *trend, int64_t t_ns, const double *values, double weight)
{
	int64_t number = t_ns >> trend->width_bits;
	struct sample sample = {t_ns};
	size_t medians = 0;
	struct cell *bin;

	if (!trend->started)
		trend->first = trend->last = number;
	trend->started = true;
	for (; MAX(trend->last, number) - MIN(trend->first, number) >= TREND_BINS; number >>= 1)
		coarsen(trend);
	trend->first = MIN(trend->first, number);
	trend->last = MAX(trend->last, number);

	bin = bin_at(trend, number);
	for (size_t i = 0; i < trend->column_count; i++) {
		enum trend_rule rule = trend->columns[i].rule;

		if (!isnan(values[i]))
			merge(&bin[i], rule,
			      (struct cell){rule == TREND_MEAN ? weight * values[i] : values[i],
					    weight});
		if (rule == TREND_MEDIAN) {
			assert(medians < MEDIAN_COLUMNS_MAX);
			sample.values[medians++] = (float)values[i];
		}
	}
	merge(&bin[trend->column_count], TREND_MEAN, (struct cell){t_ns, 1});
	if (medians == 0)
		return;

	/* Reservoir sampling: every point has the same chance to be kept. */
	if (++trend->offered <= TREND_SAMPLES) {
		*APPEND(trend->samples, trend->sample_count) = sample;
	} else {
		uint64_t place = erand48(trend->random) * trend->offered;

		if (place < trend->sample_count)
			trend->samples[place] = sample;
	}
}

json_t *
rounded_number(double value, int decimals)
{
	double scale = pow(10, decimals);

	value = round(value * scale) / scale;
	if (value == round(value) && fabs(value) < 0x1p53)
		return json_integer(llround(value));
	return json_real(value) ?: json_null();
}

static double
value_of(struct cell cell, enum trend_rule rule)
{
	return cell.weight == 0 ? NAN : rule == TREND_MEAN ? cell.value / cell.weight : cell.value;
}

static int
by_time(const void *a, const void *b)
{
	const struct sample *left = a, *right = b;

	return COMPARE(left->t_ns, right->t_ns);
}

json_t *
trend_to_json(struct trend *trend, unsigned int points, int64_t shift_ns)
{
	const size_t time = trend->column_count;
	size_t end = 0;
	json_t *json;
	double first_ns;

	while (trend->last - trend->first >= points)
		coarsen(trend);

	/* The bins have their last width now, so each can be given its medians. */
	if (trend->sample_count > 0)
		qsort(trend->samples, trend->sample_count, sizeof(*trend->samples), by_time);
	for (int64_t n = trend->first; n <= trend->last; n++) {
		size_t begin = end;

		while (end < trend->sample_count &&
		       trend->samples[end].t_ns >> trend->width_bits == n)
			end++;
		for (size_t i = 0; i < trend->column_count; i++)
			if (trend->columns[i].rule == TREND_MEDIAN)
				bin_at(trend, n)[i].value = median_of_samples(trend, i, begin, end);
	}

	first_ns = value_of(bin_at(trend, trend->first)[time], TREND_MEAN);
	json = json_pack("{so}", "t0", rounded_number((first_ns + shift_ns) / 1e6, 0));
	for (size_t i = 0; i <= time; i++) {
		const struct trend_column *column = &trend->columns[i];
		json_t *values = json_array();

		for (int64_t n = trend->first; n <= trend->last; n++) {
			double value = value_of(bin_at(trend, n)[i], column->rule);

			if (i == time)
				value = (value - first_ns) / 1e6;
			if (bin_at(trend, n)[time].weight > 0)
				json_array_append_new(values,
						      rounded_number(value, column->decimals));
		}
		json_object_set_new(json, column->name ?: "t", values);
	}
	return json;
}

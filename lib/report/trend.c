/* SPDX-License-Identifier: BSD-3-Clause */
#include "trend.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "util.h"

#define FIRST_WIDTH_BITS 20

struct cell {
	double value; /* for a mean, the sum */
	uint64_t count;
};

/* Bin number n holds the times t with t >> width_bits == n, and lies in a ring. */
struct trend {
	const struct trend_column *columns;
	size_t column_count;
	int width_bits;
	bool started;
	int64_t first, last; /* bin numbers */
	struct cell cells[]; /* of each bin: the columns, and then the time */
};

struct trend *
trend_create(const struct trend_column *columns)
{
	struct trend *trend;
	size_t count = 0;

	while (columns[count].name != NULL)
		count++;
	trend = calloc(1, sizeof(*trend) + TREND_BINS * (count + 1) * sizeof(struct cell));
	if (trend != NULL)
		*trend = (struct trend){columns, count, FIRST_WIDTH_BITS};
	return trend;
}

static struct cell *
bin_at(struct trend *trend, int64_t number)
{
	return &trend->cells[(uint64_t)number % TREND_BINS * (trend->column_count + 1)];
}

static void
merge(struct cell *into, enum trend_rule rule, struct cell from)
{
	if (from.count == 0)
		return;
	if (rule == TREND_MEAN)
		into->value += from.value;
	else if (into->count == 0 || (from.value < into->value) == (rule == TREND_LEAST))
		into->value = from.value;
	into->count += from.count;
}

/* The list's closing entry gives the time its rule, which is the mean. */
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

void
trend_add(struct trend *trend, int64_t t_ns, const double *values)
{
	int64_t number = t_ns >> trend->width_bits;
	struct cell *bin;

	if (!trend->started)
		trend->first = trend->last = number;
	trend->started = true;
	for (; MAX(trend->last, number) - MIN(trend->first, number) >= TREND_BINS; number >>= 1)
		coarsen(trend);
	trend->first = MIN(trend->first, number);
	trend->last = MAX(trend->last, number);
	bin = bin_at(trend, number);
	for (size_t i = 0; i < trend->column_count; i++)
		merge(&bin[i], trend->columns[i].rule, (struct cell){values[i], !isnan(values[i])});
	merge(&bin[trend->column_count], TREND_MEAN, (struct cell){t_ns, 1});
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
	return cell.count == 0 ? NAN : rule == TREND_MEAN ? cell.value / cell.count : cell.value;
}

json_t *
trend_to_json(struct trend *trend, unsigned int points, int64_t shift_ns)
{
	const size_t time = trend->column_count;
	json_t *json;
	double first_ns;

	while (trend->last - trend->first >= points)
		coarsen(trend);
	first_ns = value_of(bin_at(trend, trend->first)[time], TREND_MEAN);
	json = json_pack("{so}", "t0", rounded_number((first_ns + shift_ns) / 1e6, 0));
	for (size_t i = 0; i <= time; i++) {
		const struct trend_column *column = &trend->columns[i];
		json_t *values = json_array();

		for (int64_t n = trend->first; n <= trend->last; n++) {
			double value = value_of(bin_at(trend, n)[i], column->rule);

			if (i == time)
				value = (value - first_ns) / 1e6;
			if (bin_at(trend, n)[time].count > 0)
				json_array_append_new(values,
						      rounded_number(value, column->decimals));
		}
		json_object_set_new(json, column->name ?: "t", values);
	}
	return json;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Paths take turns and few lose anything, so a figure is nearly the same on all of them. Each is
 * packed as a column: its least value, then every path's excess in as many bits as the largest
 * needs.
 */
#include <endian.h>
#include <string.h>

#include "diagnose/edge_figures.h"

#define FLOWS_MAX (PATHS_MAX * DIRECTIONS)
#define WIDTH_BITS 6
#define MANTISSA_BITS 6
#define NUMBER_BYTES_MAX 5
/* The edge's own numbers, and four columns of paths, two of flows and four for each span. */
#define PACKED_BYTES_MAX ((16 + (6 + 4 * SPANS) * (2 + FLOWS_MAX)) * NUMBER_BYTES_MAX)

/* One walk over the figures serves to pack and to unpack them. */
struct stream {
	bool reading, broken;
	size_t at, end; /* bits */
	uint8_t bytes[PACKED_BYTES_MAX + sizeof(uint64_t)];
};

static unsigned int
width_of(uint32_t value)
{
	return value == 0 ? 0 : 32 - __builtin_clz(value);
}

/* Writes `value`, or reads one in its place. */
static inline uint32_t
pass_bits(struct stream *stream, uint32_t value, unsigned int width)
{
	uint8_t *place = &stream->bytes[stream->at / 8];
	unsigned int shift = stream->at % 8;
	uint64_t word;

	if (width > 32 || stream->at + width > stream->end) {
		stream->broken = true;
		return 0;
	}
	stream->at += width;
	if (stream->reading) {
		memcpy(&word, place, sizeof(word));
		return le64toh(word) >> shift & ((UINT64_C(1) << width) - 1);
	}
	word = htole64((*place & ((1U << shift) - 1)) | (uint64_t)value << shift);
	memcpy(place, &word, sizeof(word));
	return value;
}

/* A zero takes one bit. */
static unsigned int
pass_width(struct stream *stream, uint32_t value)
{
	return pass_bits(stream, value != 0, 1) ? pass_bits(stream, width_of(value), WIDTH_BITS)
						: 0;
}

static uint32_t
pass_number(struct stream *stream, uint64_t value)
{
	uint32_t held = MIN(value, UINT32_MAX);

	return pass_bits(stream, held, pass_width(stream, held));
}

static int64_t
pass_delay(struct stream *stream, int64_t delay_ns)
{
	return (int64_t)pass_number(stream, delay_ns - DELAY_UNKNOWN) + DELAY_UNKNOWN;
}

static void
pass_column(struct stream *stream, uint32_t *values, unsigned int count)
{
	uint32_t least = UINT32_MAX, most = 0;
	unsigned int width;

	for (unsigned int i = 0; i < count && !stream->reading; i++) {
		least = MIN(least, values[i]);
		most = MAX(most, values[i]);
	}
	least = pass_number(stream, least);
	width = pass_width(stream, most - least);
	for (unsigned int i = 0; i < count; i++)
		values[i] = least + (width > 0 ? pass_bits(stream, values[i] - least, width) : 0);
}

/* A small floating-point number, so that delays of one order differ in few bits. 0 is unknown. */
static uint32_t
delay_code(int64_t delay_ns)
{
	uint32_t held = CLAMPED(delay_ns, 0, (int64_t)UINT32_MAX);
	unsigned int shift = width_of(held >> (MANTISSA_BITS + 1));

	return delay_ns == DELAY_UNKNOWN ? 0 : 1 + (shift << MANTISSA_BITS) + (held >> shift);
}

static int64_t
delay_of_code(uint32_t code)
{
	uint32_t held = MIN(code, delay_code(UINT32_MAX)) - 1;
	unsigned int shift = MAX(held >> MANTISSA_BITS, 1) - 1;

	if (code == 0)
		return DELAY_UNKNOWN;
	return ((int64_t)(held - (shift << MANTISSA_BITS)) << shift) + (1 << shift) / 2;
}

static void
pass_paths(struct stream *stream, struct path_figures *paths, unsigned int count)
{
	uint32_t sent[PATHS_MAX], failed[PATHS_MAX], rtts[PATHS_MAX], earlier[PATHS_MAX];

	for (unsigned int i = 0; i < count; i++) {
		sent[i] = paths[i].sent;
		failed[i] = paths[i].sent - paths[i].completed;
		rtts[i] = delay_code(paths[i].rtt_ns);
		earlier[i] = delay_code(paths[i].earlier_rtt_ns);
	}
	pass_column(stream, sent, count);
	pass_column(stream, failed, count);
	pass_column(stream, rtts, count);
	pass_column(stream, earlier, count);
	for (unsigned int i = 0; i < count; i++) {
		paths[i].sent = sent[i];
		paths[i].completed = sent[i] - MIN(failed[i], sent[i]);
		paths[i].rtt_ns = delay_of_code(rtts[i]);
		paths[i].earlier_rtt_ns = delay_of_code(earlier[i]);
	}
}

static void
pass_span(struct stream *stream, struct flow_figures **flows, unsigned int count, enum span span)
{
	uint32_t sent[FLOWS_MAX], lost[FLOWS_MAX], large_sent[FLOWS_MAX], large_lost[FLOWS_MAX];

	for (unsigned int i = 0; i < count; i++) {
		const struct flow_counts *counts = &flows[i]->spans[span];

		sent[i] = counts->sent;
		lost[i] = counts->lost;
		large_sent[i] = counts->large_sent;
		large_lost[i] = counts->large_lost;
	}
	pass_column(stream, sent, count);
	pass_column(stream, lost, count);
	pass_column(stream, large_sent, count);
	pass_column(stream, large_lost, count);
	for (unsigned int i = 0; i < count; i++) {
		uint16_t large = MIN(large_sent[i], UINT16_MAX);

		flows[i]->spans[span] = (struct flow_counts){sent[i], MIN(lost[i], sent[i]), large,
							     MIN(large_lost[i], large)};
	}
}

static void
pass_flows(struct stream *stream, struct path_figures *paths, unsigned int path_count)
{
	unsigned int count = path_count * DIRECTIONS;
	struct flow_figures *flows[FLOWS_MAX];
	uint32_t delays[FLOWS_MAX], ages[FLOWS_MAX];

	for (unsigned int i = 0; i < count; i++) {
		flows[i] = &paths[i / DIRECTIONS].flows[i % DIRECTIONS];
		delays[i] = delay_code(flows[i]->delay_ns);
		ages[i] = flows[i]->loss_age_ds;
	}
	pass_column(stream, delays, count);
	pass_column(stream, ages, count);
	for (unsigned int i = 0; i < count; i++) {
		flows[i]->delay_ns = MIN(delay_of_code(delays[i]), INT32_MAX);
		flows[i]->loss_age_ds = MIN(ages[i], UINT16_MAX);
	}
	for (enum span span = 0; span < SPANS; span++)
		pass_span(stream, flows, count, span);
}

static void
pass_figures(struct stream *stream, struct edge_figures *figures)
{
	uint64_t failed = figures->sent - figures->completed;

	figures->sent = pass_number(stream, figures->sent);
	failed = pass_number(stream, failed);
	figures->completed = figures->sent - MIN(failed, figures->sent);
	figures->unconfirmed = pass_number(stream, figures->unconfirmed);
	for (int way = 0; way < DIRECTIONS; way++) {
		figures->lost[way] = pass_number(stream, figures->lost[way]);
		figures->dropped[way] = pass_number(stream, figures->dropped[way]);
		figures->one_way_ns[way] = pass_delay(stream, figures->one_way_ns[way]);
	}
	figures->rtt_ns = pass_delay(stream, figures->rtt_ns);
	figures->least_rtt_ns = pass_number(stream, figures->least_rtt_ns);
	figures->usual_rtt_ns = pass_delay(stream, figures->usual_rtt_ns);
	figures->stamps = pass_number(stream, figures->stamps);
	figures->stamps = CLAMPED(figures->stamps, STAMP_USER, STAMP_NIC);
	figures->path_count = pass_number(stream, figures->path_count);
	if (figures->path_count > PATHS_MAX) {
		figures->path_count = 0;
		stream->broken = true;
	}
	if (figures->path_count == 0)
		return;
	if (stream->reading)
		memset(figures->paths, 0, figures->path_count * sizeof(*figures->paths));
	pass_paths(stream, figures->paths, figures->path_count);
	pass_flows(stream, figures->paths, figures->path_count);
}

GBytes *
edge_figures_pack(const struct edge_figures *figures)
{
	struct stream stream = {.end = (size_t)8 * PACKED_BYTES_MAX};
	struct edge_figures copy;

	memcpy(&copy, figures, edge_figures_bytes(figures));
	pass_figures(&stream, &copy);
	return g_bytes_new(stream.bytes, (stream.at + 7) / 8);
}

bool
edge_figures_unpack(struct blob packed, struct edge_figures *figures)
{
	struct stream stream; /* not cleared: the reference unpacks 250,000 at a time */

	memset(figures, 0, offsetof(struct edge_figures, paths));
	if (packed.bytes == 0 || packed.bytes > PACKED_BYTES_MAX)
		return false;
	stream.reading = true;
	stream.broken = false;
	stream.at = 0;
	stream.end = 8 * packed.bytes;
	memcpy(stream.bytes, packed.start, packed.bytes);
	memset(stream.bytes + packed.bytes, 0, sizeof(uint64_t));
	pass_figures(&stream, figures);
	return !stream.broken && stream.end - stream.at < 8;
}

static json_t *
write_figures(const void *member)
{
	g_autoptr(GBytes) bytes = edge_figures_pack(member);
	struct blob packed = blob_of(bytes);
	g_autofree char *text = g_base64_encode(packed.start, packed.bytes);

	return json_string(text);
}

static int
read_figures(const struct field *field, const json_t *json, void *member, struct error *err)
{
	size_t bytes;
	g_autofree uint8_t *packed = g_base64_decode(json_string_value(json) ?: "", &bytes);

	memset(member, 0, sizeof(struct edge_figures));
	return edge_figures_unpack((struct blob){packed, bytes}, member)
		       ? 0
		       : error_set(err, EINVAL, "\"%s\" is malformed", field->name);
}

const struct field_codec edge_figures_codec = {read_figures, write_figures};

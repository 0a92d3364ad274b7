/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/greeting.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "base/nanotime.h"
#include "probe/engine.h"

static int
read_bits(const struct field *field, const json_t *json, void *member, struct error *err)
{
	uint64_t bits = json_integer_value(json);

	if (!json_is_integer(json) || bits < (uint64_t)field->least)
		return error_set(err, EINVAL, "\"%s\" is no valid id or time", field->name);
	*(uint64_t *)member = bits;
	return 0;
}

static json_t *
write_bits(const void *member)
{
	return json_integer(*(const int64_t *)member);
}

const struct field_codec bits_codec = {read_bits, write_bits};

/*
 * A row is a struct written as an array, in the order of its table and without the keys. Only a
 * text may be null.
 */
static int
row_read(const struct field *field, const json_t *json, void *row, struct error *err)
{
	const struct field *columns = field->table;
	int rc = 0;

	memset(row, 0, field->bytes);
	for (size_t i = 0; rc == 0 && !field_ends_table(&columns[i]); i++) {
		const json_t *cell = json_array_get(json, i);

		if (!json_is_null(cell) || columns[i].type != FIELD_TEXT)
			rc = field_read(&columns[i], cell, (char *)row + columns[i].offset, err);
	}
	return rc;
}

static json_t *
row_write(const struct field *columns, const void *row)
{
	json_t *cells = json_array();

	for (const struct field *column = columns; !field_ends_table(column); column++)
		json_array_append_new(cells,
				      field_write(column, (const char *)row + column->offset));
	return cells;
}

/* Makes the `elements` of an ARRAY_OF() rows. */
#define DEFINE_ROWS(rows, type, columns)                                                           \
	static json_t *write_##rows(const void *row)                                               \
	{                                                                                          \
		return row_write(columns, row);                                                    \
	}                                                                                          \
	static const struct field_codec rows##_codec = {row_read, write_##rows};                   \
	static const struct field rows[] = {                                                       \
		{ELEMENT_OF(CUSTOM, type), .table = (columns), .codec = &rows##_codec}, {0}}

/* An address is written in hex, without its trailing zeroes. */
static int
read_address(const struct field *field, const json_t *json, void *address, struct error *err)
{
	if (!json_is_string(json) ||
	    sodium_hex2bin(address, field->bytes, json_string_value(json), json_string_length(json),
			   NULL, NULL, NULL) != 0)
		return error_set(err, EINVAL, "\"%s\" must be hex digits", field->name);
	return 0;
}

static json_t *
write_address(const void *address)
{
	char text[2 * GREETING_ADDRESS_BYTES + 1];
	size_t bytes = GREETING_ADDRESS_BYTES;

	while (bytes > 0 && ((const uint8_t *)address)[bytes - 1] == 0)
		bytes--;
	return json_string(sodium_bin2hex(text, sizeof(text), address, bytes));
}

static const struct field_codec address_codec = {read_address, write_address};

#define PORT(kind, member) FIELD_OF(#member, kind, struct greeting_port, member)
#define OFFER(kind, member) FIELD_OF(#member, kind, struct greeting_offer, member)
#define HELLO(key, kind, member) FIELD_OF(key, kind, struct greeting, member), .required = true

static const struct field port_columns[] = {
	{PORT(TEXT, name)},
	{PORT(TEXT, rail)},
	{PORT(FLAG, open)},
	{PORT(CUSTOM, address), .codec = &address_codec},
	{PORT(INTEGER, paths), .most = PATHS_MAX},
	{PORT(INTEGER, least_cadence_ns), .most = 60 * NS_PER_S},
	{PORT(FLAG, condition.link_down)},
	{PORT(INTEGER, condition.reach_percent)},
	{PORT(FLAG, sleeps)},
	{PORT(INTEGER, large_bytes), .most = LARGE_BYTES_MAX},
	{0},
};

static const struct field offer_columns[] = {
	{BITS_OF("nonce", struct greeting_offer, nonce), .least = 1},
	{OFFER(INTEGER, port)},
	{OFFER(INTEGER, answer_port), .most = GREETING_PORTS_MAX - 1},
	{OFFER(INTEGER, probe_bytes), .least = PROBE_BYTES_MIN, .most = PROBE_BYTES_MAX},
	{OFFER(INTEGER, gap_ns), .most = GAP_MAX_NS},
	{OFFER(INTEGER, cadence_ns), .most = 3600 * NS_PER_S},
	{0},
};

static const struct field answer_columns[] = {
	{BITS_OF("offer_nonce", struct greeting_answer, offer_nonce)},
	{BITS_OF("nonce", struct greeting_answer, nonce), .least = 1},
	{BITS_OF("key_low", struct greeting_answer, key[0])},
	{BITS_OF("key_high", struct greeting_answer, key[1])},
	{0},
};

DEFINE_ROWS(port_rows, struct greeting_port, port_columns);
DEFINE_ROWS(offer_rows, struct greeting_offer, offer_columns);
DEFINE_ROWS(answer_rows, struct greeting_answer, answer_columns);

const struct field greeting_fields[] = {
	{HELLO("run", CUSTOM, run_id), .codec = &bits_codec, .least = 1},
	{HELLO("serial", CUSTOM, serial), .codec = &bits_codec},
	{HELLO("boot", CUSTOM, boot_id), .codec = &bits_codec},
	{HELLO("plan", CUSTOM, plan_id), .codec = &bits_codec},
	{HELLO("heard_run", CUSTOM, heard_run), .codec = &bits_codec},
	{HELLO("probes", FLAG, probes)},
	{HELLO("budget", INTEGER, budget_cadence_ns), .most = BUDGET_CADENCE_MAX_NS},
	{HELLO("stalled", INTEGER, stalled_percent)},
	{HELLO("probe_bytes", INTEGER, probe_bytes), .least = PROBE_BYTES_MIN,
	 .most = PROBE_BYTES_MAX},
	{FIELD_OF("load", INTEGER, struct greeting, load_left_ns), .most = LOAD_NOTICE_MAX_NS,
	 .unset = UNSET_OMITTED},
	{FIELD_OF("load_serial", INTEGER, struct greeting, load_serial), .most = INT64_C(1) << 50,
	 .unset = UNSET_OMITTED},
	{ARRAY_OF("ports", port_rows, struct greeting, ports, port_count), .required = true},
	{ARRAY_OF("offers", offer_rows, struct greeting, offers, offer_count), .required = true},
	{ARRAY_OF("answers", answer_rows, struct greeting, answers, answer_count),
	 .required = true},
	{0},
};

bool
greeting_is_consistent(const struct greeting *greeting)
{
	for (unsigned int i = 0; i < greeting->offer_count; i++)
		if (greeting->offers[i].port >= greeting->port_count)
			return false;
	return true;
}

struct session_key
greeting_session_key(const struct greeting_answer *answer)
{
	const uint64_t key[] = {htole64(answer->key[0]), htole64(answer->key[1])};
	struct session_key session = {.id = (uint32_t)answer->nonce};

	memcpy(session.key, key, sizeof(session.key));
	return session;
}

json_t *
greeting_to_json(const struct greeting *greeting)
{
	return fields_write(json_pack("{ss}", "type", "hello"), greeting_fields, greeting);
}

bool
greeting_from_json(const json_t *message, struct greeting *greeting)
{
	struct error err;

	return fields_read(message, greeting_fields, greeting, &err) == 0 &&
	       greeting_is_consistent(greeting);
}

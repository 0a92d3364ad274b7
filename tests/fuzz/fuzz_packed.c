/* SPDX-License-Identifier: BSD-3-Clause */
/* The bytes are tried as each packed message of the fleet, and as roster.json and flaps.json. */
#include "base/nanotime.h"
#include "diagnose/health/port_flaps.h"
#include "fleet/stored_fleet.h"
#include "fuzz.h"
#include "node/message.h"

/* What is taken must pack into something that is taken too. */
static void
try_table(struct blob input, const struct field *table, size_t bytes)
{
	g_autofree void *first = g_malloc0(bytes);
	g_autofree void *second = g_malloc0(bytes);

	if (fields_unpack(input, table, first)) {
		g_autoptr(GBytes) packed = fields_pack(table, first);

		require(fields_unpack(blob_of(packed), table, second));
	}
	fields_free(table, first);
	fields_free(table, second);
}

static void
try_stored(struct blob input)
{
	json_auto_t *json = json_loadb((const char *)input.start, input.bytes, 0, NULL);
	g_autoptr(GBytes) stored = stored_fleet_from_json(json);
	struct plan plan;
	struct roster roster = {&plan};
	struct election *election;
	struct error err;

	if (stored == NULL)
		return;
	require(plan_create(&(struct plan_settings){"a,b", .control_port = 1}, "a", NULL, &plan,
			    &err) == 0);
	election = election_create(&roster, 1, NULL, NULL, 0);
	stored_fleet_restore(blob_of(stored), election, &plan);
	require(election_electorate(election)->voters.count > 0);
	election_destroy(election);
	plan_free(&plan);
}

static void
try_flaps(struct blob input)
{
	static const struct flap_limits limits = {3, 600 * NS_PER_S, 5, 60 * NS_PER_S};
	json_auto_t *json = json_loadb((const char *)input.start, input.bytes, 0, NULL);
	g_autoptr(GBytes) stored = port_flaps_from_json(json);
	struct port_flaps flaps = {0};
	char text[FLAPPING_TEXT_SIZE];

	if (stored == NULL)
		return;
	port_flaps_unpack(&flaps, blob_of(stored), 0, 1800000000 * NS_PER_S);
	for (size_t i = 0; i < flaps.count; i++) {
		port_record_describe(&flaps.records[i], text);
		require(flap_history_hold_left_ns(&flaps.records[i].history, 0) <=
			86400 * NS_PER_S);
		flap_history_add_drop(&flaps.records[i].history, &limits, 0);
	}
	port_flaps_free(&flaps);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct blob input = {data, size};

	try_table(input, ballot_fields, sizeof(struct ballot));
	try_table(input, report_fields, sizeof(struct report));
	try_table(input, time_fields, sizeof(struct time_message));
	try_stored(input);
	try_flaps(input);
	return 0;
}

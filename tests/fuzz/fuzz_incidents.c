/* SPDX-License-Identifier: BSD-3-Clause */
/* A file of incidents, and all that a keeper and a new reference do with one. */
#include "base/nanotime.h"
#include "base/reply.h"
#include "fuzz.h"
#include "overview/incident_ledger.h"
#include "overview/incident_list.h"

#define NOW_NS (1800000000 * NS_PER_S)

static void
write_incident(UNUSED void *context, const struct incident *incident, UNUSED bool is_news)
{
	json_decref(incident_to_json(incident));
}

static enum attendance
attendance_of(UNUSED void *context, UNUSED const char *node)
{
	return ATTENDANCE_LEFT;
}

static void
take_over(const struct incident_store *store)
{
	static const struct ledger_actions actions = {write_incident, attendance_of};
	const struct flap_limits limits = {3, 600 * NS_PER_S, 5, 60 * NS_PER_S};
	struct incident_ledger *ledger = ledger_create(&limits, &actions, NULL, NOW_NS);
	json_auto_t *records = incident_store_recall(store, NOW_NS);
	struct incident stored;
	struct error err;
	json_t *record;
	size_t i;

	json_array_foreach(records, i, record)
		if (incident_from_json(record, &stored, &err) == 0 && json_is_object(stored.fault))
			ledger_recall(ledger, &stored, NOW_NS);
	ledger_take_round(ledger, &(struct ledger_round){.has_recalled_all = true,
							 .now_ns = NOW_NS + 10 * NS_PER_S});
	json_decref(ledger_held_links(ledger, NOW_NS));
	ledger_destroy(ledger);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	json_auto_t *reply = NULL, *page = NULL;
	struct incident_store *store;
	struct error err;
	int rc;

	fuzz_file(INCIDENTS_FILE, data, size);
	rc = incident_store_open(fuzz_folder(), 1 << 20, &store, &err);
	require(rc == 0 || rc == -EINVAL);
	if (rc < 0)
		return 0;
	reply = incident_list(store, &(struct incident_request){INT64_MIN, INT64_MAX}, NOW_NS);
	require(!reply_is_error(reply));
	take_over(store);
	page = incident_store_give(store, NULL);
	require(incident_store_take(store, page) == 0);
	require(incident_store_flush(store, &err) == 0);
	incident_store_close(store);
	return 0;
}

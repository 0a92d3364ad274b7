/* SPDX-License-Identifier: BSD-3-Clause */
/* A packed snapshot, with its hosts' statuses, and all that is made of one. */
#include "base/json_writer.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "fuzz.h"
#include "overview/live_diagnosis.h"
#include "overview/ranking.h"
#include "overview/trouble_mirror.h"
#include "overview/trouble_report.h"
#include "sched/place/place.h"
#include "sched/place/rail_choice.h"

static void
require_json(const json_t *reply)
{
	g_autoptr(GString) text = g_string_new(NULL);
	json_auto_t *read = NULL;

	require(reply_append(text, reply, JSON_COMPACT));
	require((read = json_loads(text->str, 0, NULL)) != NULL);
}

static void
take_change(UNUSED void *context, UNUSED const char *type, json_t *fields)
{
	require_json(fields);
	json_decref(fields);
}

static void
place_a_job(const struct snapshot *snapshot, const json_t *faults, size_t size)
{
	g_autofree struct host_news *hosts = g_new0(struct host_news, snapshot->count + 1);
	struct fleet_facts facts = {hosts, snapshot->count, faults};

	for (size_t i = 0; i < snapshot->count; i++)
		hosts[i] = (struct host_news){
			snapshot->hosts[i].name, blob_of(snapshot->hosts[i].parts[STATUS_HOST]),
			.links = blob_of(snapshot->hosts[i].parts[STATUS_LINKS])};
	take_change(NULL, NULL, place_job(&facts, &(struct place_request){1 + size % 3, size % 2}));
	take_change(NULL, NULL, choose_rails(&facts, 1, size % 2));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct snapshot snapshot = {DIAGNOSIS_PARTS | PART(STATUS_HOST)};
	struct trouble_mirror *mirror = trouble_mirror_create(take_change, NULL, 0);
	json_auto_t *ranking = NULL, *diagnosis = NULL, *report = NULL;

	snapshot_add_packed(&snapshot, (struct blob){data, size}, 0);
	snapshot_settle(&snapshot);
	ranking = rank_hosts(&snapshot, size % 2);
	require_json(ranking);
	diagnosis = live_diagnosis(&snapshot, &(struct health_limits){.max_loss = MAX_LOSS_DEFAULT},
				   NULL);
	require_json(diagnosis);
	place_a_job(&snapshot, json_object_get(diagnosis, "faults"), size);

	report = trouble_report(&snapshot, diagnosis);
	trouble_mirror_take(
		mirror, fields_write(report, report_mark_fields, &(struct report_mark){1, 1}), 0);
	require(trouble_mirror_mark(mirror).version == 1);
	/* The same bytes, as the list of hosts in a report. */
	payload_set(report, (struct blob){data, size});
	trouble_mirror_take(
		mirror, fields_write(report, report_mark_fields, &(struct report_mark){1, 2}), 0);
	trouble_mirror_replay(mirror, take_change, NULL);
	trouble_mirror_destroy(mirror);
	snapshot_free(&snapshot);
	return 0;
}

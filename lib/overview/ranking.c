/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/ranking.h"

#include <math.h>

#include "base/json_writer.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "sched/alloc/host_summary.h"

/* From first to last. */
enum place {
	PLACE_HEALTHY,
	PLACE_UNKNOWN,
	PLACE_NO_NEWS,
	PLACE_DEGRADED,
	PLACE_DOWN,
	PLACE_UNREACHABLE,
};

struct ranked_host {
	const struct snapshot_host *host;
	bool has_summary;
	struct host_summary summary;
	double keys[5]; /* less is better, and each decides only where those before it are equal */
};

static void
rank(struct ranked_host *ranked, const struct snapshot_host *host, size_t position)
{
	static const enum place places[] = {[PORT_HEALTHY] = PLACE_HEALTHY,
					    [PORT_UNKNOWN] = PLACE_UNKNOWN,
					    [PORT_DEGRADED] = PLACE_DEGRADED,
					    [PORT_DOWN] = PLACE_DOWN};
	const struct host_summary *summary = &ranked->summary;

	*ranked = (struct ranked_host){host, .keys[4] = (double)position};
	ranked->has_summary = host->attendance == ATTENDANCE_HEARD &&
			      fields_unpack(blob_of(host->parts[STATUS_HOST]), host_summary_fields,
					    &ranked->summary);
	if (!ranked->has_summary) {
		ranked->keys[0] =
			host->attendance <= ATTENDANCE_NO_NEWS ? PLACE_NO_NEWS : PLACE_UNREACHABLE;
		return;
	}
	ranked->keys[0] = places[summary->health];
	ranked->keys[1] = summary->action;
	ranked->keys[2] = (double)-MAX(summary->free_channels, 0);
	/* Load is rounded to tenths, so idle hosts keep the list's order, often that of racks. */
	ranked->keys[3] = round(10 * fmax(summary->utilization, 0));
}

static int
by_rank(const void *left, const void *right)
{
	const struct ranked_host *a = left, *b = right;

	for (size_t i = 0; i < ARRAY_SIZE(a->keys); i++)
		if (a->keys[i] != b->keys[i])
			return a->keys[i] < b->keys[i] ? -1 : 1;
	return 0;
}

/* The roster may lag behind, or be from before the last reference was lost. */
static enum member_state
state_of(const struct snapshot_host *host)
{
	switch (host->attendance) {
	case ATTENDANCE_HEARD:
		return MEMBER_ACTIVE;
	case ATTENDANCE_NO_NEWS:
		return host->state;
	case ATTENDANCE_LEFT:
		return MEMBER_LEFT;
	case ATTENDANCE_ABSENT:
		return MEMBER_ABSENT;
	default:
		return host->state == MEMBER_ABSENT ? MEMBER_ABSENT : MEMBER_SILENT;
	}
}

static json_t *
describe_host(struct ranked_host *ranked, int64_t now_ns, bool brief)
{
	const struct snapshot_host *host = ranked->host;
	struct host_summary *summary = &ranked->summary;
	json_t *json = OBJECT({"node", json_string(host->name)},
			      {"state", json_string(member_state_names[state_of(host)])});
	int64_t age_ms = MAX(now_ns - host->taken_ns[STATUS_HOST], 0) / NS_PER_MS;
	size_t listed = 0;

	if (!ranked->has_summary) {
		json_object_update_new(
			json,
			json_pack("{ss ss sn sn sn sn sn s[]}", "health",
				  ranked->keys[0] == PLACE_NO_NEWS ? "unknown" : "unreachable",
				  "reason", host->reason ?: "its status cannot be read", "age_ms",
				  "action", "utilization", "gpus", "free_channels", "ports"));
		return json;
	}
	for (size_t i = 0; i < summary->port_count; i++) {
		struct port_summary port = summary->ports[i];

		port.health_age_ms += port.health_age_ms >= 0 ? age_ms : 0;
		port.load_age_ms += port.load_age_ms >= 0 ? age_ms : 0;
		if (!brief || port.health != PORT_HEALTHY)
			summary->ports[listed++] = port;
	}
	summary->port_count = listed;
	json_object_set_new(json, "age_ms", json_integer(age_ms));
	return fields_write(json, host_summary_fields, summary);
}

json_t *
rank_hosts(const struct snapshot *snapshot, bool brief)
{
	g_autofree struct ranked_host *ranked = g_new(struct ranked_host, snapshot->count + 1);
	g_autoptr(GString) text = g_string_new("\"hosts\":[");
	json_t *reply = OBJECT({"status", json_string("success")}, {"notes", json_array()});

	for (size_t i = 0; i < snapshot->count; i++)
		rank(&ranked[i], &snapshot->hosts[i], i);
	qsort(ranked, snapshot->count, sizeof(*ranked), by_rank);
	for (size_t i = 0; i < snapshot->count; i++) {
		json_auto_t *host = describe_host(&ranked[i], snapshot->now_ns, brief);

		json_append(i > 0 ? g_string_append_c(text, ',') : text, host, RECORD_DUMP_FLAGS);
		fields_free(host_summary_fields, &ranked[i].summary);
	}
	reply_attach_members(reply, g_string_append_c(text, ']'));
	snapshot_describe(snapshot, reply);
	return reply;
}

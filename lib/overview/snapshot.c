/* SPDX-License-Identifier: BSD-3-Clause */
#include "overview/snapshot.h"

#include "base/hostlist_fold.h"
#include "base/map.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"
#include "fleet/questions.h"

/* Four reports of the largest fleet. The roster calls a member silent only seconds later. */
#define OVERDUE_NS (2 * NS_PER_S)
#define AGE_MAX_MS INT32_MAX
#define HOSTLIST_BYTES 200
#define PACKED_OVERHEAD_BYTES 32

struct packed_part {
	struct blob bytes;
	int64_t age_ms;
};

struct packed_host {
	const char *name, *reason;
	uint32_t position;
	enum member_state state;
	enum attendance attendance;
	struct packed_part parts[STATUS_PARTS];
	size_t part_count;
};

struct packed_snapshot {
	struct packed_host *hosts;
	size_t count;
};

static const struct field part_fields[] = {
	{FIELD_OF("bytes", BLOB, struct packed_part, bytes)},
	{FIELD_OF("age_ms", INTEGER, struct packed_part, age_ms), .most = AGE_MAX_MS},
	{0},
};

#define HOST(member, kind) FIELD_OF(#member, kind, struct packed_host, member)

static const struct field host_fields[] = {
	{HOST(name, TEXT), .required = true, .most = NODE_NAME_SIZE - 1},
	{HOST(reason, TEXT)},
	{HOST(position, INTEGER), .most = UINT32_MAX},
	{HOST(state, CHOICE), .choices = member_state_names},
	{HOST(attendance, INTEGER), .most = ATTENDANCES - 1},
	{ARRAY_OF("parts", part_fields, struct packed_host, parts, part_count)},
	{0},
};

static const struct field snapshot_fields[] = {
	{ARRAY_OF("hosts", host_fields, struct packed_snapshot, hosts, count), .most = MEMBERS_MAX},
	{0},
};

static void
release_parts(struct snapshot_host *host)
{
	for (int part = 0; part < STATUS_PARTS; part++)
		g_clear_pointer(&host->parts[part], g_bytes_unref);
}

void
snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->count; i++)
		release_parts(&snapshot->hosts[i]);
	g_free(snapshot->hosts);
	json_decref(snapshot->open_faults);
	g_clear_pointer(&snapshot->texts, g_string_chunk_free);
	*snapshot = (struct snapshot){snapshot->parts};
}

static const char *
keep(struct snapshot *snapshot, const char *text)
{
	if (snapshot->texts == NULL)
		snapshot->texts = g_string_chunk_new(4096);
	return text != NULL ? g_string_chunk_insert(snapshot->texts, text) : NULL;
}

void
snapshot_set_reference(struct snapshot *snapshot, const char *name)
{
	snapshot->reference = keep(snapshot, name);
}

static struct snapshot_host *
add_member(struct snapshot *snapshot, const struct member *member)
{
	struct snapshot_host *host = APPEND(snapshot->hosts, snapshot->count);

	*host = (struct snapshot_host){keep(snapshot, member->name), member->position,
				       member->state};
	return host;
}

static void
set_attendance(struct snapshot_host *host, enum attendance attendance, const char *reason)
{
	static const char *const usual[ATTENDANCES] = {
		[ATTENDANCE_NO_NEWS] = "it has yet to report",
		[ATTENDANCE_SILENT... ATTENDANCE_REFUSES] = "it does not answer",
		[ATTENDANCE_LEFT] = "it has left the fleet",
		[ATTENDANCE_ABSENT] = "it has never joined",
	};

	host->attendance = attendance;
	host->reason = reason ?: usual[attendance];
}

/* A daemon has no status in its first moment. It has no routes for much longer. */
static void
require_parts(const struct snapshot *snapshot, struct snapshot_host *host)
{
	for (int part = 0; part < STATUS_PARTS && host->attendance == ATTENDANCE_HEARD; part++)
		if (snapshot->parts & PART(part) && part != STATUS_ROUTES && !host->parts[part])
			set_attendance(host, ATTENDANCE_NO_NEWS, NULL);
}

static enum attendance
attendance_of_silence(const struct snapshot_source *source, const char *name, bool cause_known)
{
	if (cause_known)
		return ATTENDANCE_REFUSES;
	return node_peer_hung_up(source->node, name) ? ATTENDANCE_HUNG_UP : ATTENDANCE_SILENT;
}

void
snapshot_add_held(struct snapshot *snapshot, const struct snapshot_source *source, uint32_t number)
{
	const struct member *member = &source->plan->members.list[number];
	const struct held_status *held = node_held_status(source->node, number);
	struct snapshot_host *host = add_member(snapshot, member);
	const char *cause;

	if (number == source->plan->self || (held != NULL && member->state != MEMBER_LEFT &&
					     source->now_ns - held->heard_ns < OVERDUE_NS)) {
		for (int part = 0; held != NULL && part < STATUS_PARTS; part++)
			if (snapshot->parts & PART(part) && held->parts[part] != NULL) {
				host->parts[part] = g_bytes_ref(held->parts[part]);
				host->taken_ns[part] = held->taken_ns[part];
			}
		require_parts(snapshot, host);
		return;
	}

	cause = json_string_value(json_object_get(source->complaints, member->name));
	if (member->state == MEMBER_LEFT) {
		set_attendance(host, ATTENDANCE_LEFT, NULL);
	} else if (member->state == MEMBER_ACTIVE) {
		set_attendance(host, ATTENDANCE_NO_NEWS,
			       held != NULL ? "its report is late" : NULL);
	} else if (member->state == MEMBER_SILENT) {
		g_autofree char *silence = g_strdup_printf("node %s does not answer", member->name);

		set_attendance(host, attendance_of_silence(source, member->name, cause != NULL),
			       keep(snapshot, cause ?: silence));
	} else {
		/* A host that cannot join, as with another key, is not merely absent. */
		bool is_fault = cause != NULL && snapshot->explained++ < STRANGERS_FEW;

		set_attendance(host, is_fault ? ATTENDANCE_REFUSES : ATTENDANCE_ABSENT,
			       keep(snapshot, cause));
	}
}

static void
take_packed(struct snapshot *snapshot, struct snapshot_host *host, const struct packed_host *packed,
	    int64_t asked_ns)
{
	set_attendance(host, packed->attendance, keep(snapshot, packed->reason));
	for (int part = 0; part < STATUS_PARTS; part++) {
		const struct blob *bytes = &packed->parts[part].bytes;

		host->parts[part] =
			bytes->bytes > 0 ? g_bytes_new(bytes->start, bytes->bytes) : NULL;
		host->taken_ns[part] = asked_ns - packed->parts[part].age_ms * NS_PER_MS;
	}
	require_parts(snapshot, host);
}

void
snapshot_add_reply(struct snapshot *snapshot, const struct snapshot_source *source, uint32_t number,
		   const json_t *reply, int64_t asked_ns)
{
	struct snapshot_host *host = add_member(snapshot, &source->plan->members.list[number]);
	bool cause_known = flag_of(reply, "cause_known");
	const char *error = text_of(reply, "error");
	struct packed_snapshot own = {0};

	if (text_is(reply, "away", "left"))
		set_attendance(host, ATTENDANCE_LEFT, NULL);
	else if (text_is(reply, "away", "absent"))
		set_attendance(host, ATTENDANCE_ABSENT, cause_known ? keep(snapshot, error) : NULL);
	else if (text_is(reply, "code", "unreachable"))
		set_attendance(host, attendance_of_silence(source, host->name, cause_known),
			       keep(snapshot, error));
	else if (reply_is_error(reply))
		set_attendance(host, ATTENDANCE_NO_NEWS, keep(snapshot, error));
	else if (fields_unpack(payload_of(reply), snapshot_fields, &own) && own.count == 1)
		take_packed(snapshot, host, own.hosts, asked_ns);
	else
		set_attendance(host, ATTENDANCE_REFUSES, "its answer cannot be read");
	fields_free(snapshot_fields, &own);
}

size_t
snapshot_host_bytes(const struct snapshot_host *host)
{
	size_t bytes = PACKED_OVERHEAD_BYTES + strlen(host->name) + strlen(host->reason ?: "");

	for (int part = 0; part < STATUS_PARTS; part++)
		bytes += blob_of(host->parts[part]).bytes;
	return bytes;
}

GBytes *
snapshot_pack(const struct snapshot *snapshot, int64_t now_ns)
{
	g_autofree struct packed_host *hosts = g_new(struct packed_host, snapshot->count + 1);

	for (size_t i = 0; i < snapshot->count; i++) {
		const struct snapshot_host *host = &snapshot->hosts[i];

		hosts[i] = (struct packed_host){host->name, host->reason, host->position,
						host->state, host->attendance};
		for (int part = 0; part < STATUS_PARTS; part++) {
			int64_t age_ms =
				(now_ns - host->taken_ns[part] + NS_PER_MS - 1) / NS_PER_MS;

			if (host->parts[part] == NULL)
				continue;
			hosts[i].parts[part] = (struct packed_part){blob_of(host->parts[part]),
								    CLAMPED(age_ms, 0, AGE_MAX_MS)};
			hosts[i].part_count = part + 1;
		}
	}
	return fields_pack(snapshot_fields, &(struct packed_snapshot){hosts, snapshot->count});
}

bool
snapshot_add_packed(struct snapshot *snapshot, struct blob packed, int64_t asked_ns)
{
	struct packed_snapshot page = {0};
	bool valid = fields_unpack(packed, snapshot_fields, &page);

	for (size_t i = 0; valid && i < page.count; i++) {
		const struct packed_host *each = &page.hosts[i];
		const struct member member = {(char *)each->name, .position = each->position,
					      .state = each->state};

		take_packed(snapshot, add_member(snapshot, &member), each, asked_ns);
	}
	fields_free(snapshot_fields, &page);
	return valid;
}

static int
by_position(const void *left, const void *right)
{
	const struct snapshot_host *a = left, *b = right;

	return member_compare(&(struct member){(char *)a->name, .position = a->position},
			      &(struct member){(char *)b->name, .position = b->position});
}

void
snapshot_settle(struct snapshot *snapshot)
{
	struct byte_map seen = {0};
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->count; i++) {
		struct snapshot_host host = snapshot->hosts[i];
		struct snapshot_host *earlier = byte_map_get(&seen, TEXT_KEY(host.name));

		if (earlier == NULL) {
			snapshot->hosts[kept] = host;
			byte_map_add(&seen, TEXT_KEY(host.name), &snapshot->hosts[kept++]);
		} else if (host.attendance == ATTENDANCE_HEARD) {
			release_parts(earlier);
			*earlier = host;
		} else {
			release_parts(&host);
		}
	}
	byte_map_clear(&seen, NULL);
	snapshot->count = kept;
	if (kept > 1)
		qsort(snapshot->hosts, kept, sizeof(*snapshot->hosts), by_position);
}

/* Returns how many there are. */
static size_t
note_hosts(const struct snapshot *snapshot, enum attendance attendance, const char *of_one,
	   const char *of_several, json_t *notes)
{
	g_autofree const char **names = NULL;
	g_autofree char *list = NULL;
	size_t count = 0;

	for (size_t i = 0; i < snapshot->count; i++)
		if (snapshot->hosts[i].attendance == attendance)
			*APPEND(names, count) = snapshot->hosts[i].name;
	list = hostlist_fold(names, count, HOSTLIST_BYTES);
	if (count > 0)
		json_array_append_new(
			notes, phrase("%zu %s: %s", count, count == 1 ? of_one : of_several, list));
	return count;
}

void
snapshot_describe(const struct snapshot *snapshot, json_t *reply)
{
	json_t *notes = json_object_get(reply, "notes");
	size_t unknown =
		note_hosts(snapshot, ATTENDANCE_NO_NEWS,
			   "host has given no news in time, so this answer is partial",
			   "hosts have given no news in time, so this answer is partial", notes);

	note_hosts(snapshot, ATTENDANCE_LEFT, "host has left", "hosts have left", notes);
	note_hosts(snapshot, ATTENDANCE_ABSENT, "expected host has never joined",
		   "expected hosts have never joined", notes);
	json_object_set_new(reply, "reference", text_or_null(snapshot->reference));
	json_object_set_new(reply, "partial", json_boolean(unknown > 0));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* A JSON trace through align: merged with a copy of itself, corrected alone, and judged. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "align/align.h"
#include "align/stragglers.h"
#include "base/nanotime.h"
#include "fuzz.h"
#include "number_mutator.h"

#define EVENTS_MAX 8192
#define JOURNAL_SECONDS 12

struct path {
	char text[PATH_MAX];
};

struct starts {
	size_t count;
	int64_t ns[EVENTS_MAX];
};

static struct path
path_of(const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", fuzz_folder(), name);
	return path;
}

/* The wall clock of a steps back and then forward. */
static void
write_journal(void)
{
	FILE *file = fopen(path_of("journal.jsonl").text, "we");

	for (int i = 0; i < 2 * JOURNAL_SECONDS; i++) {
		int64_t second = i / 2, t_ns = second * NS_PER_S;
		int64_t error_ns = i % 2 ? 7000 * second : second / 4 % 2 * -300 * NS_PER_MS;

		fprintf(file,
			"{\"type\":\"clock\",\"node\":\"%c\",\"t_ns\":%" PRId64
			",\"offset_ns\":0,\"offset_lo_ns\":-5,\"offset_hi_ns\":5}\n"
			"{\"type\":\"wall\",\"node\":\"%c\",\"t_ns\":%" PRId64
			",\"wall_ns\":%" PRId64 "}\n",
			'a' + i % 2, t_ns, 'a' + i % 2, t_ns, t_ns + error_ns);
	}
	require(fclose(file) == 0);
}

static int
carry_on(struct progress *progress UNUSED, struct error *err UNUSED)
{
	return 0;
}

static int
note_start(void *context, const struct trace_event *event, struct error *err UNUSED)
{
	struct starts *starts = context;

	if (event->has_start && starts->count < EVENTS_MAX)
		starts->ns[starts->count++] = event->start_ns;
	return 0;
}

/* Only a time can be refused: one that lies centuries from the first. */
static bool
read_starts(const char *name, struct starts *starts)
{
	const struct trace_visitor visitor = {.event = note_start};
	struct error err;
	int rc;

	starts->count = 0;
	rc = trace_read(path_of(name).text, &visitor, starts, NULL, &err);
	require(rc == 0 || strstr(err.text, "in microseconds") != NULL);
	return rc == 0;
}

static bool
is_strict_json(const char *name)
{
	json_t *json = json_load_file(path_of(name).text, JSON_DECODE_INT_AS_REAL, NULL);

	json_decref(json);
	return json != NULL;
}

/* Returns whether the traces were taken. */
static bool
align(const char *output, bool per_rank)
{
	struct path a = path_of("a.json"), b = path_of("b.json"), out = path_of(output);
	struct align_settings settings = {json_pack("[s]", path_of("journal.jsonl").text),
					  out.text,
					  per_rank,
					  .check = !per_rank,
					  .allow_outside = true,
					  .allow_unknown_host = true};
	char *paths[] = {a.text, per_rank ? NULL : b.text, NULL};
	struct align_summary summary = {0};
	struct error err;
	int rc = align_traces(&settings, paths, &(struct progress){carry_on}, &summary, &err);

	require(rc == 0 || (rc == -EINVAL && access(out.text, F_OK) < 0));
	json_decref(settings.journals);
	align_summary_clear(&summary);
	return rc == 0;
}

static void
find_stragglers(void)
{
	struct path a = path_of("a.json"), b = path_of("b.json");
	struct straggler_settings settings = {{json_pack("[s]", path_of("journal.jsonl").text),
					       .allow_outside = true, .allow_unknown_host = true}};
	struct stragglers *found;
	struct error err;
	json_t *collective;

	require(stragglers_find(&settings, (char *[]){a.text, b.text, NULL},
				&(struct progress){carry_on}, &found, &err) == 0);
	for (size_t i = 0; (collective = stragglers_collective(found, i)) != NULL; i++) {
		require(json_integer_value(json_object_get(collective, "inherited_ns")) <=
			json_integer_value(json_object_get(collective, "delay_ns")));
		json_decref(collective);
	}
	stragglers_free(found);
	json_decref(settings.traces.journals);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct starts before, after;

	fuzz_empty_folder();
	write_journal();
	fuzz_file("a.json", data, size);
	fuzz_file("b.json", data, size);
	if (!align("apart", true))
		return 0;
	require(read_starts("a.json", &before));
	if (read_starts("apart/a.json", &after)) {
		require(after.count == before.count);
		for (size_t i = 1; i < after.count; i++)
			require(before.ns[i] < before.ns[i - 1] ? after.ns[i] <= after.ns[i - 1]
								: after.ns[i] >= after.ns[i - 1]);
	}
	if (align("merged.json", false)) {
		require(!read_starts("merged.json", &after) ||
			after.count == MIN(2 * before.count, EVENTS_MAX));
		require(!is_strict_json("a.json") || is_strict_json("merged.json"));
		find_stragglers();
	}
	return 0;
}

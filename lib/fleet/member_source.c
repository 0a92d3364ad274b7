/* SPDX-License-Identifier: BSD-3-Clause */
#include "fleet/member_source.h"

#include <string.h>

#include "base/nanotime.h"
#include "fleet/member_list.h"

/* A node that lacks a reference looks this many times as often, at first. */
#define HURRY 8

/*
 * A new node joins by calling any member, so the others need not learn of it from the source. They
 * can afford long pauses, and the whole fleet keeps to a rate that the source does not notice.
 */
static const struct pace {
	int64_t least_ns;
	int64_t fleet_looks_per_s;
	int64_t retry_most_ns; /* before the first answer, when the fleet's size is unknown */
} paces[] = {
	[SOURCE_FILE] = {NS_PER_S, 1000, 5 * NS_PER_S},
	[SOURCE_DNS] = {2 * NS_PER_S, 100, 10 * NS_PER_S},
	[SOURCE_SLURM] = {30 * NS_PER_S, 1, 300 * NS_PER_S},
};

static bool
is_partition_list(const char *text)
{
	for (const char *c = text; *c != '\0'; c++)
		if (!g_ascii_isgraph(*c))
			return false;
	return *text != '\0';
}

int
source_parse(const char *text, struct member_source *source, struct error *err)
{
	const char *colon = text != NULL ? strchr(text, ':') : NULL;

	*source = (struct member_source){SOURCE_NONE, text, colon != NULL ? colon + 1 : NULL};
	if (text == NULL)
		return 0;
	if (g_str_has_prefix(text, "file:") && source->argument[0] != '\0')
		source->kind = SOURCE_FILE;
	else if (g_str_has_prefix(text, "dns:") && is_node_name(source->argument))
		source->kind = SOURCE_DNS;
	else if (strcmp(text, "slurm") == 0 ||
		 (g_str_has_prefix(text, "slurm:") && is_partition_list(source->argument)))
		source->kind = SOURCE_SLURM;
	else if (g_str_has_prefix(text, "dns:"))
		return error_set(err, EINVAL,
				 "--discover: \"%.300s\" needs a host name alone, as in "
				 "dns:sonde.example.org; the port is --control-port",
				 text);
	else
		return error_set(err, EINVAL,
				 "--discover: \"%.300s\" is no source: write dns:NAME, file:PATH, "
				 "slurm or slurm:PARTITION",
				 text);
	return 0;
}

/*
 * A node that is down or drained stays, for otherwise a crash would look like a removal, and a
 * cluster that boots like a small one. A node that Slurm has switched off, or only keeps a place
 * for, is not expected to answer.
 */
int
source_answer_of_sinfo(const char *printed, char **answer, struct error *err)
{
	g_autoptr(GString) lines = g_string_new(NULL);
	g_autofree char *copy = g_strdup(printed);

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
		g_auto(GStrv) words = g_strsplit(g_strstrip(line), " ", 4);

		if (line[0] == '\0')
			continue;
		if (g_strv_length(words) != 3)
			return error_set(err, EINVAL,
					 "sinfo printed \"%.80s\", not a node, its address and its "
					 "state; check that it is Slurm's own",
					 line);
		if (strpbrk(words[2], "~%") == NULL && !g_str_has_prefix(words[2], "fut"))
			g_string_append_printf(lines, "%s=%s\n", words[0], words[1]);
	}
	*answer = g_string_free(g_steal_pointer(&lines), false);
	return 0;
}

int
source_members(const struct member_source *source, const char *answer, uint16_t default_port,
	       struct members *members, struct error *err)
{
	const char *place = source->kind == SOURCE_SLURM ? "sinfo's answer" : source->argument;
	int rc = members_parse_lines(answer, place, default_port, members, err);

	if (rc < 0 || members->count > 0)
		return rc;
	if (source->kind == SOURCE_SLURM)
		return error_set(err, ENOENT, "sinfo lists no node%s",
				 source->argument != NULL ? "; check the partition's name" : "");
	return error_set(err, ENOENT, "%s lists no node; write one on each line", place);
}

int64_t
source_pause_ns(enum source_kind kind, const struct source_state *state, double chance)
{
	const struct pace *pace = &paces[kind];
	int64_t pause_ns =
		MAX(pace->least_ns, state->member_count * NS_PER_S / pace->fleet_looks_per_s);

	if (state->member_count == 0)
		pause_ns =
			CLAMPED(state->waited_ns / 2, pace->least_ns / HURRY, pace->retry_most_ns);
	else if (state->is_reference) /* its list says who is absent, for the whole fleet */
		pause_ns = pace->least_ns;
	else if (state->lacks_reference && !state->failing)
		pause_ns = CLAMPED(state->waited_ns / 2, pause_ns / HURRY, pause_ns);
	return (int64_t)(pause_ns * (0.5 + chance));
}

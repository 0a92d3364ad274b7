/* SPDX-License-Identifier: BSD-3-Clause */
#include "sched/place/rail_choice.h"

#include "base/reply.h"
#include "sched/place/dead_links.h"

struct verdict {
	enum port_state state; /* the worst over the job */
	const char *reason;
};

static const char *
keep(struct rail_table *table, char *text)
{
	const char *kept = g_string_chunk_insert(table->texts, text);

	g_free(text);
	return kept;
}

/* NULL if all that are heard have the rail. */
static const char *
why_missing(struct rail_table *table, unsigned int rail)
{
	g_autofree bool *lacks = g_new(bool, table->host_count + 1);
	bool any = false;

	for (size_t i = 0; i < table->host_count; i++)
		any |= lacks[i] = table->hosts[i].is_heard && !(table->hosts[i].rails & RAIL(rail));

	g_autofree char *list = rail_table_list(table, lacks);

	return any ? keep(table, g_strdup_printf("it is missing on %s", list)) : NULL;
}

/* NULL unless the rail is in this state on some host, or between some. */
static const char *
why_ailing(struct rail_table *table, unsigned int rail, enum port_state state)
{
	g_autofree bool *ails = g_new0(bool, table->host_count + 1);
	const char *first = NULL;

	for (size_t i = 0; i < table->ailment_count; i++) {
		const struct rail_remark *ailment = &table->ailments[i];

		if (ailment->rail == rail && ailment->state == state) {
			ails[ailment->host] = true;
			first = first ?: ailment->text;
		}
	}
	if (first != NULL) {
		g_autofree char *list = rail_table_list(table, ails);

		return keep(table, g_strdup_printf("it is %s on %s (%s)", port_state_names[state],
						   list, first));
	}
	for (size_t i = 0; i < table->cut_count; i++) {
		const struct rail_remark *remark = &table->cut_remarks[i];

		if (remark->rail == rail && remark->state == state &&
		    table->cuts[i].sides[1].count > 0)
			return keep(table, g_strdup_printf("a fault parts the job's hosts (%s)",
							   remark->text));
	}
	return NULL;
}

static struct verdict
judge(struct rail_table *table, unsigned int rail)
{
	const char *reason = why_ailing(table, rail, PORT_DOWN) ?: why_missing(table, rail);

	if (reason != NULL)
		return (struct verdict){PORT_DOWN, reason};
	reason = why_ailing(table, rail, PORT_DEGRADED);
	return (struct verdict){reason != NULL ? PORT_DEGRADED : PORT_HEALTHY, reason};
}

/* One with rails goes before one from a host that could not ask. */
static const struct job_pledge *
find_pledge(const struct rail_table *table, uint64_t job)
{
	const struct job_pledge *found = NULL;

	for (size_t i = 0; i < table->host_count; i++) {
		const struct host_summary *summary = &table->hosts[i].summary;

		for (size_t n = 0; table->hosts[i].is_heard && n < summary->pledge_count; n++)
			if (summary->pledges[n].job == job &&
			    (found == NULL || found->rail_count == 0))
				found = &summary->pledges[n];
	}
	return found;
}

static json_t *
reply_of(const struct job_rails *rails)
{
	return fields_write(reply_success(), job_rails_fields, rails);
}

static json_t *
follow_pledge(struct rail_table *table, const struct job_pledge *pledge)
{
	struct job_rail rails[RAILS_MAX];

	if (pledge->rail_count == 0)
		return reply_of(&(struct job_rails){
			.obstacle =
				"another host of the job had to start without its rails fixed"});
	for (unsigned int i = 0; i < table->rail_count; i++) {
		rails[i] = (struct job_rail){table->rails[i], table->nics[i]};
		if (!job_pledge_has(pledge, table->rails[i]))
			rails[i].left_out =
				judge(table, i).reason
					?: "it was unfit when the job's first host asked";
	}
	return reply_of(&(struct job_rails){rails, table->rail_count});
}

/* A host that is not heard takes no part, and would use all its rails. NULL if there is none. */
static json_t *
reply_to_silence(struct rail_table *table)
{
	const struct host_news *silent = NULL;

	for (size_t i = 0; i < table->host_count; i++)
		if (!table->hosts[i].is_heard && (silent == NULL || table->hosts[i].news->is_late))
			silent = table->hosts[i].news;
	if (silent == NULL)
		return NULL;

	g_autofree char *text = g_strdup_printf("the rails of %s are not known (%s)", silent->name,
						silent->silence ?: "its status cannot be read");

	return silent->is_late ? reply_error("busy", "%s", text)
			       : reply_of(&(struct job_rails){.obstacle = text});
}

static json_t *
choose_afresh(struct rail_table *table, bool keep_degraded)
{
	g_autoptr(GString) reasons = g_string_new(NULL);
	size_t counts[PORT_DOWN + 1] = {0};
	struct verdict verdicts[RAILS_MAX];
	struct job_rail rails[RAILS_MAX];

	for (unsigned int i = 0; i < table->rail_count; i++) {
		verdicts[i] = judge(table, i);
		counts[verdicts[i].state]++;
		g_string_append_printf(reasons, "; rail %s: %s", table->rails[i],
				       verdicts[i].reason ?: "");
	}
	if (counts[PORT_DOWN] == table->rail_count)
		return reply_error(
			"no_common_rail",
			"the job's hosts have no working rail in common, so choose others "
			"with sonde place%s",
			reasons->str);

	/* A large job has some flaw on most rails, and would lose more by doing without them. */
	keep_degraded |= counts[PORT_DEGRADED] > counts[PORT_HEALTHY];
	for (unsigned int i = 0; i < table->rail_count; i++)
		rails[i] = (struct job_rail){table->rails[i], table->nics[i],
					     verdicts[i].state == PORT_DEGRADED && keep_degraded
						     ? NULL
						     : verdicts[i].reason};
	return reply_of(&(struct job_rails){rails, table->rail_count});
}

/* Ports that reach the others only badly, as behind a leaf's lossy uplinks. */
static void
cut_around_exposures(struct rail_table *table)
{
	for (size_t i = 0; i < table->exposure_count;) {
		g_autofree uint64_t *inside = g_new0(uint64_t, table->host_count);
		const char *text = table->exposures[i].text;

		for (; i < table->exposure_count && table->exposures[i].text == text; i++)
			inside[table->exposures[i].host] |= RAIL(table->exposures[i].rail);
		rail_table_cut_off(table, inside, PORT_DEGRADED, text);
	}
}

json_t *
choose_rails(const struct fleet_facts *facts, uint64_t job, bool keep_degraded)
{
	const struct job_pledge *pledge;
	struct rail_table table;
	json_t *reply;

	rail_table_make(&table, facts, RAILS_OF_NICS);
	cut_at_dead_links(&table, facts->map, true);
	cut_around_exposures(&table);
	pledge = find_pledge(&table, job);
	if (pledge != NULL)
		reply = follow_pledge(&table, pledge);
	else
		reply = reply_to_silence(&table) ?: choose_afresh(&table, keep_degraded);
	rail_table_free(&table);
	return reply;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/check.h"

#include <inttypes.h>

#include "base/compare.h"
#include "base/hostlist_fold.h"
#include "base/map.h"
#include "base/phrase.h"
#include "base/reply.h"
#include "base/vector.h"

enum severity {
	SEVERITY_ERROR,
	SEVERITY_WARNING,
	SEVERITY_NOTE,
	SEVERITIES,
};

struct check_finding {
	enum severity severity;
	const char *code, *node, *nic;
	char *text;
};

#define FINDING(member, kind) FIELD_OF(#member, kind, struct check_finding, member)

static const struct field finding_fields[] = {
	{FINDING(severity, CHOICE),
	 .choices = (const char *const[]){"error", "warning", "note", NULL}},
	{FINDING(code, TEXT)},
	{FINDING(node, TEXT)},
	{FINDING(nic, TEXT)},
	{FINDING(text, TEXT)},
	{0},
};

/* Each kind is one finding, however many hosts it has. */
static const struct {
	enum severity severity;
	const char *code, *what;
} unchecked_kinds[UNCHECKED_KINDS] = {
	{SEVERITY_NOTE, "left", "that have left"},
	{SEVERITY_WARNING, "absent", "that are expected and have never joined"},
	{SEVERITY_ERROR, "not_asked", "that there was no time to ask, so the check is partial"},
};

#define HOSTLIST_BYTES 200

/* What like NICs should agree on. */
enum trait {
	TRAIT_RATE,
	TRAIT_MTU,
	TRAIT_RDMA_MTU,
	TRAIT_FIRMWARE,
	TRAITS,
};

static const struct {
	const char *code, *what, *unit;
} traits[TRAITS] = {
	{"slower_link", "link runs at", " Gb/s"},
	{"other_mtu", "MTU is", ""},
	{"other_mtu", "RDMA MTU is", ""},
	{"other_firmware", "firmware is", ""},
};

/* A number or a version; 0 and "" if it is unknown. */
struct value {
	double number;
	const char *version;
};

/* Like NICs that work. */
struct group {
	const struct nic_facts **nics;
	size_t count;
	struct value usual[TRAITS];
	size_t usual_counts[TRAITS];
};

struct judgement {
	struct check *check;
	size_t surveyed_count;
	GHashTable *groups;        /* by group_key() */
	GPtrArray *rails;          /* the groups of fabric NICs that most hosts use */
	struct checked_host *host; /* whose turn it is */
};

static void PRINTF_LIKE(5) find(struct judgement *judgement, enum severity severity,
				const char *code, const char *nic, const char *format, ...)
{
	struct check *check = judgement->check;
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	*APPEND(check->findings, check->finding_count) =
		(struct check_finding){severity, code, judgement->host->name, nic, text};
	if (severity == SEVERITY_ERROR && judgement->host->first_error == NULL)
		judgement->host->first_error = text;
}

static struct value
value_of(const struct nic_facts *facts, enum trait trait)
{
	const double numbers[TRAITS] = {facts->nic.rate_gbps, facts->mtu_bytes,
					facts->rdma_mtu_bytes};

	return (struct value){numbers[trait], trait == TRAIT_FIRMWARE ? facts->firmware : ""};
}

static bool
is_known(const struct value *value)
{
	return value->number != 0 || value->version[0] != '\0';
}

static int
compare_values(const void *left, const void *right)
{
	const struct value *a = left, *b = right;

	return COMPARE(a->number, b->number) ?: strverscmp(a->version, b->version);
}

static char *
value_text(const struct value *value, enum trait trait)
{
	return trait == TRAIT_FIRMWARE ? g_strdup(value->version)
				       : g_strdup_printf("%g%s", value->number, traits[trait].unit);
}

/* The commonest value, or the greater of two that tie. */
static void
find_usual(struct group *group, enum trait trait)
{
	g_autofree struct value *values = g_new(struct value, group->count);

	for (size_t i = 0; i < group->count; i++)
		values[i] = value_of(group->nics[i], trait);
	qsort(values, group->count, sizeof(*values), compare_values);
	for (size_t i = 0, equal = 0; i < group->count; i++) {
		equal = i > 0 && compare_values(&values[i - 1], &values[i]) == 0 ? equal + 1 : 1;
		if (is_known(&values[i]) && equal >= group->usual_counts[trait]) {
			group->usual[trait] = values[i];
			group->usual_counts[trait] = equal;
		}
	}
}

/* Like NICs have the same key. On a lone host, all fabric NICs of one model are alike. */
static char *
group_key(const struct judgement *judgement, const struct nic_facts *facts)
{
	return g_strjoin(" ", facts->model, facts->nic.board, facts->link_layer,
			 judgement->surveyed_count == 1 && facts->nic.fabric ? "" : facts->name,
			 NULL);
}

static void
free_group(void *group)
{
	g_free(((struct group *)group)->nics);
	g_free(group);
}

/* One host's ports may differ by design, so there a slower link is only a warning. */
static void
compare_with_group(struct judgement *judgement, const struct nic_facts *facts)
{
	g_autofree char *key = group_key(judgement, facts);
	const struct group *group = g_hash_table_lookup(judgement->groups, key);

	for (enum trait trait = 0; group != NULL && trait < TRAITS; trait++) {
		struct value own = value_of(facts, trait);
		const struct value *usual = &group->usual[trait];
		g_autofree char *own_text = NULL, *usual_text = NULL;

		if (!is_known(&own) || group->usual_counts[trait] == 0 ||
		    compare_values(&own, usual) == 0 ||
		    (trait == TRAIT_RATE && own.number > usual->number))
			continue;
		own_text = value_text(&own, trait);
		usual_text = value_text(usual, trait);
		find(judgement,
		     trait == TRAIT_RATE && judgement->surveyed_count > 1 ? SEVERITY_ERROR
									  : SEVERITY_WARNING,
		     traits[trait].code, facts->name,
		     "its %s %s, against %s on %zu of %zu like NICs", traits[trait].what, own_text,
		     usual_text, group->usual_counts[trait], group->count);
	}
}

static void
judge_pcie(struct judgement *judgement, const char *nic, double now, double card, double slot,
	   const char *unit)
{
	if (now == 0 || now >= card)
		return;
	if (slot == now)
		find(judgement, SEVERITY_WARNING, "pcie_slot_limit", nic,
		     "its PCIe slot gives %g %s, where the card could do %g", now, unit, card);
	else if (slot < now) /* a virtual machine has no bridge above the card, or a false one */
		find(judgement, SEVERITY_WARNING, "pcie_slot_limit", nic,
		     "its PCIe link runs at %g %s of %g; the slot cannot be seen from here, so it "
		     "may be the limit",
		     now, unit, card);
	else
		find(judgement, SEVERITY_ERROR, "pcie_degraded", nic,
		     "its PCIe link has trained to %g %s of %g; reseat the card", now, unit,
		     MIN(card, slot));
}

static void
judge_rdma(struct judgement *judgement, const struct nic_facts *facts)
{
	bool needs_gid = g_str_has_prefix(facts->port, "verbs:") ||
			 (facts->nic.fabric && facts->nic.address[0] == '\0');
	bool routable = false;

	if (facts->verbs_error[0] != '\0')
		find(judgement, SEVERITY_NOTE, "verbs_unavailable", facts->name,
		     "libibverbs cannot open it (%s), so its RDMA MTU is unknown; install "
		     "ibverbs-providers, and see sonde doctor",
		     facts->verbs_error);
	for (size_t i = 0; i < facts->gid_count; i++)
		routable |= strcmp(facts->gids[i].type, "RoCE v2") == 0 &&
			    !g_str_has_prefix(facts->gids[i].address, "fe80:");
	if (strcmp(facts->link_layer, link_layer_names[LINK_ETHERNET]) == 0 && !routable)
		find(judgement, needs_gid ? SEVERITY_ERROR : SEVERITY_NOTE, "no_gid", facts->name,
		     "it has no routable RoCE v2 GID; give %s an IP address", facts->nic.netdev);
}

static bool
is_down(const struct nic_facts *facts)
{
	return facts->has_device && !facts->nic.link_up;
}

static void
judge_nic(struct judgement *judgement, const struct nic_facts *facts)
{
	const struct pcie_link *pcie = &facts->pcie;
	bool trained = strcmp(facts->state, "INIT") == 0 || strcmp(facts->state, "ARMED") == 0;

	if (facts->awaits_driver)
		find(judgement, SEVERITY_ERROR, "no_driver", facts->name,
		     "it is a rail's card, but has no network or RDMA device; see dmesg");
	if (!facts->nic.expected)
		return;

	if (facts->saturated_count > 0) {
		g_autoptr(GString) names = g_string_new(facts->saturated[0]);

		for (size_t i = 1; i < facts->saturated_count; i++)
			g_string_append_printf(names, ", %s", facts->saturated[i]);
		find(judgement, SEVERITY_WARNING, "counters_saturated", facts->name,
		     "%s: stuck at the ceiling, so a rise cannot be seen; reset with perfquery -R "
		     "-C %s -P %u",
		     names->str, shell_word(facts->nic.rdma).text, facts->nic.rdma_port);
	}
	if (is_down(facts)) {
		find(judgement, SEVERITY_ERROR, "link_down", facts->name,
		     "its link is not up (%s%s%s); %s", facts->state,
		     facts->physical_state[0] != '\0' ? ", " : "", facts->physical_state,
		     trained ? "the cable is fine, but no subnet manager has set the port up: see "
			       "that one runs, with sminfo"
			     : "check the cable, and that both ends are enabled");
		return;
	}

	judge_pcie(judgement, facts->name, pcie->width, pcie->card_width, pcie->slot_width,
		   "lanes");
	judge_pcie(judgement, facts->name, pcie->speed_gts, pcie->card_speed_gts,
		   pcie->slot_speed_gts, "GT/s");
	for (enum nic_counter i = 0; i < NIC_COUNTERS; i++) {
		bool of_link = (NIC_FAULT_COUNTERS & NIC_COUNTER_BIT(i)) != 0;

		if (facts->rises[i] > 0)
			find(judgement, of_link ? SEVERITY_ERROR : SEVERITY_WARNING,
			     of_link ? "errors_rising" : "drops_rising", facts->name,
			     "%s rose by %" PRId64 " in %.1f s; %s", nic_counter_names[i],
			     facts->rises[i], judgement->host->survey.watched_ns / 1e9,
			     of_link ? "check the cable and the transceivers"
				     : "look for congestion");
	}
	if (facts->has_rdma)
		judge_rdma(judgement, facts);
	compare_with_group(judgement, facts);
}

/* A port on a NIC that is down has its finding already. */
static void
judge_port(struct judgement *judgement, const struct port_facts *port)
{
	const struct survey *survey = &judgement->host->survey;

	for (size_t i = 0; i < survey->nic_count; i++)
		if (strcmp(survey->nics[i].port, port->name) == 0 && is_down(&survey->nics[i]))
			return;
	if (port->link == PORT_LINK_CLOSED)
		find(judgement, SEVERITY_ERROR, "port_closed", port->name,
		     "sonded cannot open it: %s", port->trouble.text);
	else if (port->link == PORT_LINK_DOWN)
		find(judgement, SEVERITY_ERROR, "link_down", port->name,
		     "its link is not up; check the cable");
	else if (port->flapping[0] != '\0')
		find(judgement, SEVERITY_ERROR, "flapping", port->name, "%s", port->flapping);
}

/* With `--port auto`, a host cannot know of a card that it has lost. The other hosts can. */
static void
judge_absence(struct judgement *judgement, const struct group *rail)
{
	const struct nic_facts *like = rail->nics[0], *own = NULL;
	const struct survey *survey = &judgement->host->survey;
	bool has_model = false;

	for (size_t i = 0; i < survey->nic_count; i++) {
		has_model |= strcmp(survey->nics[i].model, like->model) == 0;
		if (own == NULL && strcmp(survey->nics[i].name, like->name) == 0)
			own = &survey->nics[i];
	}
	if (own == NULL || !(own->nic.expected || own->nic.link_up))
		find(judgement, has_model ? SEVERITY_ERROR : SEVERITY_WARNING,
		     own != NULL ? "link_down" : "missing", like->name,
		     "it is %s here, and in use on %zu of %zu hosts",
		     own != NULL ? "down" : "missing", rail->count, judgement->surveyed_count);
}

static void
judge_host(struct judgement *judgement, struct checked_host *host)
{
	const struct survey *survey = &host->survey;

	judgement->host = host;
	if (host->silence != NULL) {
		find(judgement, SEVERITY_ERROR, "unreachable", NULL, "%s", host->silence);
		return;
	}
	for (size_t i = 0; i < survey->nic_count; i++)
		judge_nic(judgement, &survey->nics[i]);
	for (size_t i = 0; i < survey->port_count; i++)
		judge_port(judgement, &survey->ports[i]);
	if (survey->from_daemon && survey->port_count == 0)
		find(judgement, SEVERITY_ERROR, "missing", NULL,
		     "sonded is still waiting for its ports; see sonde doctor there");
	for (size_t i = 0; !survey->from_daemon && i < survey->missing_port_count; i++)
		find(judgement, SEVERITY_ERROR, "missing", survey->missing_ports[i],
		     "there is no such device; sonde doctor lists this host's");
	for (size_t i = 0; judgement->surveyed_count > 1 && i < judgement->rails->len; i++)
		judge_absence(judgement, judgement->rails->pdata[i]);
}

static void
find_unchecked(struct check *check, enum unchecked_kind kind)
{
	const struct unchecked_hosts *hosts = &check->unchecked[kind];
	g_autofree char *list = hostlist_fold(hosts->names, hosts->count, HOSTLIST_BYTES);

	if (hosts->count > 0)
		*APPEND(check->findings, check->finding_count) = (struct check_finding){
			unchecked_kinds[kind].severity, unchecked_kinds[kind].code,
			.text = g_strdup_printf("hosts %s (%zu): %s", unchecked_kinds[kind].what,
						hosts->count, list)};
}

void
check_judge(struct check *check)
{
	g_autoptr(GHashTable) groups_by_key = name_map_create(free_group);
	g_autoptr(GPtrArray) groups = g_ptr_array_new(), rails = g_ptr_array_new();
	struct judgement judgement = {check, 0, groups_by_key, rails};

	for (size_t host = 0; host < check->host_count; host++)
		judgement.surveyed_count += check->hosts[host].silence == NULL;

	/* Group the NICs that work, in the order in which they come. */
	for (size_t host = 0; host < check->host_count; host++) {
		const struct survey *survey = &check->hosts[host].survey;

		for (size_t i = 0; i < survey->nic_count; i++) {
			const struct nic_facts *facts = &survey->nics[i];
			g_autofree char *key = group_key(&judgement, facts);
			struct group *group = g_hash_table_lookup(groups_by_key, key);

			if (!facts->nic.expected || !facts->nic.link_up)
				continue;
			if (group == NULL) {
				group = g_new0(struct group, 1);
				g_hash_table_insert(groups_by_key, g_steal_pointer(&key), group);
				g_ptr_array_add(groups, group);
			}
			*APPEND(group->nics, group->count) = facts;
		}
	}
	for (size_t i = 0; i < groups->len; i++) {
		struct group *group = groups->pdata[i];

		for (enum trait trait = 0; trait < TRAITS; trait++)
			find_usual(group, trait);
		if (2 * group->count > judgement.surveyed_count && group->nics[0]->nic.fabric)
			g_ptr_array_add(rails, group);
	}

	for (size_t host = 0; host < check->host_count; host++)
		judge_host(&judgement, &check->hosts[host]);
	for (enum unchecked_kind kind = 0; kind < UNCHECKED_KINDS; kind++)
		find_unchecked(check, kind);
}

/* UNCHECKED_KINDS for a host that is to be judged. Whoever names a host needs it to be there. */
static enum unchecked_kind
unchecked_kind_of(const json_t *reply)
{
	if (text_is(reply, "code", "not_asked"))
		return UNCHECKED_NOT_ASKED;
	if (json_object_get(reply, "away") == NULL || flag_of(reply, "named"))
		return UNCHECKED_KINDS;
	return text_is(reply, "away", "left") ? UNCHECKED_LEFT : UNCHECKED_ABSENT;
}

void
check_read(struct check *check, json_t *replies)
{
	const char *node;
	json_t *reply;

	json_object_foreach(replies, node, reply) {
		enum unchecked_kind kind = unchecked_kind_of(reply);
		struct checked_host *host;
		struct error err;

		if (kind != UNCHECKED_KINDS) {
			*APPEND(check->unchecked[kind].names, check->unchecked[kind].count) = node;
			continue;
		}
		host = APPEND(check->hosts, check->host_count);
		*host = (struct checked_host){node, .reply = reply};
		if (fields_read(reply, survey_fields, &host->survey, &err) < 0) {
			fields_free(survey_fields, &host->survey);
			*host = (struct checked_host){
				node, .silence = g_strdup_printf("its survey is malformed: %s",
								 err.text)};
		} else if (reply_is_error(reply)) {
			host->silence = g_strdup(text_of(reply, "error"));
			host->cause_known = flag_of(reply, "cause_known");
		}
	}
}

json_t *
check_list_findings(const struct check *check)
{
	json_t *findings = json_array();

	for (enum severity severity = 0; severity < SEVERITIES; severity++)
		for (size_t i = 0; i < check->finding_count; i++)
			if (check->findings[i].severity == severity)
				json_array_append_new(
					findings,
					fields_to_json(finding_fields, &check->findings[i]));
	return findings;
}

json_t *
check_reply(const struct check *check)
{
	json_t *hosts = json_array();
	bool healthy = check->unchecked[UNCHECKED_NOT_ASKED].count == 0;

	for (size_t i = 0; i < check->host_count; i++) {
		const struct checked_host *host = &check->hosts[i];
		const char *state = host->first_error != NULL ? "unhealthy" : "healthy";
		json_auto_t *survey = json_incref(host->reply);

		if (host->silence != NULL)
			state = "unreachable";
		else if (survey == NULL)
			survey = fields_to_json(survey_fields, &host->survey);
		json_array_append_new(
			hosts,
			OBJECT({"node", json_string(host->name)}, {"state", json_string(state)},
			       {"serial", field_of(survey, "serial")},
			       {"nics", field_of(survey, "nics")},
			       {"ports", json_incref(json_object_get(survey, "ports"))}));
		healthy &= host->first_error == NULL;
	}
	for (enum unchecked_kind kind = 0; kind < UNCHECKED_KINDS; kind++)
		for (size_t i = 0; i < check->unchecked[kind].count; i++)
			json_array_append_new(hosts, json_pack("{ss ss sn sn}", "node",
							       check->unchecked[kind].names[i],
							       "state", unchecked_kinds[kind].code,
							       "serial", "nics"));
	return json_pack("{ss sb so so}", "status", "success", "healthy", healthy, "hosts", hosts,
			 "findings", check_list_findings(check));
}

void
check_free(struct check *check)
{
	for (size_t i = 0; i < check->host_count; i++) {
		fields_free(survey_fields, &check->hosts[i].survey);
		g_free(check->hosts[i].silence);
	}
	for (size_t i = 0; i < check->finding_count; i++)
		g_free(check->findings[i].text);
	for (enum unchecked_kind kind = 0; kind < UNCHECKED_KINDS; kind++)
		g_free(check->unchecked[kind].names);
	g_free(check->findings);
	g_free(check->hosts);
}

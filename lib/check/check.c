/* SPDX-License-Identifier: BSD-3-Clause */
#include "check/check.h"

#include <string.h>

#include "base/phrase.h"
#include "base/request.h"
#include "host/nic_counters.h"

enum severity {
	SEVERITY_NOTE,
	SEVERITY_WARNING,
	SEVERITY_ERROR,
};

struct judgement {
	json_t *findings[SEVERITY_ERROR + 1];
	size_t host_count; /* of those that answered */
	json_t *groups;    /* like NICs: by key, an array of their facts */
	json_t *usual;     /* by the same keys, and then by field: {value, count} */
	json_t *rails;     /* the groups of fabric NICs that most hosts use */
	const char *node;  /* whose turn it is */
};

static void
find(struct judgement *judgement, enum severity severity, const char *code, const char *nic,
     json_t *text)
{
	static const char *const names[] = {"note", "warning", "error"};

	json_array_append_new(judgement->findings[severity],
			      OBJECT({"severity", json_string(names[severity])},
				     {"code", json_string(code)},
				     {"node", text_or_null(judgement->node)},
				     {"nic", text_or_null(nic)}, {"text", text}));
}

struct group_key {
	char text[256];
};

static struct group_key
group_key(const struct judgement *judgement, const json_t *nic)
{
	struct group_key key;

	snprintf(key.text, sizeof(key.text), "%s %s %s %s", text_of(nic, "model"),
		 text_of(nic, "board"), text_of(nic, "link_layer"),
		 judgement->host_count == 1 && flag_of(nic, "fabric") ? "" : text_of(nic, "nic"));
	return key;
}

static bool
is_working(const json_t *nic)
{
	return flag_of(nic, "expected") && flag_of(nic, "link_up");
}

/* Of two versions, or two numbers. */
static bool
is_greater(const json_t *a, const json_t *b)
{
	if (json_is_string(a) && json_is_string(b))
		return strverscmp(json_string_value(a), json_string_value(b)) > 0;
	return json_number_value(a) > json_number_value(b);
}

struct value_text {
	char text[80];
};

static struct value_text
value_text(const json_t *value, const char *unit)
{
	struct value_text shown;

	if (json_is_string(value))
		snprintf(shown.text, sizeof(shown.text), "%s", json_string_value(value));
	else
		snprintf(shown.text, sizeof(shown.text), "%g%s", json_number_value(value), unit);
	return shown;
}

static const struct comparison {
	const char *field, *code, *what, *unit;
	bool only_if_less;
} comparisons[] = {
	{"rate_gbps", "slower_link", "link runs at", " Gb/s", true},
	{"mtu_bytes", "other_mtu", "MTU is", "", false},
	{"rdma_mtu_bytes", "other_mtu", "RDMA MTU is", "", false},
	{"firmware", "other_firmware", "firmware is", "", false},
};

/* The commonest value of a field, or the greater of two that tie. NULL if none is known. */
static json_t *
commonest(const json_t *group, const char *field)
{
	json_t *counts = json_object(), *best = NULL, *nic;
	json_int_t best_count = 0;
	size_t i;

	json_array_foreach(group, i, nic) {
		json_t *value = json_object_get(nic, field);
		struct value_text key = value_text(value, "");
		json_int_t count = json_integer_value(json_object_get(counts, key.text)) + 1;

		if (value == NULL || json_is_null(value))
			continue;
		json_object_set_new_nocheck(counts, key.text, json_integer(count));
		if (count > best_count || (count == best_count && is_greater(value, best))) {
			best = value;
			best_count = count;
		}
	}
	json_decref(counts);
	return best != NULL ? json_pack("{sO sI}", "value", best, "count", best_count) : NULL;
}

static json_t *
find_usual(json_t *groups)
{
	json_t *usual = json_object(), *group;
	const char *key;

	json_object_foreach(groups, key, group) {
		json_t *fields = json_object();

		for (size_t i = 0; i < ARRAY_SIZE(comparisons); i++)
			json_object_set_new(fields, comparisons[i].field,
					    commonest(group, comparisons[i].field));
		json_object_set_new_nocheck(usual, key, fields);
	}
	return usual;
}

/* One host's ports may differ by design, so there a slower link is only a warning. */
static void
compare_with_group(struct judgement *judgement, const json_t *nic)
{
	struct group_key key = group_key(judgement, nic);
	const json_t *group = json_object_get(judgement->groups, key.text);
	const json_t *votes = json_object_get(judgement->usual, key.text);

	for (size_t i = 0; i < ARRAY_SIZE(comparisons); i++) {
		const struct comparison *by = &comparisons[i];
		const json_t *own = json_object_get(nic, by->field);
		const json_t *vote = json_object_get(votes, by->field);
		const json_t *usual = json_object_get(vote, "value");

		if (own == NULL || json_is_null(own) || usual == NULL || json_equal(own, usual) ||
		    (by->only_if_less && is_greater(own, usual)))
			continue;
		find(judgement,
		     by->only_if_less && judgement->host_count > 1 ? SEVERITY_ERROR
								   : SEVERITY_WARNING,
		     by->code, text_of(nic, "nic"),
		     phrase("its %s %s, against %s on %.0f of %zu like NICs", by->what,
			    value_text(own, by->unit).text, value_text(usual, by->unit).text,
			    number_of(vote, "count"), json_array_size(group)));
	}
}

static void
judge_pcie(struct judgement *judgement, const json_t *nic, const char *field, const char *unit)
{
	const json_t *pcie = json_object_get(nic, "pcie");
	char card_field[32], slot_field[32];
	double now = number_of(pcie, field), card, slot;

	snprintf(card_field, sizeof(card_field), "card_%s", field);
	snprintf(slot_field, sizeof(slot_field), "slot_%s", field);
	card = number_of(pcie, card_field);
	slot = number_of(pcie, slot_field);
	if (now == 0 || now >= card)
		return;
	if (slot == now)
		find(judgement, SEVERITY_WARNING, "pcie_slot_limit", text_of(nic, "nic"),
		     phrase("its PCIe slot gives %g %s, where the card could do %g", now, unit,
			    card));
	else if (slot <
		 now) /* a virtual machine has no bridge above the card, or an invented one */
		find(judgement, SEVERITY_WARNING, "pcie_slot_limit", text_of(nic, "nic"),
		     phrase("its PCIe link runs at %g %s of %g; the slot cannot be seen from here, "
			    "so it may be the limit",
			    now, unit, card));
	else
		find(judgement, SEVERITY_ERROR, "pcie_degraded", text_of(nic, "nic"),
		     phrase("its PCIe link has trained to %g %s of %g; reseat the card", now, unit,
			    MIN(card, slot)));
}

static void
judge_counters(struct judgement *judgement, const json_t *nic, double watched_s)
{
	for (enum nic_counter i = 0; i < NIC_COUNTERS; i++) {
		double rise = number_of(json_object_get(nic, "rising"), nic_counter_names[i]);
		bool of_link = (NIC_FAULT_COUNTERS & NIC_COUNTER_BIT(i)) != 0;

		if (rise > 0)
			find(judgement, of_link ? SEVERITY_ERROR : SEVERITY_WARNING,
			     of_link ? "errors_rising" : "drops_rising", text_of(nic, "nic"),
			     phrase("%s rose by %.0f in %.1f s; %s", nic_counter_names[i], rise,
				    watched_s,
				    of_link ? "check the cable and the transceivers"
					    : "look for congestion"));
	}
}

static void
judge_saturated(struct judgement *judgement, const json_t *nic)
{
	const json_t *names = json_object_get(nic, "saturated"), *name;
	char listed[512] = "";
	size_t i;

	json_array_foreach(names, i, name)
		snprintf(listed + strlen(listed), sizeof(listed) - strlen(listed), "%s%s",
			 i > 0 ? ", " : "", json_string_value(name) ?: "");
	if (listed[0] != '\0')
		find(judgement, SEVERITY_WARNING, "counters_saturated", text_of(nic, "nic"),
		     phrase("%s: stuck at the ceiling, so a rise cannot be seen; reset with "
			    "perfquery -R -C %s -P %.0f",
			    listed, shell_word(text_of(nic, "rdma")).text,
			    number_of(nic, "rdma_port")));
}

static bool
has_routable_gid(const json_t *nic)
{
	const json_t *gids = json_object_get(nic, "gids");

	for (size_t i = 0; i < json_array_size(gids); i++)
		if (text_is(json_array_get(gids, i), "type", "RoCE v2") &&
		    strncmp(text_of(json_array_get(gids, i), "gid"), "fe80:", 5) != 0)
			return true;
	return false;
}

static void
judge_rdma(struct judgement *judgement, const json_t *nic)
{
	const char *name = text_of(nic, "nic");

	if (json_object_get(nic, "verbs_error") != NULL)
		find(judgement, SEVERITY_NOTE, "verbs_unavailable", name,
		     phrase("libibverbs cannot open it (%s), so its RDMA MTU is unknown; "
			    "install ibverbs-providers, and see sonde doctor",
			    text_of(nic, "verbs_error")));
	if (text_is(nic, "link_layer", "ethernet") && !has_routable_gid(nic))
		find(judgement,
		     strncmp(text_of(nic, "port"), "verbs:", 6) == 0 ||
				     (flag_of(nic, "fabric") && text_of(nic, "address")[0] == '\0')
			     ? SEVERITY_ERROR
			     : SEVERITY_NOTE,
		     "no_gid", name,
		     phrase("it has no routable RoCE v2 GID; give %s an IP address",
			    text_of(nic, "netdev")));
}

static void
judge_down(struct judgement *judgement, const json_t *nic)
{
	const char *state = text_of(nic, "state"), *physical = text_of(nic, "physical_state");

	find(judgement, SEVERITY_ERROR, "link_down", text_of(nic, "nic"),
	     phrase("its link is not up (%s%s%s); %s", state, physical[0] != '\0' ? ", " : "",
		    physical,
		    strcmp(state, "INIT") == 0 || strcmp(state, "ARMED") == 0
			    ? "the cable is fine, but no subnet manager has set the port up: "
			      "see that one runs, with sminfo"
			    : "check the cable, and that both ends are enabled"));
}

static void
judge_nic(struct judgement *judgement, const json_t *nic, double watched_s)
{
	if (flag_of(nic, "awaits_driver"))
		find(judgement, SEVERITY_ERROR, "no_driver", text_of(nic, "nic"),
		     phrase("it is a rail's card, but has no network or RDMA device; see dmesg"));
	if (!flag_of(nic, "expected"))
		return;
	judge_saturated(judgement, nic);
	if (json_is_false(json_object_get(nic, "link_up"))) {
		judge_down(judgement, nic);
		return;
	}
	judge_pcie(judgement, nic, "width", "lanes");
	judge_pcie(judgement, nic, "speed_gts", "GT/s");
	judge_counters(judgement, nic, watched_s);
	if (json_object_get(nic, "rdma_port") != NULL)
		judge_rdma(judgement, nic);
	compare_with_group(judgement, nic);
}

static const json_t *
find_by(const json_t *list, const char *field, const char *text)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (text_is(json_array_get(list, i), field, text))
			return json_array_get(list, i);
	return NULL;
}

/* What a daemon knows and the kernel does not: a port that will not open, a link under DPDK. */
static void
judge_ports(struct judgement *judgement, const json_t *host)
{
	const json_t *ports = json_object_get(host, "ports"), *port;
	size_t i;

	json_array_foreach(ports, i, port) {
		const char *name = text_of(port, "port");
		const json_t *nic = find_by(json_object_get(host, "nics"), "port", name);

		if (json_is_false(json_object_get(nic, "link_up")))
			continue;
		if (text_is(port, "state", "down"))
			find(judgement, SEVERITY_ERROR, "port_closed", name,
			     phrase("sonded cannot open it: %s", text_of(port, "note")));
		else if (text_is(port, "state", "no_link"))
			find(judgement, SEVERITY_ERROR, "link_down", name,
			     phrase("its link is not up; check the cable"));
	}
	if (json_is_array(ports) && json_array_size(ports) == 0)
		find(judgement, SEVERITY_ERROR, "missing", NULL,
		     phrase("sonded is still waiting for its ports; see sonde doctor there"));
	if (ports == NULL)
		json_array_foreach(json_object_get(host, "missing_ports"), i, port)
			find(judgement, SEVERITY_ERROR, "missing", json_string_value(port),
			     phrase("there is no such device; sonde doctor lists this host's"));
}

static bool
has_model(const json_t *host, const json_t *like)
{
	return find_by(json_object_get(host, "nics"), "model", text_of(like, "model")) != NULL;
}

/* With `--port auto`, a host cannot know of a card that it has lost. The other hosts can. */
static void
judge_absences(struct judgement *judgement, const json_t *host)
{
	const json_t *group;
	size_t i;

	json_array_foreach(judgement->rails, i, group) {
		const char *name = text_of(json_array_get(group, 0), "nic");
		const json_t *own = find_by(json_object_get(host, "nics"), "nic", name);

		if (flag_of(own, "expected") || flag_of(own, "link_up"))
			continue;
		find(judgement,
		     has_model(host, json_array_get(group, 0)) ? SEVERITY_ERROR : SEVERITY_WARNING,
		     own != NULL ? "link_down" : "missing", name,
		     phrase("it is %s here, and in use on %zu of %zu hosts",
			    own != NULL ? "down" : "missing", json_array_size(group),
			    judgement->host_count));
	}
}

static const char *
judge_host(struct judgement *judgement, const json_t *survey)
{
	size_t errors = json_array_size(judgement->findings[SEVERITY_ERROR]), i;
	const json_t *nic;

	if (reply_is_error(survey)) {
		find(judgement, SEVERITY_ERROR, "unreachable", NULL,
		     text_or_null(text_of(survey, "error")));
		return "unreachable";
	}
	json_array_foreach(json_object_get(survey, "nics"), i, nic)
		judge_nic(judgement, nic, number_of(survey, "watched_ns") / 1e9);
	judge_ports(judgement, survey);
	if (judgement->host_count > 1)
		judge_absences(judgement, survey);
	return json_array_size(judgement->findings[SEVERITY_ERROR]) > errors ? "unhealthy"
									     : "healthy";
}

static void
group_nics(struct judgement *judgement, const json_t *survey)
{
	json_t *nic;
	size_t i;

	json_array_foreach(json_object_get(survey, "nics"), i, nic) {
		struct group_key key = group_key(judgement, nic);

		if (!is_working(nic))
			continue;
		if (json_object_get(judgement->groups, key.text) == NULL)
			json_object_set_new_nocheck(judgement->groups, key.text, json_array());
		json_array_append(json_object_get(judgement->groups, key.text), nic);
	}
}

static json_t *
find_rails(json_t *groups, size_t host_count)
{
	json_t *rails = json_array(), *group;
	const char *key;

	json_object_foreach(groups, key, group)
		if (json_array_size(group) * 2 > host_count &&
		    flag_of(json_array_get(group, 0), "fabric"))
			json_array_append(rails, group);
	return rails;
}

json_t *
check_judge(json_t *surveys)
{
	struct judgement judgement = {.findings = {json_array(), json_array(), json_array()},
				      .groups = json_object()};
	json_t *hosts = json_array(), *survey, *findings = judgement.findings[SEVERITY_ERROR];
	const char *node;
	bool healthy;

	json_object_foreach(surveys, node, survey)
		judgement.host_count += !reply_is_error(survey);
	json_object_foreach(surveys, node, survey)
		group_nics(&judgement, survey);
	judgement.rails = find_rails(judgement.groups, judgement.host_count);
	judgement.usual = find_usual(judgement.groups);
	json_object_foreach(surveys, judgement.node, survey)
		json_array_append_new(
			hosts, OBJECT({"node", json_string(judgement.node)},
				      {"state", json_string(judge_host(&judgement, survey))},
				      {"serial", field_of(survey, "serial")},
				      {"nics", field_of(survey, "nics")},
				      {"ports", json_incref(json_object_get(survey, "ports"))}));
	healthy = json_array_size(findings) == 0;
	for (int severity = SEVERITY_WARNING; severity >= SEVERITY_NOTE; severity--) {
		json_array_extend(findings, judgement.findings[severity]);
		json_decref(judgement.findings[severity]);
	}
	json_decref(judgement.rails);
	json_decref(judgement.usual);
	json_decref(judgement.groups);
	return json_pack("{ss sb so so}", "status", "success", "healthy", healthy, "hosts", hosts,
			 "findings", findings);
}

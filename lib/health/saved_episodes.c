/* SPDX-License-Identifier: BSD-3-Clause */
#include "saved_episodes.h"

#include "diagnosis.h"
#include "nanotime.h"
#include "phrase.h"
#include "request.h"

static int64_t
time_field(const json_t *fault, const char *field)
{
	return json_integer_value(json_object_get(fault, field));
}

/* Of a fault's windows, the first and last catch only part of it; the gravest one describes it. */
static double
gravity(const json_t *fault)
{
	int kind = 0;
	struct error err;

	request_choice(fault, "kind", fault_kind_names, &kind, &err);
	return 4 * kind + 2 * !json_is_null(json_object_get(fault, "direction")) +
	       number_of(fault, "loss_ratio");
}

void
episodes_add(struct episodes *episodes, json_t *fault, int64_t from_ns, int64_t until_ns)
{
	char place[3 * (NODE_NAME_SIZE + PORT_NAME_SIZE)];
	json_t *episode;

	snprintf(place, sizeof(place), "%s\n%s\n%s\n%s\n%s", text_of(fault, "scope"),
		 text_of(fault, "node"), text_of(fault, "port"), text_of(fault, "peer"),
		 text_of(fault, "peer_port"));
	episode = json_object_get(episodes->latest_by_place, place);
	if (episode == NULL ||
	    (double)from_ns - time_field(episode, "last_ns") > 2.0 * episodes->window_ns) {
		episode = fault;
		json_array_append(episodes->all, episode);
		json_object_set_nocheck(episodes->latest_by_place, place, episode);
		json_object_set_new(episode, "first_ns", json_integer(from_ns));
	} else if (gravity(fault) > gravity(episode)) {
		json_object_update(episode, fault);
	}
	json_object_set_new(episode, "last_ns", json_integer(until_ns));
	json_object_set_new(episode, "windows", json_integer(time_field(episode, "windows") + 1));
}

/* For each node, the episodes of its own that lasted. */
static json_t *
lasting_by_node(const json_t *all)
{
	json_t *by_node = json_object(), *episode;
	size_t i;

	json_array_foreach(all, i, episode) {
		const char *node = text_of(episode, "node");

		if (time_field(episode, "windows") == 1 || text_of(episode, "peer")[0] != '\0')
			continue;
		if (json_object_get(by_node, node) == NULL)
			json_object_set_new(by_node, node, json_array());
		json_array_append(json_object_get(by_node, node), episode);
	}
	return by_node;
}

/* Windows are not aligned, so a port's fault begins and ends as a fault of some of its pairs. */
static bool
is_fringe(const json_t *lasting, const json_t *brief, int64_t window_ns)
{
	const char *const ends[] = {text_of(brief, "node"), text_of(brief, "peer")};
	double from_ns = number_of(brief, "first_ns") - window_ns;
	double until_ns = number_of(brief, "last_ns") + window_ns;
	const json_t *other;
	size_t i;

	for (size_t end = 0; end < ARRAY_SIZE(ends) && time_field(brief, "windows") == 1; end++)
		json_array_foreach(json_object_get(lasting, ends[end]), i, other)
			if (number_of(other, "last_ns") >= from_ns &&
			    number_of(other, "first_ns") <= until_ns)
				return true;
	return false;
}

static json_t *
describe_span(int64_t first_ns, int64_t last_ns, bool dated)
{
	if (dated)
		return phrase("from %.19sZ to %.19sZ", unix_time_text(first_ns).text,
			      unix_time_text(last_ns).text);
	return phrase("from %.0f s to %.0f s after the first record", first_ns / 1e9,
		      last_ns / 1e9);
}

json_t *
episodes_list(const struct episodes *episodes, bool dated)
{
	json_t *faults = json_array(), *lasting = lasting_by_node(episodes->all), *episode;
	size_t i;

	json_array_foreach(episodes->all, i, episode) {
		if (is_fringe(lasting, episode, episodes->window_ns))
			continue;
		json_object_set_new(episode, "when",
				    describe_span(time_field(episode, "first_ns"),
						  time_field(episode, "last_ns"), dated));
		json_array_append(faults, episode);
	}
	json_decref(lasting);
	return faults;
}

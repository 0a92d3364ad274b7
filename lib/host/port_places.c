/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/port_places.h"

#include <string.h>

#include "base/draft_file.h"
#include "base/log.h"
#include "base/phrase.h"
#include "host/rails.h"
#include "host/sysfs.h"

#define FORMAT_VERSION 1

/* Takes the first vacant place that is `identity`'s, or any for NULL. Returns false if none. */
static bool
take_place(json_t *vacant, const json_t *identity, size_t *place)
{
	json_t *each;
	size_t i;

	json_array_foreach(vacant, i, each) {
		if (json_is_string(each) && (identity == NULL || json_equal(each, identity))) {
			*place = i;
			return json_array_set(vacant, i, json_null()) == 0;
		}
	}
	return false;
}

/* A port whose device is missing has no address to go by, and takes what is left. */
static bool
take_places(const struct port_list *ports, const struct nic_list *nics, const json_t *identities,
	    json_t *vacant, size_t places[PORTS_MAX])
{
	bool placed[PORTS_MAX];

	for (size_t i = 0; i < ports->count; i++)
		placed[i] = take_place(vacant, json_array_get(identities, i), &places[i]);
	for (size_t i = 0; i < ports->count; i++)
		if (!placed[i] && (port_spec_nic(nics, &ports->specs[i]) != NULL ||
				   !take_place(vacant, NULL, &places[i])))
			return false;
	return true;
}

static void
warn_of_vacant(const json_t *vacant, const char *path)
{
	const json_t *each;
	size_t i;

	json_array_foreach(vacant, i, each)
		if (json_is_string(each))
			log_warning(
				"%s, once port %zu, is missing; the others keep their rails. If "
				"every host has lost it for good, remove %s",
				json_string_value(each), i, path);
}

static void
store(json_t *written, json_t *identities, const char *path)
{
	json_t *stored =
		json_pack("{si sO sO}", "v", FORMAT_VERSION, "port", written, "places", identities);
	struct draft_file draft;
	struct error err;
	int rc = draft_file_open_literal(path, &draft, &err);

	if (rc == 0) {
		json_dumpf(stored, draft.stream, JSON_INDENT(1));
		rc = draft_file_commit(&draft, &err);
	}
	if (rc < 0)
		log_warning("%s; if a NIC vanishes, later ports will move to other rails",
			    err.text);
	json_decref(stored);
}

/* Whether a place is kept for a port that is missing, and not for one that is here and no rail. */
static bool
keeps_places(const json_t *vacant, const struct port_list *ports, const struct nic_list *nics)
{
	bool any = false, is_auto = false;
	const json_t *each;
	size_t place;

	for (size_t i = 0; i < ports->count; i++)
		is_auto |= ports->origins[i] == PORT_AUTO;
	json_array_foreach(vacant, place, each) {
		if (!json_is_string(each))
			continue;
		any = true;
		for (size_t i = 0; i < nics->count && is_auto; i++)
			if (rail_is_ruled_out(&nics->nics[i]) &&
			    strcmp(nic_identify(&nics->nics[i]).text, json_string_value(each)) == 0)
				return false;
	}
	return any;
}

/* Each identity at its place, with null between. */
static json_t *
lay_out(const json_t *identities, const size_t places[PORTS_MAX])
{
	json_t *layout = json_array(), *identity;
	size_t i;

	json_array_foreach(identities, i, identity) {
		while (json_array_size(layout) < places[i] &&
		       json_array_append_new(layout, json_null()) == 0)
			;
		json_array_append(layout, identity);
	}
	return layout;
}

/* The kernel numbers RDMA devices as it finds them, so when one vanishes the names move up too. */
static bool
recall(const struct port_list *ports, const struct nic_list *nics, const json_t *identities,
       json_t *vacant, size_t places[PORTS_MAX])
{
	bool stands_in = false;

	for (size_t i = 0; i < ports->count; i++)
		stands_in |= port_spec_nic(nics, &ports->specs[i]) == NULL;
	return !ports->placed_by_name && take_places(ports, nics, identities, vacant, places) &&
	       (keeps_places(vacant, ports, nics) ||
		(stands_in && json_array_size(vacant) == ports->count));
}

void
port_places_name_rails(struct port_list *ports, const struct nic_list *nics, json_t *written,
		       const char *folder, bool warns)
{
	struct sysfs_path path = sysfs_path(folder, "/" PORT_PLACES_NAME);
	json_t *stored = json_load_file(path.text, 0, NULL), *identities = json_array(), *layout;
	bool applies = number_of(stored, "v") == FORMAT_VERSION &&
		       json_equal(json_object_get(stored, "port"), written);
	json_t *vacant = json_copy(json_object_get(stored, "places"));
	size_t places[PORTS_MAX];

	for (size_t i = 0; i < ports->count; i++)
		json_array_append_new(identities,
				      text_or_null(port_identify(nics, &ports->specs[i]).text));
	layout = lay_out(identities, ports->places);
	if (applies && recall(ports, nics, identities, vacant, places)) {
		memcpy(ports->places, places, ports->count * sizeof(places[0]));
		if (warns)
			warn_of_vacant(vacant, path.text);
	} else if (ports->count > 1 &&
		   !(applies && json_equal(layout, json_object_get(stored, "places")))) {
		store(written, layout, path.text);
	}
	for (size_t i = 0; i < ports->count; i++)
		if (ports->specs[i].rail[0] == '\0')
			snprintf(ports->specs[i].rail, sizeof(ports->specs[i].rail), "%zu",
				 ports->places[i]);
	json_decref(layout);
	json_decref(vacant);
	json_decref(identities);
	json_decref(stored);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "host/port_places.h"

#include "base/draft_file.h"
#include "base/log.h"
#include "base/phrase.h"
#include "base/vector.h"
#include "host/rails.h"
#include "host/sysfs.h"

#define FORMAT_VERSION 1

struct places_file {
	int version;
	json_t *written;         /* the --port values that it is for */
	const char **identities; /* by place; NULL for one that is empty */
	size_t count;
};

static int
read_identity(const struct field *field UNUSED, const json_t *json, void *member,
	      struct error *err UNUSED)
{
	*(const char **)member = json_string_value(json);
	return 0;
}

static json_t *
write_identity(const void *member)
{
	return text_or_null(*(const char *const *)member);
}

static const struct field identity_field[] = {
	{ELEMENT_OF(CUSTOM, const char *),
	 .codec = &(const struct field_codec){read_identity, write_identity}},
	{0},
};

static const struct field file_fields[] = {
	{FIELD_OF("v", INTEGER, struct places_file, version)},
	{FIELD_OF("port", JSON, struct places_file, written)},
	{ARRAY_OF("places", identity_field, struct places_file, identities, count)},
	{0},
};

/* Empties the first place that is `identity`'s, or anyone's for NULL. False if there is none. */
static bool
take_place(struct places_file *file, const char *identity, size_t *place)
{
	for (*place = 0; *place < file->count; ++*place) {
		const char *holder = file->identities[*place];

		if (holder != NULL && (identity == NULL || strcmp(holder, identity) == 0)) {
			file->identities[*place] = NULL;
			return true;
		}
	}
	return false;
}

/*
 * Finds each port's stored place, and leaves the missing NICs in the file. Returns whether to use
 * these places, which is so only if a device has vanished: the kernel numbers RDMA devices as it
 * finds them, so the names after it have then moved up.
 */
static bool
recall(struct places_file *file, const struct port_list *ports, const struct nic_list *nics,
       const struct port_identity *identities, size_t places[PORTS_MAX])
{
	bool is_auto = false, lacks_device = false, any_missing = false, any_ruled_out = false;
	bool placed[PORTS_MAX];

	for (size_t i = 0; i < ports->count; i++)
		placed[i] = take_place(file, identities[i].text, &places[i]);
	for (size_t i = 0; i < ports->count; i++) {
		bool has_device = port_spec_nic(nics, &ports->specs[i]) != NULL;

		/* A port without a device has no address to go by, and takes what is left. */
		if (!placed[i] && (has_device || !take_place(file, NULL, &places[i])))
			return false;
		lacks_device |= !has_device;
		is_auto |= ports->origins[i] == PORT_AUTO;
	}
	/* No place is kept for a NIC that is still here and has turned out to be no rail. */
	for (size_t i = 0; i < file->count; i++) {
		if (file->identities[i] == NULL)
			continue;
		any_missing = true;
		for (size_t n = 0; is_auto && n < nics->count; n++)
			any_ruled_out |=
				rail_is_ruled_out(&nics->nics[n]) &&
				strcmp(nic_identify(&nics->nics[n]).text, file->identities[i]) == 0;
	}
	return (any_missing && !any_ruled_out) || (lacks_device && file->count == ports->count);
}

void
port_places_name_rails(struct port_list *ports, const struct nic_list *nics, json_t *written,
		       const char *folder, bool warns)
{
	struct sysfs_path path = sysfs_path(folder, "/" PORT_PLACES_NAME);
	json_auto_t *old_json = json_load_file(path.text, 0, NULL);
	json_auto_t *new_json = NULL;
	struct places_file old = {0}, new = {FORMAT_VERSION, written};
	struct port_identity identities[PORTS_MAX];
	size_t places[PORTS_MAX];
	struct error err;

	for (size_t i = 0; i < ports->count; i++) {
		identities[i] = port_identify(nics, &ports->specs[i]);
		while (new.count < ports->places[i])
			*APPEND(new.identities, new.count) = NULL;
		*APPEND(new.identities, new.count) = identities[i].text;
	}
	new_json = fields_to_json(file_fields, &new);

	if (fields_read(old_json, file_fields, &old, &err) == 0 && old.version == FORMAT_VERSION &&
	    json_equal(old.written, written) && !ports->placed_by_name &&
	    recall(&old, ports, nics, identities, places)) {
		memcpy(ports->places, places, ports->count * sizeof(places[0]));
		for (size_t i = 0; i < old.count && warns; i++)
			if (old.identities[i] != NULL)
				log_warning("%s, once port %zu, is missing; the others keep their "
					    "rails. If every host has lost it for good, remove %s",
					    old.identities[i], i, path.text);
	} else if (ports->count > 1 && !json_equal(new_json, old_json)) {
		struct draft_file draft;
		int rc = draft_file_open_literal(path.text, &draft, &err);

		if (rc == 0) {
			json_dumpf(new_json, draft.stream, JSON_INDENT(1));
			rc = draft_file_commit(&draft, &err);
		}
		if (rc < 0)
			log_warning("%s; if a NIC vanishes, later ports will move to other rails",
				    err.text);
	}

	for (size_t i = 0; i < ports->count; i++)
		if (ports->specs[i].rail[0] == '\0')
			snprintf(ports->specs[i].rail, sizeof(ports->specs[i].rail), "%zu",
				 ports->places[i]);
	fields_free(file_fields, &old);
	fields_free(file_fields, &new);
}

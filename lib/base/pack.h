/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include <glib.h>

#include "base/field.h"

/*
 * The compact form of a table of fields, for what daemons send each other in bulk: the values in
 * the table's order, without keys. So both ends need the same table, and it is never stored.
 *
 * Integers, choices and counts are zigzag varints. An id or a real takes eight bytes. A field that
 * is KNOWN_IF() follows a flag. JSON, custom and option fields cannot be packed.
 */

/* The member of a FIELD_BLOB, which only this form has. */
struct blob {
	const uint8_t *start;
	size_t bytes;
};

static inline struct blob
blob_of(GBytes *bytes)
{
	struct blob blob = {0};

	if (bytes != NULL)
		blob.start = g_bytes_get_data(bytes, &blob.bytes);
	return blob;
}

GBytes *fields_pack(const struct field *table, const void *values);

/*
 * Fills in `values`, which start as zeroes, and checks them as fields_read() does. Blobs and
 * pointers to text borrow from `packed`; an empty text is NULL. fields_free() is due either way.
 */
bool fields_unpack(struct blob packed, const struct field *table, void *values);

/* A control message may have a `payload`: a string of any bytes, which travels outside the JSON. */
void payload_set(json_t *message, struct blob payload);
struct blob payload_of(const json_t *message);

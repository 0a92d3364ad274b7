/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "base/field_types.h"
#include "base/util.h"

/* How the JSON form and the packed form get at a struct's members. */

static inline int64_t
integer_load(const void *member, size_t bytes, bool is_unsigned)
{
	if (bytes == sizeof(int8_t))
		return is_unsigned ? *(const uint8_t *)member : *(const int8_t *)member;
	if (bytes == sizeof(int16_t))
		return is_unsigned ? *(const uint16_t *)member : *(const int16_t *)member;
	if (bytes == sizeof(int32_t))
		return is_unsigned ? (int64_t)(*(const uint32_t *)member)
				   : *(const int32_t *)member;
	return *(const int64_t *)member;
}

static inline void
integer_store(void *member, size_t bytes, int64_t value)
{
	if (bytes == sizeof(uint8_t))
		*(uint8_t *)member = value;
	else if (bytes == sizeof(uint16_t))
		*(uint16_t *)member = value;
	else if (bytes == sizeof(uint32_t))
		*(uint32_t *)member = value;
	else
		*(int64_t *)member = value;
}

static inline bool
is_bounded(const struct field *field)
{
	return field->least != field->most;
}

static inline bool
is_of_plain_values(const struct field *array)
{
	return array->table->name != NULL && array->table->name[0] == '\0';
}

static inline size_t
array_count(const struct field *array, const void *member)
{
	return integer_load((const char *)member - array->offset + array->count_offset,
			    array->count_bytes, true);
}

static inline char *
array_element(const struct field *array, const void *member, size_t index)
{
	return (array->is_pointer ? *(char *const *)member : (char *)member) +
	       index * array->element_bytes;
}

static inline void
array_set_count(const struct field *array, void *member, size_t count)
{
	integer_store((char *)member - array->offset + array->count_offset, array->count_bytes,
		      count);
}

static inline size_t
array_most(const struct field *array)
{
	size_t room = array->is_pointer ? SIZE_MAX : array->bytes / array->element_bytes;

	return array->most > 0 ? MIN(room, (size_t)array->most) : room;
}

static inline size_t
text_most(const struct field *text)
{
	size_t room = text->is_pointer ? SIZE_MAX : text->bytes - 1;

	return text->most > 0 ? MIN(room, (size_t)text->most) : room;
}

static inline void
integer_range(const struct field *field, int64_t *least, int64_t *most)
{
	int value_bits = 8 * field->bytes - !field->is_unsigned;

	*most = value_bits < 62 ? (INT64_C(1) << value_bits) - 1 : FIELD_INTEGER_MAX;
	*least = field->is_unsigned ? 0 : -*most;
	if (is_bounded(field)) {
		*least = field->least > *least ? (int64_t)field->least : *least;
		*most = field->most < *most ? (int64_t)field->most : *most;
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "journal/record_skim.h"

#include <string.h>

#include "record/record_field.h"
#include "record/record_tables.h"

/* A whole number this long and its power of ten are exact in a double, and so is their quotient. */
#define REAL_DIGITS_MAX 15
#define UNKNOWN_DEPTH_MAX 8

struct cursor {
	const char *at, *end;
	bool with_paths;
};

/* One of the tables in which an object's members are looked up. A list of these ends with {0}. */
struct part {
	const struct field *table;
	void *values;
	bool (*take)(struct cursor *cursor, const struct field *field, void *values);
	uint32_t named, given; /* a bit for each field: it was there, and it was not null */
};

struct envelope {
	char type[8];
	int64_t version;
};

static const struct field envelope_fields[] = {
	{FIELD_OF("type", TEXT, struct envelope, type), .required = true},
	{FIELD_OF("v", ROUNDED, struct envelope, version)},
	{0},
};

static const struct field nested_fields[] = {
	{FIELD_NAME("nic")}, {FIELD_NAME("stamps")}, {FIELD_NAME("paths")}, {0}};

static bool skim_object(struct cursor *cursor, struct part *parts);

/* Takes a punctuation mark and the spaces after it. */
static inline bool
take(struct cursor *cursor, char mark)
{
	if (*cursor->at != mark)
		return false;
	while (*++cursor->at == ' ')
		;
	return true;
}

static inline bool
take_word(struct cursor *cursor, const char *word)
{
	bool found = *cursor->at == *word && strncmp(cursor->at, word, strlen(word)) == 0;

	cursor->at += found ? strlen(word) : 0;
	return found;
}

/* Adds them to *value, and returns how many there were. */
static inline ptrdiff_t
take_digits(struct cursor *cursor, uint64_t *value)
{
	const char *start = cursor->at, *at = start;
	uint64_t sum = *value;

	for (; *at >= '0' && *at <= '9'; at++)
		sum = 10 * sum + (*at - '0');
	*value = sum;
	cursor->at = at;
	return at - start;
}

static inline bool
skim_integer(struct cursor *cursor, int64_t *value)
{
	bool negative = take_word(cursor, "-"), leading_zero = *cursor->at == '0';
	uint64_t size = 0;
	ptrdiff_t digits = take_digits(cursor, &size);

	*value = (int64_t)(negative ? -size : size);
	return digits > 0 && digits <= (leading_zero ? 1 : 19) && size <= FIELD_INTEGER_MAX;
}

static bool
skim_real(struct cursor *cursor, double *value)
{
	const char *start = cursor->at;
	ptrdiff_t decimals;
	double scale = 1;
	uint64_t size;
	int64_t whole;

	if (!skim_integer(cursor, &whole))
		return false;
	*value = (double)whole;
	if (!take_word(cursor, "."))
		return true;
	size = whole < 0 ? -whole : whole;
	decimals = take_digits(cursor, &size);
	if (decimals == 0 || cursor->at - start > REAL_DIGITS_MAX + 1)
		return false;
	while (decimals-- > 0)
		scale *= 10;
	*value = (double)size / (*start == '-' ? -scale : scale);
	return true;
}

/* Only ASCII without escapes. With NULL for `text` it is passed over. */
static bool
skim_text(struct cursor *cursor, char *text, size_t size)
{
	const char *start = cursor->at + 1, *at = start;

	if (*cursor->at != '"')
		return false;
	while (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
		at++;
	if (*at != '"' || (text != NULL && (size_t)(at - start) >= size))
		return false;
	if (text != NULL)
		*(char *)mempcpy(text, start, at - start) = '\0';
	cursor->at = at + 1;
	return true;
}

static bool
skip_value(struct cursor *cursor, int depth)
{
	bool is_object = take(cursor, '{');
	char closer = is_object ? '}' : ']';

	if (!is_object && !take(cursor, '['))
		return *cursor->at == '"'
			       ? skim_text(cursor, NULL, 0)
			       : take_word(cursor, "true") || take_word(cursor, "false") ||
					 take_word(cursor, "null") ||
					 skim_real(cursor, &(double){0});
	if (take(cursor, closer))
		return true;
	do {
		if (depth == UNKNOWN_DEPTH_MAX ||
		    (is_object && !(skim_text(cursor, NULL, 0) && take(cursor, ':'))) ||
		    !skip_value(cursor, depth + 1))
			return false;
	} while (take(cursor, ','));
	return take(cursor, closer);
}

static bool
skim_both_ways(struct cursor *cursor, uint32_t *values)
{
	for (int way = 0; way < DIRECTIONS; way++) {
		int64_t value;

		if (!take(cursor, way == 0 ? '[' : ',') || !skim_integer(cursor, &value) ||
		    value < 0 || value > UINT32_MAX)
			return false;
		values[way] = value;
	}
	return take(cursor, ']');
}

static inline bool
skim_field(struct cursor *cursor, const struct field *field, void *value)
{
	char text[24];

	switch (field->type) {
	case FIELD_TEXT:
		return skim_text(cursor, value, field->bytes);
	case FIELD_ID:
		return skim_text(cursor, text, sizeof(text)) &&
		       (*(uint64_t *)value = id_from_text(text)) != 0;
	case FIELD_FLAG:
		*(bool *)value = take_word(cursor, "true");
		return *(bool *)value || take_word(cursor, "false");
	case FIELD_ROUNDED:
		return skim_integer(cursor, value);
	case FIELD_COUNT:
		return skim_integer(cursor, value) && *(int64_t *)value >= 0;
	case FIELD_REAL:
		return skim_real(cursor, value);
	case FIELD_OBJECT: /* only delays are */
		((struct delay_summary *)value)->known = true;
		return skim_object(cursor, (struct part[]){{delay_fields, value}, {0}});
	case FIELD_CUSTOM:
		if (field->codec == &both_ways_codec)
			return skim_both_ways(cursor, value);
		if (field->codec != &stamp_source_codec || !skim_text(cursor, text, sizeof(text)))
			return false;
		*(uint8_t *)value = stamp_source_from_text(text);
		return true;
	default:
		return false;
	}
}

/* A place among the parts' fields. The search goes round from the field after the last found. */
struct place {
	struct part *part;
	const struct field *field;
};

static inline void
step(struct place *place, struct part *parts)
{
	if ((++place->field)->name != NULL)
		return;
	place->part = place->part[1].table != NULL ? place->part + 1 : parts;
	place->field = place->part->table;
}

/* Two overlapping words cost less than a call, for all but the longest and the shortest names. */
static inline bool
same_name(const char *a, const char *b, size_t bytes)
{
	if (bytes >= 8 && bytes <= 16)
		return memcmp(a, b, 8) == 0 && memcmp(a + bytes - 8, b + bytes - 8, 8) == 0;
	if (bytes >= 4 && bytes < 8)
		return memcmp(a, b, 4) == 0 && memcmp(a + bytes - 4, b + bytes - 4, 4) == 0;
	return bytes == 3 ? memcmp(a, b, 3) == 0 : memcmp(a, b, bytes) == 0;
}

static inline bool
take_known_name(struct cursor *cursor, struct part *parts, struct place *place)
{
	const struct field *first = place->field;
	const char *name = cursor->at + 1;

	do {
		ptrdiff_t bytes = place->field->name_bytes;

		if (cursor->end - name > bytes && name[bytes] == '"' &&
		    same_name(name, place->field->name, bytes)) {
			cursor->at = name + bytes + 1;
			return true;
		}
		step(place, parts);
	} while (place->field != first);
	return false;
}

static inline bool
skim_member(struct cursor *cursor, struct part *parts, struct place *place)
{
	struct place found;
	uint32_t bit;

	if (*cursor->at != '"')
		return false;
	if (!take_known_name(cursor, parts, place))
		return skim_text(cursor, NULL, 0) && take(cursor, ':') && skip_value(cursor, 0);
	found = *place;
	step(place, parts);
	bit = 1U << (found.field - found.part->table);
	if (!take(cursor, ':') || found.part->named & bit)
		return false;
	found.part->named |= bit;
	if (take_word(cursor, "null"))
		return true;
	found.part->given |= bit;
	if (found.part->take != NULL)
		return found.part->take(cursor, found.field, found.part->values);
	return skim_field(cursor, found.field, (char *)found.part->values + found.field->offset);
}

static bool
skim_object(struct cursor *cursor, struct part *parts)
{
	struct place place = {parts, parts->table};

	if (!take(cursor, '{'))
		return false;
	do {
		if (!skim_member(cursor, parts, &place))
			return false;
	} while (take(cursor, ','));
	for (const struct part *part = parts; part->table != NULL; part++)
		for (int i = 0; part->table[i].name != NULL; i++)
			if (part->table[i].required && !(part->given >> i & 1))
				return false;
	return take(cursor, '}');
}

/* `part` is of offset_fields. An offset without both bounds is left to the full parser. */
static bool
settle_offset(const struct part *part, struct offset *offset, bool *known)
{
	struct offset *read = &((struct written_offset *)part->values)->offset;

	/* The first three fields are the offset and its bounds. */
	*known = part->given & 1;
	read->t_ns = offset->t_ns;
	if (*known)
		*offset = *read;
	return !*known || ((part->given & 7) == 7 && read->lo_ns <= read->ns &&
			   read->ns <= read->hi_ns && !(read->drift_lo_ppb > read->drift_hi_ppb));
}

/* From inside an array to its closing bracket, or else to the line's end. */
static const char *
array_end(const char *at)
{
	for (int depth = 1;; at++) {
		at += strcspn(at, "[]");
		depth += *at == '[' ? 1 : -1;
		if (depth == 0 || *at == '\0')
			return at;
	}
}

static bool
skim_nested(struct cursor *cursor, const struct field *field, void *values)
{
	struct edge_record *record = values;
	struct written_offset offset = no_offset;
	struct part nic[] = {{nic_fields, record}, {offset_fields, &offset}, {0}};

	if (strcmp(field->name, "nic") == 0)
		return skim_object(cursor, nic) &&
		       settle_offset(&nic[1], &record->nic, &record->has_nic);
	if (strcmp(field->name, "stamps") == 0)
		return skim_object(cursor, (struct part[]){{stamp_fields, record}, {0}});

	/* "paths" */
	if (!take(cursor, '['))
		return false;
	if (!cursor->with_paths)
		cursor->at = array_end(cursor->at);
	if (take(cursor, ']'))
		return true;
	do {
		if (record->path_count == PATHS_MAX ||
		    !skim_object(cursor,
				 (struct part[]){
					 {path_fields, &record->paths[record->path_count++]}, {0}}))
			return false;
	} while (take(cursor, ','));
	return take(cursor, ']');
}

static bool
skim_entry(struct cursor *cursor, struct envelope *envelope, struct journal_entry *entry)
{
	struct written_offset offset = no_offset;

	if (entry->kind == ENTRY_EDGE) {
		struct edge_record *edge = memset(&entry->edge, 0, sizeof(*edge));
		struct part parts[] = {{envelope_fields, envelope},
				       {edge_fields, edge},
				       {offset_fields, &offset},
				       {traffic_fields, edge},
				       {nested_fields, edge, skim_nested},
				       {logged_fields, entry},
				       {0}};

		return skim_object(cursor, parts) &&
		       settle_offset(&parts[2], &edge->offset, &edge->has_offset);
	}
	if (entry->kind == ENTRY_CLOCK) {
		struct clock_record *clock = memset(&entry->clock, 0, sizeof(*clock));
		struct part parts[] = {{envelope_fields, envelope}, {clock_fields, clock},
				       {offset_fields, &offset},    {cluster_fields, clock},
				       {logged_fields, entry},      {0}};

		if (!skim_object(cursor, parts))
			return false;
		clock->has_cluster = parts[3].given != 0;
		return settle_offset(&parts[2], &clock->offset, &clock->has_offset);
	}
	memset(&entry->wall, 0, sizeof(entry->wall));
	return skim_object(cursor, (struct part[]){{envelope_fields, envelope},
						   {wall_fields, &entry->wall},
						   {logged_fields, entry},
						   {0}});
}

bool
record_skim(const char *text, size_t bytes, bool with_paths, struct journal_entry *entry)
{
	struct cursor cursor = {text, text + bytes, with_paths};
	struct cursor guess = {strstr(text, "\"type\""), cursor.end};
	struct envelope envelope = {0};
	char type[sizeof(envelope.type)];

	/* The type chooses the tables, so it is guessed first and confirmed at the end. */
	if (guess.at == NULL || !skim_text(&guess, NULL, 0) || !take(&guess, ':') ||
	    !skim_text(&guess, type, sizeof(type)))
		return false;
	entry->kind = entry_kind_of(type);
	entry->logged_ns = RECORD_UNDATED;
	return entry->kind != ENTRY_OTHER && skim_entry(&cursor, &envelope, entry) &&
	       cursor.at == cursor.end && envelope.version <= RECORD_VERSION &&
	       strcmp(envelope.type, type) == 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "base/json_key.h"

#include <stdlib.h>

/* UTF-8 has no such byte. With a digit after it, it stands for a zero byte or for itself. */
#define ESCAPE ((char)0xff)

struct escaped {
	char *text; /* NULL if memory is short */
	char room[512];
};

static void
escape(const char *key, size_t key_bytes, struct escaped *escaped)
{
	size_t most_bytes = 2 * key_bytes + 1;
	char *at = most_bytes <= sizeof(escaped->room) ? escaped->room : malloc(most_bytes);

	escaped->text = at;
	if (at == NULL)
		return;
	for (size_t i = 0; i < key_bytes; i++) {
		if (key[i] == '\0' || key[i] == ESCAPE) {
			*at++ = ESCAPE;
			*at++ = key[i] == '\0' ? '0' : '1';
		} else {
			*at++ = key[i];
		}
	}
	*at = '\0';
}

static void
release(struct escaped *escaped)
{
	if (escaped->text != escaped->room)
		free(escaped->text);
}

json_t *
json_key_get(const json_t *object, const void *key, size_t key_bytes)
{
	struct escaped escaped;

	escape(key, key_bytes, &escaped);

	json_t *value = json_object_get(object, escaped.text);

	release(&escaped);
	return value;
}

int
json_key_set(json_t *object, const void *key, size_t key_bytes, json_t *value)
{
	struct escaped escaped;

	escape(key, key_bytes, &escaped);

	int rc = json_object_set_new_nocheck(object, escaped.text, value);

	release(&escaped);
	return rc;
}

size_t
json_key_read(void *iterator, char *key)
{
	size_t bytes = 0;

	for (const char *at = json_object_iter_key(iterator); *at != '\0'; at++) {
		if (*at == ESCAPE)
			key[bytes++] = *++at == '0' ? '\0' : ESCAPE;
		else
			key[bytes++] = *at;
	}
	key[bytes] = '\0';
	return bytes;
}

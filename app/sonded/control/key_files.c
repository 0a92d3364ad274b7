/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonded/control/key_files.h"

#include <glib.h>

int
key_files_read(const json_t *paths, struct keyring *keys, struct error *err)
{
	const char *list[KEYRING_KEYS_MAX] = {NULL};
	size_t count = json_array_size(paths);

	if (paths != NULL && (count == 0 || count > KEYRING_KEYS_MAX))
		return error_set(
			err, EINVAL,
			"--key-file: %zu files are named; give one, or two while the key is "
			"being changed",
			count);
	for (size_t i = 0; i < count; i++)
		if ((list[i] = json_string_value(json_array_get(paths, i))) == NULL)
			return error_set(
				err, EINVAL,
				"\"key_file\" must be a file's name in quotes, or a list of "
				"two such");
	return keyring_load(list[0], list[1], keys, err);
}

int
key_files_check_client(const struct keyring *keys, const struct cluster_key *client_key,
		       const char *client_path, struct error *err)
{
	if (client_path == NULL || keyring_find(keys, client_key) < 0)
		return 0;
	return error_set(err, EINVAL,
			 "--zmq-key-file: %s holds the cluster's secret, with which a client could "
			 "pose as a node; make another with sonde keygen",
			 client_path);
}

json_t *
key_files_to_json(const json_t *paths)
{
	json_auto_t *shown = json_array();
	json_t *path;
	size_t i;

	json_array_foreach(paths, i, path) {
		g_autofree char *text = g_utf8_make_valid(json_string_value(path) ?: "", -1);

		json_array_append_new(shown, json_string(text));
	}
	return json_incref(json_array_size(shown) == 1 ? json_array_get(shown, 0) : shown);
}

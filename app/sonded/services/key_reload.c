/* SPDX-License-Identifier: BSD-3-Clause */
/* A worker reads the files, for that may hang. Keys change whole or not at all. */
#include "sonded/services/key_reload.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "sonded/control/key_files.h"
#include "sonded/control/loop_worker.h"

#define READINGS_MAX 8
#define REREADS_MAX 3
#define PATIENCE_NS (2 * NS_PER_S)
#define CREDENTIALS_FOLDER "/run/credentials/"

struct reading {
	struct key_reload *reload; /* not for the worker's thread */
	unsigned int serial;
	json_t *flags;
	struct keyring keys;
	bool config_is_bad, from_credentials;
	int rc;
	struct error err;
};

struct key_reload {
	struct setup *setup;
	struct channel *channel;
	struct loop_worker readings;
	unsigned int serial; /* of the latest reading, which alone counts */
	bool wanted;
	int64_t overdue_ns;
	struct error failure; /* of the last reading; "" if it took effect */
};

/* Kubernetes replaces both files at once, which may fall between our reading one and the other. */
static int
read_steady_keys(const json_t *paths, struct keyring *keys, struct error *err)
{
	int rc = key_files_read(paths, keys, err);
	bool steady = json_array_size(paths) < 2;

	for (int i = 0; rc == 0 && !steady && i < REREADS_MAX; i++) {
		struct keyring before = *keys;

		rc = key_files_read(paths, keys, err);
		steady = keyrings_equal(&before, keys);
		explicit_bzero(&before, sizeof(before));
	}
	if (rc == 0 && !steady)
		return error_set(err, EAGAIN, "the key files keep changing");
	return rc;
}

static void
read_keys(void *context)
{
	struct reading *reading = context;
	const char *folder = getenv("CREDENTIALS_DIRECTORY") ?: CREDENTIALS_FOLDER;
	struct config config;
	json_t *path;
	size_t i;

	reading->rc = config_read(reading->flags, &config, &reading->err);
	reading->config_is_bad = reading->rc < 0;
	if (reading->config_is_bad)
		return;
	reading->rc = read_steady_keys(config.key_files, &reading->keys, &reading->err);
	json_array_foreach(config.key_files, i, path)
		reading->from_credentials |=
			g_str_has_prefix(json_string_value(path) ?: "", folder);
	config_free(&config);
}

static void
free_reading(void *context)
{
	struct reading *reading = context;

	json_decref(reading->flags);
	explicit_bzero(&reading->keys, sizeof(reading->keys));
	g_free(reading);
}

static void
note_failure(struct key_reload *reload, const char *cause)
{
	g_strlcpy(reload->failure.text, cause, sizeof(reload->failure.text));
	log_error("%s; keeping the old keys (%s) until the next SIGHUP", cause,
		  keyring_text(&reload->setup->keys).text);
}

static void
adopt(struct key_reload *reload, struct reading *reading)
{
	struct setup *setup = reload->setup;
	const struct keyring *keys = &reading->keys;
	bool changed = !keyrings_equal(keys, &setup->keys);

	if (setup->keys.keyless && (reading->config_is_bad || (reading->rc == 0 && !changed)))
		return;
	if (reading->rc < 0 ||
	    key_files_check_client(keys, &setup->client_key, setup->config.scheduler.zmq_key_file,
				   &reading->err) < 0 ||
	    (changed && channel_set_keys(reload->channel, keys, &reading->err) < 0)) {
		note_failure(reload, reading->err.text);
		return;
	}
	setup->keys = *keys;
	reload->failure.text[0] = '\0';
	if (changed)
		log_info("the keys are now %s", keyring_text(keys).text);
	else
		log_info("the keys are still %s%s", keyring_text(keys).text,
			 reading->from_credentials
				 ? "; systemd copies credentials when it starts a service, so "
				   "restart to change them"
				 : "");
}

static void start_reading(struct key_reload *reload);

static void
on_read(void *context)
{
	struct reading *reading = context;
	struct key_reload *reload = reading->reload;

	if (reading->serial == reload->serial) {
		reload->overdue_ns = TIME_NEVER;
		adopt(reload, reading);
	}
	free_reading(reading);
	start_reading(reload);
}

static void
start_reading(struct key_reload *reload)
{
	struct reading *reading;

	if (!reload->wanted || worker_pending(reload->readings.worker) >= READINGS_MAX)
		return;
	reload->wanted = false;
	reading = g_new(struct reading, 1);
	*reading = (struct reading){reload, ++reload->serial, json_deep_copy(reload->setup->flags)};
	if (!worker_submit(reload->readings.worker, &(struct task){read_keys, on_read, reading})) {
		reload->overdue_ns = TIME_NEVER;
		note_failure(reload, "cannot start the thread sonde-keys");
		free_reading(reading);
	}
}

static void
on_hang_up(void *state)
{
	struct key_reload *reload = state;

	reload->wanted = true;
	reload->overdue_ns = local_now(reload->setup) + PATIENCE_NS;
	start_reading(reload);
}

static void
tick(void *state, int64_t now_ns)
{
	struct key_reload *reload = state;

	if (now_ns < reload->overdue_ns || reload->setup->keys.keyless)
		return;
	reload->overdue_ns = TIME_NEVER;
	error_set(&reload->failure, ETIMEDOUT,
		  "reading the keys hangs: check the file systems of the key files and the config "
		  "file");
	log_warning("%s; the old keys stand meanwhile", reload->failure.text);
}

static void
describe(void *state, json_t *telemetry)
{
	const struct key_reload *reload = state;
	const struct keyring *keys = &reload->setup->keys;
	g_autofree char *failure = g_utf8_make_valid(reload->failure.text, -1);

	json_object_set_new(telemetry, "keys",
			    json_pack("{ss? ss? ss?}", "first",
				      keys->keyless ? NULL : keys->list[0].fingerprint, "second",
				      keys->count > 1 ? keys->list[1].fingerprint : NULL, "error",
				      failure[0] != '\0' ? failure : NULL));
}

static void
stop(void *state)
{
	struct key_reload *reload = state;

	loop_worker_stop(&reload->readings);
	g_free(reload);
}

int
key_reload_start(struct services *services, struct setup *setup, struct channel *channel,
		 struct error *err)
{
	struct key_reload *reload = g_new(struct key_reload, 1);

	*reload = (struct key_reload){setup, channel, .overdue_ns = TIME_NEVER};
	services_add(services, &(struct service){reload, stop, tick, .describe = describe,
						 .on_hang_up = on_hang_up});
	return loop_worker_start(&reload->readings, setup->loop, "sonde-keys", free_reading, err);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/job_exports.h"

#include <ctype.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/phrase.h"
#include "host/nccl_config.h"

static const char *const steering_names[] = {"NCCL_IB_HCA", "NCCL_SOCKET_IFNAME",
					     "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME", "UCX_NET_DEVICES"};

/*
 * Within single quotes a shell takes every byte as it is, but for the quote itself. What a terminal
 * might obey is left to the shell's printf.
 */
static void
print_export(const char *name, const char *value)
{
	if (value == NULL)
		return;
	printf("export %s='", name);
	for (; *value != '\0'; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else if (!isascii(*value) || (iscntrl(*value) && *value != '\n'))
			printf("'\"$(printf '\\%03o')\"'", (unsigned char)*value);
		else
			putchar(*value);
	}
	puts("'");
}

/* SONDE_SET is ";NAME=VALUE;..." for each variable that Sonde has set, and so may set again. */
static bool
is_ours(const char *name)
{
	const char *value = getenv(name), *ours = getenv("SONDE_SET");
	g_autofree char *entry = g_strdup_printf(";%s=%s;", name, value ?: "");

	return value != NULL && ours != NULL && strstr(ours, entry) != NULL;
}

/* Whether we may set the variable. If not, it logs why. */
static bool
is_free(const char *name)
{
	const char *transports = getenv("UCX_TLS") ?: "";
	struct configured found;

	if (getenv(name) != NULL && !is_ours(name))
		log_info("%s is set already, and is left alone", name);
	else if (nccl_config_find(name, &found))
		log_info("%s is set in %s, and is left alone", name, found.file);
	else if (strcmp(name, "UCX_NET_DEVICES") == 0 &&
		 (transports[0] == '^' || strstr(transports, "tcp") != NULL))
		log_info("%s is left out, since UCX_TLS may rule out these NICs", name);
	else
		return true;
	return false;
}

static void
print_left_out(const json_t *left_out)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const json_t *entry;
	size_t i;

	json_array_foreach(left_out, i, entry) {
		bool has_nic = text_of(entry, "nic")[0] != '\0';

		g_string_append_printf(
			text, "%s%s%s: %s", i > 0 ? "; " : "", has_nic ? "" : "rail ",
			text_of(entry, has_nic ? "nic" : "rail"), text_of(entry, "reason"));
	}
	if (text->len > 0)
		print_export("SONDE_LEFT_OUT", text->str);
	else if (getenv("SONDE_LEFT_OUT") != NULL)
		puts("unset SONDE_LEFT_OUT");
}

void
job_exports_print(json_t *env, const char *lease, const json_t *left_out)
{
	bool opts_out = strcmp(getenv("SONDE_STEER") ?: "", "0") == 0;
	g_autoptr(GString) ours = g_string_new(";");

	for (size_t i = 0; i < ARRAY_SIZE(steering_names); i++) {
		const char *name = steering_names[i];
		const char *value = json_string_value(json_object_get(env, name));

		if (value != NULL && !opts_out && is_free(name)) {
			print_export(name, value);
			g_string_append_printf(ours, "%s=%s;", name, value);
		} else if (is_ours(name)) {
			printf("unset %s\n", name);
		}
	}
	if (ours->len > 1)
		print_export("SONDE_SET", ours->str);
	print_export("SONDE_CPUS", json_string_value(json_object_get(env, "SONDE_CPUS")));
	print_left_out(left_out);
	print_export("SONDE_LEASE", lease);
}

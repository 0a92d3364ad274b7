/* SPDX-License-Identifier: BSD-3-Clause */
#include <glib.h>

#include "base/log.h"
#include "base/phrase.h"
#include "sonde/ask.h"
#include "sonde/command.h"

struct settings {
	struct ask_settings ask;
	const char *fault;
};

static const struct field options[] = {
	{FIELD_OF("fault", TEXT, struct settings, fault), "ID",
	 "a flapping link of the fabric, by its id in `sonde diagnose --json`"},
	{TABLE_OF(ask_options, struct settings, ask)},
	{0},
};

static void
show_ports(const json_t *reply)
{
	const json_t *cleared = json_object_get(reply, "cleared"), *port;
	size_t i;

	json_array_foreach(cleared, i, port)
		printf("The drops of %s are forgotten.\n", json_string_value(port));
	if (json_array_size(cleared) == 0)
		puts("There were no drops to forget.");
}

static void
show_fault(UNUSED const json_t *reply)
{
	puts("Its drops are forgotten.");
}

static enum exit_status
run(void *values, char **operands)
{
	const struct settings *settings = values;
	json_t *ports;

	if (settings->fault != NULL && operands[0] != NULL) {
		log_error("give either ports of this host or --fault, not both");
		return EXIT_BAD_INPUT;
	}
	if (settings->fault != NULL)
		return ask_and_show(&settings->ask,
				    OBJECT({"type", json_string("clear_fault")},
					   {"fault", text_or_null(settings->fault)}),
				    show_fault);
	ports = json_array();
	for (; *operands != NULL; operands++)
		json_array_append_new(ports, phrase("%s", *operands));
	return ask_and_show(&settings->ask,
			    OBJECT({"type", json_string("clear")}, {"ports", ports}), show_ports);
}

const struct command cmd_clear = {
	.name = "clear",
	.summary = "Forget the drops of this host's flapping ports, or of a fabric link",
	.operands = "[PORT]...",
	.options = options,
	.values_bytes = sizeof(struct settings),
	.run = run,
};

/* SPDX-License-Identifier: BSD-3-Clause */
#include "sonde/verdict.h"

#include "base/log.h"
#include "base/reply.h"
#include "render/table.h"
#include "sonde/ask.h"

enum exit_status
verdict_give(json_t *reply, bool yes, bool as_json, void (*print)(FILE *out, const json_t *reply))
{
	enum exit_status status = reply_exit_status(reply);

	if (as_json)
		reply_print_json(stdout, reply);
	if (reply_is_error(reply))
		log_error("%s", reply_text(reply, "error"));
	else if (!as_json)
		print(stdout, reply);
	json_decref(reply);
	return status == EXIT_FINE && !yes ? EXIT_FAILED : status;
}

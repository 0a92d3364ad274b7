/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

Test(log, controls_are_defused_in_any_form_and_text_stays)
{
	char text[] = "\x1b \x7f \xc2\x9b \x9b \xc0\x9b \xe9\x9b ě€😛 caf\xe9 \xe2\x80";

	log_defuse(text);
	cr_assert_str_eq(text, "? ? ?? ? \xc0? \xe9? ě€😛 caf\xe9 \xe2?");
}

Test(log, the_longest_error_keeps_its_remedy)
{
	FILE *log = tmpfile();
	char line[4096] = "";
	struct error err;

	error_set(&err, EINVAL, "%*s", (int)sizeof(err.text) - 1, "the remedy");
	dup2(fileno(log), STDERR_FILENO);
	log_failure(-EINVAL, &err);
	cr_assert_gt(pread(fileno(log), line, sizeof(line) - 1, 0), 0);
	cr_expect_not_null(strstr(line, "the remedy\n"));
	fclose(log);
}

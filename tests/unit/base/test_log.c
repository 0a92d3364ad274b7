/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/log.h"

Test(log, controls_are_defused_in_any_form_and_text_stays)
{
	char text[] = "\x1b \x7f \xc2\x9b \x9b \xc0\x9b \xe9\x9b ě€😛 caf\xe9 \xe2\x80";

	log_defuse(text);
	cr_assert_str_eq(text, "? ? ?? ? \xc0? \xe9? ě€😛 caf\xe9 \xe2?");
}

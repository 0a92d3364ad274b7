/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/reply.h"

Test(reply, an_error_survives_a_quotation_cut_within_a_character)
{
	json_t *reply = reply_error("unknown", "no %.2s", "aé");

	cr_assert(reply_is_error(reply));
	cr_assert_str_eq(json_string_value(json_object_get(reply, "error")), "no a?");
	json_decref(reply);
}

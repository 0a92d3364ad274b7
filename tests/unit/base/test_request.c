/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>

#include "base/request.h"

Test(request, takes_whole_numbers_in_range_and_leaves_the_default_otherwise)
{
	json_t *request = json_pack("{si sf sf ss sn}", "plain", 7, "real", 8.0, "part", 8.5,
				    "text", "9", "null");
	struct error err;
	int64_t value = 1;

	cr_assert(request_integer(request, "null", 0, 9, &value, &err) == 0 && value == 1);
	cr_assert(request_integer(request, "plain", 0, 9, &value, &err) == 0 && value == 7);
	cr_assert(request_integer(request, "real", 0, 9, &value, &err) == 0 && value == 8);
	cr_assert_eq(request_integer(request, "part", 0, 9, &value, &err), -EINVAL);
	cr_assert_eq(request_integer(request, "text", 0, 9, &value, &err), -EINVAL);
	cr_assert_eq(request_integer(request, "plain", 0, 6, &value, &err), -EINVAL);
	cr_assert_str_eq(err.text, "\"plain\" must be a whole number from 0 to 6");
	json_decref(request);
}

Test(request, an_error_survives_a_quotation_cut_within_a_character)
{
	json_t *reply = reply_error("unknown", "no %.2s", "aé");

	cr_assert(reply_is_error(reply));
	cr_assert_str_eq(json_string_value(json_object_get(reply, "error")), "no a?");
	json_decref(reply);
}

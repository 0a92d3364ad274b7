/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <limits.h>

#include "fabric/cabling.h"

#define CHASSIS "\x02\x07\x04\x02\x00\x00\x00\x00\x01"
#define PORT "\x04\x03\x05p1"
#define LIFETIME "\x06\x02\x00\x78"
#define READ(frame, sender) lldp_read((const uint8_t *)(frame), sizeof(frame) - 1, sender)

Test(lldp, a_switch_gives_its_name_as_plain_text)
{
	struct lldp_sender sender;

	cr_assert(READ(CHASSIS PORT LIFETIME "\x0a\x05sw\x1b[H\x0e\x04\x00\x14\x00\x14\0\0junk",
		       &sender));
	cr_expect_str_eq(sender.name, "sw?[H");
	cr_expect(sender.chassis != 0 && sender.lifetime_s == 120);
}

Test(lldp, a_station_and_malformed_frames_are_refused)
{
	static const char whole[] = CHASSIS PORT LIFETIME;
	struct lldp_sender sender;

	cr_expect(READ(whole, &sender));
	for (size_t bytes = 0; bytes < sizeof(whole) - 1; bytes++)
		cr_expect_not(lldp_read((const uint8_t *)whole, bytes, &sender));
	cr_expect_not(READ(PORT CHASSIS LIFETIME, &sender));
	cr_expect_not(READ(CHASSIS PORT LIFETIME "\x06\x00", &sender));
	cr_expect_not(READ(CHASSIS PORT LIFETIME "\x0e\x04\x00\x80\x00\x80", &sender));
}

#define ANSWERS(port, home)                                                                        \
	{                                                                                          \
		port, home, .answers = true                                                        \
	}
#define SILENT(port, home)                                                                         \
	{                                                                                          \
		port, home                                                                         \
	}
#define CROSSED(port, ...)                                                                         \
	cabling_crossed(                                                                           \
		(const struct neighbour[]){__VA_ARGS__},                                           \
		sizeof((const struct neighbour[]){__VA_ARGS__}) / sizeof(struct neighbour), port)

Test(cabling, ports_are_crossed_only_if_each_reaches_just_the_others_neighbours)
{
	cr_expect_eq(CROSSED(0, SILENT(0, 0), SILENT(1, 1), ANSWERS(0, 1), ANSWERS(1, 0),
			     ANSWERS(0, UINT_MAX), SILENT(0, 2)),
		     1);
	/* Two dead leaves. */
	cr_expect_eq(CROSSED(0, SILENT(0, 0), SILENT(1, 1), SILENT(0, 1), SILENT(1, 0)), UINT_MAX);
	/* Rails that share one segment. */
	cr_expect_eq(CROSSED(0, ANSWERS(0, 0), ANSWERS(1, 1), ANSWERS(0, 1), ANSWERS(1, 0)),
		     UINT_MAX);
	cr_expect_eq(CROSSED(0, SILENT(0, 0), ANSWERS(1, 1), ANSWERS(0, 1), ANSWERS(1, 0)),
		     UINT_MAX);
	cr_expect_eq(CROSSED(0, SILENT(0, 0), SILENT(1, 1), ANSWERS(0, 1)), UINT_MAX);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <criterion/criterion.h>
#include <sodium.h>

#include "base/packet.h"
#include "base/wide_vectors.h"
#include "probe/siphash_burst.h"
#include "seeded.h"

#define LENGTH_MAX 136

static void
expect_libsodiums_hashes(void)
{
	struct seeded random = seeded_start("siphash", 1);
	uint64_t keys[PACKET_BURST][2], messages[PACKET_BURST][LENGTH_MAX / 8 + 2];
	struct siphash_job jobs[PACKET_BURST];
	uint64_t hashes[PACKET_BURST];

	for (unsigned int burst = 0; burst < 5000; burst++) {
		unsigned int count = seeded_below(&random, PACKET_BURST + 1);
		unsigned int length = burst % (LENGTH_MAX + 1);

		for (unsigned int i = 0; i < count; i++) {
			keys[i][0] = seeded_next(&random);
			keys[i][1] = seeded_next(&random);
			for (size_t word = 0; word < sizeof(messages[i]) / 8; word++)
				messages[i][word] = seeded_next(&random);
			jobs[i] = (struct siphash_job){
				.key = (const uint8_t *)keys[i],
				.message = (const uint8_t *)messages[i],
			};
		}
		siphash_burst(jobs, count, length, hashes);
		for (unsigned int i = 0; i < count; i++) {
			uint64_t expected;

			crypto_shorthash((uint8_t *)&expected, jobs[i].message, length,
					 jobs[i].key);
			if (hashes[i] != expected)
				cr_assert_fail("job %u of %u, of %u bytes", i, count, length);
		}
	}
}

Test(siphash_burst, the_wide_code_agrees_with_libsodium_on_any_keys_length_and_count)
{
	if (!wide_vectors)
		cr_skip_test("this CPU has no wide vectors");
	expect_libsodiums_hashes();
}

Test(siphash_burst, so_does_the_portable_code)
{
	wide_vectors = false;
	expect_libsodiums_hashes();
}

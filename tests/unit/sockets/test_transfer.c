/* SPDX-License-Identifier: BSD-3-Clause */
/* Whom a transfer's listener admits, on loopback. */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <glib.h>
#include <unistd.h>

#include "base/nanotime.h"
#include "port/transfer/carrier.h"
#include "port/transfer/transfer.h"

static const atomic_bool never;

static struct transfer *
open_end(bool sends, uint8_t host)
{
	struct transfer_settings settings = {
		{TRANSPORT_UDP, "lo"},
		port_address_from(&(struct address){ADDRESS_UDP4, .ip = {127, 0, 0, host}}),
		sends,
		2};
	struct transfer *end;
	struct error err;

	cr_assert_eq(transfer_open(&settings, &end, &err), 0, "%s", err.text);
	return end;
}

static void
begin_connecting(struct transfer *end, const struct transfer *peer, int64_t timeout_ns)
{
	g_autofree char *contact = transfer_contact(peer);

	transfer_connect(end, contact, timeout_ns, &never);
}

static int
wait_for(struct transfer *end)
{
	return transfer_wait(end, &(struct transfer_result){0}, &(struct error){0});
}

Test(transfer, admits_only_its_peers_address_with_the_secret_and_only_once)
{
	struct transfer *receiver = open_end(false, 1), *sender = open_end(true, 2);
	struct transfer *elsewhere = open_end(true, 3), *ignorant = open_end(true, 2),
			*late = open_end(true, 2);
	struct transfer *all[] = {receiver, sender, elsewhere, ignorant, late};
	const struct transfer_span span = {0, NS_PER_MS, NS_PER_MS},
				   whole = {.whole_ns = 30 * NS_PER_S};

	/* These two are first in the listener's queue, and would take both its streams. */
	begin_connecting(elsewhere, receiver, 30 * NS_PER_S);
	receiver->own.secret[0] ^= 1;
	begin_connecting(ignorant, receiver, 30 * NS_PER_S);
	receiver->own.secret[0] ^= 1;
	cr_assert_eq(wait_for(elsewhere) + wait_for(ignorant), 0);

	begin_connecting(receiver, sender, 30 * NS_PER_S);
	begin_connecting(sender, receiver, 30 * NS_PER_S);
	cr_assert_eq(wait_for(sender) + wait_for(receiver), 0);
	begin_connecting(late, receiver, 30 * NS_PER_S);
	cr_assert_eq(wait_for(late), -ECONNREFUSED);

	transfer_run(receiver, whole, &never);
	transfer_run(elsewhere, whole, &never);
	transfer_run(ignorant, whole, &never);
	cr_assert_lt(wait_for(elsewhere), 0);
	cr_assert_lt(wait_for(ignorant), 0);
	transfer_run(sender, span, &never);
	cr_assert_eq(wait_for(sender) + wait_for(receiver), 0);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		transfer_close(all[i]);
}

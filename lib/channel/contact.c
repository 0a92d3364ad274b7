/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/contact.h"

#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "base/nanotime.h"
#include "channel/curve_socket.h"

#define IDLE_TIDIES_MAX 30
#define IDLE_TIDIES_WHEN_SHORT 2
#define DESCRIPTORS_PER_CALL 4
/* ZeroMQ gives a connection up for good after some errors, so a silent one is made anew. */
#define FRUITLESS_TIDIES_MAX 5
/* Fewer can be a peer that stopped in mid-handshake. */
#define FAILED_HANDSHAKES_FOR_COMPLAINT 3
#define HEARD_LATELY_NS NS_PER_S
/* How long one address is tried. Later turns take twice that, in case handshakes are slow. */
#define TURN_NS NS_PER_S
#define SHORT_TURNS 4
/*
 * ZeroMQ tries a call twice a second for as long as it is open. So once this many have yet to get
 * through, members that have shown no sign of life take turns at being called.
 */
#define CROWD_CALLS 320
#define CROWD_CALLS_PER_S 128

struct contact *
contact_create(const char *name)
{
	struct contact *contact = g_new(struct contact, 1);

	*contact = (struct contact){g_strdup(name), .caller = {SOURCE_CALLER, contact},
				    .watcher = {SOURCE_WATCHER, contact}};
	return contact;
}

/* ZeroMQ opens a call's TCP socket later, so leave a descriptor for each call under way. */
static bool
has_descriptors(const struct dialer *dialer)
{
	int next = dup(dialer->sockets.wake_fd);

	if (next < 0)
		return false;
	close(next);
	return descriptors_allow(CLAIM_MEMBER,
				 next + DESCRIPTORS_PER_CALL + (int)dialer->watched_calls);
}

/* It takes two more sockets, so it ends once the call gets through. */
static void
watch_handshakes(struct dialer *dialer, struct contact *contact)
{
	if (contact->caller.socket == NULL || contact->watcher.socket != NULL ||
	    !has_descriptors(dialer))
		return;
	socket_set_add(&dialer->sockets, &contact->watcher,
		       curve_watch(dialer->context, contact->caller.socket));
	dialer->watched_calls += contact->watcher.socket != NULL;
	socket_set_recheck(&dialer->sockets, &contact->caller);
}

static void
stop_watching(struct dialer *dialer, struct contact *contact)
{
	if (contact->watcher.socket == NULL)
		return;
	zmq_socket_monitor(contact->caller.socket, NULL, 0);
	socket_set_remove(&dialer->sockets, &contact->watcher);
	socket_set_recheck(&dialer->sockets, &contact->caller);
	dialer->watched_calls--;
}

void
contact_hang_up(struct dialer *dialer, struct contact *contact)
{
	stop_watching(dialer, contact);
	socket_set_remove(&dialer->sockets, &contact->caller);
	contact->got_through = false;
	contact->fruitless_tidies = 0;
}

void
contact_destroy(struct dialer *dialer, struct contact *contact)
{
	curve_linger(contact->caller.socket);
	contact_hang_up(dialer, contact);
	g_free(contact->table_address.host);
	g_free(contact->name);
	g_free(contact);
}

static bool
may_call(const struct dialer *dialer, const struct endpoint *place)
{
	return place->host != NULL && (!dialer->keys.keyless || endpoint_on_loopback(place));
}

static bool
has_two_places(const struct dialer *dialer, const struct member *member)
{
	return member != NULL && may_call(dialer, &member->address) &&
	       may_call(dialer, &member->listed) &&
	       !endpoints_equal(&member->address, &member->listed);
}

static void
complain(struct dialer *dialer, struct contact *contact, json_t *words)
{
	/* Our calls need not work as long as the member reaches us by its own connection. */
	if (contact->heard_on_listener) {
		json_decref(words);
		return;
	}
	contact->refuses_us = true;
	validator_complain(&dialer->validator, contact->name, words);
}

static void
withdraw_complaint(struct dialer *dialer, struct contact *contact, const struct member *member)
{
	/* It may be about the other address, and would be logged anew at each turn. Let it age. */
	if (contact->refuses_us && !has_two_places(dialer, member))
		validator_withdraw(&dialer->validator, contact->name);
	contact->refuses_us = false;
}

/* The address whose turn it is, and its port; or NULL, with a complaint if there is a cause. */
static const char *
find_address(struct dialer *dialer, struct contact *contact, const struct member *member,
	     uint16_t *port)
{
	bool listed = may_call(dialer, &member->listed) &&
		      (contact->at_listed || !may_call(dialer, &member->address));
	const struct endpoint *place = listed ? &member->listed : &member->address;
	const struct endpoint *other = listed ? &member->address : &member->listed;
	const char *address, *failure;

	if (place->host == NULL)
		return NULL;
	if (!may_call(dialer, place)) {
		complain(dialer, contact,
			 json_sprintf("node %s cannot be called, for %s is not on loopback and we "
				      "have no key: give every node a --key-file",
				      member->name, place->host));
		return NULL;
	}
	*port = place->port;
	address = resolver_address(dialer->resolver, place->host);
	failure = resolver_failure(dialer->resolver, place->host);
	if (address == NULL && failure != NULL &&
	    (!has_two_places(dialer, member) ||
	     (!listed && resolver_failure(dialer->resolver, other->host) != NULL)))
		complain(dialer, contact,
			 json_sprintf("node %s cannot be called, for its host name %s does not "
				      "resolve (%s): mend the name service, or give its address in "
				      "--nodes",
				      member->name, place->host, failure));
	return address;
}

static bool
has_shown_life(const struct contact *contact, const struct member *member)
{
	return contact->heard_ns != 0 || (member != NULL && member->state == MEMBER_ACTIVE);
}

/* Calls with the address and key whose turn it is, unless the call that stands has those. */
static void
call(struct dialer *dialer, struct contact *contact, const struct member *member)
{
	bool stands = contact->caller.socket != NULL;
	const char *address;
	uint16_t port;

	if (member == NULL || (!stands && clock_ns(CLOCK_MONOTONIC) < contact->call_after_ns))
		return;
	if (!stands && dialer->watched_calls >= CROWD_CALLS && !has_shown_life(contact, member)) {
		dialer->crowded = true;
		return;
	}
	address = find_address(dialer, contact, member, &port);
	contact->awaits_means |= address == NULL;
	if (address == NULL)
		return;
	if (stands && strcmp(address, contact->called.address) == 0 &&
	    port == contact->called.port && contact->key == contact->called.key) {
		contact->awaits_means = false;
		return;
	}

	contact_hang_up(dialer, contact);
	if (!has_descriptors(dialer)) {
		dialer->short_of_descriptors = contact->awaits_means = true;
		complain(dialer, contact,
			 json_sprintf(
				 "node %s cannot be called, for %s is short of descriptors: raise "
				 "its hard limit on open files, now %u",
				 member->name, dialer->validator.self, descriptors_limit()));
		return;
	}
	if (contact->awaits_means)
		withdraw_complaint(dialer, contact, member);
	contact->awaits_means = false;
	g_strlcpy(contact->called.address, address, sizeof(contact->called.address));
	contact->called.port = port;
	contact->called.key = contact->key;
	if (socket_set_add(&dialer->sockets, &contact->caller,
			   curve_caller(dialer->context, &dialer->keys.list[contact->key]))) {
		watch_handshakes(dialer, contact);
		if (curve_connect(contact->caller.socket, address, port) == 0) {
			socket_set_recheck(&dialer->sockets, &contact->caller);
			return;
		}
	}
	contact_hang_up(dialer, contact);
}

static bool
is_calling_in_vain(const struct contact *contact)
{
	return (contact->caller.socket != NULL || contact->awaits_means) &&
	       !contact->heard_on_listener && (!contact->got_through || contact->refuses_us);
}

bool
contact_is_connected(const struct contact *contact)
{
	return contact->heard_on_listener || (contact->got_through && !contact->refuses_us);
}

/* When a call has been in vain for a turn, starts over with the first key at the other address. */
static void
take_turns(struct dialer *dialer, struct contact *contact, const struct member *member)
{
	int64_t now_ns;

	if (!is_calling_in_vain(contact)) {
		contact->next_turn_ns = 0;
		contact->turns = 0;
		return;
	}
	now_ns = clock_ns(CLOCK_MONOTONIC);
	if (now_ns < contact->next_turn_ns)
		return;
	if (contact->next_turn_ns != 0) {
		contact->at_listed = !contact->at_listed && has_two_places(dialer, member);
		contact->key = 0;
		contact->turns++;
		call(dialer, contact, member);
	}
	contact->next_turn_ns = now_ns + (contact->turns < SHORT_TURNS ? TURN_NS : 2 * TURN_NS);
}

static void
follow_table(struct dialer *dialer, struct contact *contact, const struct member *member)
{
	struct endpoint *before = &contact->table_address;
	bool heard_lately, was_listed, was_unknown;
	uint16_t port;

	if (member == NULL || member->address.host == NULL ||
	    endpoints_equal(before, &member->address))
		return;
	heard_lately = clock_ns(CLOCK_MONOTONIC) - contact->heard_ns < HEARD_LATELY_NS;
	was_listed = contact->at_listed || endpoints_equal(before, &member->listed);
	was_unknown = before->host == NULL;
	endpoint_set(before, member->address.host, member->address.port);

	/* It has not moved, but has told us its own address, which may be of no use from here. */
	if (heard_lately && contact->got_through && (was_listed || was_unknown)) {
		contact->at_listed = was_listed;
		return;
	}
	/* TCP takes seconds to notice that a connection from its old place is dead. */
	contact->heard_on_listener &= heard_lately || was_unknown;
	contact->at_listed = false;
	contact->call_after_ns = was_unknown ? contact->call_after_ns : 0;
	contact->next_turn_ns = 0;
	contact->turns = 0;
	if (contact->caller.socket == NULL)
		return;
	if (find_address(dialer, contact, member, &port) == NULL)
		contact_hang_up(dialer, contact);
	call(dialer, contact, member);
}

static bool
send_by_listener(struct dialer *dialer, struct contact *contact, struct blob frame)
{
	bool sent = return_path_send(&dialer->sockets, &contact->return_path, frame);

	contact->heard_on_listener &= contact->return_path.router != NULL;
	return sent;
}

static bool
send_by_caller(struct dialer *dialer, struct contact *contact, const struct member *member,
	       struct blob frame)
{
	bool sent = false;

	if (contact->caller.socket == NULL)
		call(dialer, contact, member);
	if (contact->caller.socket != NULL) {
		sent = zmq_send(contact->caller.socket, frame.start, frame.bytes, ZMQ_DONTWAIT) >=
		       0;
		socket_set_recheck(&dialer->sockets, &contact->caller);
	}
	contact->got_through = sent;
	if (sent)
		contact->fruitless_tidies = 0;
	else
		watch_handshakes(dialer, contact);
	take_turns(dialer, contact, member);
	return sent;
}

bool
contact_send(struct dialer *dialer, struct contact *contact, const struct member *member,
	     struct blob frame)
{
	contact->idle_tidies = 0;
	follow_table(dialer, contact, member);
	if (contact->heard_on_listener && send_by_listener(dialer, contact, frame))
		return true;
	return send_by_caller(dialer, contact, member, frame) ||
	       (!contact->heard_on_listener && send_by_listener(dialer, contact, frame));
}

void
contact_heard(struct dialer *dialer, struct contact *contact, const struct source *source,
	      const struct return_path *path)
{
	contact->heard_ns = clock_ns(CLOCK_MONOTONIC);
	contact->idle_tidies = contact->failed_handshakes = 0;
	contact->call_after_ns = contact->next_turn_ns = 0;
	contact->refuses_us = false;
	if (source->kind == SOURCE_ROUTER) {
		contact->heard_on_listener = true;
		contact->return_path = *path;
	} else if (source == &contact->caller) {
		contact->heard_on_listener = false;
		contact->got_through = true;
		contact->fruitless_tidies = 0;
	}
	stop_watching(dialer, contact);
}

void
contact_refused(struct dialer *dialer, struct contact *contact)
{
	contact->refuses_us = true;
	/* So as to learn when that daemon has gone. */
	watch_handshakes(dialer, contact);
}

bool
contact_read_handshake(struct dialer *dialer, struct contact *contact, const struct member *member)
{
	enum handshake handshake = curve_next_handshake(contact->watcher.socket);

	if (handshake == HANDSHAKE_NONE)
		return false;
	contact->got_through = handshake == HANDSHAKE_PASSED;
	if (handshake == HANDSHAKE_PASSED || handshake == HANDSHAKE_UNREACHED) {
		contact->failed_handshakes = 0;
		withdraw_complaint(dialer, contact, member);
	} else if (handshake == HANDSHAKE_REFUSED && contact->key + 1 < dialer->keys.count) {
		contact->key++;
		call(dialer, contact, member);
	} else if (handshake == HANDSHAKE_GARBLED ||
		   ++contact->failed_handshakes >= FAILED_HANDSHAKES_FOR_COMPLAINT) {
		complain(dialer, contact,
			 json_sprintf(
				 "node %s refuses our key (%s): its key file differs from ours, "
				 "or another program has its port; give every node the same key "
				 "file, and send SIGHUP",
				 contact->name, keyring_text(&dialer->keys).text));
	}
	if (handshake == HANDSHAKE_GARBLED)
		contact->fruitless_tidies = FRUITLESS_TIDIES_MAX;
	if (handshake == HANDSHAKE_PASSED) {
		contact->next_turn_ns = 0;
		stop_watching(dialer, contact);
	}
	return contact->watcher.socket != NULL;
}

void
contact_follow_resolver(struct dialer *dialer, struct contact *contact, const struct member *member)
{
	if (is_calling_in_vain(contact))
		call(dialer, contact, member);
}

/* A call moves to a new first key at once, so that it is not cut when the node drops the old. */
void
contact_follow_keys(struct dialer *dialer, struct contact *contact, const struct member *member,
		    const struct keyring *before)
{
	int place = keyring_find(&dialer->keys, &before->list[contact->called.key]);
	bool stays =
		place == 0 || (place > 0 && keyring_find(&dialer->keys, &before->list[0]) == 0);
	bool in_use = contact->got_through && !contact->heard_on_listener;

	contact->key = contact->called.key = stays ? place : 0;
	contact->failed_handshakes = 0;
	if (stays)
		return;
	contact_hang_up(dialer, contact);
	if (in_use)
		call(dialer, contact, member);
}

bool
contact_tidy(struct dialer *dialer, struct contact *contact, const struct member *member,
	     unsigned int contact_count)
{
	/* Free the descriptors of calls that served only briefly, such as for a query to all. */
	if (dialer->short_of_descriptors && contact->idle_tidies >= IDLE_TIDIES_WHEN_SHORT)
		contact_hang_up(dialer, contact);
	if (++contact->idle_tidies > IDLE_TIDIES_MAX)
		return false;
	if (contact->caller.socket == NULL || contact->heard_on_listener)
		return true;

	contact->fruitless_tidies++;
	if (dialer->crowded && !contact->got_through && !has_shown_life(contact, member) &&
	    contact->fruitless_tidies > CROWD_CALLS / CROWD_CALLS_PER_S) {
		contact_hang_up(dialer, contact);
		contact->call_after_ns =
			clock_ns(CLOCK_MONOTONIC) + contact_count * NS_PER_S / CROWD_CALLS_PER_S;
	} else if (contact->fruitless_tidies > FRUITLESS_TIDIES_MAX) {
		contact_hang_up(dialer, contact);
	} else {
		follow_table(dialer, contact, member);
		take_turns(dialer, contact, member);
		contact_follow_resolver(dialer, contact, member);
	}
	return true;
}

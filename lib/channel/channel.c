/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/channel.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>
#include <zmq.h>

#include "base/descriptors.h"
#include "base/nanotime.h"
#include "base/phrase.h"
#include "channel/curve_socket.h"
#include "channel/resolver.h"
#include "channel/socket_set.h"
#include "channel/validator.h"

#define IDLE_TIDIES_MAX 30
#define IDLE_TIDIES_WHEN_SHORT 2
#define DESCRIPTORS_PER_CALL 4
/* ZeroMQ gives a connection up for good after some errors, so a silent one is made anew. */
#define FRUITLESS_TIDIES_MAX 5
/* Fewer can be a peer that stopped in mid-handshake. */
#define FAILED_HANDSHAKES_FOR_COMPLAINT 3
#define ROUTING_ID_BYTES_MAX 255
#define CALL_PATIENCE_NS (200 * NS_PER_MS)

const char *const channel_counter_names[CHANNEL_COUNTERS] = {
	"sent",      "sent_bytes", "received",       "received_bytes", "unsent",      "malformed",
	"oversized", "stranger",   "other_protocol", "wrong_key",      "turned_away",
};

/* The ways to one member: a connection that we made, one that it made, or both. */
struct contact {
	char name[NODE_NAME_SIZE]; /* first, so that a contact is its own search key */
	struct source caller, watcher;
	uint8_t routing_id[ROUTING_ID_BYTES_MAX];
	size_t routing_id_bytes;         /* 0 if it has not called us */
	bool heard_on_listener;          /* most recently */
	bool got_through;                /* the last message by our own connection */
	bool awaits_means;               /* to call it: an address, or descriptors */
	bool refuses_us;                 /* as our own connection found */
	char address[ADDRESS_TEXT_SIZE]; /* that we called */
	int64_t call_after_ns;           /* until then it is expected to call us */
	unsigned int idle_tidies, fruitless_tidies, failed_handshakes;
	LIST_ENTRY(contact) entry;
};

struct channel {
	struct validator validator;
	struct cluster_key key;
	void *context;
	struct resolver *resolver;
	struct socket_set sockets;
	struct source listener, gatekeeper; /* they have no owner */
	struct gate *gate;
	unsigned int unheard_calls;
	bool short_of_descriptors; /* since the last tidy */
	LIST_HEAD(, contact) contacts;
	void *contacts_by_name;
	json_t *to_self;
	uint64_t counts[CHANNEL_COUNTERS];
};

static int
compare_names(const void *a, const void *b)
{
	return strcmp(a, b);
}

static struct contact *
contact_of(struct channel *channel, const char *name)
{
	struct contact *contact, **found = tfind(name, &channel->contacts_by_name, compare_names);

	if (found != NULL)
		return *found;
	contact = calloc(1, sizeof(*contact));
	if (contact == NULL)
		return NULL;
	snprintf(contact->name, sizeof(contact->name), "%s", name);
	contact->caller.owner = contact->watcher.owner = contact;
	if (tsearch(contact, &channel->contacts_by_name, compare_names) == NULL) {
		free(contact);
		return NULL;
	}
	LIST_INSERT_HEAD(&channel->contacts, contact, entry);
	return contact;
}

static void
stop_watching(struct channel *channel, struct contact *contact)
{
	if (contact->watcher.socket == NULL)
		return;
	zmq_socket_monitor(contact->caller.socket, NULL, 0);
	socket_set_remove(&channel->sockets, &contact->watcher);
	socket_set_recheck(&channel->sockets, &contact->caller);
	channel->unheard_calls--;
}

static void
hang_up(struct channel *channel, struct contact *contact)
{
	stop_watching(channel, contact);
	socket_set_remove(&channel->sockets, &contact->caller);
	contact->fruitless_tidies = 0;
}

static void
forget(struct channel *channel, struct contact *contact)
{
	hang_up(channel, contact);
	tdelete(contact, &channel->contacts_by_name, compare_names);
	LIST_REMOVE(contact, entry);
	free(contact);
}

/* NULL if it has left the list. */
static const struct member *
member_of(const struct channel *channel, const struct contact *contact)
{
	uint32_t number = members_find(channel->validator.members, contact->name);

	return number != MEMBER_NONE ? &channel->validator.members->list[number] : NULL;
}

static void
complain(struct channel *channel, struct contact *contact, json_t *words)
{
	/* What stops our calls does not matter while its own get through. */
	if (contact->heard_on_listener) {
		json_decref(words);
		return;
	}
	contact->refuses_us = true;
	validator_complain(&channel->validator, contact->name, words);
}

static void
withdraw_complaint(struct channel *channel, struct contact *contact)
{
	if (contact->refuses_us)
		validator_withdraw(&channel->validator, contact->name);
	contact->refuses_us = false;
}

/* ZeroMQ opens a call's TCP socket later and unasked, so each that is under way needs room too. */
static bool
has_descriptors(const struct channel *channel)
{
	int next = dup(channel->sockets.wake_fd);

	if (next < 0)
		return false;
	close(next);
	return descriptors_allow(CLAIM_MEMBER,
				 next + DESCRIPTORS_PER_CALL + (int)channel->unheard_calls);
}

/* It takes two more sockets, so it ends once the member is heard. */
static void
watch_handshakes(struct channel *channel, struct contact *contact)
{
	if (contact->watcher.socket != NULL || !has_descriptors(channel))
		return;
	socket_set_add(&channel->sockets, &contact->watcher,
		       curve_watch(channel->context, contact->caller.socket));
	channel->unheard_calls += contact->watcher.socket != NULL;
}

/* Ends the connections that we made and have not used of late, such as for a query to all. */
static void
hang_up_on_the_idle(struct channel *channel)
{
	struct contact *contact;

	LIST_FOREACH(contact, &channel->contacts, entry)
		if (contact->idle_tidies >= IDLE_TIDIES_WHEN_SHORT)
			hang_up(channel, contact);
}

static void
call(struct channel *channel, struct contact *contact, const struct member *member)
{
	const char *address = resolver_address(channel->resolver, member->host);
	const char *failure = resolver_failure(channel->resolver, member->host);

	contact->awaits_means |= address == NULL;
	if (address == NULL && failure != NULL)
		complain(channel, contact,
			 json_sprintf("node %s cannot be called, for its host name %s does not "
				      "resolve (%s): mend the name service, or give its address in "
				      "--nodes",
				      member->name, member->host, failure));
	if (address == NULL)
		return;
	if (!has_descriptors(channel)) {
		channel->short_of_descriptors = true;
		complain(channel, contact,
			 json_sprintf(
				 "node %s cannot be called, for %s is short of descriptors: raise "
				 "its hard limit on open files, now %u",
				 member->name, channel->validator.self, descriptors_limit()));
		contact->awaits_means = true;
		return;
	}
	if (contact->awaits_means)
		withdraw_complaint(channel, contact);
	contact->awaits_means = false;
	snprintf(contact->address, sizeof(contact->address), "%s", address);
	if (socket_set_add(&channel->sockets, &contact->caller,
			   curve_caller(channel->context, &channel->key))) {
		watch_handshakes(channel, contact);
		if (curve_connect(contact->caller.socket, address, member->port) == 0) {
			socket_set_recheck(&channel->sockets, &contact->caller);
			return;
		}
	}
	hang_up(channel, contact);
}

/* Calls anew if the member's name has a new address. */
static void
follow_address(struct channel *channel, struct contact *contact)
{
	const struct member *member = member_of(channel, contact);
	const char *address = member ? resolver_address(channel->resolver, member->host) : NULL;

	if (address == NULL || (!contact->awaits_means && strcmp(address, contact->address) == 0))
		return;
	hang_up(channel, contact);
	call(channel, contact, member);
}

static bool
is_calling_in_vain(const struct contact *contact)
{
	return contact->caller.socket != NULL && !contact->heard_on_listener &&
	       (!contact->got_through || contact->refuses_us);
}

static void
take_addresses(struct channel *channel)
{
	struct contact *contact;

	if (!resolver_collect(channel->resolver))
		return;
	LIST_FOREACH(contact, &channel->contacts, entry)
		if (is_calling_in_vain(contact) ||
		    (contact->awaits_means && !contact->heard_on_listener))
			follow_address(channel, contact);
}

int
channel_open(const struct members *members, const char *self, const struct cluster_key *key,
	     int folder_fd, struct channel **opened, struct error *err)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (channel == NULL)
		return error_no_memory(err);
	*channel = (struct channel){
		.key = *key,
		.context = zmq_ctx_new(),
		.resolver = resolver_open(),
		.to_self = json_array(),
	};
	validator_init(&channel->validator, members, self);
	zmq_ctx_set(channel->context, ZMQ_MAX_SOCKETS, 16384);
	error_set(err, EMFILE, "cannot open the control sockets: raise the limit on open files");
	if (!socket_set_open(&channel->sockets) || channel->resolver == NULL ||
	    !socket_set_include(&channel->sockets, resolver_fd(channel->resolver)) ||
	    !socket_set_add(&channel->sockets, &channel->gatekeeper,
			    curve_gatekeeper(channel->context)) ||
	    !socket_set_add(&channel->sockets, &channel->listener,
			    curve_listen(channel->context, key,
					 &members->list[members_find(members, self)],
					 members->count, folder_fd, &channel->gate, err))) {
		channel_close(channel);
		return -EADDRNOTAVAIL;
	}
	*opened = channel;
	return 0;
}

void
channel_close(struct channel *channel)
{
	if (channel == NULL)
		return;
	for (struct contact *next, *each = LIST_FIRST(&channel->contacts); each; each = next) {
		next = LIST_NEXT(each, entry);
		forget(channel, each);
	}
	socket_set_remove(&channel->sockets, &channel->listener);
	socket_set_remove(&channel->sockets, &channel->gatekeeper);
	zmq_ctx_term(channel->context);
	gate_close(channel->gate);
	resolver_close(channel->resolver);
	socket_set_close(&channel->sockets);
	json_decref(channel->to_self);
	validator_free(&channel->validator);
	explicit_bzero(&channel->key, sizeof(channel->key));
	free(channel);
}

int
channel_fd(const struct channel *channel)
{
	return channel->sockets.fd;
}

static bool
send_by_listener(struct channel *channel, struct contact *contact, const char *text)
{
	void *socket = channel->listener.socket;
	bool sent;

	if (contact->routing_id_bytes == 0)
		return false;
	sent = zmq_send(socket, contact->routing_id, contact->routing_id_bytes,
			ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0 &&
	       zmq_send(socket, text, strlen(text), ZMQ_DONTWAIT) >= 0;
	if (!sent && errno == EHOSTUNREACH) {
		contact->routing_id_bytes = 0;
		contact->heard_on_listener = false;
	}
	socket_set_recheck(&channel->sockets, &channel->listener);
	return sent;
}

static bool
send_by_caller(struct channel *channel, struct contact *contact, const struct member *member,
	       const char *text)
{
	bool sent;

	if (contact->caller.socket == NULL && clock_ns(CLOCK_MONOTONIC) >= contact->call_after_ns)
		call(channel, contact, member);
	if (contact->caller.socket == NULL)
		return false;
	sent = zmq_send(contact->caller.socket, text, strlen(text), ZMQ_DONTWAIT) >= 0;
	contact->got_through = sent;
	if (sent)
		contact->fruitless_tidies = 0;
	else
		watch_handshakes(channel, contact);
	socket_set_recheck(&channel->sockets, &contact->caller);
	return sent;
}

/* The way by which a member last spoke is the likeliest to work. */
static bool
send_text(struct channel *channel, const char *to, const char *text)
{
	uint32_t number = members_find(channel->validator.members, to);
	struct contact *contact = number != MEMBER_NONE ? contact_of(channel, to) : NULL;

	if (contact == NULL || strlen(text) > CONTROL_MESSAGE_BYTES_MAX)
		return false;
	contact->idle_tidies = 0;
	if (contact->heard_on_listener && send_by_listener(channel, contact, text))
		return true;
	return send_by_caller(channel, contact, &channel->validator.members->list[number], text) ||
	       (!contact->heard_on_listener && send_by_listener(channel, contact, text));
}

bool
channel_send(struct channel *channel, const char *to, json_t *message)
{
	json_object_set_new(message, "from", json_string(channel->validator.self));
	json_object_set_new(message, "protocol", json_integer(CONTROL_PROTOCOL));
	if (strcmp(to, channel->validator.self) == 0) {
		socket_set_wake(&channel->sockets);
		return json_array_append_new(channel->to_self, message) == 0;
	}

	json_object_set_new(message, "to", json_string(to));

	char *text = json_dumps(message, JSON_COMPACT);
	bool sent = text != NULL && send_text(channel, to, text);

	channel->counts[sent ? CHANNEL_SENT : CHANNEL_UNSENT]++;
	channel->counts[CHANNEL_SENT_BYTES] += sent ? strlen(text) : 0;
	free(text);
	json_decref(message);
	return sent;
}

static void
take_handshake(struct channel *channel, struct contact *contact, enum handshake handshake)
{
	if (handshake == HANDSHAKE_PASSED || handshake == HANDSHAKE_UNREACHED) {
		contact->failed_handshakes = 0;
		withdraw_complaint(channel, contact);
		return;
	}
	if (handshake == HANDSHAKE_GARBLED)
		contact->fruitless_tidies = FRUITLESS_TIDIES_MAX;
	if (handshake == HANDSHAKE_GARBLED ||
	    ++contact->failed_handshakes >= FAILED_HANDSHAKES_FOR_COMPLAINT)
		complain(channel, contact,
			 json_sprintf("node %s refuses our key: its key file differs from ours, or "
				      "another program has its port; give every node the same key "
				      "file",
				      contact->name));
}

static bool
read_handshake(struct channel *channel, struct source *watcher)
{
	enum handshake handshake = curve_next_handshake(watcher->socket);

	if (handshake != HANDSHAKE_NONE)
		take_handshake(channel, watcher->owner, handshake);
	return handshake != HANDSHAKE_NONE;
}

/* Where a message came from. */
struct origin {
	struct source *source;
	uint8_t routing_id[ROUTING_ID_BYTES_MAX];
	size_t routing_id_bytes; /* 0 on a connection of our own */
};

static void
refuse(struct channel *channel, const struct origin *origin, const json_t *message)
{
	json_t *refusal = validator_refuse(&channel->validator, message);
	char *text = json_dumps(refusal, JSON_COMPACT);
	void *socket = origin->source->socket;

	if (text != NULL && (origin->routing_id_bytes == 0 ||
			     zmq_send(socket, origin->routing_id, origin->routing_id_bytes,
				      ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0))
		zmq_send(socket, text, strlen(text), ZMQ_DONTWAIT);
	free(text);
	json_decref(refusal);
}

/* Returns word of it for whoever waits for an answer. */
static json_t *
take_refusal(struct channel *channel, const struct origin *origin, const json_t *refusal)
{
	const char *name = validator_take_refusal(&channel->validator, refusal);
	struct contact *contact = name != NULL ? contact_of(channel, name) : NULL;

	channel->counts[name != NULL ? CHANNEL_RECEIVED : CHANNEL_MALFORMED]++;
	if (contact == NULL)
		return NULL;
	contact->refuses_us = true;
	if (origin->source == &contact->caller)
		watch_handshakes(channel, contact);
	if (json_object_get(refusal, "serial") == NULL)
		return NULL;
	return json_pack("{ss ss sO}", "type", "refusal", "from", name, "serial",
			 json_object_get(refusal, "serial"));
}

static void
note_heard(struct channel *channel, const struct origin *origin, const char *from)
{
	struct contact *contact = contact_of(channel, from);

	if (contact == NULL)
		return;
	contact->idle_tidies = contact->failed_handshakes = 0;
	contact->refuses_us = false;
	contact->heard_on_listener = origin->routing_id_bytes > 0;
	if (contact->heard_on_listener) {
		contact->routing_id_bytes = origin->routing_id_bytes;
		memcpy(contact->routing_id, origin->routing_id, origin->routing_id_bytes);
	}
	stop_watching(channel, contact);
}

/* What there is to pass on, or NULL. The message may be any JSON, or NULL. */
static json_t *
admit(struct channel *channel, const struct origin *origin, json_t *message)
{
	enum channel_counter verdict;

	if (text_is(message, "type", "refusal"))
		return take_refusal(channel, origin, message);
	verdict = validator_judge(&channel->validator, message);
	channel->counts[verdict]++;
	if (verdict == CHANNEL_STRANGER || verdict == CHANNEL_OTHER_PROTOCOL)
		refuse(channel, origin, message);
	if (verdict != CHANNEL_RECEIVED)
		return NULL;
	note_heard(channel, origin, text_of(message, "from"));
	return json_incref(message);
}

/* False if the socket is empty. Otherwise *message is set, unless it was dropped. */
static bool
read_message(struct channel *channel, struct source *source, json_t **message)
{
	struct origin origin = {source};
	bool whole = true;
	zmq_msg_t frame;

	if (source == &channel->listener) {
		int bytes = zmq_recv(source->socket, origin.routing_id, sizeof(origin.routing_id),
				     ZMQ_DONTWAIT);

		if (bytes < 0)
			return false;
		origin.routing_id_bytes = MIN(bytes, ROUTING_ID_BYTES_MAX);
	}
	zmq_msg_init(&frame);
	if (zmq_msg_recv(&frame, source->socket, ZMQ_DONTWAIT) < 0)
		return false;
	while (zmq_msg_more(&frame) && zmq_msg_recv(&frame, source->socket, ZMQ_DONTWAIT) >= 0)
		whole = false;
	channel->counts[CHANNEL_RECEIVED_BYTES] += zmq_msg_size(&frame);
	if (zmq_msg_size(&frame) > CONTROL_MESSAGE_BYTES_MAX) {
		channel->counts[CHANNEL_OVERSIZED]++;
	} else {
		json_t *parsed =
			whole ? json_loadb(zmq_msg_data(&frame), zmq_msg_size(&frame), 0, NULL)
			      : NULL;

		*message = admit(channel, &origin, parsed);
		json_decref(parsed);
	}
	zmq_msg_close(&frame);
	return true;
}

static bool
read_source(struct channel *channel, struct source *source, json_t **message)
{
	const struct contact *contact = source->owner;

	if (source == &channel->gatekeeper)
		return curve_admit(source->socket, &channel->key);
	if (contact != NULL && source == &contact->watcher)
		return read_handshake(channel, source);
	return read_message(channel, source, message);
}

json_t *
channel_receive(struct channel *channel)
{
	json_t *message = json_incref(json_array_get(channel->to_self, 0));
	struct source *source;

	take_addresses(channel);
	if (message != NULL)
		json_array_remove(channel->to_self, 0);
	else
		socket_set_collect(&channel->sockets);
	/* Bounded, so that a flood of junk cannot hold the caller. */
	for (int reads = 0; message == NULL && reads < 64; reads++) {
		if ((source = socket_set_next(&channel->sockets)) == NULL)
			break;
		if (read_source(channel, source, &message))
			socket_set_put_back(&channel->sockets, source);
	}
	socket_set_settle(&channel->sockets, json_array_size(channel->to_self) > 0);
	return message;
}

void
channel_expect_call(struct channel *channel, const char *from)
{
	struct contact *contact = members_find(channel->validator.members, from) != MEMBER_NONE
					  ? contact_of(channel, from)
					  : NULL;

	if (contact != NULL)
		contact->call_after_ns = clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE_NS;
}

static void
review_call(struct channel *channel, struct contact *contact)
{
	if (++contact->fruitless_tidies > FRUITLESS_TIDIES_MAX) {
		hang_up(channel, contact);
	} else if (is_calling_in_vain(contact)) {
		follow_address(channel, contact);
	}
}

void
channel_tidy(struct channel *channel)
{
	validator_age(&channel->validator);
	if (channel->short_of_descriptors)
		hang_up_on_the_idle(channel);
	channel->short_of_descriptors = false;
	for (struct contact *next, *each = LIST_FIRST(&channel->contacts); each; each = next) {
		next = LIST_NEXT(each, entry);
		if (++each->idle_tidies > IDLE_TIDIES_MAX)
			forget(channel, each);
		else if (each->caller.socket != NULL && !each->heard_on_listener)
			review_call(channel, each);
	}
}

void
channel_count_malformed(struct channel *channel)
{
	channel->counts[CHANNEL_MALFORMED]++;
}

uint64_t
channel_count(const struct channel *channel, enum channel_counter counter)
{
	if (counter == CHANNEL_WRONG_KEY)
		return gate_refused(channel->gate);
	if (counter == CHANNEL_TURNED_AWAY)
		return gate_turned_away(channel->gate);
	return channel->counts[counter];
}

const json_t *
channel_complaints(const struct channel *channel)
{
	return channel->validator.complaints;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel/channel.h"

#include <string.h>
#include <sys/queue.h>
#include <unistd.h>
#include <zmq.h>

#include "base/descriptors.h"
#include "base/nanotime.h"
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
	char name[NODE_NAME_SIZE];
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
	GHashTable *contacts_by_name; /* owns them */
	GQueue to_self;               /* of json_t */
	uint64_t counts[CHANNEL_COUNTERS];
};

/* Adds it if it is new. The name must be a member's. */
static struct contact *
contact_of(struct channel *channel, const char *name)
{
	struct contact *contact = g_hash_table_lookup(channel->contacts_by_name, name);

	if (contact != NULL)
		return contact;
	contact = g_new0(struct contact, 1);
	g_strlcpy(contact->name, name, sizeof(contact->name));
	contact->caller.owner = contact->watcher.owner = contact;
	g_hash_table_insert(channel->contacts_by_name, contact->name, contact);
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
	LIST_REMOVE(contact, entry);
	g_hash_table_remove(channel->contacts_by_name, contact->name);
}

/* NULL if it is not in the list. */
static const struct member *
member_of(const struct channel *channel, const char *name)
{
	uint32_t number = members_find(channel->validator.members, name);

	return number != MEMBER_NONE ? &channel->validator.members->list[number] : NULL;
}

static void
complain(struct channel *channel, struct contact *contact, json_t *words)
{
	/* Our calls need not work as long as the member reaches us by its own connection. */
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

/* ZeroMQ opens a call's TCP socket later, so leave a descriptor for each call under way. */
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

static void
call(struct channel *channel, struct contact *contact, const struct member *member)
{
	const char *address = resolver_address(channel->resolver, member->address.host);
	const char *failure = resolver_failure(channel->resolver, member->address.host);

	contact->awaits_means |= address == NULL;
	if (address == NULL && failure != NULL)
		complain(channel, contact,
			 json_sprintf("node %s cannot be called, for its host name %s does not "
				      "resolve (%s): mend the name service, or give its address in "
				      "--nodes",
				      member->name, member->address.host, failure));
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
	g_strlcpy(contact->address, address, sizeof(contact->address));
	if (socket_set_add(&channel->sockets, &contact->caller,
			   curve_caller(channel->context, &channel->key))) {
		watch_handshakes(channel, contact);
		if (curve_connect(contact->caller.socket, address, member->address.port) == 0) {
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
	const struct member *member = member_of(channel, contact->name);
	const char *address =
		member ? resolver_address(channel->resolver, member->address.host) : NULL;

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

int
channel_open(const struct members *members, const char *self, const struct cluster_key *key,
	     int folder_fd, struct channel **opened, struct error *err)
{
	struct channel *channel = g_new(struct channel, 1);

	*channel = (struct channel){
		.key = *key,
		.context = zmq_ctx_new(),
		.resolver = resolver_open(),
		.contacts_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
	};
	validator_init(&channel->validator, members, self);
	zmq_ctx_set(channel->context, ZMQ_MAX_SOCKETS, 16384);
	error_set(err, EMFILE, "cannot open the control sockets: raise the limit on open files");
	if (!socket_set_open(&channel->sockets) || channel->resolver == NULL ||
	    !socket_set_include(&channel->sockets, resolver_fd(channel->resolver)) ||
	    !socket_set_add(&channel->sockets, &channel->gatekeeper,
			    curve_gatekeeper(channel->context)) ||
	    !socket_set_add(&channel->sockets, &channel->listener,
			    curve_listen(channel->context, key, member_of(channel, self),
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
	while (!LIST_EMPTY(&channel->contacts))
		forget(channel, LIST_FIRST(&channel->contacts));
	g_hash_table_destroy(channel->contacts_by_name);
	socket_set_remove(&channel->sockets, &channel->listener);
	socket_set_remove(&channel->sockets, &channel->gatekeeper);
	zmq_ctx_term(channel->context);
	gate_close(channel->gate);
	resolver_close(channel->resolver);
	socket_set_close(&channel->sockets);
	while (!g_queue_is_empty(&channel->to_self))
		json_decref(g_queue_pop_head(&channel->to_self));
	validator_free(&channel->validator);
	explicit_bzero(&channel->key, sizeof(channel->key));
	g_free(channel);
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

/* Tries first the connection on which the member was last heard. */
static bool
send_text(struct channel *channel, const char *to, const char *text)
{
	const struct member *member = member_of(channel, to);
	struct contact *contact;

	if (member == NULL || strlen(text) > CONTROL_MESSAGE_BYTES_MAX)
		return false;
	contact = contact_of(channel, to);
	contact->idle_tidies = 0;
	if (contact->heard_on_listener && send_by_listener(channel, contact, text))
		return true;
	return send_by_caller(channel, contact, member, text) ||
	       (!contact->heard_on_listener && send_by_listener(channel, contact, text));
}

bool
channel_send(struct channel *channel, const char *to, json_t *message)
{
	json_object_set_new(message, "from", json_string(channel->validator.self));
	json_object_set_new(message, "protocol", json_integer(CONTROL_PROTOCOL));
	if (strcmp(to, channel->validator.self) == 0) {
		socket_set_wake(&channel->sockets);
		g_queue_push_tail(&channel->to_self, message);
		return true;
	}

	json_object_set_new(message, "to", json_string(to));

	g_autofree char *text = json_dumps(message, JSON_COMPACT);
	bool sent = text != NULL && send_text(channel, to, text);

	channel->counts[sent ? CHANNEL_SENT : CHANNEL_UNSENT]++;
	channel->counts[CHANNEL_SENT_BYTES] += sent ? strlen(text) : 0;
	json_decref(message);
	return sent;
}

/* False if the watcher has no news. */
static bool
read_handshake(struct channel *channel, struct contact *contact)
{
	enum handshake handshake = curve_next_handshake(contact->watcher.socket);

	if (handshake == HANDSHAKE_NONE)
		return false;
	if (handshake == HANDSHAKE_PASSED || handshake == HANDSHAKE_UNREACHED) {
		contact->failed_handshakes = 0;
		withdraw_complaint(channel, contact);
		return true;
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
	return true;
}

/* Where a message came from. */
struct origin {
	struct source *source;
	uint8_t routing_id[ROUTING_ID_BYTES_MAX];
	size_t routing_id_bytes; /* 0 on a connection of our own */
};

/* Answers a message from a stranger or in another protocol, by the way that it came. */
static void
refuse(struct channel *channel, const struct origin *origin, const struct envelope *refused)
{
	json_auto_t *refusal =
		envelope_to_json(&(struct envelope){.type = "refusal",
						    .from = channel->validator.self,
						    .protocol = CONTROL_PROTOCOL,
						    .meant_for = refused->to,
						    .has_serial = refused->has_serial,
						    .serial = refused->serial});
	g_autofree char *text = json_dumps(refusal, JSON_COMPACT);
	void *socket = origin->source->socket;

	if (text != NULL && (origin->routing_id_bytes == 0 ||
			     zmq_send(socket, origin->routing_id, origin->routing_id_bytes,
				      ZMQ_SNDMORE | ZMQ_DONTWAIT) >= 0))
		zmq_send(socket, text, strlen(text), ZMQ_DONTWAIT);
}

/* Returns a message for whoever awaits an answer to the refused one, or NULL if nobody does. */
static json_t *
take_refusal(struct channel *channel, const struct origin *origin, struct envelope *refusal)
{
	bool valid = validator_take_refusal(&channel->validator, refusal);
	struct contact *contact;

	channel->counts[valid ? CHANNEL_RECEIVED : CHANNEL_MALFORMED]++;
	if (!valid)
		return NULL;
	contact = contact_of(channel, refusal->meant_for);
	contact->refuses_us = true;
	if (origin->source == &contact->caller)
		watch_handshakes(channel, contact);
	/* The daemon at that address may call itself something else. */
	refusal->from = contact->name;
	return refusal->has_serial ? envelope_to_json(refusal) : NULL;
}

/* What there is to pass on, or NULL. The message may be any JSON, or NULL. */
static json_t *
admit(struct channel *channel, const struct origin *origin, json_t *message)
{
	enum channel_counter verdict = CHANNEL_MALFORMED;
	struct envelope envelope;
	struct contact *contact;

	if (envelope_read(message, &envelope)) {
		if (g_strcmp0(envelope.type, "refusal") == 0)
			return take_refusal(channel, origin, &envelope);
		verdict = validator_check(&channel->validator, &envelope);
	}
	channel->counts[verdict]++;
	if (verdict == CHANNEL_STRANGER || verdict == CHANNEL_OTHER_PROTOCOL)
		refuse(channel, origin, &envelope);
	if (verdict != CHANNEL_RECEIVED)
		return NULL;

	contact = contact_of(channel, envelope.from);
	contact->idle_tidies = contact->failed_handshakes = 0;
	contact->refuses_us = false;
	contact->heard_on_listener = origin->routing_id_bytes > 0;
	if (contact->heard_on_listener) {
		contact->routing_id_bytes = origin->routing_id_bytes;
		memcpy(contact->routing_id, origin->routing_id, origin->routing_id_bytes);
	}
	stop_watching(channel, contact);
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
		json_auto_t *parsed =
			whole ? json_loadb(zmq_msg_data(&frame), zmq_msg_size(&frame), 0, NULL)
			      : NULL;

		*message = admit(channel, &origin, parsed);
	}
	zmq_msg_close(&frame);
	return true;
}

json_t *
channel_receive(struct channel *channel)
{
	json_t *message = g_queue_pop_head(&channel->to_self);
	struct contact *contact;

	if (resolver_collect(channel->resolver))
		LIST_FOREACH(contact, &channel->contacts, entry)
			if (is_calling_in_vain(contact) ||
			    (contact->awaits_means && !contact->heard_on_listener))
				follow_address(channel, contact);

	if (message == NULL)
		socket_set_collect(&channel->sockets);
	/* Bounded, so that a flood of junk cannot hold the caller. */
	for (int reads = 0; message == NULL && reads < 64; reads++) {
		struct source *source = socket_set_next(&channel->sockets);
		bool had_input;

		if (source == NULL)
			break;
		contact = source->owner;
		if (source == &channel->gatekeeper)
			had_input = curve_admit(source->socket, &channel->key);
		else if (contact != NULL && source == &contact->watcher)
			had_input = read_handshake(channel, contact);
		else
			had_input = read_message(channel, source, &message);
		if (had_input)
			socket_set_put_back(&channel->sockets, source);
	}
	socket_set_settle(&channel->sockets, !g_queue_is_empty(&channel->to_self));
	return message;
}

void
channel_expect_call(struct channel *channel, const char *from)
{
	if (member_of(channel, from) != NULL)
		contact_of(channel, from)->call_after_ns =
			clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE_NS;
}

void
channel_tidy(struct channel *channel)
{
	struct contact *contact, *next;

	validator_age(&channel->validator);
	/* Free the descriptors of calls that served only briefly, such as for a query to all. */
	LIST_FOREACH(contact, &channel->contacts, entry)
		if (channel->short_of_descriptors && contact->idle_tidies >= IDLE_TIDIES_WHEN_SHORT)
			hang_up(channel, contact);
	channel->short_of_descriptors = false;
	for (contact = LIST_FIRST(&channel->contacts); contact != NULL; contact = next) {
		bool calling = contact->caller.socket != NULL && !contact->heard_on_listener;

		next = LIST_NEXT(contact, entry);
		if (++contact->idle_tidies > IDLE_TIDIES_MAX)
			forget(channel, contact);
		else if (calling && ++contact->fruitless_tidies > FRUITLESS_TIDIES_MAX)
			hang_up(channel, contact);
		else if (is_calling_in_vain(contact))
			follow_address(channel, contact);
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

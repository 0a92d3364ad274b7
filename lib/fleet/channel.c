/* SPDX-License-Identifier: BSD-3-Clause */
#include "channel.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <zmq.h>

#include "curve_socket.h"
#include "doorman.h"
#include "nanotime.h"
#include "socket_set.h"

#define IDLE_TIDIES_MAX 30
/* ZeroMQ gives a connection up for good after some errors, so a silent one is made anew. */
#define FRUITLESS_TIDIES_MAX 5
/* Fewer can be a peer that stopped in mid-handshake. */
#define FAILED_HANDSHAKES_FOR_COMPLAINT 3
#define ROUTING_ID_BYTES_MAX 255
#define CALL_PATIENCE_NS (200 * NS_PER_MS)

const char *const channel_counter_names[CHANNEL_COUNTERS] = {
	"sent",      "sent_bytes", "received", "received_bytes", "unsent",
	"malformed", "oversized",  "stranger", "other_protocol", "wrong_key",
};

/* The ways to one member: a connection that we made, one that it made, or both. */
struct contact {
	char name[NODE_NAME_SIZE]; /* first, so that a contact is its own search key */
	struct source caller, watcher;
	uint8_t routing_id[ROUTING_ID_BYTES_MAX];
	size_t routing_id_bytes; /* 0 if it has not called us */
	bool heard_on_listener;  /* most recently */
	bool got_through;        /* the last message by our own connection */
	int64_t call_after_ns;   /* until then it is expected to call us */
	unsigned int idle_tidies, fruitless_tidies, failed_handshakes;
	LIST_ENTRY(contact) entry;
};

struct channel {
	struct doorman doorman;
	struct cluster_key key;
	void *context;
	struct socket_set sockets;
	struct source listener, watcher, gatekeeper; /* they have no owner */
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
hang_up(struct channel *channel, struct contact *contact)
{
	socket_set_remove(&channel->sockets, &contact->caller);
	socket_set_remove(&channel->sockets, &contact->watcher);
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

static void
call(struct channel *channel, struct contact *contact, const struct member *member)
{
	if (!socket_set_add(&channel->sockets, &contact->caller,
			    curve_caller(channel->context, &channel->key)) ||
	    curve_connect(contact->caller.socket, member) < 0)
		hang_up(channel, contact);
	else
		socket_set_recheck(&channel->sockets, &contact->caller);
}

int
channel_open(const struct members *members, const char *self, const struct cluster_key *key,
	     struct channel **opened, struct error *err)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (channel == NULL)
		return error_no_memory(err);
	*channel = (struct channel){
		.doorman = {.members = members, .complaints = json_object()},
		.key = *key,
		.context = zmq_ctx_new(),
		.to_self = json_array(),
	};
	snprintf(channel->doorman.self, sizeof(channel->doorman.self), "%s", self);
	zmq_ctx_set(channel->context, ZMQ_MAX_SOCKETS, 16384);
	error_set(err, EMFILE, "cannot open the control sockets: raise the limit on open files");
	if (!socket_set_open(&channel->sockets) ||
	    !socket_set_add(&channel->sockets, &channel->gatekeeper,
			    curve_gatekeeper(channel->context)) ||
	    !socket_set_add(&channel->sockets, &channel->listener,
			    curve_listen(channel->context, key,
					 &members->list[members_find(members, self)], err)) ||
	    !socket_set_add(&channel->sockets, &channel->watcher,
			    curve_watch(channel->context, channel->listener.socket))) {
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
	socket_set_remove(&channel->sockets, &channel->watcher);
	socket_set_remove(&channel->sockets, &channel->gatekeeper);
	/*
	 * The context stays until the process ends: ending it waits for ZeroMQ's I/O thread, which
	 * may be deep in a name lookup.
	 */
	zmq_ctx_shutdown(channel->context);
	socket_set_close(&channel->sockets);
	json_decref(channel->to_self);
	json_decref(channel->doorman.complaints);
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
	socket_set_recheck(&channel->sockets, &contact->caller);
	return sent;
}

/* The way by which a member last spoke is the likeliest to work. */
static bool
send_text(struct channel *channel, const char *to, const char *text)
{
	uint32_t number = members_find(channel->doorman.members, to);
	struct contact *contact = number != MEMBER_NONE ? contact_of(channel, to) : NULL;

	if (contact == NULL || strlen(text) > CONTROL_MESSAGE_BYTES_MAX)
		return false;
	contact->idle_tidies = 0;
	if (contact->heard_on_listener && send_by_listener(channel, contact, text))
		return true;
	return send_by_caller(channel, contact, &channel->doorman.members->list[number], text) ||
	       (!contact->heard_on_listener && send_by_listener(channel, contact, text));
}

bool
channel_send(struct channel *channel, const char *to, json_t *message)
{
	json_object_set_new(message, "from", json_string(channel->doorman.self));
	json_object_set_new(message, "protocol", json_integer(CONTROL_PROTOCOL));
	if (strcmp(to, channel->doorman.self) == 0) {
		socket_set_wake(&channel->sockets);
		return json_array_append_new(channel->to_self, message) == 0;
	}

	char *text = json_dumps(message, JSON_COMPACT);
	bool sent = text != NULL && send_text(channel, to, text);

	channel->counts[sent ? CHANNEL_SENT : CHANNEL_UNSENT]++;
	channel->counts[CHANNEL_SENT_BYTES] += sent ? strlen(text) : 0;
	free(text);
	json_decref(message);
	return sent;
}

static bool
read_handshake(struct channel *channel, struct source *watcher)
{
	enum handshake handshake = curve_next_handshake(watcher->socket);
	struct contact *contact = watcher->owner;

	if (contact == NULL)
		channel->counts[CHANNEL_WRONG_KEY] += handshake == HANDSHAKE_FAILED;
	else if (handshake == HANDSHAKE_PASSED)
		contact->failed_handshakes = 0;
	else if (handshake == HANDSHAKE_FAILED &&
		 ++contact->failed_handshakes >= FAILED_HANDSHAKES_FOR_COMPLAINT)
		doorman_complain(
			&channel->doorman, contact->name,
			json_sprintf(
				"node %s refuses our key: its key file differs from ours, or "
				"another program has its port; give every node the same key file",
				contact->name));
	return handshake != HANDSHAKE_NONE;
}

static json_t *
parse(struct channel *channel, zmq_msg_t *frame, bool whole)
{
	enum channel_counter verdict = CHANNEL_OVERSIZED;
	json_t *message = NULL;

	channel->counts[CHANNEL_RECEIVED_BYTES] += zmq_msg_size(frame);
	if (zmq_msg_size(frame) <= CONTROL_MESSAGE_BYTES_MAX) {
		message = whole ? json_loadb(zmq_msg_data(frame), zmq_msg_size(frame), 0, NULL)
				: NULL;
		verdict = doorman_judge(&channel->doorman, message);
	}
	channel->counts[verdict]++;
	if (verdict == CHANNEL_RECEIVED)
		return message;
	json_decref(message);
	return NULL;
}

/* False if the socket is empty. Otherwise *message is set, unless it was dropped. */
static bool
read_message(struct channel *channel, struct source *source, json_t **message)
{
	bool on_listener = source == &channel->listener, whole = true;
	uint8_t routing_id[ROUTING_ID_BYTES_MAX];
	int id_bytes = 0;
	zmq_msg_t frame;

	if (on_listener &&
	    (id_bytes = zmq_recv(source->socket, routing_id, sizeof(routing_id), ZMQ_DONTWAIT)) < 0)
		return false;
	zmq_msg_init(&frame);
	if (zmq_msg_recv(&frame, source->socket, ZMQ_DONTWAIT) < 0)
		return false;
	while (zmq_msg_more(&frame) && zmq_msg_recv(&frame, source->socket, ZMQ_DONTWAIT) >= 0)
		whole = false;
	*message = parse(channel, &frame, whole);
	zmq_msg_close(&frame);

	const char *from = json_string_value(json_object_get(*message, "from"));
	struct contact *contact = from != NULL ? contact_of(channel, from) : NULL;

	if (contact != NULL) {
		contact->idle_tidies = 0;
		contact->heard_on_listener = on_listener;
		if (on_listener) {
			contact->routing_id_bytes = MIN(id_bytes, ROUTING_ID_BYTES_MAX);
			memcpy(contact->routing_id, routing_id, contact->routing_id_bytes);
		}
	}
	return true;
}

static bool
read_source(struct channel *channel, struct source *source, json_t **message)
{
	const struct contact *contact = source->owner;

	if (source == &channel->gatekeeper)
		return curve_admit(source->socket, &channel->key);
	if (source == (contact != NULL ? &contact->watcher : &channel->watcher))
		return read_handshake(channel, source);
	return read_message(channel, source, message);
}

json_t *
channel_receive(struct channel *channel)
{
	json_t *message = json_incref(json_array_get(channel->to_self, 0));
	struct source *source;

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
	struct contact *contact = members_find(channel->doorman.members, from) != MEMBER_NONE
					  ? contact_of(channel, from)
					  : NULL;

	if (contact != NULL)
		contact->call_after_ns = clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE_NS;
}

/* Watching handshakes takes two more sockets, so only a call that does not get through has it. */
static void
review_call(struct channel *channel, struct contact *contact)
{
	if (++contact->fruitless_tidies > FRUITLESS_TIDIES_MAX)
		hang_up(channel, contact);
	else if (!contact->got_through && contact->watcher.socket == NULL)
		socket_set_add(&channel->sockets, &contact->watcher,
			       curve_watch(channel->context, contact->caller.socket));
}

void
channel_tidy(struct channel *channel)
{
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
	return channel->counts[counter];
}

const json_t *
channel_complaints(const struct channel *channel)
{
	return channel->doorman.complaints;
}

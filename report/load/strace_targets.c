#include "report/load/strace_targets.h"

#include "base/memory.h"
#include "report/load/strace_arguments.h"

#include <stdio.h>

enum { ADDRESS_SIZE = 128, MAX_ADDRESSES = 4096, FIRST_EPHEMERAL_PORT = 32768 };

struct address {
    const char *key;
    char text[ADDRESS_SIZE];
};

struct endpoints {
    char local[ADDRESS_SIZE], remote[ADDRESS_SIZE];
};

void interpreter_init(struct call_interpreter *interpreter)
{
    interpreter->listeners = lookup_by_name_new(free);
    interpreter->servers = lookup_by_name_new(free);
}

void interpreter_clear(struct call_interpreter *interpreter)
{
    hash_free(interpreter->listeners);
    hash_free(interpreter->servers);
}

static void add_address(Hash_table *addresses, const char text[ADDRESS_SIZE])
{
    if (!*text || lookup_name(addresses, text) || hash_get_n_entries(addresses) >= MAX_ADDRESSES)
        return;
    struct address *address = NEW(struct address);
    address->key = memcpy(address->text, text, ADDRESS_SIZE);
    lookup_add(addresses, address);
}

static struct slice quoted_after(struct slice text, const char *word)
{
    const char *found = slice_find(text, word);
    const char *quote = found ? slice_find((struct slice){found, text.end}, "\"") : NULL;
    return quote ? quoted_text((struct slice){quote, text.end}) : (struct slice){0};
}

/* From -yy: TCP:[10.0.0.1:80->10.0.0.2:41000], TCP:[10.0.0.1:80] or UNIX:[7->8,"/run/socket"]. */
static struct endpoints read_endpoints(struct slice link)
{
    struct endpoints endpoints = {"", ""};
    struct slice protocol;
    if (!take_until(&link, '[', &protocol) || !drop_suffix(&link, "]"))
        return endpoints;
    if (slice_starts(protocol, "UNIX")) {
        append_unescaped(endpoints.local, ADDRESS_SIZE, quoted_after(link, ","));
    } else if (slice_find(link, ":")) {
        const char *arrow = slice_find(link, "->");
        append_unescaped(endpoints.local, ADDRESS_SIZE,
                         (struct slice){link.start, arrow ? arrow : link.end});
        if (arrow)
            append_unescaped(endpoints.remote, ADDRESS_SIZE, (struct slice){arrow + 2, link.end});
    }
    return endpoints;
}

static void read_socket_address(struct slice argument, char text[ADDRESS_SIZE])
{
    const char *port_text = slice_find(argument, "htons(");
    *text = '\0';
    if (!port_text) {
        append_unescaped(text, ADDRESS_SIZE, quoted_after(argument, "sun_path="));
        return;
    }
    int64_t port = 0;
    take_integer(&(struct slice){port_text + strlen("htons("), argument.end}, &port);
    struct slice host = quoted_after(argument, "inet_");
    if (slice_size(host))
        snprintf(text, ADDRESS_SIZE, slice_find(host, ":") ? "[%.*s]:%d" : "%.*s:%d",
                 (int)MIN(slice_size(host), 64), host.start, (int)port);
}

/* Whether Linux would have picked its port for an outgoing connection. */
static bool is_ephemeral(const char *address)
{
    const char *colon = strrchr(address, ':');
    return colon && strtol(colon + 1, NULL, 10) >= FIRST_EPHEMERAL_PORT;
}

/* A connection that was made before the log began shows its direction only in its ports. */
static enum channel_kind find_role(const struct call_interpreter *interpreter,
                                   const struct endpoints *endpoints)
{
    if (lookup_name(interpreter->listeners, endpoints->local))
        return CHANNEL_ACCEPTED;
    if (lookup_name(interpreter->servers, endpoints->remote))
        return CHANNEL_OUTBOUND;
    if (!*endpoints->remote || is_ephemeral(endpoints->local) == is_ephemeral(endpoints->remote))
        return CHANNEL_SOCKET;
    return is_ephemeral(endpoints->remote) ? CHANNEL_ACCEPTED : CHANNEL_OUTBOUND;
}

static enum channel_kind name_socket(struct call_interpreter *interpreter, struct slice link,
                                     char *target)
{
    struct endpoints endpoints = read_endpoints(link);
    enum channel_kind role = find_role(interpreter, &endpoints);
    const char *address = *endpoints.remote ? endpoints.remote : endpoints.local;
    if (role == CHANNEL_ACCEPTED)
        stpcpy(stpcpy(target, "clients of "), endpoints.local);
    else
        stpcpy(target, *address ? address : "socket");
    return role;
}

/* Pipes and sockets lose their inode numbers, which would give each a row of its own. */
static enum channel_kind name_descriptor(struct call_interpreter *interpreter,
                                         struct slice argument, char *target)
{
    struct slice link = descriptor_link(argument), kind;
    if (!slice_size(link))
        return CHANNEL_UNKNOWN;
    if (take_prefix(&link, "anon_inode:") || take_prefix(&link, "{")) {
        take_prefix(&link, "[");
        kind = link;
        if (!take_until(&link, ']', &kind))
            take_until(&link, '-', &kind); /* {eventfd-count=0, ...} */
        append_unescaped(target, PATH_MAX, kind);
        return CHANNEL_EVENTS;
    }
    append_unescaped(target, PATH_MAX, link);
    enum channel_kind channel = channel_kind_of_link(target);
    if (channel == CHANNEL_PIPE)
        target[strlen("pipe")] = '\0';
    return channel == CHANNEL_SOCKET ? name_socket(interpreter, link, target) : channel;
}

static void name_path(struct slice directory, struct slice argument, char *target)
{
    struct slice path = quoted_text(argument), start = descriptor_link(directory);
    if (!slice_starts(path, "/") && slice_starts(start, "/")) {
        append_unescaped(target, PATH_MAX, start);
        take_prefix(&path, "./");
        if (slice_size(path) == 1)
            take_prefix(&path, ".");
        size_t length = strlen(target);
        if (slice_size(path) && length > 1 && length + 1 < PATH_MAX)
            memcpy(target + length, "/", 2);
    }
    append_unescaped(target, PATH_MAX, path);
}

static bool names_target(uint8_t shape)
{
    return shape == ARG_DESCRIPTOR || shape == ARG_PATH;
}

/* Returns the kind of the first descriptor. */
static enum channel_kind name_targets(struct call_interpreter *interpreter,
                                      const struct logged_call *call)
{
    const uint8_t *shapes = call->info->arguments;
    int count = SYSCALL_MAX_ARGUMENTS;
    while (count && !names_target(shapes[count - 1]))
        count--;

    enum channel_kind channels[2] = {CHANNEL_UNKNOWN, CHANNEL_UNKNOWN};
    struct slice rest = call->arguments, directory = {0};
    for (int i = 0, found = 0; i < count && found < 2; i++) {
        struct slice argument = take_argument(&rest);
        if (shapes[i] == ARG_DESCRIPTOR)
            channels[found] = name_descriptor(interpreter, argument, interpreter->targets[found]);
        else if (shapes[i] == ARG_PATH)
            name_path(directory, argument, interpreter->targets[found]);
        directory = shapes[i] == ARG_DIRECTORY ? argument : (struct slice){0};
        found += names_target(shapes[i]);
    }
    return channels[0];
}

static void note_connection(struct call_interpreter *interpreter, const struct logged_call *call)
{
    struct slice rest = call->arguments;
    take_argument(&rest);
    char address[ADDRESS_SIZE] = "";
    read_socket_address(take_argument(&rest), address);
    add_address(interpreter->servers, address);
    if (*address)
        memcpy(interpreter->targets[0], address, ADDRESS_SIZE);
}

static enum wait_class classify(struct thread_history *history, const struct logged_call *call,
                                const struct span *span, enum channel_kind channel)
{
    enum wait_rule rule = call->info->wait_rule;
    uint64_t values[SYSCALL_MAX_ARGUMENTS];
    bool needs_values = rule == RULE_POLL || rule == RULE_FUTEX || rule == RULE_FCNTL ||
                        rule == RULE_CHILD || rule == RULE_RING ||
                        (rule == RULE_READ && (call->info->sets & SET_NET));
    int count = needs_values ? read_argument_values(call->arguments, values) : 0;
    bool has_values = count > 0 && count > syscall_argument(call->info, ARG_TIMEOUT_MS);

    int64_t descriptor = -1;
    take_integer(&(struct slice){call->arguments.start, call->arguments.end}, &descriptor);
    struct wait_evidence evidence = {
        .arguments = has_values ? values : NULL,
        .error = span->error,
        .unfinished = span->unfinished,
        .channel = channel,
        .wrote_last = history->wrote_last && history->written_descriptor == descriptor,
        .other_end_traced = rule == RULE_CHILD && history->children_traced,
    };
    if (rule == RULE_WRITE && (channel == CHANNEL_OUTBOUND || channel == CHANNEL_ACCEPTED)) {
        history->wrote_last = true;
        history->written_descriptor = descriptor;
    } else if (rule == RULE_READ && evidence.wrote_last && span->bytes) {
        history->wrote_last = false;
    }
    return classify_wait(call->info, &evidence);
}

void interpret_call(struct call_interpreter *interpreter, struct thread_history *history,
                    const struct logged_call *call, struct span *span)
{
    char *first = interpreter->targets[0], *second = interpreter->targets[1];
    *first = *second = '\0';
    if (call->info->wait_rule == RULE_ACCEPT)
        add_address(interpreter->listeners,
                    read_endpoints(descriptor_link(call->result_link)).local);

    /* An opened file is named by its new descriptor, whose path has symbolic links resolved. */
    enum channel_kind channel = CHANNEL_UNKNOWN;
    if ((call->info->sets & SET_FILE) && slice_starts(call->result_link, "</"))
        name_descriptor(interpreter, call->result_link, first);
    else
        channel = name_targets(interpreter, call);
    if (call->info->id == SYSCALL_connect)
        note_connection(interpreter, call);

    span->target = *first ? first : NULL;
    span->second_target = *second ? second : NULL;
    span->wait_class = classify(history, call, span, channel);
}

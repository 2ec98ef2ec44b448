#include "tracer/observers/targets/places.h"

#include "tracer/observers/targets/links.h"
#include "tracer/os/memory.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

void unpack_arguments(const struct call *call, uint64_t values[SYSCALL_MAX_ARGUMENTS])
{
    bool narrow = call->abi == ABI_I386 || call->abi == ABI_ARM;
    uint64_t registers[3 * SYSCALL_MAX_ARGUMENTS] = {0};
    memcpy(registers, call->arguments, sizeof call->arguments);
    for (int index = 0, next = 0; index < SYSCALL_MAX_ARGUMENTS; index++) {
        enum argument_shape shape = call->info->arguments[index];
        if (shape == ARG_INT64 && call->abi == ABI_ARM)
            next += next % 2;
        values[index] = registers[next++];
        if (narrow && (shape == ARG_INT64 || shape == ARG_SPLIT64))
            values[index] |= registers[next++] << 32;
        else if (shape == ARG_SPLIT64 && call->abi != ABI_X32)
            next++;
    }
}

char *join_path(const char *root, const char *base, const char *path)
{
    if (strcmp(root, "/") == 0)
        root = "";
    if (path[0] == '/' || strcmp(base, "/") == 0)
        base = root;
    char *joined = allocated(malloc(strlen(base) + strlen(path) + 2));
    char *end = stpcpy(joined, base);
    /* After a name that may be a symbolic link, ".." could lead anywhere and so must stay. */
    bool is_canonical = true;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && path[0] == '.')
            continue;
        if (is_canonical && length == 2 && path[0] == '.' && path[1] == '.') {
            if (strcmp(joined, root) != 0)
                *(end = strrchr(joined, '/') ?: joined) = '\0';
            continue;
        }
        is_canonical = false;
        *end++ = '/';
        end = mempcpy(end, path, length);
    }
    if (end == joined)
        *end++ = '/';
    *end = '\0';
    return joined;
}

/* "anon_inode:[eventfd]" is "eventfd". */
static char *label_of_link(const char *link)
{
    static const char prefix[] = "anon_inode:";
    if (strncmp(link, prefix, strlen(prefix)) != 0)
        return copy_text(link);
    link += strlen(prefix);
    link += *link == '[';
    if (strcmp(link, "eventpoll]") == 0)
        return copy_text("epoll");
    return allocated(strndup(link, strcspn(link, "]")));
}

void place_describe(struct place *place, const struct look *look, int descriptor, const char *link)
{
    static const char deleted[] = " (deleted)";
    place->descriptor = descriptor;
    if (!link)
        return;
    const struct channel *channel = channel_open(look, descriptor, link);
    place->kind = channel ? channel->kind : channel_kind_of_link(link);
    place->inode = channel ? channel->inode : 0;
    place->opened = channel ? copy_text(channel->label) : label_of_link(link);
    size_t length = strlen(link);
    if (length > strlen(deleted) && strcmp(link + length - strlen(deleted), deleted) == 0)
        place->last_name = allocated(strndup(link, length - strlen(deleted)));
}

static const char *read_link(const struct look *look, int descriptor)
{
    return links_read(look->links, look->tid, descriptor, look->sees_changes, look->now);
}

static void add_descriptor(struct place *place, const struct look *look, int descriptor)
{
    place_describe(place, look, descriptor, descriptor < 0 ? NULL : read_link(look, descriptor));
}

static void add_path(struct place *place, const struct look *look, int directory, uint64_t pointer)
{
    char path[PATH_MAX] = "";
    bool readable = !pointer || read_string(look->tid, pointer, path, sizeof path);
    add_descriptor(place, look, directory);
    place->path = pointer && readable ? copy_text(path) : NULL;
    if (readable && !path[0] && directory != AT_FDCWD)
        return;

    free(place->last_name);
    place->last_name = NULL;
    place->kind = CHANNEL_UNKNOWN;
    place->inode = 0;
    if (!place->path)
        return;
    /* A process takes a new root once, as it starts: even an unseen change is soon noticed. */
    AUTO_FREE char *root =
        copy_text(links_read(look->links, look->tid, LINK_ROOT, true, look->now));
    const char *base = path[0] == '/'          ? "/"
                       : directory == AT_FDCWD ? read_link(look, LINK_CWD)
                                               : place->opened;
    bool has_base = base && base[0] == '/';
    place->name = has_base ? join_path(root ?: "/", base, path) : copy_text(path);
}

/* TCP Fast Open connects by sending. */
static bool may_name_peer(const struct channel *channel)
{
    if (channel->addressed)
        return channel->kind != CHANNEL_ACCEPTED;
    return channel->kind == CHANNEL_SOCKET && channel->protocol == PROTOCOL_TCP;
}

/* A call that names a peer acts on that, whatever its socket has led to before. */
static void add_peer(struct place *place, const struct look *look, const struct call *call)
{
    const struct channel *channel = channel_find(look->channels, place->inode);
    if (!channel || (call->info->id != SYSCALL_connect && !may_name_peer(channel)))
        return;
    struct address address = address_of_call(look->tid, call, false);
    place->path = address_text(&address);
    if (place->path)
        place->name = channel_label_for(channel, place->path);
}

void places_capture(struct places *places, const struct look *look, const struct call *call)
{
    const uint8_t *shapes = call->info->arguments;
    uint64_t values[SYSCALL_MAX_ARGUMENTS];
    unpack_arguments(call, values);
    if (shapes[3] == ARG_MAP_FLAGS && (values[3] & MAP_ANONYMOUS))
        return;

    for (int index = 0; index < SYSCALL_MAX_ARGUMENTS && places->count < 2; index++) {
        enum argument_shape shape = shapes[index];
        if (shape != ARG_DESCRIPTOR && shape != ARG_DIRECTORY && shape != ARG_PATH)
            continue;
        struct place *place = &places->items[places->count++];
        place->argument = index;
        if (shape == ARG_PATH) {
            add_path(place, look, AT_FDCWD, values[index]);
        } else if (shape == ARG_DIRECTORY && shapes[index + 1] == ARG_PATH) {
            add_path(place, look, (int)values[index], values[index + 1]);
            index++;
        } else {
            add_descriptor(place, look, (int)values[index]);
        }
    }
    if (places->items[0].inode &&
        (call->info->id == SYSCALL_connect || call->info->wait_rule == RULE_WRITE))
        add_peer(&places->items[0], look, call);
}

void place_clear(struct place *place)
{
    free(place->opened);
    free(place->path);
    free(place->name);
    free(place->last_name);
    *place = (struct place){0};
}

void places_clear(struct places *places)
{
    while (places->count)
        place_clear(&places->items[--places->count]);
}

const char *places_target(const struct places *places)
{
    return places->items[0].name ?: places->items[0].opened;
}

const char *places_second_target(const struct places *places)
{
    return places->items[1].name ?: places->items[1].opened ?: places->items[0].last_name;
}

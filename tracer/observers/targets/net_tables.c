#include "tracer/observers/targets/net_tables.h"

#include "base/clock.h"
#include "base/lookup.h"
#include "tracer/os/proc.h"
#include "tracer/os/worker.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

/* The most that is saved up, which is also the most for one table: within a worker's deadline. */
#define TIME_BUDGET_NS (80 * NS_PER_MS)
enum { BUDGET_DIVISOR = 20, MAX_NAMESPACES = 64, UNIX_ACCEPTS = 0x10000, UNIX_CONNECTED = 3 };

enum table_id { TABLE_TCP, TABLE_TCP6, TABLE_UDP, TABLE_UDP6, TABLE_UNIX, TABLE_COUNT };

static const struct {
    const char *path, *protocol_name;
    enum protocol protocol;
} proc_tables[TABLE_COUNT] = {
    {"net/tcp", "TCP", PROTOCOL_TCP},    {"net/tcp6", "TCPv6", PROTOCOL_TCP},
    {"net/udp", "UDP", PROTOCOL_UDP},    {"net/udp6", "UDPv6", PROTOCOL_UDP},
    {"net/unix", "UNIX", PROTOCOL_UNIX},
};

/* Kept small, as there may be a great many. */
struct row {
    uint64_t inode;
    bool datagrams, listening, connected;
    union {
        struct {
            struct sockaddr_in6 local, remote;
        };
        char *path;
    };
};

struct net_namespace {
    uint64_t inode;
    ARRAY_OF(struct row) rows[TABLE_COUNT]; /* by inode */
    ARRAY_OF(struct address) listeners;
    bool listeners_read;
};

struct net_tables {
    Hash_table *namespaces;
    int64_t budget_full_ns; /* when the time budget will be full again */
};

static void clear_rows(struct net_namespace *netns, enum table_id table)
{
    if (table == TABLE_UNIX)
        ARRAY_FOREACH (row, &netns->rows[table])
            free(row->path);
    netns->rows[table].count = 0;
}

static void free_namespace(void *entry)
{
    struct net_namespace *netns = entry;
    for (enum table_id table = 0; table < TABLE_COUNT; table++) {
        clear_rows(netns, table);
        free(netns->rows[table].items);
    }
    free(netns->listeners.items);
    free(netns);
}

struct net_tables *net_tables_new(void)
{
    struct net_tables *tables = NEW(struct net_tables);
    tables->namespaces = lookup_by_id_new(free_namespace);
    return tables;
}

void net_tables_free(struct net_tables *tables)
{
    hash_free(tables->namespaces);
    free(tables);
}

static struct net_namespace *namespace_of(struct net_tables *tables, pid_t tid)
{
    AUTO_FREE char *link = proc_link(tid, "ns/net");
    uint64_t inode = link ? strtoull(link + strcspn(link, "0123456789"), NULL, 10) : 0;
    struct net_namespace *netns = lookup_id(tables->namespaces, inode);
    if (netns)
        return netns;
    if (hash_get_n_entries(tables->namespaces) >= MAX_NAMESPACES)
        hash_clear(tables->namespaces);
    netns = NEW(struct net_namespace);
    netns->inode = inode;
    return lookup_add(tables->namespaces, netns);
}

/* "0100007F:1F90": words of eight digits in the host's byte order, then the port. */
static struct sockaddr_in6 parse_endpoint(const char *field)
{
    struct sockaddr_in6 endpoint = {.sin6_family = AF_INET6};
    size_t digits = strcspn(field, ":"), words = MIN(digits / 8, 4);
    if (words == 1)
        endpoint.sin6_addr.s6_addr32[2] = htonl(0xffff);
    for (size_t index = 0; index < words; index++) {
        char word[9] = {0};
        memcpy(word, field + 8 * index, 8);
        endpoint.sin6_addr.s6_addr32[4 - words + index] = strtoul(word, NULL, 16);
    }
    if (field[digits])
        endpoint.sin6_port = htons(strtoul(field + digits + 1, NULL, 16));
    return endpoint;
}

static bool parse_row(char *line, enum table_id table, struct row *row)
{
    enum { INET_FIELDS = 10, UNIX_FIELDS = 7 };
    char *fields[INET_FIELDS], *rest = NULL;
    for (int index = 0; index < (table == TABLE_UNIX ? UNIX_FIELDS : INET_FIELDS); index++)
        if (!(fields[index] = strtok_r(index ? NULL : line, " \n", &rest)))
            return false;
    if (!strchr(fields[0], ':'))
        return false;
    if (table == TABLE_UNIX) {
        *row = (struct row){.inode = strtoull(fields[6], NULL, 10),
                            .datagrams = strtol(fields[4], NULL, 16) == SOCK_DGRAM,
                            .listening = strtol(fields[3], NULL, 16) & UNIX_ACCEPTS,
                            .connected = strtol(fields[5], NULL, 16) == UNIX_CONNECTED,
                            .path = copy_text(strtok_r(NULL, "\n", &rest))};
        return true;
    }
    *row = (struct row){.inode = strtoull(fields[9], NULL, 10),
                        .datagrams = proc_tables[table].protocol == PROTOCOL_UDP,
                        .listening = strtol(fields[3], NULL, 16) == TCP_LISTEN,
                        .local = parse_endpoint(fields[1]),
                        .remote = parse_endpoint(fields[2])};
    row->connected = row->remote.sin6_port != 0;
    return true;
}

static int compare_rows(const void *left, const void *right)
{
    uint64_t first = ((const struct row *)left)->inode, second = ((const struct row *)right)->inode;
    return (first > second) - (first < second);
}

static bool has_time_budget(const struct net_tables *tables)
{
    return tables->budget_full_ns - now_ns() < TIME_BUDGET_NS * BUDGET_DIVISOR;
}

struct table_read {
    pid_t tid;
    enum table_id table;
    bool only_listeners;
    struct net_namespace found;
};

static void read_rows(void *data)
{
    struct table_read *read = data;
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int descriptor = proc_open(read->tid, proc_tables[read->table].path, O_RDONLY);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!stream)
        return;
    /* Listeners come first, and the kernel walks only as far as it must to fill the buffer. */
    char line[512], buffer[4096];
    setvbuf(stream, buffer, _IOFBF, read->only_listeners ? 128 : sizeof buffer);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start < TIME_BUDGET_NS &&
           fgets(line, sizeof line, stream)) {
        struct row row;
        if (!parse_row(line, read->table, &row))
            continue;
        if (read->only_listeners && !row.listening)
            break;
        ARRAY_PUSH(&read->found.rows[read->table], row);
    }
    fclose(stream);
}

static void free_table_read(void *data)
{
    struct table_read *read = data;
    clear_rows(&read->found, read->table);
    free(read->found.rows[read->table].items);
    free(read);
}

static void read_table(struct net_tables *tables, struct net_namespace *netns, pid_t tid,
                       enum table_id table, bool only_listeners)
{
    int64_t start = now_ns();
    struct table_read *read = NEW(struct table_read);
    *read = (struct table_read){.tid = tid, .table = table, .only_listeners = only_listeners};
    if (run_with_deadline(tid, RESOURCE_SEARCH, (struct work){read_rows, free_table_read, read})) {
        ARRAY_FOREACH (row, &read->found.rows[table]) {
            if (only_listeners)
                ARRAY_PUSH(&netns->listeners, address_from_bytes(&row->local, sizeof row->local));
            else
                ARRAY_PUSH(&netns->rows[table], *row);
        }
        read->found.rows[table].count = 0;
        free_table_read(read);
    }
    tables->budget_full_ns =
        MAX(tables->budget_full_ns, start) + (now_ns() - start) * BUDGET_DIVISOR;
}

static const struct row *find_row(const struct net_namespace *netns, enum table_id table,
                                  uint64_t inode)
{
    if (!inode || !netns->rows[table].count)
        return NULL;
    return bsearch(&(struct row){.inode = inode}, netns->rows[table].items,
                   netns->rows[table].count, sizeof(struct row), compare_rows);
}

struct protocol_query {
    char path[48], name[32];
};

static void read_protocol_name(void *data)
{
    struct protocol_query *query = data;
    getxattr(query->path, "system.sockprotoname", query->name, sizeof query->name - 1);
}

static enum table_id table_of_socket(pid_t tid, int descriptor, struct socket_facts *facts)
{
    struct protocol_query query = {0};
    char *name = query.name;
    snprintf(query.path, sizeof query.path, "/proc/%d/fd/%d", tid, descriptor);
    run_on_copy(tid, RESOURCE_DESCRIPTORS, read_protocol_name, &query, sizeof query);
    name[strcspn(name, "-")] = '\0';
    *facts = (struct socket_facts){.protocol = strcmp(name, "NETLINK") == 0 ? PROTOCOL_NETLINK
                                                                            : PROTOCOL_OTHER};
    enum table_id table = 0;
    while (table < TABLE_COUNT && strcmp(name, proc_tables[table].protocol_name) != 0)
        table++;
    return table;
}

static struct address unix_address(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (path)
        memcpy(address.sun_path, path, strnlen(path, sizeof address.sun_path));
    if (address.sun_path[0] == '@')
        address.sun_path[0] = '\0';
    return address_from_bytes(&address, sizeof address);
}

bool net_tables_find(struct net_tables *tables, pid_t tid, int descriptor, uint64_t inode,
                     struct socket_facts *facts)
{
    enum table_id table = table_of_socket(tid, descriptor, facts);
    if (table == TABLE_COUNT)
        return facts->protocol == PROTOCOL_NETLINK;
    facts->protocol = proc_tables[table].protocol;
    facts->datagrams = facts->protocol == PROTOCOL_UDP;

    struct net_namespace *netns = namespace_of(tables, tid);
    const struct row *row = find_row(netns, table, inode);
    if ((!row || !(row->connected || row->listening)) && has_time_budget(tables)) {
        clear_rows(netns, table);
        read_table(tables, netns, tid, table, false);
        if (netns->rows[table].count)
            qsort(netns->rows[table].items, netns->rows[table].count, sizeof *row, compare_rows);
        row = find_row(netns, table, inode);
    }
    if (!row)
        return false;
    facts->datagrams = row->datagrams;
    facts->listening = row->listening;
    facts->connected = row->connected;
    if (table == TABLE_UNIX) {
        /* The table has only each socket's own name, and a client's has none. */
        const struct row *peer = row->path ? NULL : find_row(netns, table, unix_socket_peer(inode));
        facts->local = unix_address(row->path);
        facts->remote = unix_address(peer ? peer->path : NULL);
        facts->connected |= peer != NULL;
    } else {
        facts->local = address_from_bytes(&row->local, sizeof row->local);
        facts->remote = address_from_bytes(&row->remote, sizeof row->remote);
    }
    return true;
}

static bool match_listener(const struct net_namespace *netns, const struct address *local,
                           struct address *listener)
{
    ARRAY_FOREACH (candidate, &netns->listeners) {
        if (address_covers(candidate, local)) {
            *listener = *candidate;
            return true;
        }
    }
    return false;
}

bool net_tables_find_listener(struct net_tables *tables, pid_t tid, const struct address *local,
                              bool refresh, struct address *listener)
{
    struct net_namespace *netns = namespace_of(tables, tid);
    if (match_listener(netns, local, listener))
        return true;
    if (netns->listeners_read && !(refresh && has_time_budget(tables)))
        return false;
    netns->listeners.count = 0;
    netns->listeners_read = true;
    read_table(tables, netns, tid, TABLE_TCP, true);
    read_table(tables, netns, tid, TABLE_TCP6, true);
    return match_listener(netns, local, listener);
}

#include "rpc/server/listener.h"

#include "base/file.h"
#include "rpc/protocol.h"

#include <arpa/inet.h>
#include <errno.h>
#include <gnutls/x509.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

char *listener_split(const char *authority, int *port) {
    g_autofree char *url = g_strconcat("http://", authority, NULL);
    g_autofree char *host = NULL;
    bool is_valid =
        !strpbrk(authority, "/@?#") && g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, port, NULL);
    return is_valid && *host ? g_steal_pointer(&host) : NULL;
}

bool listener_is_loopback(const char *host) {
    unsigned char four[sizeof(struct in_addr)];
    struct in6_addr six;
    if (inet_pton(AF_INET, host, four) == 1)
        return four[0] == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, host, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
}

/* Clients dial 127.0.0.1 by default, so that is what `localhost` should mean. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *found) {
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        if (each->ai_family == AF_INET)
            return each;
    return found;
}

tn_status listener_resolve(Arena *arena, const char *text, ListenAddress *address, Error *err) {
    int port = -1;
    g_autofree char *host = listener_split(text, &port);
    if (!host || port < 0) {
        error_format(err, "--listen takes HOST:PORT, and \"%s\" is not that", text);
        error_format_hint(err, "--listen " PROTOCOL_DEFAULT_ADDRESS ", or [::1]:9190, or 0.0.0.0:9190 for "
                               "every network");
        return TN_USAGE;
    }

    struct addrinfo *found = NULL;
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(host, arena_printf(arena, "%d", port), &wanted, &found);
    if (code != 0) {
        error_format(err, "cannot listen on %s: %s", text, gai_strerror(code));
        return error_hint(err, "--listen with a name or an address of this machine");
    }

    const struct addrinfo *chosen = prefer_ipv4(found);
    char numbers[NI_MAXHOST] = "";
    getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numbers, sizeof numbers, NULL, 0, NI_NUMERICHOST);
    *address = (ListenAddress){.text = text,
                               .host = arena_printf(arena, "%s", host),
                               .resolved_bytes = chosen->ai_addrlen,
                               .is_loopback = listener_is_loopback(numbers)};
    memcpy(&address->resolved, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return TN_OK;
}

static const char *hint_for(int code) {
    switch (code) {
    case EADDRINUSE:
        return "`tuned status`, to see whether a daemon runs there; or another port with --listen";
    case EACCES: return "--listen with a port above 1023";
    default: return "--listen with an address of this machine";
    }
}

tn_status listener_open(const ListenAddress *address, int *descriptor, int *port, Error *err) {
    const int on = 1;
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } bound = {.six = {0}};
    socklen_t bound_bytes = sizeof bound;
    int listener = socket(address->resolved.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* A restart need not wait for the old connections to time out. Accepted sockets inherit TCP_NODELAY. */
    if (listener >= 0 && setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        bind(listener, (const struct sockaddr *)&address->resolved, address->resolved_bytes) == 0 &&
        listen(listener, SOMAXCONN) == 0 && getsockname(listener, &bound.any, &bound_bytes) == 0) {
        *descriptor = listener;
        *port = ntohs(bound.any.sa_family == AF_INET ? bound.four.sin_port : bound.six.sin6_port);
        return TN_OK;
    }

    int code = errno;
    if (listener >= 0)
        close(listener);
    error_format(err, "cannot listen on %s: %s", address->text, g_strerror(code));
    return error_hint(err, "%s", hint_for(code));
}

static gnutls_datum_t datum_of(const char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static tn_status check_certificate(const char *path, const char *text, Error *err) {
    gnutls_datum_t pem = datum_of(text);
    gnutls_x509_crt_t certificate = NULL;
    int code = gnutls_x509_crt_init(&certificate);
    if (code == GNUTLS_E_SUCCESS)
        code = gnutls_x509_crt_import(certificate, &pem, GNUTLS_X509_FMT_PEM);
    gnutls_x509_crt_deinit(certificate);
    if (code == GNUTLS_E_SUCCESS)
        return TN_OK;
    error_format(err, "%s is not a certificate in PEM form", path);
    return error_hint(err, "--tls-cert with a file that has a line BEGIN CERTIFICATE; see docs/access.md");
}

/* libmicrohttpd makes the same call, but does not say why it failed. */
static int pair_up(const TlsIdentity *identity) {
    gnutls_datum_t certificate = datum_of(identity->certificate), key = datum_of(identity->key);
    gnutls_certificate_credentials_t credentials = NULL;
    int code = gnutls_certificate_allocate_credentials(&credentials);
    if (code != GNUTLS_E_SUCCESS)
        return code;
    code = gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return code;
}

tn_status listener_read_identity(Arena *arena, const char *certificate_path, const char *key_path,
                                 TlsIdentity *identity, Error *err) {
    if (!certificate_path || !key_path) {
        error_format(err, "--tls-cert and --tls-key go together");
        error_format_hint(err, "give both; docs/access.md shows how to make them");
        return TN_USAGE;
    }

    TRY(file_read_text(arena, certificate_path, &identity->certificate, err));
    TRY(file_read_text(arena, key_path, &identity->key, err));
    TRY(check_certificate(certificate_path, identity->certificate, err));

    int code = pair_up(identity);
    if (code == GNUTLS_E_CERTIFICATE_KEY_MISMATCH) {
        error_format(err, "%s is not the key of the certificate %s", key_path, certificate_path);
        return error_hint(err, "--tls-key with the key that the certificate was made for");
    }
    if (code < 0) {
        error_format(err, "%s is not a usable private key in PEM form: %s", key_path, gnutls_strerror(code));
        return error_hint(err, "--tls-key with a key that has no passphrase; `openssl pkey` removes one");
    }
    return TN_OK;
}

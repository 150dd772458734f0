#include "rpc/server/access.h"

#include "rpc/server/listener.h"

#include <gnutls/gnutls.h>
#include <string.h>

enum { DIGEST_BYTES = 32 };

/* Guards against DNS rebinding: a site can point its own name at 127.0.0.1, and a browser then takes its
 * pages for the daemon's own. Only the Host header gives that away. */
static bool names_this_machine(const AccessPolicy *access, const char *authority) {
    int port = 0;
    g_autofree char *host = listener_split(authority, &port);
    return host && (listener_is_loopback(host) || g_ascii_strcasecmp(host, "localhost") == 0 ||
                    g_ascii_strcasecmp(host, access->host) == 0);
}

/* Either scheme will do, since a proxy may have ended the TLS. */
static bool is_origin_of(const char *origin, const char *authority) {
    if (!authority || !(g_str_has_prefix(origin, "http://") || g_str_has_prefix(origin, "https://")))
        return false;
    return g_ascii_strcasecmp(strstr(origin, "//") + strlen("//"), authority) == 0;
}

bool access_check_site(const AccessPolicy *access, Exchange *exchange) {
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    const char *origin = exchange_header(exchange, MHD_HTTP_HEADER_ORIGIN);
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");

    if (!access->token && host && !names_this_machine(access, host)) {
        exchange_refuse_with(exchange, MHD_HTTP_FORBIDDEN,
                             "use localhost or 127.0.0.1, or start the daemon with a token",
                             "the Host header does not name this machine's loopback address");
        return false;
    }

    if ((origin && !is_origin_of(origin, host)) ||
        (site && !g_str_equal(site, "same-origin") && !g_str_equal(site, "none"))) {
        exchange_refuse_with(exchange, MHD_HTTP_FORBIDDEN,
                             "type the daemon's address into the browser yourself",
                             "the request comes from a web page of another origin");
        return false;
    }
    return true;
}

static void digest_of(const char *text, guint8 digest[DIGEST_BYTES]) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    gsize bytes = DIGEST_BYTES;
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &bytes);
}

/* Digests have one length, so the comparison's time tells nothing of the token. */
static bool is_same_secret(const char *left, const char *right) {
    guint8 a[DIGEST_BYTES], b[DIGEST_BYTES];
    digest_of(left, a);
    digest_of(right, b);
    return gnutls_memcmp(a, b, DIGEST_BYTES) == 0;
}

bool access_check_token(const AccessPolicy *access, Exchange *exchange) {
    static const char SCHEME[] = "Bearer ";
    if (!access->token)
        return true;

    const char *header = exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    bool has_token = header && g_ascii_strncasecmp(header, SCHEME, strlen(SCHEME)) == 0;
    if (has_token) {
        g_autofree char *token = g_strdup(header + strlen(SCHEME));
        if (is_same_secret(g_strstrip(token), access->token))
            return true;
    }

    exchange_add_header(exchange, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    exchange_refuse_with(exchange, MHD_HTTP_UNAUTHORIZED,
                         "put the daemon's token in TUNED_TOKEN, or name its file with --token-file", "%s",
                         has_token ? "the token is wrong" : "the daemon needs a token, and none was sent");
    return false;
}

bool access_check_media_type(Exchange *exchange) {
    const char *header = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_TYPE);
    g_autofree char *type = header ? g_strndup(header, strcspn(header, ";")) : NULL;
    if (type && g_ascii_strcasecmp(g_strstrip(type), MEDIA_JSON) == 0)
        return true;
    exchange_refuse_with(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                         "send the header Content-Type: " MEDIA_JSON, "the content type is not JSON");
    return false;
}

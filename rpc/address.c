#include "rpc/address.h"

#include "rpc/protocol.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

/* Null if the URL has none. */
static char *part_of(Arena *arena, CURLU *url, CURLUPart part) {
    char *text = NULL;
    char *copy = curl_url_get(url, part, &text, 0) == CURLUE_OK ? arena_printf(arena, "%s", text) : NULL;
    curl_free(text);
    return copy;
}

/* libcurl never asks a resolver about "localhost", and writes every form of an IPv4 address with dots. */
static bool is_loopback(const char *host) {
    g_autofree char *bare = g_strstrip(g_strdelimit(g_ascii_strdown(host, -1), "[]", ' '));
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, bare, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, bare, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six) ||
               (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == IN_LOOPBACKNET);
    return g_str_equal(bare, "localhost") || g_str_has_suffix(bare, ".localhost");
}

/* The text is not quoted, since it may hold a password. */
static tn_status refuse(const char *reason, Error *err) {
    error_format(err, "--server takes an HTTP or HTTPS URL: %s", reason);
    error_format_hint(err, "--server http://" PROTOCOL_DEFAULT_ADDRESS);
    return TN_USAGE;
}

tn_status address_parse(Arena *arena, const char *text, bool expects_tls, Address *address, Error *err) {
    bool has_scheme = strstr(text, "://") != NULL;
    const char *whole = has_scheme ? text : arena_printf(arena, "http%s://%s", expects_tls ? "s" : "", text);
    g_autoptr(CURLU) url = curl_url();
    CURLUcode code = *text == '/' ? CURLUE_NO_HOST : curl_url_set(url, CURLUPART_URL, whole, 0);
    if (code == CURLUE_OK && !has_scheme && !part_of(arena, url, CURLUPART_PORT))
        code = curl_url_set(url, CURLUPART_PORT, PROTOCOL_DEFAULT_PORT, 0);
    if (code != CURLUE_OK)
        return refuse(curl_url_strerror(code), err);

    const char *scheme = part_of(arena, url, CURLUPART_SCHEME), *host = part_of(arena, url, CURLUPART_HOST);
    char *base = part_of(arena, url, CURLUPART_URL);
    address->is_secure = g_strcmp0(scheme, "https") == 0;
    if (!base || !host || (!address->is_secure && g_strcmp0(scheme, "http") != 0))
        return refuse("this one has another scheme", err);
    if (part_of(arena, url, CURLUPART_USER) || part_of(arena, url, CURLUPART_PASSWORD))
        return refuse("it may hold no user or password; a token goes in TUNED_TOKEN or --token-file", err);
    if (strpbrk(text, "?#"))
        return refuse("it may hold no query or fragment", err);

    while (g_str_has_suffix(base, "/"))
        base[strlen(base) - 1] = '\0';
    address->url = base;
    address->is_loopback = is_loopback(host);
    return TN_OK;
}

package pgurl

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// prismaOptions are the options of Prisma and node-postgres that neither pgx nor the server accepts.
var prismaOptions = []string{
	"schema", "connection_limit", "sslaccept", "sslidentity",
	"pgbouncer", "pool_timeout", "socket_timeout", "statement_cache_size", "single_use_connections",
	"max_connection_lifetime", "max_idle_connection_lifetime", "uselibpqcompat", "query_timeout",
}

// urlQuery is the decoded query string of a URL.
type urlQuery map[string]string

// parseURL translates Prisma's options to pgx's, and lets pgx parse the result.
func parseURL(connString string) (*pgxpool.Config, error) {
	address, query, err := splitURL(connString)
	if err != nil {
		return nil, err
	}
	if query["schema"] != "" {
		query["search_path"] = pgx.Identifier{query["schema"]}.Sanitize()
	}
	limit := query["connection_limit"]
	if limit != "" {
		size, err := strconv.ParseInt(limit, 10, 32)
		if err != nil || size < 1 {
			return nil, errors.New("connection_limit must be a positive integer")
		}
		query["pool_max_conns"] = cmp.Or(query["pool_max_conns"], limit)
	}
	if err := translateNodeTLS(query); err != nil {
		return nil, err
	}
	translatePrismaTLS(address, query)

	identity := query["sslidentity"]
	for _, name := range prismaOptions {
		delete(query, name)
	}
	config, err := pgxpool.ParseConfig(address + query.encode())
	if err != nil {
		return nil, redactError(err, errMalformedURL)
	}
	if identity != "" {
		if err := loadClientCertificate(&config.ConnConfig.Config, identity, query["sslpassword"]); err != nil {
			return nil, fmt.Errorf("sslidentity: %w", err)
		}
	}
	return config, nil
}

// urlParts matches a URL's address and its query, which net/url cannot do for a list of hosts. The
// address may have only one @, before any /: the rest of a password with a bare @ or / would
// become the name of the host or the database, which errors print.
var urlParts = regexp.MustCompile(`^(\w+://(?:[^@/]*@)?([^@?]*))(?:\?(.*))?$`)

// misplacedOption matches an option after the wrong separator. It would become part of the database's
// name, which errors print, or of another option's value, which may be ignored.
var misplacedOption = regexp.MustCompile(`[?&;,]\w+=`)

func splitURL(connString string) (address string, query urlQuery, err error) {
	parts := urlParts.FindStringSubmatch(connString)
	if parts == nil {
		return "", nil, errMalformedURL
	}
	if misplacedOption.MatchString(parts[2]) {
		return "", nil, errSeparator
	}
	query = urlQuery{}
	for _, pair := range strings.FieldsFunc(parts[3], func(r rune) bool { return r == '&' }) {
		name, encoded, hasValue := strings.Cut(pair, "=")
		if misplacedOption.MatchString(pair) && name != "password" && name != "sslpassword" {
			return "", nil, errSeparator
		}
		value, err := url.PathUnescape(decodePlusSigns(name, encoded))
		if err != nil || !hasValue || !optionName.MatchString(name) {
			return "", nil, errMalformedURL
		}
		query[name] = value
	}
	return parts[1], query, nil
}

// decodePlusSigns replaces a + with a space, as Prisma does, where libpq's literal + cannot be meant:
// in Prisma's own options, and between command-line switches. In a password it stays a +.
func decodePlusSigns(name, encoded string) string {
	switch name {
	case "schema", "sslidentity":
		return strings.ReplaceAll(encoded, "+", " ")
	case "options":
		return strings.NewReplacer("+-c+", " -c ", "-c+", "-c ", "+-", " -").Replace(encoded)
	}
	return encoded
}

func (q urlQuery) encode() string {
	values := url.Values{}
	for name, value := range q {
		values.Set(name, value)
	}
	return "?" + strings.ReplaceAll(values.Encode(), "+", "%20")
}

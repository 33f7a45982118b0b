package dial

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A DATABASE_URL is often written for another client, such as Prisma, JDBC or the mysql command. The
// Go drivers send each parameter that they do not know to the server as a session variable, so this
// file translates the common ones first.

// poolParameters configure the other client's connection pool, and are dropped.
var poolParameters = []string{"connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "pgbouncer", "pool", "reconnect"}

func translatePostgresURL(address string) string {
	base, query, _ := strings.Cut(address, "?")
	var pairs []string
	for pair := range strings.SplitSeq(query, "&") {
		switch name, value, _ := strings.Cut(pair, "="); {
		case name == "schema": // Prisma's is one case-sensitive name
			pairs = append(pairs, "search_path=%22"+value+"%22")
		case name == "currentSchema":
			pairs = append(pairs, "search_path="+value)
		case !slices.Contains(poolParameters, name):
			pairs = append(pairs, pair)
		}
	}
	return strings.TrimSuffix(base+"?"+strings.Join(pairs, "&"), "?")
}

// mysqlTLSModes maps the values of ssl-mode, and of Prisma's sslaccept, to the driver's tls parameter.
// The driver has no mode that verifies the CA alone.
var mysqlTLSModes = map[string]string{
	"disabled": "false", "preferred": "preferred", "required": "skip-verify", "verify_ca": "true", "verify_identity": "true",
	"strict": "true", "accept_invalid_certs": "skip-verify",
}

var (
	sessionVariableName = regexp.MustCompile(`^[\w.@]+$`)
	charsetList         = regexp.MustCompile(`^[\w,]+$`)
)

func formatMySQLDSN(u *url.URL) (string, error) {
	server := "tcp(" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")) + ")"
	query := u.Query()
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := query[name][len(query[name])-1]
		switch normalized := strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name)); {
		case slices.Contains(poolParameters, name):
		case normalized == "socket", normalized == "unixsocket", normalized == "socketpath":
			server = "unix(" + strings.Trim(value, "()") + ")"
		case normalized == "sslmode", normalized == "sslaccept":
			mode, ok := mysqlTLSModes[strings.ToLower(value)]
			if !ok || query.Has("tls") {
				return "", fmt.Errorf("URL parameter %s: use DISABLED, PREFERRED, REQUIRED or VERIFY_IDENTITY, and no tls parameter beside it", name)
			}
			pairs = append(pairs, "tls="+mode)
		case strings.HasPrefix(normalized, "ssl"), normalized == "usessl":
			return "", fmt.Errorf("URL parameter %.40q is not supported: use ssl-mode=VERIFY_IDENTITY, and name a private CA's file in SSL_CERT_FILE", name)
		case name == "schema":
			return "", errors.New("URL parameter schema is not supported: name the database in the path, as in mysql://host/db")
		case !sessionVariableName.MatchString(name):
			return "", fmt.Errorf("URL parameter %.40q is neither an option of go-sql-driver/mysql nor a session variable: remove it", name)
		case name == "charset" && charsetList.MatchString(value): // the driver does not unescape this one
			pairs = append(pairs, "charset="+value)
		default:
			pairs = append(pairs, name+"="+url.QueryEscape(value))
		}
	}
	password, _ := u.User.Password()
	return fmt.Sprintf("%s:%s@%s/%s?%s", u.User.Username(), password, server, url.PathEscape(strings.TrimPrefix(u.Path, "/")), strings.Join(pairs, "&")), nil
}

package dial

import (
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice/test/testenv"
)

func TestURLParametersOfOtherClients(t *testing.T) {
	for address, expected := range map[string]string{
		"postgres://u:p@h/db":                                     "postgres://u:p@h/db",
		"postgres://h/db?sslmode=require&options=-c%20a%3Db":      "postgres://h/db?sslmode=require&options=-c%20a%3Db",
		"postgres://h/db?schema=Shop&connection_limit=5":          "postgres://h/db?search_path=%22Shop%22",
		"postgres://h/db?pgbouncer=true&currentSchema=a,b":        "postgres://h/db?search_path=a,b",
		"mysql://u:p@h/db?charset=utf8mb4,utf8&loc=Europe%2FOslo": "u:p@tcp(h:3306)/db?charset=utf8mb4,utf8&loc=Europe%2FOslo",
		"mysql://u@h:1/db?ssl-mode=REQUIRED":                      "u:@tcp(h:1)/db?tls=skip-verify",
		"mysql://u@h/db?sslMode=verify_identity&reconnect=true":   "u:@tcp(h:3306)/db?tls=true",
		"mysql://u@localhost/db?socket=/run/mysqld.sock":          "u:@unix(/run/mysqld.sock)/db?",
		"mysql://h/db?ssl-mode=on":                                "error: URL parameter ssl-mode",
		"mysql://h/db?ssl-ca=ca.pem":                              `error: URL parameter "ssl-ca"`,
		"mysql://h/db?schema=shop":                                "error: URL parameter schema",
		"mysql://h/db?connect-timeout=5":                          `error: URL parameter "connect-timeout"`,
	} {
		_, dsn, err := parseDataSource(address, ".")
		if err != nil && !strings.HasPrefix("error: "+err.Error(), expected) || err == nil && dsn != expected {
			t.Errorf("%s: got %q, %v; expected %s", address, dsn, err, expected)
		}
	}
}

func queryText(t *testing.T, address, query string) (text string) {
	t.Helper()
	db, err := SQL(address, ".")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	if err := db.QueryRowContext(t.Context(), query).Scan(&text); err != nil {
		t.Fatal(err)
	}
	return text
}

func TestServersAcceptTranslatedParameters(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	if path := queryText(t, testenv.Postgres(t)+"&schema=Shop&connection_limit=5", "SHOW search_path"); path != `"Shop"` {
		t.Errorf("search_path is %s", path)
	}
	socket := queryText(t, "mysql://root@"+testenv.MariaDB(t)+"/test?ssl-mode=PREFERRED", "SELECT @@socket")
	if charset := queryText(t, "mysql://root@localhost:1/test?charset=latin1,utf8&socket="+socket, "SELECT @@character_set_client"); charset != "latin1" {
		t.Errorf("the character set is %s", charset)
	}
}

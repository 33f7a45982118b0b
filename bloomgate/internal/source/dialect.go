package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

type dialect uint8

const (
	sqlite dialect = iota
	postgres
	mysql
)

// Drivers quote a DSN that they cannot read, and may fail to find the password in it.
var quotesDSN = regexp.MustCompile(`://|\bparse\b|connection info string`)

// detectDialect queries the server, because the driver may be wrapped in another type. It also reads
// the name of the database, which for SQLite is the path of its file.
func (t *table) detectDialect(ctx context.Context) error {
	if err := t.DB.PingContext(ctx); err != nil {
		if quotesDSN.MatchString(err.Error()) {
			err = errors.New("the driver cannot read the database's address: check its form, and percent-encode the password")
		}
		return err
	}
	var version string
	if err := t.queryRow(ctx, "SELECT version()", nil, &version); err != nil {
		if t.queryRow(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'", nil, &t.database) != nil {
			return fmt.Errorf("cannot tell whether this is SQLite, PostgreSQL or MySQL (use Func for others): %w", err)
		}
		if info, err := os.Stat(t.database); err == nil { // an in-memory database has no file
			t.file = &databaseFile{path: t.database, info: info}
			t.reader.DetectReplacement = t.file.detectReplacement
		}
		t.dialect = sqlite
		return nil
	}
	if t.isCockroach = strings.Contains(version, "CockroachDB"); t.isCockroach || strings.Contains(version, "PostgreSQL") {
		t.dialect = postgres
		return t.queryRow(ctx, "SELECT current_database() || '.' || coalesce(current_schema(), '')", nil, &t.database)
	}
	t.dialect = mysql
	return t.queryRow(ctx, "SELECT COALESCE(DATABASE(), '')", nil, &t.database)
}

// quoteName uses backticks on SQLite, which takes an unknown name in double quotes for a string.
func (d dialect) quoteName(names ...string) string {
	delimiter := "`"
	if d == postgres {
		delimiter = `"`
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = delimiter + strings.ReplaceAll(name, delimiter, delimiter+delimiter) + delimiter
	}
	return strings.Join(quoted, ".")
}

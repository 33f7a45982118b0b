package mysql

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice/sluice/changefeed"
)

var (
	errStatementFormat = errors.New("a write was logged as a statement, so its rows are unknown: binlog_format must be ROW in every session")

	// leadingWords captures a statement's first two words, after any comments. The content of a
	// versioned comment, such as /*!40000 ALTER ... */, is part of the statement.
	leadingWords = regexp.MustCompile(`(?s)^(?:\s|\(|/\*M?!\d*|/\*.*?\*/|(?:#|--)[^\n]*)*(\w*)\s*(\w*)`)
)

// handleStatement handles an event that has SQL text instead of rows. The text is not parsed: a
// statement that may have changed a followed table ends the stream, which resets the resources.
func (d *decoder) handleStatement(statement string) error {
	if statement == "BEGIN" || statement == "COMMIT" {
		return nil
	}
	words := leadingWords.FindStringSubmatch(statement)
	verb, object := strings.ToUpper(words[1]), strings.ToUpper(words[2])
	switch verb {
	case "XA":
		if object == "COMMIT" {
			// Its rows were logged when it was prepared, and a scan since then has not seen them.
			return errors.New("a prepared XA transaction committed")
		}
		return nil
	case "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "GRANT", "REVOKE", "ANALYZE", "OPTIMIZE", "FLUSH":
		return nil
	case "INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "SELECT", "WITH", "DO", "CALL":
		return errStatementFormat // through a view, trigger or function, it can write to any table
	}
	for i, table := range d.tables {
		dropsSchema := verb == "DROP" && (object == "DATABASE" || object == "SCHEMA") && containsIdentifier(statement, table.schema)
		if !dropsSchema && !containsIdentifier(statement, table.name) {
			continue
		}
		if verb != "TRUNCATE" {
			return fmt.Errorf("table %q may have been changed by a statement that starts with %s", table.name, verb)
		}
		if err := d.handle(changefeed.Event{Kind: changefeed.TableReset, TableIndex: i}); err != nil {
			return err
		}
	}
	return nil
}

// containsIdentifier reports whether name occurs in sql other than as part of a longer identifier.
func containsIdentifier(sql, name string) bool {
	quoted := strings.ReplaceAll(regexp.QuoteMeta(name), "`", "`+")
	found, err := regexp.MatchString(`(?i)(^|[^\w$])`+quoted+`($|[^\w$])`, sql)
	return found || err != nil
}

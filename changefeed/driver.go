package changefeed

import (
	"context"
	"fmt"
	"strings"
)

// Driver reads one database's changes. Packages postgres, mysql and sqlite implement it.
type Driver interface {
	// GetAddress identifies the database, without credentials.
	GetAddress() string
	// InspectTable reports whether the table can be followed. It changes nothing. An error means
	// that the database could not be queried.
	InspectTable(ctx context.Context, table Table) (TableStatus, error)
	// ExecuteStatements runs a TableStatus's InstallSQL or RemoveSQL in one transaction.
	ExecuteStatements(ctx context.Context, statements []string) error
	// OpenStream returns a stream of every change to tables that commits after it has returned.
	// ctx bounds only the call.
	OpenStream(ctx context.Context, tables []Table) (Stream, error)
}

// Stream is an open connection to a database's changes. ReadEvents and ReadPosition are called
// concurrently, each from one goroutine. Either returns an error as soon as changes may have been
// missed, as after a schema change; the feed then opens a new stream and resets its resources.
type Stream interface {
	// ReadEvents passes events to handle in commit order, until it fails or ctx ends.
	ReadEvents(ctx context.Context, handle func(Event) error) error
	// ReadPosition returns a position that is at or after every commit made before the call.
	ReadPosition(ctx context.Context) (uint64, error)
	// Close releases the stream's connections, after both methods have returned.
	Close()
}

// EventKind says what an Event reports.
type EventKind uint8

// The kinds of Event.
const (
	RowWritten      EventKind = iota + 1 // a row with Key was inserted or updated
	RowDeleted                           // a row with Key was deleted, or was given another key
	TableReset                           // rows with unknown keys changed, as by TRUNCATE
	PositionReached                      // every commit up to Position has been reported
)

// Event is one item of a Stream.
type Event struct {
	Kind EventKind
	// TableIndex is an index into the tables that were passed to OpenStream.
	TableIndex int
	// Key has one value for each of the table's KeyColumns: nil, int64, uint64, float64, string
	// or []byte, as a SELECT would return it. It is valid only until the handler returns.
	Key []any
	// Position is set for PositionReached.
	Position uint64
}

// Table names the rows that a resource's IDs come from.
type Table struct {
	// Name is "table" or "schema.table", spelled as in the catalog.
	Name string
	// KeyColumns are the columns that make up an ID.
	KeyColumns []string
	// Where is the source's SQL condition. Empty means every row. The feed does not evaluate it:
	// it reports every row, and only checks that the condition depends on nothing but the row.
	Where string
}

// SplitName returns the parts of Name. schema is empty if Name has none.
func (t Table) SplitName() (schema, name string) {
	if schema, name, found := strings.CutLast(t.Name, "."); found {
		return schema, name
	}
	return "", t.Name
}

// TableStatus says whether a table can be followed, and which steps lead there.
type TableStatus struct {
	// Blocker is why the table cannot be followed or its feed must not be installed, with the
	// step that removes the cause if there is one. Empty means none.
	Blocker string
	// MissingPrivilege is the grant that the user lacks for streaming. It does not prevent an
	// installation, which may run as another user. Empty means none.
	MissingPrivilege string
	// InstallSQL has the statements that are still needed. Empty means none.
	InstallSQL []string
	// RemoveSQL has the statements that undo an installation. Empty means nothing is installed.
	RemoveSQL []string
	// Warnings lists changes that the feed misses, but that cannot cause a false 404.
	Warnings []string
	// Columns lists the names of the table's columns.
	Columns []string
}

// NotReadyError says why a table has no feed.
type NotReadyError struct {
	Table, Reason string
}

func (e *NotReadyError) Error() string { return fmt.Sprintf("table %q: %s", e.Table, e.Reason) }

// CheckReady returns a *NotReadyError with the next step, or nil if table can be streamed.
func (s TableStatus) CheckReady(table Table) error {
	switch {
	case s.Blocker != "":
		return &NotReadyError{table.Name, s.Blocker}
	case len(s.InstallSQL) > 0:
		return &NotReadyError{table.Name, "the change feed is not installed: run `sluice feed install -c FILE`, or call Feed.Install"}
	case s.MissingPrivilege != "":
		return &NotReadyError{table.Name, s.MissingPrivilege}
	}
	return nil
}

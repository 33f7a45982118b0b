package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

const (
	pollInterval = 10 * time.Millisecond
	pageRowCount = 2000
)

// stream polls sluice_changes. Its positions are values of the column seq.
type stream struct {
	// ReadEvents and ReadPosition each have a connection, since they run concurrently.
	reader, control sqlconn.Conn
	tables          []changefeed.Table
	sourceNames     []string // for each table
	cursor          changeRow

	// What the stream was opened on.
	path          string
	file          os.FileInfo
	schemaVersion int64
	// lastProbe is the newest row at the latest call to ReadPosition.
	lastProbe changeRow
}

type changeRow struct {
	seq, nonce int64
	source     string
	isDeleted  bool
	key        [maxKeyColumns]any
}

// OpenStream implements changefeed.Driver.
func (d *Driver) OpenStream(ctx context.Context, tables []changefeed.Table) (changefeed.Stream, error) {
	s := &stream{tables: tables}
	var err error
	if s.path, err = d.resolvePath(ctx); err != nil {
		return nil, err
	}
	// The file is identified before it is opened, so that a replacement in between is noticed.
	if s.file, err = os.Stat(s.path); err != nil {
		return nil, err
	}
	if s.reader, err = d.openConnection(ctx); err != nil {
		return nil, err
	}
	if s.control, err = d.openConnection(ctx); err != nil {
		s.reader.Close()
		return nil, err
	}
	if err := s.inspectTables(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (d *Driver) resolvePath(ctx context.Context) (path string, err error) {
	conn, err := d.openConnection(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	err = conn.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path)
	return path, err
}

func (s *stream) inspectTables(ctx context.Context) error {
	if err := s.control.QueryRowContext(ctx, "PRAGMA schema_version").Scan(&s.schemaVersion); err != nil {
		return err
	}
	for _, table := range s.tables {
		status, err := inspectTable(ctx, s.control, table)
		if err == nil {
			err = status.CheckReady(table)
		}
		if err != nil {
			return err
		}
		s.sourceNames = append(s.sourceNames, getSourceName(table))
	}
	_, err := s.ReadPosition(ctx)
	s.cursor = s.lastProbe
	return err
}

// ReadPosition implements changefeed.Stream.
func (s *stream) ReadPosition(ctx context.Context) (uint64, error) {
	var newest changeRow
	var schemaVersion int64
	var previousNonce *int64
	err := s.control.QueryRowContext(ctx, `SELECT seq, nonce, (SELECT schema_version FROM pragma_schema_version),
		(SELECT nonce FROM sluice_changes WHERE seq = ?) FROM sluice_changes ORDER BY seq DESC LIMIT 1`, s.lastProbe.seq).
		Scan(&newest.seq, &newest.nonce, &schemaVersion, &previousNonce)
	if err != nil {
		return 0, err
	}
	if file, err := os.Stat(s.path); err != nil || !os.SameFile(file, s.file) {
		return 0, fmt.Errorf("%s was replaced or removed", s.path)
	}
	if schemaVersion != s.schemaVersion {
		return 0, errors.New("the schema changed, which may have dropped the triggers")
	}
	// A seq that went back, or was reused, would look like a position that the stream has passed.
	if newest.seq < s.lastProbe.seq || previousNonce != nil && *previousNonce != s.lastProbe.nonce {
		return 0, errors.New("sluice_changes was emptied, or restored from a backup")
	}
	s.lastProbe = newest
	return uint64(newest.seq), nil
}

// ReadEvents implements changefeed.Stream.
func (s *stream) ReadEvents(ctx context.Context, handle func(changefeed.Event) error) error {
	if err := handle(changefeed.Event{Kind: changefeed.PositionReached, Position: uint64(s.cursor.seq)}); err != nil {
		return err
	}
	for {
		page, err := s.readPage(ctx)
		if err == nil && len(page) > 0 {
			err = s.emitPage(page, handle)
		}
		if err != nil {
			return err
		}
		if len(page) < pageRowCount {
			select {
			case <-time.After(pollInterval):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// readPage returns the rows after the cursor. It reads the cursor's own row too: if that is gone,
// later rows may be gone as well. No read transaction stays open while the rows are handled.
func (s *stream) readPage(ctx context.Context) (page []changeRow, err error) {
	var row changeRow
	err = s.reader.ForEachRow(ctx, "SELECT seq, nonce, source, is_deleted, key1, key2, key3, key4 FROM sluice_changes WHERE seq >= ? ORDER BY seq LIMIT ?",
		[]any{s.cursor.seq, pageRowCount + 1},
		[]any{&row.seq, &row.nonce, &row.source, &row.isDeleted, &row.key[0], &row.key[1], &row.key[2], &row.key[3]},
		func() { page = append(page, row) })
	if err != nil {
		return nil, err
	}
	if len(page) == 0 || page[0].seq != s.cursor.seq || page[0].nonce != s.cursor.nonce {
		return nil, fmt.Errorf("sluice_changes no longer has the row at the stream's position (it keeps %d rows)", retainedRows)
	}
	s.cursor = page[len(page)-1]
	return page[1:], nil
}

func (s *stream) emitPage(page []changeRow, handle func(changefeed.Event) error) error {
	for _, row := range page {
		kind := changefeed.RowWritten
		if row.isDeleted {
			kind = changefeed.RowDeleted
		}
		for i, table := range s.tables {
			if row.source != s.sourceNames[i] {
				continue
			}
			if err := handle(changefeed.Event{Kind: kind, TableIndex: i, Key: row.key[:len(table.KeyColumns)]}); err != nil {
				return err
			}
		}
	}
	return handle(changefeed.Event{Kind: changefeed.PositionReached, Position: uint64(s.cursor.seq)})
}

// Close implements changefeed.Stream.
func (s *stream) Close() {
	s.reader.Close()
	s.control.Close()
}

package postgres

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sluice/sluice/changefeed"
)

// statusInterval is how often the server is told which WAL it may recycle, and is asked for a
// keepalive. A keepalive carries the stream's position past WAL that has no published change.
const statusInterval = 100 * time.Millisecond

// decoder converts the replication connection's messages to events.
type decoder struct {
	tables []tableInfo
	handle func(changefeed.Event) error
	// keyIndexes has, for each table, the indexes of its key columns within a tuple.
	keyIndexes [][]int
	position   pglogrepl.LSN
}

// ReadEvents implements changefeed.Stream.
func (s *stream) ReadEvents(ctx context.Context, handle func(changefeed.Event) error) error {
	d := &decoder{tables: s.tables, handle: handle, keyIndexes: make([][]int, len(s.tables))}
	err := d.advancePosition(s.startLSN)
	for err == nil && ctx.Err() == nil {
		err = pglogrepl.SendStandbyStatusUpdate(ctx, s.replication, pglogrepl.StandbyStatusUpdate{WALWritePosition: d.position, ReplyRequested: true})
		if err == nil {
			err = d.receiveMessages(ctx, s.replication)
		}
	}
	return err
}

// receiveMessages handles messages for one statusInterval.
func (d *decoder) receiveMessages(ctx context.Context, conn *pgconn.PgConn) error {
	// One read deadline is cheaper than a context that is watched for each message.
	deadline := time.Now().Add(statusInterval)
	if err := conn.Conn().SetReadDeadline(deadline); err != nil {
		return err
	}
	for ctx.Err() == nil && time.Now().Before(deadline) {
		message, err := conn.ReceiveMessage(context.Background())
		if pgconn.Timeout(err) {
			return nil
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			err = d.handleCopyData(m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server ended replication")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) handleCopyData(data []byte) error {
	switch {
	case len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return err
		}
		// On a logical slot this is the end of the last record decoded, not the end of the WAL.
		return d.advancePosition(keepalive.ServerWALEnd)
	case len(data) > 0 && data[0] == pglogrepl.XLogDataByteID:
		xlog, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return err
		}
		message, err := pglogrepl.Parse(xlog.WALData)
		if err != nil {
			return err
		}
		return d.handleMessage(message)
	}
	return nil
}

func (d *decoder) handleMessage(message pglogrepl.Message) error {
	if commit, ok := message.(*pglogrepl.CommitMessage); ok {
		return d.advancePosition(commit.TransactionEndLSN)
	}
	for i, table := range d.tables {
		var err error
		switch m := message.(type) {
		case *pglogrepl.RelationMessage:
			if m.RelationID == table.oid {
				err = d.findKeyIndexes(i, m)
			}
		case *pglogrepl.InsertMessage:
			if m.RelationID == table.oid {
				err = d.emitRow(changefeed.RowWritten, i, m.Tuple, nil)
			}
		case *pglogrepl.UpdateMessage:
			if m.RelationID == table.oid {
				err = d.emitUpdate(i, m)
			}
		case *pglogrepl.DeleteMessage:
			if m.RelationID == table.oid {
				err = d.emitRow(changefeed.RowDeleted, i, m.OldTuple, nil)
			}
		case *pglogrepl.TruncateMessage:
			if slices.Contains(m.RelationIDs, table.oid) {
				err = d.handle(changefeed.Event{Kind: changefeed.TableReset, TableIndex: i})
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) advancePosition(lsn pglogrepl.LSN) error {
	if lsn <= d.position {
		return nil
	}
	d.position = lsn
	return d.handle(changefeed.Event{Kind: changefeed.PositionReached, Position: uint64(lsn)})
}

func (d *decoder) findKeyIndexes(tableIndex int, m *pglogrepl.RelationMessage) error {
	d.keyIndexes[tableIndex] = nil
	for _, name := range d.tables[tableIndex].keyColumns {
		i := slices.IndexFunc(m.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == name })
		if i < 0 || m.Columns[i].Flags&1 == 0 {
			return fmt.Errorf("column %q of table %q is no longer published as part of the replica identity", name, m.RelationName)
		}
		d.keyIndexes[tableIndex] = append(d.keyIndexes[tableIndex], i)
	}
	return nil
}

// emitUpdate also reports the old key if it differs. The server sends the old tuple only if the
// replica identity changed, is FULL, or has a TOASTed value.
func (d *decoder) emitUpdate(tableIndex int, m *pglogrepl.UpdateMessage) error {
	hasNewValue := func(i int) bool {
		return m.NewTuple.Columns[i].DataType != pglogrepl.TupleDataTypeToast && !slices.Equal(m.NewTuple.Columns[i].Data, m.OldTuple.Columns[i].Data)
	}
	if m.OldTuple != nil && slices.ContainsFunc(d.keyIndexes[tableIndex], hasNewValue) {
		if err := d.emitRow(changefeed.RowDeleted, tableIndex, m.OldTuple, nil); err != nil {
			return err
		}
	}
	return d.emitRow(changefeed.RowWritten, tableIndex, m.NewTuple, m.OldTuple)
}

// emitRow reports the key in tuple. An unchanged TOASTed value is taken from oldTuple.
func (d *decoder) emitRow(kind changefeed.EventKind, tableIndex int, tuple, oldTuple *pglogrepl.TupleData) error {
	indexes := d.keyIndexes[tableIndex]
	if indexes == nil {
		return errors.New("the server sent a row before its table's description")
	}
	key := make([]any, len(indexes))
	for k, i := range indexes {
		value := tuple.Columns[i]
		if value.DataType == pglogrepl.TupleDataTypeToast && oldTuple != nil {
			value = oldTuple.Columns[i]
		}
		switch {
		case value.DataType == pglogrepl.TupleDataTypeNull:
		case value.DataType != pglogrepl.TupleDataTypeText:
			return d.handle(changefeed.Event{Kind: changefeed.TableReset, TableIndex: tableIndex})
		case d.tables[tableIndex].isBytea[k]:
			decoded, err := hex.AppendDecode(nil, bytes.TrimPrefix(value.Data, []byte(`\x`)))
			if err != nil {
				return fmt.Errorf("decoding a bytea key: %w", err)
			}
			key[k] = decoded
		default:
			key[k] = string(value.Data)
		}
	}
	return d.handle(changefeed.Event{Kind: kind, TableIndex: tableIndex, Key: key})
}

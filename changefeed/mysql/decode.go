package mysql

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/changefeed"
)

// decoder converts binary log events to feed events.
type decoder struct {
	tables   []tableInfo
	handle   func(changefeed.Event) error
	serverID string // of the server that positions are read from
	file     string
}

func (d *decoder) handleEvent(event *replication.BinlogEvent) error {
	offset := uint64(event.Header.LogPos)
	switch e := event.Event.(type) {
	case *replication.RotateEvent: // also the first event of a stream
		if serverID := strconv.FormatUint(uint64(event.Header.ServerID), 10); serverID != d.serverID {
			return fmt.Errorf("the two connections reached different servers (server_id %s and %s)", d.serverID, serverID)
		}
		d.file, offset = string(e.NextLogName), e.Position
	case *replication.RowsEvent:
		return d.handleRows(e)
	case *replication.TableMapEvent:
		return nil
	case *replication.QueryEvent:
		if err := d.handleStatement(string(e.Query)); err != nil {
			return err
		}
	case *replication.TransactionPayloadEvent: // binlog_transaction_compression
		for _, inner := range e.Events {
			if err := d.handleEvent(inner); err != nil {
				return err
			}
		}
	case *replication.ExecuteLoadQueryEvent:
		return errStatementFormat
	}
	switch event.Header.EventType {
	case replication.INCIDENT_EVENT:
		return errors.New("the server reports that changes are missing from the binary log")
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		return nil
	}
	position, err := encodePosition(d.file, offset)
	if err != nil {
		return err
	}
	return d.handle(changefeed.Event{Kind: changefeed.PositionReached, Position: position})
}

func (d *decoder) handleRows(e *replication.RowsEvent) error {
	// An update has two images of each row, before and after. Other events have one.
	imageCount := 2
	if e.Type() == replication.EnumRowsEventTypeInsert || e.Type() == replication.EnumRowsEventTypeDelete {
		imageCount = 1
	}
	for tableIndex, table := range d.tables {
		if !table.hasName(e.Table.Schema, e.Table.Table) {
			continue
		}
		for row := 0; row+imageCount <= len(e.Rows); row += imageCount {
			if err := d.emitRow(e, tableIndex, row, row+imageCount-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// emitRow reports one row, given the indexes of its first and its last image.
func (d *decoder) emitRow(e *replication.RowsEvent, tableIndex, first, last int) error {
	var oldKey, newKey []any
	for _, c := range d.tables[tableIndex].keyColumns {
		// A session can set binlog_row_image to MINIMAL for itself.
		if c.index >= len(e.Rows[first]) || slices.Contains(e.SkippedColumns[first], c.index) {
			return fmt.Errorf("a row of table %q was logged without column %q: binlog_row_image must be FULL in every session", e.Table.Table, c.name)
		}
		oldValue, err := c.convertValue(e.Rows[first][c.index])
		newValue := oldValue
		if err == nil && last != first && !slices.Contains(e.SkippedColumns[last], c.index) {
			newValue, err = c.convertValue(e.Rows[last][c.index])
		}
		if err != nil {
			return err
		}
		oldKey, newKey = append(oldKey, oldValue), append(newKey, newValue)
	}
	isDelete := e.Type() == replication.EnumRowsEventTypeDelete
	if isDelete || last != first && !reflect.DeepEqual(oldKey, newKey) {
		if err := d.handle(changefeed.Event{Kind: changefeed.RowDeleted, TableIndex: tableIndex, Key: oldKey}); err != nil || isDelete {
			return err
		}
	}
	return d.handle(changefeed.Event{Kind: changefeed.RowWritten, TableIndex: tableIndex, Key: newKey})
}

package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	binlog "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

// keepaliveInterval is how often an idle server writes to the replication connection. This is
// also how the server notices that the connection was closed.
const keepaliveInterval = 5 * time.Second

// stream reads events on a replication connection, and positions on an ordinary one.
type stream struct {
	control      sqlconn.Conn
	reader       *binlogReader
	server       *serverInfo
	tables       []tableInfo
	lastPosition uint64
}

// OpenStream implements changefeed.Driver.
func (d *Driver) OpenStream(ctx context.Context, tables []changefeed.Table) (changefeed.Stream, error) {
	control, err := d.openConnection(ctx)
	if err != nil {
		return nil, err
	}
	s := &stream{control: control}
	if err = s.inspectTables(ctx, tables); err == nil {
		s.reader, err = d.openBinlog(ctx, s.server, s.tables)
	}
	if err != nil {
		control.Close()
		return nil, err
	}
	return s, nil
}

// inspectTables reads the start position before the catalog, so that any DDL which the inspection
// does not see is in the stream.
func (s *stream) inspectTables(ctx context.Context, tables []changefeed.Table) (err error) {
	if s.server, err = inspectServer(ctx, s.control); err != nil {
		return err
	}
	for _, table := range tables {
		info, err := inspectTable(ctx, s.control, s.server, table)
		if err == nil {
			err = info.status.CheckReady(table)
		}
		if err != nil {
			return err
		}
		s.tables = append(s.tables, info)
	}
	s.lastPosition, err = encodePosition(s.server.log.file, s.server.log.offset)
	return err
}

// ReadPosition implements changefeed.Stream.
func (s *stream) ReadPosition(ctx context.Context) (uint64, error) {
	log, err := s.server.readLogStatus(ctx, s.control)
	if err != nil {
		return 0, err
	}
	// After a switchover the old primary keeps running, but new rows are committed elsewhere.
	var readOnly string
	if err := s.control.QueryRowContext(ctx, "SELECT @@global.read_only").Scan(&readOnly); err != nil {
		return 0, err
	}
	position, err := encodePosition(log.file, log.offset)
	switch {
	case err != nil:
		return 0, err
	case readOnly != "0" && readOnly != "OFF":
		return 0, errors.New("the server became read-only")
	case position < s.lastPosition:
		return 0, errors.New("the binary log was reset")
	}
	s.lastPosition = position
	return position, nil
}

// ReadEvents implements changefeed.Stream.
func (s *stream) ReadEvents(ctx context.Context, handle func(changefeed.Event) error) error {
	d := &decoder{tables: s.tables, handle: handle, serverID: s.server.variables["server_id"]}
	for {
		event, err := s.reader.streamer.GetEvent(ctx)
		if err != nil {
			return fmt.Errorf("reading the binary log: %w", err)
		}
		if err := d.handleEvent(event); err != nil {
			return err
		}
	}
}

// Close implements changefeed.Stream.
func (s *stream) Close() {
	s.reader.close()
	s.control.Close()
}

// binlogReader is a replication connection.
type binlogReader struct {
	syncer     *replication.BinlogSyncer
	streamer   *replication.BinlogStreamer
	disconnect context.CancelFunc
}

// openBinlog starts to read at the server's position. Only the rows of tables are decoded.
func (d *Driver) openBinlog(ctx context.Context, server *serverInfo, tables []tableInfo) (*binlogReader, error) {
	if server.log.offset > math.MaxUint32 {
		return nil, fmt.Errorf("the binary log %s is past 4 GiB, where replication cannot start until it rotates", server.log.file)
	}
	connectionCtx, disconnect := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, disconnect)()
	config := replication.BinlogSyncerConfig{
		// The server disconnects a replica when another connects with the same ID.
		ServerID: 1<<31 | rand.Uint32(),
		Flavor:   binlog.MySQLFlavor, Host: d.config.Addr, User: d.config.User, Password: d.config.Passwd, TLSConfig: d.config.TLS,
		HeartbeatPeriod: keepaliveInterval, ReadTimeout: 3 * keepaliveInterval,
		DisableRetrySync: true, // a reconnect could reach another server
		DiscardGTIDSet:   true,
		EventCacheCount:  16,
		Logger:           slog.New(slog.DiscardHandler),
		// Closing the socket is the only way to interrupt the library on a server that does not answer.
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: d.config.Timeout}).DialContext(connectionCtx, d.config.Net, d.config.Addr)
			if err == nil {
				context.AfterFunc(connectionCtx, func() { _ = conn.Close() })
			}
			return conn, err
		},
		RowsEventDecodeFunc: func(event *replication.RowsEvent, data []byte) error {
			offset, err := event.DecodeHeader(data)
			if err != nil || !slices.ContainsFunc(tables, func(t tableInfo) bool { return t.hasName(event.Table.Schema, event.Table.Table) }) {
				return err
			}
			return event.DecodeData(offset, data)
		},
	}
	if server.isMariaDB {
		config.Flavor = binlog.MariaDBFlavor
	}
	r := &binlogReader{syncer: replication.NewBinlogSyncer(config), disconnect: disconnect}
	var err error
	if r.streamer, err = r.syncer.StartSync(binlog.Position{Name: server.log.file, Pos: uint32(server.log.offset)}); err != nil {
		r.close()
		return nil, fmt.Errorf("opening the binary log: %w", err)
	}
	return r, nil
}

func (r *binlogReader) close() {
	r.disconnect()
	r.syncer.Close()
}

package mysql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	binlog "github.com/go-mysql-org/go-mysql/mysql"
	sqldriver "github.com/go-sql-driver/mysql"

	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

// serverInfo is the state of the server that decides whether its binary log has every change.
type serverInfo struct {
	variables    map[string]string
	user, schema string // of the connection
	isMariaDB    bool
	isReplica    bool
	// isDenied means that the user may not read the log's status or the replication status.
	isDenied bool

	statusQuery string
	log         logStatus
}

// logStatus is the end of the binary log, and the filters on what is written to it.
type logStatus struct {
	file                             string
	offset                           uint64
	includedSchemas, excludedSchemas string
}

const variablesQuery = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'log_bin', 'binlog_format',
	'binlog_row_image', 'read_only', 'lower_case_table_names', 'wsrep_on', 'log_slave_updates')`

func inspectServer(ctx context.Context, conn sqlconn.Conn) (*serverInfo, error) {
	s := &serverInfo{variables: make(map[string]string), statusQuery: "SHOW BINARY LOG STATUS"}
	var name, value string
	if err := conn.ForEachRow(ctx, variablesQuery, nil, []any{&name, &value}, func() { s.variables[name] = value }); err != nil {
		return nil, err
	}
	if err := conn.QueryRowContext(ctx, "SELECT CURRENT_USER(), COALESCE(DATABASE(), '')").Scan(&s.user, &s.schema); err != nil {
		return nil, err
	}
	replicaQuery := "SHOW REPLICA STATUS"
	if s.isMariaDB = strings.Contains(s.variables["version"], "MariaDB"); s.isMariaDB {
		replicaQuery = "SHOW ALL SLAVES STATUS"
	}
	var err error
	if s.log, err = s.readLogStatus(ctx, conn); hasErrorCode(err, binlog.ER_PARSE_ERROR) {
		s.statusQuery = "SHOW MASTER STATUS" // MariaDB, and MySQL before 8.2
		s.log, err = s.readLogStatus(ctx, conn)
	}
	if err == nil {
		err = conn.ForEachRow(ctx, replicaQuery, nil, nil, func() { s.isReplica = true })
	}
	if s.isDenied = isAccessDenied(err); s.isDenied {
		return s, nil
	}
	return s, err
}

// readLogStatus returns the zero logStatus if the binary log is off.
func (s *serverInfo) readLogStatus(ctx context.Context, conn sqlconn.Conn) (log logStatus, err error) {
	err = conn.ForEachRow(ctx, s.statusQuery, nil, []any{&log.file, &log.offset, &log.includedSchemas, &log.excludedSchemas}, func() {})
	return log, err
}

// checkSettings returns why the server's log may lack changes to a table in schema, or "".
func (s *serverInfo) checkSettings(schema string) string {
	isListed := func(list string) bool { return slices.Contains(strings.Split(list, ","), schema) }
	switch {
	case s.isReplica || s.variables["read_only"] != "OFF":
		return "the server is read-only or a replica, so it may lag its primary: connect to the primary"
	case s.variables["log_bin"] != "ON":
		return "the binary log is off: start the server with `log_bin` and `binlog_format = ROW`"
	case s.variables["binlog_format"] != "ROW":
		return fmt.Sprintf("binlog_format is %s: set `binlog_format = ROW` in the server's configuration and restart it", s.variables["binlog_format"])
	case s.variables["wsrep_on"] == "ON" && s.variables["log_slave_updates"] != "ON":
		return "this Galera node does not log other nodes' writes: start it with `log_slave_updates`"
	case s.log.includedSchemas != "" && !isListed(s.log.includedSchemas), s.log.includedSchemas == "" && isListed(s.log.excludedSchemas):
		return fmt.Sprintf("binlog_do_db or binlog_ignore_db keeps the schema %q out of the binary log", schema)
	}
	return ""
}

func (s *serverInfo) describeGrant() string {
	privileges := "REPLICATION SLAVE, REPLICATION CLIENT"
	if s.isMariaDB {
		privileges = "REPLICATION SLAVE, BINLOG MONITOR, SLAVE MONITOR"
	}
	user, host, _ := strings.CutLast(s.user, "@")
	return fmt.Sprintf("user %s may not read the binary log: run `GRANT %s ON *.* TO '%s'@'%s'`", user, privileges, user, host)
}

// encodePosition orders positions across files, whose names end in a rising number. Events carry
// 32-bit offsets, so a larger offset is passed only at the rotation that follows it.
func encodePosition(file string, offset uint64) (uint64, error) {
	_, extension, _ := strings.CutLast(file, ".")
	fileNumber, err := strconv.ParseUint(extension, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the binary log's file name %q does not end in a number", file)
	}
	return fileNumber<<32 | min(offset, math.MaxUint32), nil
}

func isAccessDenied(err error) bool {
	return hasErrorCode(err, binlog.ER_SPECIFIC_ACCESS_DENIED_ERROR) || hasErrorCode(err, binlog.ER_ACCESS_DENIED_ERROR)
}

// hasErrorCode accepts the errors of both client libraries.
func hasErrorCode(err error, code uint16) bool {
	if e, ok := errors.AsType[*sqldriver.MySQLError](err); ok {
		return e.Number == code
	}
	e, ok := errors.AsType[*binlog.MyError](err)
	return ok && e.Code == code
}

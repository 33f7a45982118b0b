package bloomgate

import (
	"context"
	"database/sql"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/bloomgate/internal/source"
	"github.com/sluice/sluice/middleware"
)

// Source lists the IDs that exist. SQL, Func, File and URL make one. It holds no state, so one
// value may serve several gates.
type Source interface{ getSpec() source.Spec }

// SQLSource is a column of a table or view.
type SQLSource struct{ config source.SQLConfig }

// SQL returns the source for an indexed column in SQLite, PostgreSQL, MySQL or MariaDB. table may
// be "schema.table". Names are quoted, so spell them as the catalog does.
func SQL(db *sql.DB, table, column string) SQLSource {
	return SQLSource{source.SQLConfig{DB: db, Table: table, Column: column}}
}

// Where returns s limited to the rows that meet a condition, such as "deleted_at IS NULL".
// The condition is SQL and runs as written; values go in args, with the driver's placeholders.
func (s SQLSource) Where(condition string, args ...any) SQLSource {
	s.config.Condition, s.config.Args = strings.TrimSpace(condition), slices.Clone(args)
	return s
}

// Columns returns s for a composite key, given the column of each route parameter, such as
// {"org": "org_id", "id": "number"}. The ID's own entry may be left out. Index the columns together,
// in the route's order.
func (s SQLSource) Columns(columns map[string]string) SQLSource {
	s.config.Columns = maps.Clone(columns)
	return s
}

// ListKeyParams returns the parameters in Columns other than the ID's own, as the KeyParams of resource.
func (s SQLSource) ListKeyParams(resource middleware.Config) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.config.Columns)), func(param string) bool {
		return param == resource.Query || resource.Query == "" && strings.HasSuffix(strings.TrimSuffix(resource.Route, "/"), "/:"+param)
	})
}

func (s SQLSource) getSpec() source.Spec { return source.NewSQLSpec(s.config) }

type funcSource struct{ spec source.Spec }

// Func returns a source that calls scan for each load. scan passes every ID to yield, from one
// goroutine at a time, and stops when yield returns false or ctx ends. It must see every write
// that was published at least the log's HoldOff before the call.
func Func(scan func(ctx context.Context, yield func(id string) bool) error) Source {
	return &funcSource{source.NewFuncSpec(scan, nil)}
}

// FuncWithLookup is Func for a store that can also be queried by ID, which spares the origin the
// requests for IDs that the filter lacks. lookup returns those of ids that exist. It is given up to
// 1,000 canonical IDs, may be called concurrently, and must return when ctx ends.
func FuncWithLookup(
	scan func(ctx context.Context, yield func(id string) bool) error,
	lookup func(ctx context.Context, ids []string) (existing []string, err error),
) Source {
	return &funcSource{source.NewFuncSpec(scan, lookup)}
}

func (s *funcSource) getSpec() source.Spec { return s.spec }

// FileSource is a list of IDs in a file.
type FileSource struct{ path, column string }

// File returns the source for a file with one ID a line. The gate reloads it when it changes.
func File(path string) FileSource { return FileSource{path: path} }

// Column returns s for a CSV file, given the ID column's header or its number from 1.
func (s FileSource) Column(column string) FileSource { return FileSource{s.path, column} }

func (s FileSource) getSpec() source.Spec { return source.NewFileSpec(s.path, s.column) }

// URLSource is a list of IDs on an HTTP server.
type URLSource struct{ config source.URLConfig }

// URL returns the source for a list that is fetched with GET, in the formats that File reads.
// Errors and logs show only the URL's host.
func URL(rawURL string) URLSource { return URLSource{source.URLConfig{URL: rawURL}} }

// Column returns s for a CSV list, given the ID column's header or its number from 1.
func (s URLSource) Column(column string) URLSource {
	s.config.Column = column
	return s
}

// Header returns s with one more request header. It does not follow a redirect to another host.
func (s URLSource) Header(name, value string) URLSource {
	if s.config.Header = s.config.Header.Clone(); s.config.Header == nil {
		s.config.Header = make(http.Header)
	}
	s.config.Header.Add(name, value)
	return s
}

// Transport returns s fetching through t instead of http.DefaultTransport.
func (s URLSource) Transport(t http.RoundTripper) URLSource {
	s.config.Transport = t
	return s
}

func (s URLSource) getSpec() source.Spec { return source.NewURLSpec(s.config) }

// Check opens src without building a gate, and returns its ID count. It reads a file, a URL or a
// function to the end, and a table's first rows.
func Check(ctx context.Context, res *middleware.Resource, src Source) (idCount int64, err error) {
	defer func() { err = wrapError(err) }()
	if err := validateSource(res, src); err != nil {
		return 0, err
	}
	reader, err := src.getSpec().Open(ctx, res)
	if err != nil {
		return 0, err
	}
	if reader.Count == nil {
		err = reader.Scan(ctx, func(string) bool { idCount++; return true })
		return idCount, err
	}
	if _, err := reader.SampleIDs(ctx); err != nil {
		return 0, err
	}
	return reader.Count(ctx)
}

package app

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/shop"
)

const databaseConnections = 16

// ErrNoShop is the origin's "not found".
var ErrNoShop = errors.New("no such shop")

// Origin is what the contenders protect: PostgreSQL, or else a function that costs next to nothing.
type Origin struct {
	// DB is nil without PostgreSQL.
	DB *sql.DB

	form          shop.Form
	calls, absent atomic.Uint64
	queries       queryCounter
}

func newOrigin(spec control.Spec) (*Origin, error) {
	o := &Origin{form: spec.Form}
	if spec.Postgres == "" {
		return o, nil
	}
	config, err := pgx.ParseConfig(spec.Postgres)
	if err != nil {
		return nil, err
	}
	config.Tracer = &o.queries
	o.DB = stdlib.OpenDB(*config)
	o.DB.SetMaxOpenConns(databaseConnections)
	o.DB.SetMaxIdleConns(databaseConnections)
	return o, nil
}

// Load returns a shop, or ErrNoShop.
func (o *Origin) Load(ctx context.Context, id string) (shop.Shop, error) {
	o.calls.Add(1)
	row, err := o.form.Row(id), error(nil)
	if o.DB != nil {
		err = o.DB.QueryRowContext(ctx, "SELECT about FROM shops WHERE id = $1", id).Scan(&row.About)
	} else if !o.form.Exists(id) {
		err = sql.ErrNoRows
	}
	if errors.Is(err, sql.ErrNoRows) {
		o.absent.Add(1)
		err = ErrNoShop
	}
	return row, err
}

// LoadJSON is Load for a cache of bodies.
func (o *Origin) LoadJSON(ctx context.Context, id string) ([]byte, error) {
	row, err := o.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	return row.JSON(), nil
}

// Get answers a request for a shop.
func (o *Origin) Get(c *gin.Context) {
	body, err := o.LoadJSON(c.Request.Context(), c.Param("id"))
	Answer(c, body, err)
}

// Put is ServeUpdate for gin.
func (o *Origin) Put(c *gin.Context) { o.ServeUpdate(c.Writer, c.Request) }

// ServeUpdate responds to an update. It stores nothing, so that bodies can still be checked.
func (o *Origin) ServeUpdate(w http.ResponseWriter, _ *http.Request) {
	o.calls.Add(1)
	w.WriteHeader(http.StatusNoContent)
}

type queryCounter struct{ atomic.Uint64 }

func (q *queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	q.Add(1)
	return ctx
}

func (*queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

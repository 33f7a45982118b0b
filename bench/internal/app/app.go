// Package app is the part of a server that all contenders share: the engine, the origin, the
// counters, and the control port.
package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/contrib/instrumentation/github.com/gin-gonic/gin/otelgin"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/bench/internal/workload"
)

// App is one contender's server.
type App struct {
	control.Spec
	Engine *gin.Engine
	Origin *Origin
	// Mux serves the control port.
	Mux *http.ServeMux

	// Handler takes the load. A contender that is not a gin app replaces it.
	Handler http.Handler
	// Lookup, if set, finds a shop below HTTP.
	Lookup func(ctx context.Context, id string) (found bool, err error)
	// RedisFailures, if set, gives the counter of that name.
	RedisFailures func() uint64

	redisCalls, exports atomic.Uint64
	// stream lasts from trial to trial, so that what must be new stays new.
	stream *workload.Stream
}

// Main runs the contender that the command line names, until the process is killed.
func Main(contenders map[string]func(*App) error) { log.Fatal(serve(contenders)) }

func serve(contenders map[string]func(*App) error) error {
	gin.SetMode(gin.ReleaseMode)
	a := &App{Engine: gin.New(), Mux: http.NewServeMux()}
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &a.Spec) != nil || contenders[a.Contender] == nil {
		return errors.New("this program is started by the harness: go run -C bench . -help")
	}
	a.Handler = a.Engine
	if a.Traced {
		otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter())))
		a.Engine.Use(otelgin.Middleware("shops"))
	}
	var err error
	if a.Origin, err = newOrigin(a.Spec); err != nil {
		return err
	}
	if err := errors.Join(a.Engine.SetTrustedProxies([]string{shop.Proxy}), contenders[a.Contender](a)); err != nil {
		return fmt.Errorf("%s: %w", a.Contender, err)
	}
	// The control port opens last, which tells the harness that the server is ready.
	listener, err := net.Listen("tcp", a.Listen)
	if err != nil {
		return err
	}
	a.mountControl()
	go func() { log.Fatal(http.ListenAndServe(a.Control, a.Mux)) }()
	return http.Serve(listener, a.Handler)
}

// RedisClient returns a counted client. poolSize is zero for go-redis's default.
func (a *App) RedisClient(poolSize int) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: a.Redis, PoolSize: poolSize})
	rdb.AddHook(a.RedisHook())
	return rdb
}

// RedisHook counts a client's commands. Redis's own statistics would include those in scripts.
func (a *App) RedisHook() redis.Hook { return callCounter{&a.redisCalls} }

type callCounter struct{ calls *atomic.Uint64 }

func (callCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h callCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		h.calls.Add(1)
		return next(ctx, cmd)
	}
}

func (h callCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		h.calls.Add(uint64(len(cmds)))
		return next(ctx, cmds)
	}
}

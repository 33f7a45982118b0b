// Command example is a shop API behind the whole stack. It needs nothing but Go.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/example/internal/attack"
)

type options struct {
	addr, admin, token, redis, db string
	attack                        bool
	attackFor                     time.Duration
	insertID                      int64
}

func main() {
	var o options
	flag.StringVar(&o.addr, "addr", "127.0.0.1:8080", "where the API listens")
	flag.StringVar(&o.admin, "admin", "127.0.0.1:8081", "where the dashboard and the admin API listen; set SLUICE_ADMIN_TOKEN to allow changes")
	flag.StringVar(&o.redis, "redis", "", "a Redis URL or host:port (default: everything in memory)")
	flag.StringVar(&o.db, "db", "", "postgres://…, mysql://… or sqlite:path; a table named shops is created in it (default: embedded SQLite)")
	flag.BoolVar(&o.attack, "attack", false, "send honest and hostile traffic at the API, print where it ended, and exit")
	flag.DurationVar(&o.attackFor, "for", 8*time.Second, "how long -attack lasts, up to an hour")
	flag.Int64Var(&o.insertID, "insert", 0, "write a shop with this `ID` straight to -db, bypassing Sluice, and exit")
	flag.Parse()
	o.token = os.Getenv("SLUICE_ADMIN_TOKEN")

	gin.SetMode(gin.ReleaseMode)
	logging.Disable() // Sluice reports trouble with Redis once; go-redis would at every dial
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	if o.insertID != 0 {
		return insertShop(ctx, o.db, o.insertID)
	}
	if o.attack && (o.attackFor < 4*time.Second || o.attackFor > time.Hour) {
		return fmt.Errorf("-for %v: use 4s to 1h", o.attackFor)
	}
	if err := admin.CheckListen(o.admin, o.token); err != nil {
		return fmt.Errorf("-admin: %w (SLUICE_ADMIN_TOKEN)", err)
	}
	a := new(app)
	defer a.close()
	if err := a.open(ctx, o); err != nil {
		return err
	}
	apiURL, err := a.listen("-addr", o.addr, a.api)
	if err != nil {
		return err
	}
	adminURL, err := a.listen("-admin", o.admin, a.admin)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, "Shop API   %s\nDashboard  %s\n\n", apiURL, adminURL)
	if o.attack {
		err := attack.Run(ctx, attack.Config{URL: apiURL, For: o.attackFor, Shops: seededShops, Queries: a.queries}, out)
		_, _ = fmt.Fprintf(out, outsideWriteHint, apiURL)
		return err
	}
	database := "YOUR_DATABASE_URL" // which may hold a password
	if strings.HasPrefix(a.database, "sqlite:") {
		database = a.database
	}
	_, _ = fmt.Fprintf(out, tour, apiURL, database)
	<-ctx.Done()
	return nil
}

const tour = `The header Sluice-Layer says where each request ended. Try these in order:

  curl -i %[1]s/shops/42          # origin
  curl -i %[1]s/shops/42          # negcache
  curl -i %[1]s/shops/-1          # validate
  curl -i %[1]s/shops/987654321   # bloomgate

A new shop is served at once, at its Location:

  curl -i %[1]s/shops -d '{"name": "Corner shop"}'

So is a row that another program writes to the database, which the change feed reports:

  go run ./example -db '%[2]s' -insert 987654321
  curl -i %[1]s/shops/987654321   # origin

The feed also drops a cached shop that is deleted by a route with no ID in its path:

  curl -i -X DELETE '%[1]s/shops?ids=42'
  curl -i %[1]s/shops/42          # 404

These send many requests, and count where they ended:

  curl -si '%[1]s/shops/7#[1-15]' | grep Sluice-Layer | sort | uniq -c   # fingerprint
  curl -si '%[1]s/shops/[1-300]' | grep Sluice-Layer | sort | uniq -c    # ratelimit

`

const outsideWriteHint = `
A 404 from memory never hides a row, whoever wrote it. To see one inserted from outside and served:

  go run ./example -db sqlite:shops.db &
  curl -i %[1]s/shops/987654321   # 404
  go run ./example -db sqlite:shops.db -insert 987654321
  curl -i %[1]s/shops/987654321   # 200
`

// listen serves h until the app is closed, and returns its URL.
func (a *app) listen(flagName, addr string, h http.Handler) (string, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", fmt.Errorf("%w; choose another address with %s", err, flagName)
	}
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // ends at Shutdown
	a.onClose(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
	})
	bound, _ := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		return fmt.Sprint("http://127.0.0.1:", bound.Port), nil
	}
	return "http://" + bound.String(), nil
}

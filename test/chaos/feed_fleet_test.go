package chaos

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/test/testenv"
)

const (
	// maxStaleness is the default, with which feedinstance runs.
	maxStaleness = time.Second
	// recoveryTimeout allows for a million-row transaction on a busy machine.
	recoveryTimeout = 5 * time.Minute
)

// feedFleet is three instances on one Redis, and a writer that goes straight to their database. A
// flood of absent IDs keeps the test's address past its share, so that almost no read is verified
// and a row that the feed has missed shows as a 404.
type feedFleet struct {
	t         *testing.T
	server    *testenv.Database
	db        *sql.DB
	redis     *testenv.Redis
	instances []*instance

	// gracePeriod is how long after its commit a row may get a 404.
	gracePeriod time.Duration
	ctx         context.Context
	cancel      context.CancelFunc
	goroutines  sync.WaitGroup

	committedCount, servedCount, refusedCount atomic.Int64

	mu        sync.Mutex
	false404s []string
}

type instanceStats struct {
	Proof, Error  string
	State         changefeed.State
	LagMillis     int64
	PeakHeapBytes int64
}

// newFeedFleet opens server's database and runs the statements that create the table items.
func newFeedFleet(t *testing.T, server *testenv.Database, statements ...string) *feedFleet {
	db, err := sql.Open(server.DriverName, server.DSN)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	f := &feedFleet{t: t, server: server, db: db, redis: testenv.StartRedis(t), gracePeriod: maxStaleness}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.execute(statements...)
	return f
}

// startInstances starts an instance for each of feedDSNs.
func (f *feedFleet) startInstances(program, sourceDSN string, feedDSNs ...string) {
	for _, feedDSN := range feedDSNs {
		f.instances = append(f.instances, startProcess(f.t, program, f.redis.Addr, f.server.DriverName, feedDSN, sourceDSN))
	}
	for _, in := range f.instances {
		testenv.WaitUntil(f.t, "an instance listens", func() bool { return readStats(in).State != "" })
	}
}

// startWithFeed starts the instances and the load, and returns once every instance has proof.
func (f *feedFleet) startWithFeed(program string) {
	f.startInstances(program, f.server.DSN, f.server.DSN, f.server.DSN, f.server.DSN)
	f.installFeed()
	f.startLoad()
	f.waitForRecovery()
}

func (f *feedFleet) installFeed() {
	f.t.Helper()
	if status, _ := f.instances[0].send(http.MethodPost, "/install"); status != http.StatusOK {
		f.t.Fatalf("POST /install = %d", status)
	}
}

func (f *feedFleet) startLoad() {
	f.t.Cleanup(f.stopLoad)
	repeat := func(interval time.Duration, step func()) {
		f.goroutines.Go(func() {
			for ; f.ctx.Err() == nil; time.Sleep(interval) {
				step()
			}
		})
	}
	repeat(50*time.Millisecond, func() {
		id := uuid.New().String()
		if _, err := f.db.ExecContext(f.ctx, buildInsert("items", id)); err == nil { // it fails while the server is down
			f.checkCommittedRows(id)
		}
	})
	for _, in := range f.instances {
		repeat(10*time.Millisecond, func() { in.send(http.MethodGet, "/items/"+uuid.New().String()) })
	}
}

func (f *feedFleet) stopLoad() {
	f.cancel()
	f.goroutines.Wait()
}

func buildInsert(table, id string) string {
	return fmt.Sprintf("INSERT INTO %s (id) VALUES ('%s')", table, id)
}

func (f *feedFleet) execute(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		if _, err := f.db.ExecContext(f.ctx, statement); err != nil {
			f.t.Fatalf("%s: %v", statement, err)
		}
	}
}

// checkCommittedRows reads rows that have just been committed on every instance, as soon as
// gracePeriod has passed and twice more. It does not wait for the reads.
func (f *feedFleet) checkCommittedRows(ids ...string) {
	f.committedCount.Add(int64(len(ids)))
	for i, in := range f.instances {
		f.goroutines.Go(func() {
			for _, delay := range []time.Duration{f.gracePeriod, time.Second, 2 * time.Second} {
				time.Sleep(delay)
				for _, id := range ids {
					f.checkRow(i, in, id)
				}
			}
		})
	}
}

func (f *feedFleet) checkRow(instanceIndex int, in *instance, id string) {
	switch status, _ := in.send(http.MethodGet, "/items/"+id); status {
	case http.StatusOK:
		f.servedCount.Add(1)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		f.refusedCount.Add(1)
	case http.StatusNotFound:
		// TRUNCATE and a table swap delete rows, so the database has the last word.
		var rowCount int
		if f.db.QueryRow("SELECT count(*) FROM items WHERE id = '"+id+"'").Scan(&rowCount) == nil && rowCount == 0 {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.false404s = append(f.false404s, fmt.Sprintf("%s on instance %d at %s", id, instanceIndex, time.Now().Format(time.TimeOnly)))
	}
}

func (f *feedFleet) listFalse404s() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.false404s
}

// readStats returns the zero value if the instance does not answer.
func readStats(in *instance) (stats instanceStats) {
	if response, err := in.client.Get(in.url + "/stats"); err == nil {
		_ = json.UnmarshalRead(response.Body, &stats)
		_ = response.Body.Close()
	}
	return stats
}

func (f *feedFleet) findConsumer() (consumer *instance) {
	testenv.WaitUntil(f.t, "an instance consumes the feed", func() bool {
		for _, consumer = range f.instances {
			if readStats(consumer).State == changefeed.Consuming {
				return true
			}
		}
		return false
	})
	return consumer
}

// waitForRecovery waits until every instance has proof from a heartbeat sent after the call, and
// answers 404. Without that no 404 could be false, and the test would prove nothing.
func (f *feedFleet) waitForRecovery() {
	f.t.Helper()
	start := time.Now()
	for _, in := range f.instances {
		for ; ; time.Sleep(50 * time.Millisecond) {
			elapsed, stats := time.Since(start), readStats(in)
			status, _ := in.send(http.MethodGet, "/items/"+uuid.New().String())
			if stats.Proof == "feed" && stats.LagMillis < elapsed.Milliseconds() && status == http.StatusNotFound {
				break
			}
			if elapsed > recoveryTimeout {
				f.t.Fatalf("no proof after %v: stats = %+v, status of an absent ID = %d", recoveryTimeout, stats, status)
			}
		}
	}
}

// assertNoFalse404 stops the load once its pending reads are done.
func (f *feedFleet) assertNoFalse404() {
	f.t.Helper()
	f.stopLoad()
	found := f.listFalse404s()
	f.t.Logf("%d rows checked: %d reads served, %d refused with 429 or 503, %d false 404s",
		f.committedCount.Load(), f.servedCount.Load(), f.refusedCount.Load(), len(found))
	if len(found) > 0 || f.servedCount.Load() == 0 {
		f.t.Errorf("%d reads served and %d false 404s, such as %q", f.servedCount.Load(), len(found), found[:min(len(found), 5)])
	}
}

// Package changefeed turns a database's committed rows into change log entries, so that Sluice
// learns of every write, whoever made it.
//
// A Feed is the consumer of one database. It serves all the resources that read from that
// database over one stream, and through the change log it serves every instance. It also sends
// heartbeats, which let the gate prove that its filter is current.
//
// The drivers are in the packages postgres, mysql and sqlite. This package links none of them.
package changefeed

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/hooks"
)

// Feed follows one database. Give the same Feed to every resource that reads from it. It holds
// connections and goroutines only while it has subscriptions, so it needs no Close.
type Feed struct {
	driver        Driver
	subscriptions hooks.List[Subscription]
	consumerWake  chan struct{}
	leaseWake     chan struct{}

	mu   sync.Mutex // serializes Subscribe and Subscription.Close
	stop func()     // ends the goroutines; nil while there is no subscription
}

// New returns a feed that reads through driver. It makes no network call.
func New(driver Driver) *Feed {
	return &Feed{driver: driver, consumerWake: make(chan struct{}, 1), leaseWake: make(chan struct{}, 1)}
}

// GetStatus reports whether table can be followed, and which SQL Install and Remove would run.
func (f *Feed) GetStatus(ctx context.Context, table Table) (TableStatus, error) {
	status, err := f.driver.InspectTable(ctx, table)
	if err != nil {
		return TableStatus{}, fmt.Errorf("inspecting table %q: %w", table.Name, err)
	}
	// This blocker goes first, because no change to the server would remove it.
	if token := findInvisibleToken(table.Where, status.Columns); token != "" && len(status.Columns) > 0 {
		status.Blocker = fmt.Sprintf("the where condition contains %s, so it may depend on time or on another table, "+
			"which a change feed cannot see: use only the table's columns, constants and operators", token)
	}
	if status.Blocker != "" {
		status.InstallSQL = nil
	}
	return status, nil
}

// Install prepares the database to stream table, and returns the statements that it ran. It
// returns a *NotReadyError, and changes nothing, if the feed would not work or would break the
// application's writes.
func (f *Feed) Install(ctx context.Context, table Table) ([]string, error) {
	status, err := f.GetStatus(ctx, table)
	if err != nil {
		return nil, err
	}
	if status.Blocker != "" {
		return nil, status.CheckReady(table)
	}
	return f.executeStatements(ctx, table, status.InstallSQL)
}

// Remove undoes Install, and returns the statements that it ran.
func (f *Feed) Remove(ctx context.Context, table Table) ([]string, error) {
	status, err := f.GetStatus(ctx, table)
	if err != nil {
		return nil, err
	}
	return f.executeStatements(ctx, table, status.RemoveSQL)
}

func (f *Feed) executeStatements(ctx context.Context, table Table, statements []string) ([]string, error) {
	if len(statements) == 0 {
		return nil, nil
	}
	if err := f.driver.ExecuteStatements(ctx, statements); err != nil {
		return nil, fmt.Errorf("table %q: %w", table.Name, err)
	}
	return statements, nil
}

// startGoroutines starts the consumer and the lease poller, and returns the function that ends them.
func (f *Feed) startGoroutines() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { f.runConsumer(ctx) })
	running.Go(func() { f.runLeasePoller(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func sendWake(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// sleepUntilWake waits for timeout or a signal on wake, and reports whether ctx is still live.
func sleepUntilWake(ctx context.Context, timeout time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(timeout):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

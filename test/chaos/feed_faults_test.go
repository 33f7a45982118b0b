package chaos

import (
	"fmt"
	"net/http"
	"time"
	"uuid"

	"github.com/sluice/sluice/test/testenv"
)

// feedOutage is longer than the consumer's lease plus maxStaleness.
const feedOutage = 3500 * time.Millisecond

// feedFault is injected under load, and has ended when it returns.
type feedFault struct {
	name   string
	inject func(f *feedFleet)
}

var (
	consumerKilled = feedFault{"consumer killed", func(f *feedFleet) {
		consumer := f.findConsumer()
		consumer.kill()
		time.Sleep(feedOutage)
		consumer.start()
	}}
	consumerFrozen = feedFault{"consumer frozen", func(f *feedFleet) {
		consumer := f.findConsumer()
		consumer.freeze(true)
		time.Sleep(feedOutage)
		consumer.freeze(false)
	}}
	redisRestarted = feedFault{"Redis restarted", func(f *feedFleet) {
		f.redis.Kill()
		time.Sleep(time.Second)
		f.redis.Start()
	}}
	databaseRestarted = feedFault{"database restarted", func(f *feedFleet) {
		f.server.Stop()
		f.server.Start()
	}}
	slotTerminated = feedFault{"slot terminated", func(f *feedFleet) {
		f.execute("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
	}}
	// The frozen consumer's position is in a file that no longer exists when it resumes.
	binlogPurged = feedFault{"binlog purged", func(f *feedFleet) {
		consumer := f.findConsumer()
		consumer.freeze(true)
		defer consumer.freeze(false)
		var connectionID int
		if err := f.db.QueryRow("SELECT max(id) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'").Scan(&connectionID); err != nil {
			f.t.Fatal(err)
		}
		f.execute(fmt.Sprint("KILL ", connectionID))
		time.Sleep(time.Second)
		f.execute("FLUSH BINARY LOGS", "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
	}}
	// The load's transactions begin after this one and commit before it, and a rebuild and a
	// takeover start while it is open.
	longTransaction = feedFault{"long and out-of-order transaction", func(f *feedFleet) {
		for _, interrupt := range []func(){func() { time.Sleep(2 * maxStaleness) }, func() { consumerKilled.inject(f) }} {
			id := uuid.New().String()
			tx, err := f.db.Begin()
			if err == nil {
				_, err = tx.Exec(buildInsert("items", id))
			}
			if err == nil {
				interrupt()
				err = tx.Commit()
			}
			if err != nil {
				f.t.Fatal(err)
			}
			f.checkCommittedRows(id)
		}
	}}
	keyUpdated = feedFault{"key updated", func(f *feedFleet) {
		oldID, newID := uuid.New().String(), uuid.New().String()
		f.execute(buildInsert("items", oldID), fmt.Sprintf("UPDATE items SET id = '%s' WHERE id = '%s'", newID, oldID))
		f.checkCommittedRows(newID)
	}}
	tableTruncated = feedFault{"TRUNCATE", func(f *feedFleet) {
		id := uuid.New().String()
		waitForStatus := func(expected int) {
			for _, in := range f.instances {
				testenv.WaitUntil(f.t, fmt.Sprint("the row gets ", expected), func() bool {
					status, _ := in.send(http.MethodGet, "/items/"+id)
					return status == expected
				})
			}
		}
		f.execute(buildInsert("items", id))
		waitForStatus(http.StatusOK)
		time.Sleep(4 * time.Second) // earlier rows must be read before they are deleted
		f.execute("TRUNCATE TABLE items")
		waitForStatus(http.StatusNotFound) // only a reset takes the row out of the filter
	}}
	// Dropping the first column moves the key within every row.
	schemaChanged = feedFault{"schema changed", func(f *feedFleet) {
		f.execute("ALTER TABLE items DROP COLUMN obsolete")
	}}
	// The rows of an attached partition appear in the table, but not in the stream.
	partitionAttached = feedFault{"partition attached", func(f *feedFleet) {
		id := "00000000" + uuid.New().String()[8:]
		f.execute("CREATE TABLE items_low (id UUID PRIMARY KEY)", buildInsert("items_low", id),
			"ALTER TABLE items ATTACH PARTITION items_low FOR VALUES FROM (MINVALUE) TO ('"+lowPartitionEnd+"')")
		f.checkCommittedRows(id)
	}}
)

const (
	lowPartitionEnd = "00000001-0000-0000-0000-000000000000"
	// maxHeapBytes bounds an instance's heap, which also holds two filters of a million IDs.
	maxHeapBytes = 64 << 20
)

// newMillionRowFault returns a fault that runs statement, which inserts the UUIDs that end in the
// decimal numbers 1 to 1,000,000, in one transaction.
func newMillionRowFault(statement string) feedFault {
	return feedFault{"million-row transaction", func(f *feedFleet) {
		f.execute(statement)
		var sample []string
		for number := 1_000_000; number > 0; number -= 49_999 {
			sample = append(sample, fmt.Sprintf("%s%012d", bulkIDPrefix, number))
		}
		f.checkCommittedRows(sample...)
		f.waitForRecovery()
		f.checkCommittedRows(sample...)
		for i, in := range f.instances {
			stats := readStats(in)
			f.t.Logf("instance %d (%s): peak heap %d MiB", i, stats.State, stats.PeakHeapBytes>>20)
			if stats.PeakHeapBytes > maxHeapBytes {
				f.t.Errorf("instance %d: peak heap = %d MiB, expected at most %d", i, stats.PeakHeapBytes>>20, maxHeapBytes>>20)
			}
		}
	}}
}

const bulkIDPrefix = "ffffffff-0000-4000-8000-"

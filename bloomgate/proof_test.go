package bloomgate_test

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/test/testenv"
)

func TestFeedProvesAbsenceWhileItsHeartbeatIsRecent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{MaxStaleness: 500 * time.Millisecond, AskBudget: -1, UnsureBudget: -1})
		feed := s.OpenManualFeed()
		defer feed.Close()
		s.expectVerdict(unverified, "99")
		requireNoError(t, feed.PublishHeartbeat(t.Context(), time.Now()))
		time.Sleep(499 * time.Millisecond)
		s.expectVerdict(absent, "99")
		time.Sleep(time.Millisecond)
		s.expectVerdict(unverified, "99")

		begun, release := s.table.blockNextScan()
		requireNoError(t, feed.PublishReset())
		<-begun
		requireNoError(t, feed.PublishHeartbeat(t.Context(), time.Now()))
		s.expectVerdict(unverified, "99") // until the scan that follows the reset has ended
		release()
		synctest.Wait()
		s.expectVerdict(absent, "99")
	})
}

func TestProvenRequestNeverQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{Authoritative: true})
		start := time.Now()
		expectCounts(t, s.sendConcurrently(1, "GET", makeIDRange(100, 599)), responseCounts{"404 bloomgate": 500})
		if time.Since(start) != 2*time.Millisecond || s.lookupCount.Load() > 4 {
			t.Errorf("%d lookups in %v, expected one round", s.lookupCount.Load(), time.Since(start))
		}
	})
}

func TestAuditCountsOnlyRowsThatTheFeedFailsToDeliver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{})
		feed := s.OpenManualFeed()
		defer feed.Close()
		requireNoError(t, feed.PublishHeartbeat(t.Context(), time.Now()))
		s.expectVerdict(pass, s.insertRows("50", "51")...)
		requireNoError(t, feed.PublishChanges([]changelog.Change{{ID: "50", Kind: changelog.Written}}))
		for range 20 {
			time.Sleep(250 * time.Millisecond)
			requireNoError(t, feed.PublishHeartbeat(t.Context(), time.Now()))
		}
		if stats := s.Stats(); stats.FalseAbsent != 1 || stats.Proof != "feed" || s.log.Stats().Announced != 2 {
			t.Errorf("%+v, %+v", stats, s.log.Stats())
		}
	})
}

func TestCeilingProvesAbsenceWhileThePollIsRecent(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	cfg := bloomgate.Config{Source: db.create("shops", "integer", "7"), AskBudget: -1, PollEvery: 10 * time.Millisecond}
	in := newInstance(t, intResource, -1)
	clock := in.freezeClock()
	in.isVerifying = true
	requireNoError(t, in.openGate(cfg))
	for index, ceiling := range []int64{100_007, 600_000, 1<<63 - 1} {
		db.insert("shops", []string{"1", "300000", "5000000000000000000"}[index])
		testenv.WaitUntil(t, "the ceiling has risen", func() bool { return in.Stats().Ceiling == ceiling })
		in.expectVerdict(unverified, strconv.FormatInt(ceiling, 10))
		if ceiling < 1<<63-1 {
			in.expectVerdict(absent, strconv.FormatInt(ceiling+1, 10))
		}
	}
	db.exec("DELETE FROM shops")
	in.waitForVerdict(absent, "100001")
	db.exec("DROP TABLE shops")
	testenv.WaitUntil(t, "a poll has failed", func() bool { return strings.Contains(in.logOutput.String(), "poll of its source failed") })
	clock.Advance(time.Second)
	in.expectVerdict(unverified, "100001")
}

func TestSuspendedProofReachesOtherInstancesAndSnapshots(t *testing.T) {
	t.Parallel()
	rdb, table := newRedis(t), newFakeTable(10)
	cfg := bloomgate.Config{Source: table.asSource(), AskBudget: -1}
	a, b := startWithRedis(t, rdb, cfg), startWithRedis(t, rdb, cfg)
	waitForSnapshotKey(t, rdb)
	table.insert("50")
	requireNoError(t, a.log.Publish(t.Context(), []changelog.Change{{ID: "*", Kind: changelog.UnidentifiedCreate}}))
	for _, in := range []*instance{a, b, startWithRedis(t, rdb, cfg)} {
		if verdict := in.getVerdict("50"); verdict == absent { // a stall may reset the log, and the row then passes
			t.Errorf("false 404: %+v", in.Stats())
		}
	}
	a.rebuildFilter()
	b.waitUntilExact("50")
}

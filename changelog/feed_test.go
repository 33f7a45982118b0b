package changelog_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func pollFeed(t *testing.T, feed *changelog.Feed, acquire bool) changelog.FeedLease {
	t.Helper()
	var state changelog.FeedLease
	testenv.WaitUntil(t, "Poll succeeds", func() bool {
		var err error
		state, err = feed.Poll(t.Context(), acquire)
		return err == nil
	})
	return state
}

// publishHeartbeat publishes a heartbeat with the time sentAt until the publisher has applied it.
func publishHeartbeat(t *testing.T, feed *changelog.Feed, sentAt time.Time) {
	t.Helper()
	testenv.WaitUntil(t, "the publisher applies its heartbeat", func() bool {
		pollFeed(t, feed, true)
		err := feed.PublishHeartbeat(t.Context(), sentAt)
		age, ok := feed.GetHeartbeatAge(sentAt)
		return err == nil && ok && age < time.Second
	})
}

func TestIsFeedCurrentWithoutRedisAllocatesNothing(t *testing.T) {
	log := startInstance(t, middleware.Config{}, changelog.Config{})
	sentAt := time.Now()
	if log.IsFeedCurrent(sentAt, time.Hour) {
		t.Error("current without a feed")
	}
	feed := log.OpenFeed("shops")
	if log.IsFeedCurrent(sentAt, time.Hour) {
		t.Error("current without a heartbeat")
	}
	publishHeartbeat(t, feed, sentAt)
	if !log.IsFeedCurrent(sentAt.Add(time.Second-1), time.Second) || log.IsFeedCurrent(sentAt.Add(time.Second), time.Second) {
		t.Error("expected the heartbeat to count for exactly maxStaleness")
	}
	if allocations := testing.AllocsPerRun(100, func() { log.IsFeedCurrent(sentAt, time.Second) }); allocations != 0 {
		t.Errorf("IsFeedCurrent made %v allocations", allocations)
	}
	other := log.OpenFeed("stores")
	if log.IsFeedCurrent(sentAt, time.Hour) {
		t.Error("the heartbeat of one source counts for another")
	}
	other.Close()
	feed.Close()
	if log.IsFeedCurrent(sentAt, time.Hour) {
		t.Error("current after Close")
	}
}

func TestFeedHeartbeatKeepsItsAgeAcrossInstances(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	publisher, reader := startMember(t, server.Client()), startMember(t, server.Client())
	publisherFeed, readerFeed, otherSource := publisher.OpenFeed("shops"), reader.OpenFeed("shops"), reader.OpenFeed("stores")
	sentAt := time.Now().Add(-time.Minute)
	publishHeartbeat(t, publisherFeed, sentAt)
	testenv.WaitUntil(t, "the reader applies the heartbeat", func() bool {
		pollFeed(t, readerFeed, false)
		_, ok := readerFeed.GetHeartbeatAge(sentAt)
		return ok
	})
	if age, _ := readerFeed.GetHeartbeatAge(sentAt); age < 0 || age > 5*time.Second {
		t.Errorf("heartbeat age at its own send time = %v, expected slightly above 0", age)
	}
	pollFeed(t, otherSource, false)
	if _, ok := otherSource.GetHeartbeatAge(sentAt); ok {
		t.Error("the feed of another source applied the heartbeat")
	}
}

func TestFeedHeartbeatWaitsForEarlierChanges(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	publisher, reader := startMember(t, server.Client()), startMember(t, server.Client())
	waitUntilSynchronized(t, publisher, reader)
	unblock := make(chan struct{})
	reader.Subscribe(changelog.Subscriber{Apply: func(time.Time, []changelog.Change) { <-unblock }})
	publisherFeed, readerFeed := publisher.OpenFeed("shops"), reader.OpenFeed("shops")
	testenv.WaitUntil(t, "the change is published", func() bool {
		return publisherFeed.PublishChanges([]changelog.Change{{ID: "7", Kind: changelog.Written}}) == nil
	})
	publishHeartbeat(t, publisherFeed, time.Now())
	pollFeed(t, readerFeed, false)
	if reader.IsFeedCurrent(time.Now(), time.Hour) {
		t.Error("the reader applied a heartbeat before the change that precedes it")
	}
	close(unblock)
	testenv.WaitUntil(t, "the reader is current", func() bool {
		pollFeed(t, readerFeed, false)
		return reader.IsFeedCurrent(time.Now(), time.Hour)
	})
}

func TestFeedLeasePassesOnReleaseAndExpiry(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	openFeed := func() *changelog.Feed {
		return startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{}).OpenFeed("shops")
	}
	first, second := openFeed(), openFeed()
	if a, b := pollFeed(t, first, true), pollFeed(t, second, true); a != changelog.FeedLeaseHeld || b != changelog.FeedLeaseHeldByOther {
		t.Fatalf("lease states = %v, %v; expected held, held by other", a, b)
	}
	if err := second.PublishHeartbeat(t.Context(), time.Now()); err != nil {
		t.Fatal(err)
	}
	if _, ok := second.GetHeartbeatAge(time.Now()); ok {
		t.Error("a heartbeat was stored without the lease")
	}
	pollFeed(t, first, false)
	if state := pollFeed(t, second, true); state != changelog.FeedLeaseHeld {
		t.Fatalf("lease state after release = %v, expected held", state)
	}
	testenv.WaitUntil(t, "the lease expires", func() bool { return pollFeed(t, first, true) == changelog.FeedLeaseHeld })

	server.Kill()
	if err := first.PublishReset(); !errors.Is(err, changelog.ErrUndelivered) {
		t.Errorf("PublishReset without Redis = %v, expected ErrUndelivered", err)
	}
}

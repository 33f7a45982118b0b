package changefeed_test

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestOneInstanceConsumesForTheFleet(t *testing.T) {
	t.Parallel()
	db, server := createSQLiteDatabase(t), testenv.StartRedis(t)
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY)", "CREATE TABLE users (id INTEGER PRIMARY KEY)")
	installTable(t, db.newFeed(t), newTable("shops"))
	installTable(t, db.newFeed(t), newTable("users"))
	startInstance := func() (shops, users *subscriber) {
		feed, rdb := db.newFeed(t), server.Client()
		shops, users = subscribe(t, feed, newTable("shops"), rdb), subscribe(t, feed, newTable("users"), rdb)
		shops.takeEvents(t)
		users.takeEvents(t)
		return shops, users
	}
	firstShops, firstUsers := startInstance()
	shops, users := startInstance()
	if events := firstShops.takeEvents(t); len(events) > 0 {
		t.Errorf("an instance that joined caused the events %q", events)
	}
	if a, b := shops.GetStats().State, users.GetStats().State; a != changefeed.Following || b != changefeed.Following {
		t.Errorf("states of the second instance = %s, %s; expected following", a, b)
	}
	db.execute(t, "INSERT INTO shops VALUES (1)", "INSERT INTO users VALUES (2)")
	shops.assertEvents(t, "+1")
	users.assertEvents(t, "+2")

	firstShops.Close()
	firstUsers.Close()
	shops.assertReset(t) // rows committed between the two consumers are in no stream
	users.assertReset(t)
	db.execute(t, "INSERT INTO shops VALUES (3)")
	if events := slices.Compact(shops.takeEvents(t)); !slices.Equal(events, []string{"+3"}) || shops.GetStats().State != changefeed.Consuming {
		t.Errorf("after the takeover: events = %q, stats = %+v", events, shops.GetStats())
	}

	server.Kill()
	db.execute(t, "INSERT INTO shops VALUES (4)")
	testenv.WaitUntil(t, "the feed is not current", func() bool { return !shops.GetStats().IsCurrent })
	server.Start()
	shops.assertReset(t)
}

func TestSubscriptionsToOneSourceAreShared(t *testing.T) {
	t.Parallel()
	db := createSQLiteDatabase(t)
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY)")
	feed := db.newFeed(t)
	installTable(t, feed, newTable("shops"))
	s := subscribe(t, feed, newTable("shops"), nil)
	s.assertEvents(t, "reset")
	second, err := feed.Subscribe(changefeed.SubscriptionConfig{Log: s.log, Table: newTable("shops"), FormatID: formatKey})
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
	db.execute(t, "INSERT INTO shops VALUES (1)")
	s.assertEvents(t, "+1")
}

func TestInstancesWithAnotherIDFormDoNotShareAConsumer(t *testing.T) {
	t.Parallel()
	db, server := createSQLiteDatabase(t), testenv.StartRedis(t)
	db.execute(t, "CREATE TABLE packages (id TEXT PRIMARY KEY)")
	installTable(t, db.newFeed(t), newTable("packages"))
	for _, rule := range []middleware.IDRule{{}, {IgnoreCase: true}, {NoSuffix: true}} {
		cfg := newStackConfig(db, "packages", db.newFeed(t))
		cfg.Redis, cfg.ID, cfg.Gate.Background = server.Client(), rule, true
		cfg.ID.Kind = middleware.String
		stack := openStack(t, cfg)
		waitForStackHeartbeat(t, stack)
		if state := stack.Gate().Stats().Feed.State; state != changefeed.Consuming {
			t.Errorf("state with the ID rule %+v = %s, expected consuming", rule, state)
		}
	}
}

func TestFeedInvalidatesTheCacheTagOfAnIDWithASuffix(t *testing.T) {
	t.Parallel()
	db := createSQLiteDatabase(t)
	db.execute(t, "CREATE TABLE packages (id TEXT PRIMARY KEY)")
	cfg := newStackConfig(db, "packages", db.newFeed(t))
	cfg.ID.Kind = middleware.String
	installTable(t, cfg.Feed, newTable("packages"))
	s := &subscriber{log: openStack(t, cfg).Log()}
	s.log.Subscribe(changelog.Subscriber{Apply: s.recordChanges})
	db.execute(t, "INSERT INTO packages VALUES ('flask.json')")
	s.assertEvents(t, "+flask.json", "~flask")
}

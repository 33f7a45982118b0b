package changelog_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

// startSoleMember starts the only member of a log of string IDs, with a lease that does not expire on a busy machine.
func startSoleMember(t *testing.T) (*testenv.Redis, *instance) {
	t.Helper()
	server := testenv.StartRedis(t)
	in := startInstance(t, middleware.Config{Redis: server.Client(), ID: middleware.IDRule{Kind: middleware.String}}, changelog.Config{Lease: time.Minute})
	server.Do("hset", keys.Meta(), "quiet", 0) // no earlier epoch has valid leases
	return server, in
}

// publishBytes publishes about n bytes of IDs.
func publishBytes(t *testing.T, in *instance, n int) {
	t.Helper()
	ids := make([]string, n/2000)
	for i := range ids {
		ids[i] = fmt.Sprintf("%02000d", i)
	}
	if err := in.Changed(t.Context(), ids...); err != nil {
		t.Fatal(err)
	}
}

// getReplayPageSizes returns the number of changes in each page of a replay.
func getReplayPageSizes(t *testing.T, in *instance, from changelog.Position) (pages []int) {
	t.Helper()
	if err := in.Replay(t.Context(), from, func(changes []changelog.Change) { pages = append(pages, len(changes)) }); err != nil {
		t.Fatal(err)
	}
	return pages
}

// A subscriber added while an entry is being applied does not receive it, so the replay must.
func TestReplayCoversAnEntryThatIsBeingApplied(t *testing.T) {
	t.Parallel()
	server, reader := startSoleMember(t)
	writer := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{WriteOnly: true})
	from, _ := reader.Position()
	applying, release := make(chan struct{}), make(chan struct{})
	reader.Subscribe(changelog.Subscriber{Apply: func(time.Time, []changelog.Change) {
		select {
		case applying <- struct{}{}:
			<-release
		case <-release:
		}
	}})
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { _ = writer.Changed(t.Context(), "7") })
	<-applying
	time.AfterFunc(100*time.Millisecond, func() { close(release) })
	if pages := getReplayPageSizes(t, reader, from); len(pages) == 0 {
		t.Error("the replay ended before the entry")
	}
}

// A member must read faster than many instances append, and finish each read on a slow link.
func TestPagesAreSizedInBytes(t *testing.T) {
	t.Parallel()
	_, in := startSoleMember(t)
	from, _ := in.Position()
	for i := range 200 {
		publishAndVerify(t, in, strconv.Itoa(i))
	}
	if pages := getReplayPageSizes(t, in, from); !slices.Equal(pages, []int{200}) {
		t.Errorf("small entries came in pages of %v", pages)
	}
	from, _ = in.Position()
	publishBytes(t, in, 2<<20)
	if pages := getReplayPageSizes(t, in, from); slices.Max(pages)*2000 > 400<<10 {
		t.Errorf("large IDs came in pages of %v", pages)
	}
}

// A log that stayed short would reset every member that is a few entries behind, permanently.
func TestLogGrowsBackAfterManualTrim(t *testing.T) {
	t.Parallel()
	server, in := startSoleMember(t)
	publishBytes(t, in, 9<<20)
	server.Do("xtrim", keys.Stream(), "maxlen", 2)
	from, _ := in.Position()
	publishBytes(t, in, 1<<20)
	if pages := getReplayPageSizes(t, in, from); len(pages) == 0 {
		t.Error("nothing was replayed")
	}
}

// Leases of the lost epoch may still run, and writers wait by the lease of the new one.
func TestLostHistoryDoesNotShortenTheLease(t *testing.T) {
	t.Parallel()
	server, _ := startSoleMember(t)
	server.Do("del", keys.Stream())
	startMember(t, server.Client())
	testenv.WaitUntil(t, "there is a new epoch", func() bool { return server.Do("exists", keys.Stream()).Val() == int64(1) })
	if ms, _ := server.Do("hget", keys.Meta(), "lease").Int64(); ms != time.Minute.Milliseconds() {
		t.Errorf("the new epoch's lease is %d ms", ms)
	}
}

func TestChangesAreReceivedAcrossEpochs(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]any{
		"lost history":       {"del", keys.Stream()},
		"all leases expired": {"hset", keys.Meta(), "alive", 0},
		"ChangedAll":         {"hset", keys.Meta(), "epoch", "99999999999999-later"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, reader := startSoleMember(t) // it syncs when the publish wakes it; its periodic sync is 20 s away
			testenv.WaitUntil(t, "the reader has subscribed", func() bool { return fmt.Sprint(server.Do("pubsub", "channels").Val()) != "[]" })
			server.Do(command...)
			job := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{Lease: time.Minute, WriteOnly: true})
			var writing sync.WaitGroup
			writing.Go(func() { _ = job.Changed(t.Context(), "7") })
			testenv.WaitUntil(t, "the reader has received the ID", func() bool { return reader.hasReceived("7") })
			server.Do("hset", keys.Meta(), "quiet", 0)
			writing.Wait()
		})
	}
}

func TestSmallEntryArrivesInTheNotification(t *testing.T) {
	t.Parallel()
	server, reader := startSoleMember(t)
	writer := startInstance(t, middleware.Config{Redis: server.Client(), ID: middleware.IDRule{Kind: middleware.String}}, changelog.Config{WriteOnly: true})
	// The first attempts may overlap the sync that follows the reader's subscribe.
	attempt := 0
	testenv.WaitUntil(t, "an ID arrives without a read of the stream", func() bool {
		attempt++
		id := fmt.Sprint("id with spaces ", attempt)
		server.Do("config", "resetstat")
		publishAndVerify(t, writer, id)
		if !reader.hasReceived(id) {
			t.Fatalf("the reader has not received %q", id)
		}
		return !strings.Contains(fmt.Sprint(server.Do("info", "commandstats").Val()), "cmdstat_xrange")
	})
}

// Channels are shared by all databases of a server, so a notification can come from another log.
func TestNotificationThatDoesNotFollowThePositionIsIgnored(t *testing.T) {
	t.Parallel()
	server, reader := startSoleMember(t)
	position, _ := reader.Position()
	for _, message := range []string{position.Epoch + " other next +7\n", "other " + position.Token + " next +7\n", "+7\n"} {
		testenv.WaitUntil(t, "the reader has subscribed", func() bool { return server.Do("publish", keys.Named("wake"), message).Val() == int64(1) })
		time.Sleep(20 * time.Millisecond) // so that the next notification does not replace this one
	}
	publishAndVerify(t, reader, "8")
	if reader.hasReceived("7") || reader.getResetCount() > 0 {
		t.Errorf("received 7: %v; %d resets", reader.hasReceived("7"), reader.getResetCount())
	}
}

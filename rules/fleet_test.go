package rules_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

const key = "sluice:rules"

func block(id string) string { return `{"id":"` + id + `","action":"deny","user":"` + id + `"}` }

func agree(t *testing.T, ids string, apps ...*app) {
	t.Helper()
	for i, a := range apps {
		testenv.WaitUntil(t, fmt.Sprintf("instance %d has the rules %.80q", i, ids), func() bool {
			return a.ids() == ids && !a.Stats().Pending
		})
	}
}

func pair(t *testing.T, addr string) (a, b *app) {
	return newApp(t, testenv.Client(t, addr)), newApp(t, testenv.Client(t, addr))
}

func TestEditsReachTheFleet(t *testing.T) {
	t.Parallel()
	addr := testenv.RedisAddr(t)
	a, b := pair(t, addr)
	a.put(block("x"), `{"id":"y","action":"limit","limit":"2/h"}`)
	agree(t, "x y", a, b)
	b.expect("/about User x", denied)
	a.expect("/about", ok, ok)
	b.expect("/about", limited)
	b.delete("x")
	agree(t, "y", a, b)
	late := newApp(t, testenv.Client(t, addr))
	if late.ids() != "y" || late.Stats().Version != 2 || a.Stats().Version != 2 {
		t.Errorf("a new instance starts with %q, %+v; the first has %+v", late.ids(), late.Stats(), a.Stats())
	}
}

func TestEditsArriveWithoutMessages(t *testing.T) {
	t.Parallel()
	a, b := pair(t, testenv.StartRedis(t, "user default on nopass ~* +@all -@pubsub").Addr)
	a.put(block("x"))
	agree(t, "x", a, b)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t)
	a, b := newApp(t, cluster.Client(t)), newApp(t, cluster.Client(t))
	a.put(block("x"))
	agree(t, "x", a, b)
}

func TestConcurrentEditsLoseNothing(t *testing.T) {
	t.Parallel()
	a, b := pair(t, testenv.RedisAddr(t))
	var editors sync.WaitGroup
	want := []string{"both"}
	for i, instance := range []*app{a, b, a, b} {
		for n := range 15 {
			want = append(want, fmt.Sprintf("r%d-%02d", i, n))
		}
		editors.Go(func() {
			for n := range 15 {
				_, err := instance.Put(t.Context(), rules.Rule{ID: fmt.Sprintf("r%d-%02d", i, n), Action: rules.Count},
					rules.Rule{ID: "both", Action: rules.Count, Note: fmt.Sprint(i, n)})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	editors.Wait()
	agree(t, strings.Join(want, " "), a, b)
	testenv.WaitUntil(t, "one edit of the same rule wins on both", func() bool { return a.List()[0] == b.List()[0] })
}

func TestALaterEditWinsWhateverTheClocks(t *testing.T) {
	t.Parallel()
	a, b := pair(t, testenv.RedisAddr(t))
	a.clock.Advance(time.Hour)
	a.put(block("x"), block("y"))
	agree(t, "x y", a, b)
	b.delete("x")
	agree(t, "y", a, b)
}

func TestRulesSurviveLostData(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a := newApp(t, server.Client())
	a.put(block("x"))
	agree(t, "x", a)
	server.Do("flushall")
	late := newApp(t, server.Client())
	late.put(block("y"))
	agree(t, "x y", a, late)
}

func TestAnOldDumpBringsNothingBack(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a := newApp(t, server.Client())
	a.put(block("deleted"), block("kept"), block("shortened"))
	agree(t, "deleted kept shortened", a)
	server.Do("save")
	a.delete("deleted")
	a.put(block("new"), `{"id":"shortened","action":"count","expires_in":1}`)
	version := a.Stats().Version
	server.Kill()
	server.Start()
	late := newApp(t, server.Client())
	a.clock.Advance(time.Minute)
	late.clock.Advance(time.Minute)
	agree(t, "kept new", late, a)
	if got := late.Stats().Version; got < version {
		t.Errorf("the version went from %d back to %d", version, got)
	}
}

func TestAnEditWhileRedisIsDownHoldsHereAndSpreadsLater(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string][2]func(*testenv.Redis){
		"killed": {(*testenv.Redis).Kill, (*testenv.Redis).Start},
		"frozen": {(*testenv.Redis).Freeze, (*testenv.Redis).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t)
			a := newApp(t, server.Client())
			a.put(block("old"))
			outage[0](server)
			b := newApp(t, server.Client())
			if edit := b.put(block("x")); !edit.Pending || !b.Stats().Pending || b.Stats().Error == "" {
				t.Errorf("%+v, %+v", edit, b.Stats())
			}
			b.expect("/about User x", denied)
			a.expect("/about User old", denied)
			outage[1](server)
			agree(t, "old x", a, b)
		})
	}
}

func TestEndedRulesAreForgotten(t *testing.T) {
	t.Parallel()
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	a := newApp(t, rdb)
	a.put(block("deleted"), block("kept"), `{"id":"expired","action":"count","expires_in":1}`)
	a.delete("deleted")
	a.clock.Advance(31 * 24 * time.Hour)
	a.put(block("new"))
	agree(t, "kept new", a)
	if fields := rdb.HKeys(t.Context(), key).Val(); len(fields) != 5 {
		t.Errorf("Redis holds %v", fields)
	}
}

func TestFormat1(t *testing.T) {
	t.Parallel()
	var fixture map[string]string
	if text, err := os.ReadFile("testdata/format1.json"); err != nil || json.Unmarshal(text, &fixture) != nil {
		t.Fatal("unreadable fixture", err)
	}
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	rdb.HSet(t.Context(), key, fixture)
	a := newApp(t, rdb)
	agree(t, "block hot slow", a)
	a.expect("/shops/1 peer 198.51.100.1:1", denied)
	a.expect("/about User u1 User-Agent bot1", ok, ok, limited)
	for _, s := range a.List() {
		if text, _ := json.Marshal(s.Rule); !strings.HasSuffix(fixture["rule:"+s.Rule.ID], " "+string(text)) {
			t.Errorf("would now be stored as %s", text)
		}
	}
}

func TestWhatANewerVersionWroteIsLeftAlone(t *testing.T) {
	t.Parallel()
	const newer = `5 {"action":"deny","country":"AQ"}`
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	rdb.HSet(t.Context(), key, "format", "1", "token", "t", "rule:newer", newer)
	a := newApp(t, rdb)
	a.put(block("x"))
	agree(t, "x", a)
	if a.Stats().Unreadable != 1 || rdb.HGet(t.Context(), key, "rule:newer").Val() != newer {
		t.Errorf("a rule with a new field: %+v", a.Stats())
	}
	rdb.HSet(t.Context(), key, "format", "2", "token", "u")
	edit := a.put(block("y"))
	testenv.WaitUntil(t, "the format is reported", func() bool { return strings.Contains(a.Stats().Error, "upgrade") })
	if !edit.Pending || a.ids() != "x y" || rdb.HExists(t.Context(), key, "rule:y").Val() {
		t.Errorf("a new format: %+v, rules %q", edit, a.ids())
	}
}

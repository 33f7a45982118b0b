package monitor

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/middleware"
)

const (
	entriesPerRead = 1000
	// readEvery bounds the calls to Redis, however many dashboards are open.
	readEvery = time.Second
)

//go:embed lua/read.lua
var readSource string

var readScript = redis.NewScript(readSource)

// peers is what the other instances have published. It is read only while somebody looks.
type peers struct {
	// mu is held across the read, so that viewers share it. No request ever takes it.
	mu        sync.Mutex
	from      string // the stream that cursor belongs to
	cursor    string
	readAt    time.Time
	reached   bool
	through   map[string]step    // by instance: the last step summed
	histories map[string]history // by fleet name
	reports   []report
}

// refresh needs p.mu held.
func (p *peers) refresh(ctx context.Context, res *middleware.Resource, self string, now time.Time) {
	keys := fleetKeys(res)
	if p.from != keys[0] {
		p.from, p.cursor, p.through, p.histories = keys[0], "", make(map[string]step), make(map[string]history)
	} else if now.Sub(p.readAt).Abs() < readEvery {
		return
	}
	p.readAt, p.reports = now, nil
	p.reached = res.Redis().Up() && p.read(ctx, res, keys, self) == nil

	last := stepAt(now)
	maps.DeleteFunc(p.through, func(_ string, at step) bool { return at < last-spanSteps })
	maps.DeleteFunc(p.histories, func(_ string, h history) bool {
		h.trim(last)
		return len(h) == 0
	})
}

func (p *peers) read(ctx context.Context, res *middleware.Resource, keys []string, self string) error {
	for entries := entriesPerRead; entries == entriesPerRead; {
		reply, err := readScript.Run(ctx, res.Redis().Direct, keys, cmp.Or(p.cursor, "0-0"), entriesPerRead, liveFor.Milliseconds()).StringSlice()
		if err != nil {
			return err
		}
		if entries, err = strconv.Atoi(reply[1]); err != nil {
			return err
		}
		p.cursor, reply = reply[0], reply[2:]
		for i := range entries {
			if instance := reply[2*i]; instance != self {
				p.sum(instance, reply[2*i+1])
			}
		}
		for _, text := range reply[2*entries:] {
			var r report
			if json.Unmarshal([]byte(text), &r) == nil && r.ID != self {
				p.reports = append(p.reports, r)
			}
		}
	}
	return nil
}

// sum passes over an entry that does not decode: one bad writer must not hide the others.
func (p *peers) sum(instance, entry string) {
	var histories map[string]history
	if json.Unmarshal([]byte(entry), &histories) != nil {
		return
	}
	summed := p.through[instance]
	for name, h := range histories {
		if p.histories[name] == nil {
			p.histories[name] = make(history)
		}
		for at, figures := range h {
			if at > summed {
				p.histories[name].add(at, figures)
				p.through[instance] = max(p.through[instance], at)
			}
		}
	}
}

package pending

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/redisclient"
)

const (
	idsPerCall  = 500
	callTimeout = 2 * time.Second
)

var (
	//go:embed upload.lua
	uploadLua    string
	uploadScript = redis.NewScript(uploadLua)

	// Reads are scripts too, so that a cluster client never sends them to a replica.
	headScript = redis.NewScript(`
local head = redis.call('HMGET', KEYS[1], '\tname', '\tepoch', '\tseq', '\ttoken', '\tlost', '\thorizon')
for i = 1, 6 do head[i] = head[i] or '' end
return head`)
	pageScript = redis.NewScript(`
local page = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', ARGV[2])
table.insert(page[2], page[1])
return page[2]`)

	errReplaced = errors.New("the copy in Redis was lost or replaced")
)

// redisCopy is a set's copy in Redis. It is for one goroutine.
type redisCopy struct {
	set   *idSet
	delta *delta
	redis redisclient.Executor
	key   string

	name       string // of the copy that was last seen
	isCurrent  bool   // that copy has all of the set but the delta
	wasCreated bool   // by this instance
}

func (c *redisCopy) runScript(ctx context.Context, script *redis.Script, args ...any) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return script.Run(ctx, c.redis, []string{c.key}, args...).StringSlice()
}

// uploadChanges sends what the copy lacks, and then records that it is complete up to at, unless at is zero.
// restored lists the pending IDs that a copy which had to be filled again did not have.
func (c *redisCopy) uploadChanges(ctx context.Context, at changelog.Position) (restored []string, err error) {
	if restored, err = c.sendDelta(ctx, at); errors.Is(err, errReplaced) {
		restored, err = c.sendDelta(ctx, at)
	}
	return restored, err
}

func (c *redisCopy) sendDelta(ctx context.Context, at changelog.Position) (restored []string, err error) {
	d, m := c.set.takeDelta(c.delta, !c.isCurrent)
	c.isCurrent = false
	pairs := make([]any, 0, 2*(len(d.changed)+len(d.dropped)))
	for id, r := range d.changed {
		pairs = append(pairs, id, int64(r))
	}
	for id, r := range d.dropped {
		pairs = append(pairs, id, -int64(r))
	}
	for last := false; !last; {
		var upTo changelog.Position
		n := min(len(pairs), 2*idsPerCall)
		if last = n == len(pairs); last {
			upTo = at
		}
		head := []any{c.name, rand.Text(), c.set.limit, int64(m.newestDropped), int64(m.newestListed), upTo.Epoch, upTo.Seq, upTo.Token}
		reply, err := c.runScript(ctx, uploadScript, slices.Concat(head, pairs[:n])...)
		if err != nil {
			return restored, err
		}
		if reply[0] != c.name {
			c.name, c.wasCreated = reply[0], reply[1] == "1"
			return restored, errReplaced
		}
		for _, id := range reply[2:] {
			if d.isFull && d.changed[id].getState() != released {
				restored = append(restored, id)
			}
		}
		pairs = pairs[n:]
	}
	c.isCurrent = true
	return restored, nil
}

// readHeader returns the position up to which the copy is complete, and its watermarks.
func (c *redisCopy) readHeader(ctx context.Context) (changelog.Position, watermarks, error) {
	head, err := c.runScript(ctx, headScript)
	if err == nil && head[0] != c.name {
		err = errReplaced
	}
	if err != nil {
		return changelog.Position{}, watermarks{}, err
	}
	at := changelog.Position{Epoch: head[1], Seq: parseInt(head[2]), Token: head[3]}
	return at, watermarks{timestamp(parseInt(head[4])), timestamp(parseInt(head[5]))}, nil
}

// downloadRecords merges the copy into the set.
func (c *redisCopy) downloadRecords(ctx context.Context) error {
	records := make(map[string]record)
	for cursor, more := "0", true; more; more = cursor != "0" {
		page, err := c.runScript(ctx, pageScript, cursor, idsPerCall)
		if err != nil {
			return err
		}
		cursor = page[len(page)-1]
		for i := 0; i+2 < len(page); i += 2 {
			if !strings.HasPrefix(page[i], "\t") {
				records[page[i]] = max(record(parseInt(page[i+1])), 1)
			}
		}
	}
	// Read last, the watermarks cover any ID that was dropped during the scan.
	_, m, err := c.readHeader(ctx)
	if err == nil {
		c.set.mergeRecords(records, m)
	}
	return err
}

func parseInt(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

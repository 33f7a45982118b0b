package snapshot

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bloomgate/internal/wake"
)

const (
	// lockTTL is how long other instances wait for a scanner that has crashed.
	lockTTL     = 4 * time.Second
	lockTimeout = time.Second
)

// KEYS: lock, manifest. ARGV: the holder's name, the lock's TTL in ms.
// The first write frees memory, and Redis then lets the script go on even past maxmemory.
var claimScript = redis.NewScript(`
local holder = redis.pcall('GET', KEYS[1])
local mine = type(holder) ~= 'string' or holder == ARGV[1] or redis.call('PTTL', KEYS[1]) < 0
if mine then
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
local manifest, clock = redis.pcall('GET', KEYS[2]), redis.call('TIME')
return {mine and '1' or '0', type(manifest) == 'string' and manifest or '',
  string.format('%d', clock[1] * 1000 + math.floor(clock[2] / 1000))}`)

var releaseScript = redis.NewScript(`
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return 0`)

// ScanLock elects the instance that scans. It only limits load: concurrent scans are safe.
type ScanLock struct {
	stop context.CancelFunc
	done chan struct{}
}

func (s *Store) runScript(ctx context.Context, script *redis.Script, name string) *redis.Cmd {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	return script.Run(ctx, s.redis, []string{s.key + ":turn", s.key}, name, lockTTL.Milliseconds())
}

// ClaimLock tries to take the lock, which is nil if another instance holds it, and returns the manifest, which
// is nil if there is no valid one.
func (s *Store) ClaimLock(ctx context.Context) (*ScanLock, *Manifest, error) {
	name := rand.Text()
	reply, err := s.runScript(ctx, claimScript, name).StringSlice()
	if err != nil {
		return nil, nil, err
	}
	s.claimedAt = time.Now()
	s.claimedMS, _ = strconv.ParseInt(reply[2], 10, 64)
	m := decodeManifest(reply[1])
	if m != nil {
		m.Scanned = s.claimedAt.Add(-time.Duration(max(s.claimedMS-m.ScannedMS, 0)) * time.Millisecond)
	}
	if reply[0] != "1" {
		return nil, m, nil
	}
	t := &ScanLock{done: make(chan struct{})}
	ctx, t.stop = context.WithCancel(ctx)
	go func() {
		defer close(t.done)
		// A cancelled call could execute after the release, and take the lock again.
		call := context.WithoutCancel(ctx)
		for wake.Sleep(ctx, lockTTL/4) {
			s.runScript(call, claimScript, name)
		}
		s.runScript(call, releaseScript, name)
	}()
	return t, m, nil
}

// Release frees the lock. It does nothing on nil.
func (t *ScanLock) Release() {
	if t != nil {
		t.stop()
		<-t.done
	}
}

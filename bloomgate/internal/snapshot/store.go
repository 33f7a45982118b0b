// Package snapshot keeps one filter in Redis, and elects the instance that builds it.
//
// Chunks are overwritten in place and may be evicted one by one. The checksum is the only thing
// that a reader trusts.
package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/redisclient"
)

const (
	version = 1
	// Chunks go one at a time, and are small enough not to hold up other clients of Redis.
	chunkBytes   = 256 << 10
	chunkTimeout = 3 * time.Second
)

var errDamaged = errors.New("the snapshot is damaged, partly evicted or being replaced")

// Manifest describes a stored filter.
type Manifest struct {
	// Position is the point in the log up to which the filter has every ID.
	Position changelog.Position
	IDs      int64
	// HasUnidentifiedCreates means that the filter may lack rows created before Position.
	HasUnidentifiedCreates bool `json:",omitempty"`
	// Scanned is when the scan began, on this instance's clock.
	Scanned time.Time `json:"-"`

	// Write fills in the rest.
	Version   int
	Salt      uint64
	Shape     filter.Shape
	Sum       uint64
	ScannedMS int64 // on Redis's clock, which the whole fleet shares
}

func (m *Manifest) encode() string {
	text, _ := json.Marshal(m) // strings and numbers always encode
	return fmt.Sprintf("%x %s", xxhash.Sum64(text), text)
}

// decodeManifest returns nil for a manifest that is absent, damaged or of another version.
func decodeManifest(stored string) *Manifest {
	sum, text, _ := strings.Cut(stored, " ")
	m := new(Manifest)
	if sum != strconv.FormatUint(xxhash.Sum64String(text), 16) || json.Unmarshal([]byte(text), m) != nil ||
		m.Version != version || m.Shape.Bits == 0 || m.Shape.Bits > 1<<40 || m.Shape.Hashes == 0 || m.Shape.Hashes > 64 {
		return nil
	}
	return m
}

// Store holds one filter under one key. It is for one goroutine.
type Store struct {
	redis redisclient.Executor
	key   string
	ttl   time.Duration

	// As of the last ClaimLock.
	claimedAt        time.Time
	claimedMS        int64
	knowsMemoryLimit bool
}

// New returns the store at key. What it writes expires after ttl.
func New(executor redisclient.Executor, key string, ttl time.Duration) *Store {
	return &Store{redis: executor, key: key, ttl: ttl}
}

func (s *Store) chunkKey(offset int64) string {
	return s.key + ":" + strconv.FormatInt(offset/chunkBytes, 10)
}

func (s *Store) runCommand(ctx context.Context, args ...any) *redis.Cmd {
	ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
	defer cancel()
	return s.redis.Do(ctx, args...)
}

// Read fills f, which must be private and of m's shape.
func (s *Store) Read(ctx context.Context, m *Manifest, f *filter.Filter) error {
	sum := xxhash.NewWithSeed(m.Salt)
	for offset := int64(0); offset < f.Bytes(); offset += chunkBytes {
		chunk, err := s.runCommand(ctx, "get", s.chunkKey(offset)).Text()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		if int64(len(chunk)) != min(chunkBytes, f.Bytes()-offset) {
			return errDamaged
		}
		_, _ = sum.WriteString(chunk)
		f.SetBytes(offset, []byte(chunk))
	}
	if sum.Sum64() != m.Sum {
		return errDamaged
	}
	return nil
}

// Write stores f, which may be taking adds. The caller holds the ScanLock.
func (s *Store) Write(ctx context.Context, m Manifest, f *filter.Filter) (err error) {
	defer func() {
		if err != nil {
			s.deleteChunks(ctx, f.Bytes())
		}
	}()
	if err := s.runCommand(ctx, "del", s.key).Err(); err != nil {
		return err
	}
	s.deleteChunks(ctx, f.Bytes()) // so that the old one does not count as used memory
	if err := s.checkFreeMemory(ctx, f.Bytes()); err != nil {
		return err
	}
	sum := xxhash.NewWithSeed(f.Salt)
	for offset := int64(0); offset < f.Bytes(); offset += chunkBytes {
		chunk := f.CopyBytes(offset, chunkBytes)
		_, _ = sum.Write(chunk)
		if err := s.runCommand(ctx, "set", s.chunkKey(offset), chunk, "px", (s.ttl + time.Minute).Milliseconds()).Err(); err != nil {
			return err
		}
	}
	m.Version, m.Salt, m.Shape, m.Sum = version, f.Salt, f.Shape, sum.Sum64()
	m.ScannedMS = s.claimedMS + m.Scanned.Sub(s.claimedAt).Milliseconds()
	return s.runCommand(ctx, "set", s.key, m.encode(), "px", s.ttl.Milliseconds()).Err()
}

// deleteChunks frees the chunks. If it fails, they expire.
func (s *Store) deleteChunks(ctx context.Context, bytes int64) {
	command := []any{"unlink"}
	for offset := int64(0); offset < bytes; offset += chunkBytes {
		command = append(command, s.chunkKey(offset))
	}
	s.runCommand(ctx, command...)
}

// It is a script so that a cluster runs it on the node that has the key.
var memoryScript = redis.NewScript(`
local info = redis.pcall('INFO', 'memory')
if type(info) ~= 'string' then return {} end
return {tonumber(string.match(info, '\nmaxmemory:(%d+)')), tonumber(string.match(info, '\nused_memory:(%d+)'))}`)

// checkFreeMemory refuses a filter that would fill Redis, or evict much of what else it holds.
func (s *Store) checkFreeMemory(ctx context.Context, bytes int64) error {
	ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
	defer cancel()
	memory, err := memoryScript.Run(ctx, s.redis, []string{s.key}).Int64Slice()
	if s.knowsMemoryLimit = len(memory) == 2; !s.knowsMemoryLimit {
		return err
	}
	if limit, used := memory[0], memory[1]; limit > 0 && bytes > max((limit-used)/2, limit/16) {
		return fmt.Errorf("a snapshot of %d bytes is too large for a Redis that uses %d of %d: raise maxmemory", bytes, used, limit)
	}
	return nil
}

// KnowsMemoryLimit reports whether Redis told the last Write its memory limit.
func (s *Store) KnowsMemoryLimit() bool { return s.knowsMemoryLimit }

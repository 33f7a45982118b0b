package rules

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/middleware"
)

const (
	format     = "1"
	rulePrefix = "rule:"
)

var (
	//go:embed lua/read.lua
	readLua string
	//go:embed lua/write.lua
	writeLua string

	readScript, writeScript = redis.NewScript(readLua), redis.NewScript(writeLua)

	errFormat = errors.New("the rules in Redis are in another format than " + format + ": upgrade this instance")
)

// store is the hash in Redis and what this instance last saw of it. The hash's token is new with
// every write, so it tells of a restored dump or lost data as well as of an edit.
type store struct {
	redis redisclient.Executor
	key   string // and channel
	turn  chan struct{}

	// The rest belongs to whoever has the turn.
	token   string
	version uint64
	texts   map[string]string // by rule ID
	fault   error
}

func newStore(res *middleware.Resource) *store {
	return &store{redis: res.Redis().Direct, key: res.Prefix() + ":rules", turn: make(chan struct{}, 1), texts: make(map[string]string)}
}

func (s *store) read(ctx context.Context) (changed bool, err error) {
	pairs, err := readScript.Run(ctx, s.redis, []string{s.key}, s.token).StringSlice()
	if errors.Is(err, redis.Nil) {
		return false, s.fault
	} else if err != nil {
		return false, err
	}
	s.token, s.version, s.fault = "", 0, nil
	clear(s.texts)
	for i := 0; i+1 < len(pairs); i += 2 {
		field, value := pairs[i], pairs[i+1]
		switch id, isRule := strings.CutPrefix(field, rulePrefix); {
		case isRule:
			s.texts[id] = value
		case field == "token":
			s.token = value
		case field == "version":
			s.version, _ = strconv.ParseUint(value, 10, 52) // it only labels the set
		case field == "format" && value != format:
			s.fault = fmt.Errorf("%w (found %.20q)", errFormat, value)
		}
	}
	return s.fault == nil, s.fault
}

// write stores texts by rule ID; an empty one removes the record. alone is false if another write
// came since the last read, and some of the texts may then have been left out.
func (s *store) write(ctx context.Context, version uint64, texts map[string]string) (alone bool, err error) {
	token := rand.Text()
	args := []any{format, version, token, s.key}
	for id, text := range texts {
		args = append(args, rulePrefix+id, s.texts[id], text)
	}
	replaced, err := writeScript.Run(ctx, s.redis, []string{s.key}, args...).Text()
	switch {
	case errors.Is(err, redis.Nil):
		return false, errFormat
	case err != nil || replaced != s.token:
		return false, err
	}
	s.token, s.version = token, version
	for id, text := range texts {
		if s.texts[id] = text; text == "" {
			delete(s.texts, id)
		}
	}
	return true, nil
}

package changelog

import (
	"context"
	"errors"
	"fmt"
)

// ErrGone means that the log no longer contains every entry after a position.
var ErrGone = errors.New("changelog: position is no longer in the log")

// Position identifies an entry of the Redis log.
type Position struct {
	Epoch string
	Seq   int64
	// Token is the nonce of entry Seq. It distinguishes two histories of the same length, such as
	// those before and after a failover.
	Token string
}

// Position returns the position up to which subscribers have received the log, including any
// Reset. ok is false without Redis, and before the first successful sync.
func (l *Log) Position() (p Position, ok bool) {
	if l.redisLog == nil || l.redisLog.member == nil {
		return Position{}, false
	}
	return l.redisLog.member.getPosition()
}

// Replay calls apply with every change after from, at least up to the current Position. Together
// with a subscription made before the call, it brings a snapshot taken at from up to date, unless
// the subscriber receives a Reset in the meantime.
func (l *Log) Replay(ctx context.Context, from Position, apply func([]Change)) error {
	r := l.redisLog
	if r == nil || r.member == nil {
		return ErrGone
	}
	// A subscriber added during an apply does not receive that entry, so the replay must include it.
	to, ok := r.member.getPositionAfterApply()
	if !ok || from.Epoch != to.Epoch || from.Seq == to.Seq && from.Token != to.Token {
		return ErrGone
	}
	for from.Seq < to.Seq {
		callCtx, cancel := context.WithTimeout(ctx, 2*r.getLeaseDuration())
		page, err := replayScript.Run(callCtx, r.client.Direct, []string{r.keys.Stream()}, from.Seq, from.Token).StringSlice()
		cancel()
		if err != nil {
			return fmt.Errorf("changelog: replay after entry %d: %w", from.Seq, err)
		}
		if len(page) == 0 {
			return ErrGone
		}
		from.Token, from.Seq = page[0], parseInt(page[1])
		apply(decodeChanges(page[2:]))
	}
	return nil
}

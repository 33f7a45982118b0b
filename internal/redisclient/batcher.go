package redisclient

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxPipelines = 2
	// A pipeline that has no reply after stallTimeout releases its slot, so that one dead
	// connection does not block later calls for the client's whole read timeout.
	stallTimeout = 250 * time.Millisecond
)

// batcher pipelines the commands that were queued while the previous pipeline was in flight. An
// idle batcher has no goroutine and adds no delay.
type batcher struct {
	rdb redis.UniversalClient

	mu            sync.Mutex
	pending       *batch
	pipelineCount int
}

type batch struct {
	calls []call
	done  chan struct{}
}

type call struct {
	ctx context.Context
	cmd *redis.Cmd
}

// enqueueCommand queues cmd and returns a channel that is closed once cmd holds its result.
func (b *batcher) enqueueCommand(ctx context.Context, cmd *redis.Cmd) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pending == nil {
		b.pending = &batch{done: make(chan struct{})}
		if b.pipelineCount < maxPipelines {
			b.pipelineCount++
			go b.drainQueue()
		}
	}
	b.pending.calls = append(b.pending.calls, call{ctx, cmd})
	return b.pending.done
}

// drainQueue occupies one of the maxPipelines slots until the queue is empty. If a pipeline
// stalls, a new goroutine takes over the slot.
func (b *batcher) drainQueue() {
	for {
		b.mu.Lock()
		next := b.pending
		b.pending = nil
		if next == nil {
			b.pipelineCount--
		}
		b.mu.Unlock()
		if next == nil {
			return
		}
		stallTimer := time.AfterFunc(stallTimeout, b.drainQueue)
		b.sendBatch(next)
		if !stallTimer.Stop() {
			return
		}
	}
}

func (b *batcher) sendBatch(next *batch) {
	defer close(next.done)
	// The deadline ends the wait for a pooled connection, which would otherwise run a command
	// long after its caller returned.
	ctx, cancel := context.WithTimeout(context.Background(), 4*stallTimeout)
	defer cancel()
	pipe := b.rdb.Pipeline()
	for _, c := range next.calls {
		if err := c.ctx.Err(); err != nil {
			c.cmd.SetErr(err)
			continue
		}
		_ = pipe.Process(ctx, noRetryCmd{c.cmd}) // only queues
	}
	if _, err := pipe.Exec(ctx); err != nil && !isServerReply(err) {
		for _, c := range next.calls {
			if c.cmd.Err() == nil && c.cmd.Val() == nil {
				c.cmd.SetErr(err)
			}
		}
	}
}

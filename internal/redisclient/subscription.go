package redisclient

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/hooks"
)

// subscription multiplexes all channels of one Redis client over one redis.PubSub, because each
// PubSub costs a connection and a ping every three seconds.
type subscription struct {
	mu        sync.Mutex
	pubSub    *redis.PubSub // nil while there are no listeners
	listeners hooks.List[listener]
}

type listener struct {
	channel   string
	onMessage func(string)
}

// Listen calls onMessage with each message published on channel until ctx is done, and with ""
// after each subscribe or resubscribe. It returns immediately, and uses a connection outside the
// app's pool. onMessage must not block.
//
// Messages sent during a reconnect are lost, and an ACL may forbid the channel. So a message may
// only be used to shorten the delay of something that polling would also find.
func (c *Client) Listen(ctx context.Context, channel string, onMessage func(message string)) {
	s := &c.shared.subscription
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nothing waits for these goroutines: on an unresponsive server, go-redis blocks them until
	// the client's own timeout.
	if s.pubSub == nil {
		s.pubSub = c.shared.rdb.Subscribe(context.Background())
		go s.dispatchMessages(s.pubSub)
	}
	pubSub, remove := s.pubSub, s.listeners.Add(&listener{channel, onMessage})
	go func() { _ = pubSub.Subscribe(ctx, channel) }() // on failure, go-redis retains the channel and retries
	context.AfterFunc(ctx, func() {
		if s.removeListener(remove) {
			_ = pubSub.Close()
		}
	})
}

func (s *subscription) removeListener(remove func()) (wasLast bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if remove(); len(s.listeners.All()) == 0 {
		s.pubSub = nil
	}
	return s.pubSub == nil
}

func (s *subscription) dispatchMessages(pubSub *redis.PubSub) {
	for event := range pubSub.ChannelWithSubscriptions() {
		var channel, message string
		switch event := event.(type) {
		case *redis.Message:
			channel, message = event.Channel, event.Payload
		case *redis.Subscription:
			channel = event.Channel
		}
		for _, l := range s.listeners.All() {
			if l.channel == channel {
				l.onMessage(message)
			}
		}
	}
}

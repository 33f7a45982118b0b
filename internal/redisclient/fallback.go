package redisclient

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// fallbackTimeout bounds a fallback client's ping, and its request for one node's slot map. A
	// dial continues in the background for the app's DialTimeout, which it needs in order to move
	// on from an unresponsive sentinel.
	fallbackTimeout = 500 * time.Millisecond
	// fallbackPoolSize exceeds the number of health checks in fallbackDuration, because after
	// PoolSize failed dials go-redis dials only once a second.
	fallbackPoolSize = int(fallbackDuration/probeInterval) + 1
)

// newFallbackClient returns a client with app's address and credentials that honors context
// deadlines, and its health check. It returns nil unless app is a Client or a ClusterClient.
func newFallbackClient(app redis.UniversalClient) (fallback redis.UniversalClient, checkHealth func(context.Context) error) {
	noNotifications := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	switch app := app.(type) {
	case *redis.Client: // a Sentinel client too, whose Dialer finds the primary
		options := *app.Options()
		options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, -1, 1
		options.PoolSize, options.MaxConcurrentDials, options.MinIdleConns, options.PipelinePoolSize = fallbackPoolSize, 0, 0, -1
		options.MaintNotificationsConfig, options.PushNotificationProcessor, options.ClientSideCacheConfig, options.ClientSideCache = noNotifications, nil, nil, nil
		options.ConnMaxLifetime, options.ConnMaxLifetimeJitter = time.Second, 0 // only the app's pool is notified of a new primary
		rdb := redis.NewClient(&options)
		return rdb, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, fallbackTimeout)
			defer cancel()
			return rdb.Ping(ctx).Err()
		}
	case *redis.ClusterClient:
		options := *app.Options()
		options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, -1, 1
		options.PoolSize, options.MaxConcurrentDials, options.MinIdleConns, options.PipelinePoolSize = fallbackPoolSize, 0, 0, -1
		options.MaintNotificationsConfig, options.PushNotificationProcessor, options.ClientSideCacheConfig = noNotifications, nil, nil
		options.Addrs = listNodeAddresses(app)
		rdb := redis.NewClusterClient(&options)
		rdb.OnNewNode(func(node *redis.Client) { node.AddHook(slotTimeoutHook{}) })
		return rdb, func(ctx context.Context) error { return reloadSlots(ctx, rdb) }
	}
	return nil, nil
}

// listNodeAddresses returns the seed addresses and all discovered nodes, because the only seed may be
// the unresponsive node.
func listNodeAddresses(cluster *redis.ClusterClient) []string {
	addrs := slices.Clone(cluster.Options().Addrs)
	var mu sync.Mutex
	canceledCtx, cancel := context.WithCancel(context.Background())
	cancel() // so that go-redis lists its cached nodes without a network call
	_ = cluster.ForEachShard(canceledCtx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		addrs = append(addrs, node.Options().Addr)
		return nil
	})
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// reloadSlots waits for a reload, which ForEachMaster starts with.
func reloadSlots(ctx context.Context, cluster *redis.ClusterClient) error {
	return cluster.ForEachMaster(ctx, func(context.Context, *redis.Client) error { return nil })
}

// slotTimeoutHook is a hook on a cluster's node. go-redis runs one reload at a time and queries the
// nodes sequentially, so an unresponsive node would block every reload for a whole read timeout.
type slotTimeoutHook struct{}

func (slotTimeoutHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "cluster" {
			return next(ctx, cmd)
		}
		ctx, cancel := context.WithTimeout(ctx, fallbackTimeout)
		defer cancel()
		return next(ctx, cmd)
	}
}

func (slotTimeoutHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (slotTimeoutHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

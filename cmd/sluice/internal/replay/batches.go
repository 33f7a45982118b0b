package replay

import (
	"context"
	"net/url"

	"github.com/sluice/sluice/internal/accesslog"
)

// line is an entry with its target parsed.
type line struct {
	accesslog.Entry
	url url.URL
	// isMalformed is set if net/http would refuse the target before any layer saw it.
	isMalformed bool
}

// readBatches reads log on another core, since the layers must take the lines one at a time. A batch is
// valid until the next is received. The channel is closed at the log's end.
func readBatches(ctx context.Context, log *accesslog.Reader) <-chan []line {
	const batchLines, queued = 256, 2
	batches := make(chan []line, queued)
	go func() {
		var ring [queued + 2][batchLines]line // one more being replayed, and one being filled
		for i := 0; ; i++ {
			batch := ring[i%len(ring)][:0]
			for len(batch) < batchLines {
				e := log.Next()
				if e == nil {
					break
				}
				target, ok := e.ParseTarget()
				batch = append(batch, line{*e, target, !ok})
			}
			select {
			case batches <- batch:
			case <-ctx.Done():
				return
			}
			if len(batch) < batchLines {
				close(batches)
				return
			}
		}
	}()
	return batches
}

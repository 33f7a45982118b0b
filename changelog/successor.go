package changelog

import (
	"cmp"
	"context"
)

// AddSuccessor makes l's later publishes reach next too. A reload that replaces a log calls it, because
// the old layers go on serving writes until they are closed. next must be newer than l.
func (l *Log) AddSuccessor(next *Log) {
	for last := l; last != next && !last.successor.CompareAndSwap(nil, next); {
		last = last.successor.Load()
	}
}

// forwardChanges calls publish for the first successor that accepts the changes, which forwards them in
// turn. It passes over a successor that is closed, has another form of ID, or reads l's own stream.
func (l *Log) forwardChanges(publish func(next *Log) error) {
	for next := l.successor.Load(); next != nil; next = next.successor.Load() {
		a, b := l.res, next.res
		sharesStream := a.Redis() != nil && a.Redis().SharesClient(b.Redis()) && a.Prefix() == b.Prefix() && a.Name() == b.Name()
		if !sharesStream && publish(next) == nil {
			return
		}
	}
}

// republish publishes those of another log's changes whose IDs are valid here. It returns an error if
// any is not.
func (l *Log) republish(changes []Change) (err error) {
	converted := make([]Change, 0, len(changes))
	for _, change := range changes {
		if change.Kind == UnidentifiedCreate {
			converted = append(converted, change)
		} else if id, idErr := l.res.Canonical(change.ID); idErr == nil {
			converted = append(converted, Change{ID: id, Kind: change.Kind})
		} else {
			err = idErr
		}
	}
	return cmp.Or(l.Publish(context.Background(), converted), err)
}

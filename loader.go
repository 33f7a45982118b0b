package sluice

import (
	"context"

	"github.com/sluice/sluice/negcache"
)

// NewLoader returns a typed loader behind the stack's gate and change log, for code below HTTP.
// It fills in cfg's Resource, Log and Gate. Close it before the stack.
func NewLoader[T any](s *Stack, cfg negcache.LoaderConfig[T]) (*negcache.Loader[T], error) {
	if s.Log() == nil {
		return nil, errNoRoute
	}
	cfg.Resource, cfg.Log, cfg.Gate = s.res, s.Log(), nil
	if gate := s.Gate(); gate != nil && !gate.Shadow() {
		cfg.Gate = gate
	}
	return negcache.NewLoader(context.Background(), cfg) // given a log, it makes no call
}

package upstream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// A server is ejected for ejectionDuration by this many consecutive failed requests. After that
	// time, one further failure ejects it again.
	ejectionFailureCount = 5
	ejectionDuration     = 10 * time.Second
	// A server is unhealthy after this many consecutive failed checks, until one passes.
	checkFailureCount = 2
)

// health is what requests and health checks have shown of a server.
type health struct {
	consecutiveFailureCount atomic.Int64
	ejectionEnd             atomic.Pointer[time.Time] // nil unless the last request failed
	isFailingChecks         atomic.Bool
}

func (h *health) isHealthy() bool {
	end := h.ejectionEnd.Load()
	return !h.isFailingChecks.Load() && (end == nil || time.Until(*end) <= 0)
}

// classifyStatus returns an error for a status that shows the server to be unavailable. A 500 usually
// depends on the request, and would recur on any server.
func classifyStatus(status int) error {
	if status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return fmt.Errorf("status %d", status)
	}
	return nil
}

// recordResult counts a request to s. failure is nil for a success.
func (p *Pool) recordResult(s *server, failure error) {
	if failure == nil {
		if s.consecutiveFailureCount.Load() > 0 { // most requests write nothing
			s.consecutiveFailureCount.Store(0)
			s.ejectionEnd.Store(nil)
		}
		return
	}
	if s.consecutiveFailureCount.Add(1) < ejectionFailureCount {
		return
	}
	previousEnd := s.ejectionEnd.Swap(new(time.Now().Add(ejectionDuration)))
	if len(p.servers) > 1 && (previousEnd == nil || time.Until(*previousEnd) <= 0) {
		p.logger.Warn("sluice: an upstream server is ejected after consecutive failures", "upstream", s.url, "duration", ejectionDuration, "error", failure)
	}
}

// StartHealthChecks starts the checks that Config.HealthPath asks for. Later calls do nothing.
func (p *Pool) StartHealthChecks() {
	if p.cfg.HealthPath == "" {
		return
	}
	p.startOnce.Do(func() {
		var ctx context.Context
		ctx, p.stopChecks = context.WithCancel(context.Background())
		for _, s := range p.servers {
			p.checkerWait.Go(func() { p.runHealthChecks(ctx, s) })
		}
	})
}

func (p *Pool) runHealthChecks(ctx context.Context, s *server) {
	ticker := time.NewTicker(p.cfg.HealthInterval)
	defer ticker.Stop()
	for failureCount := 0; ; {
		switch err := p.checkHealth(ctx, s); {
		case ctx.Err() != nil:
		case err == nil:
			if failureCount = 0; s.isFailingChecks.Swap(false) {
				p.recordResult(s, nil)
				p.logger.Info("sluice: an upstream server passes its health check again", "upstream", s.url)
			}
		default:
			if failureCount++; failureCount == checkFailureCount {
				s.isFailingChecks.Store(true)
				p.logger.Warn("sluice: an upstream server fails its health check", "upstream", s.url, "path", p.cfg.HealthPath, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (p *Pool) checkHealth(ctx context.Context, s *server) error {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.HealthInterval)
	defer cancel()
	status, err := s.fetchStatus(ctx, http.MethodGet, p.cfg.HealthPath)
	if err == nil && status >= http.StatusBadRequest {
		err = fmt.Errorf("status %d", status)
	}
	return err
}

func (s *server) fetchStatus(ctx context.Context, method, target string) (int, error) {
	response, err := s.roundTrip(ctx, &Request{Method: method, Target: target, Fields: []string{"User-Agent", "sluice"}})
	if err != nil {
		return 0, fmt.Errorf("%s %s%s: %w", method, s.url, target, err)
	}
	defer response.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be reused
	return response.Status, nil
}

// ServerStats is the state of one server.
type ServerStats struct {
	URL           string
	IsHealthy     bool
	InFlightCount int64
}

// GetStats returns the state of each server.
func (p *Pool) GetStats() (stats []ServerStats) {
	for _, s := range p.servers {
		stats = append(stats, ServerStats{s.url, s.isHealthy(), s.inFlightCount.Load()})
	}
	return stats
}

package negcache_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/negcache"
)

func TestHotIDsStayInMemoryThroughAScan(t *testing.T) {
	const hot, rounds, coldEachRound = 10, 20, 150
	for name, handler := range map[string]gin.HandlerFunc{"present": serveFound, "absent": serveNotFound} {
		t.Run(name, func(t *testing.T) {
			limits := negcache.Limits{PresentBytes: 64 << 10, AbsentBytes: 64 << 10}
			s := newSite(t, setup{Config: negcache.Config{Public: true, TTL: time.Hour, Limits: limits}}, handler)
			cold := hot
			for range rounds {
				for i := range 4 * hot {
					s.getStatus("/shops/" + strconv.Itoa(1+i%hot))
				}
				for range coldEachRound {
					cold++
					s.getStatus("/shops/" + strconv.Itoa(cold))
				}
			}
			// With more new IDs in a round than fit, evicting by age or by last use would lose the hot ones.
			if stats := s.cache.Stats(); stats.Present.Entries+stats.Absent.Entries >= coldEachRound {
				t.Fatalf("a round of the scan fits in memory: %+v", stats)
			}
			if reloads := s.calls.Load() - int64(cold); reloads != 0 {
				t.Errorf("hot IDs went to the origin again %d times", reloads)
			}
		})
	}
}

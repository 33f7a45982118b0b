package bloomgate

import (
	"hash/maphash"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/entropy"
	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
)

// acceptanceWindow is the least time for which an idle caller stays accepted; the most is twice that.
const acceptanceWindow = 5 * time.Minute

// callerSet remembers which callers the origin has accepted. Where the origin demands
// authentication, the gate's 404 would tell any other caller which IDs exist.
type callerSet struct {
	// A 401 to a write says nothing of reads, which may be open to everyone.
	isReadProtected, isWriteProtected atomic.Bool

	seed maphash.Seed
	// getSlots returns a direct-mapped table. A slot holds a caller's hash plus the number of the
	// window in which it was last accepted. A caller that is evicted is merely accepted again.
	getSlots func() *[1 << 15]atomic.Uint64
}

func newCallerSet() *callerSet {
	return &callerSet{seed: maphash.MakeSeed(), getSlots: sync.OnceValue(func() *[1 << 15]atomic.Uint64 { return new([1 << 15]atomic.Uint64) })}
}

// hashCredentials returns zero for a request with no credentials.
func (s *callerSet) hashCredentials(v *middleware.Visit) (hash uint64) {
	request := v.Request()
	for _, name := range [...]string{"Authorization", "Cookie", "X-Api-Key"} {
		for _, value := range request.Header.Values(name) {
			hash = 31*hash + entropy.HashString(s.seed, value)
		}
	}
	if certificate := request.ClientCertificate(); certificate != nil {
		hash = 31*hash + entropy.HashBytes(s.seed, certificate)
	}
	if user := v.User(); user != "" {
		hash = 31*hash + entropy.HashString(s.seed, user)
	}
	return hash
}

// findSlot returns the caller's slot, and the value that marks it as accepted in the current window.
func (s *callerSet) findSlot(v *middleware.Visit, credentialsHash uint64) (slot *atomic.Uint64, value uint64) {
	slots, hash := s.getSlots(), credentialsHash^uint64(missbudget.IdentifyClient(v.User(), v.Addr()))
	return &slots[hash%uint64(len(slots))], hash + uint64(v.Now().UnixNano()/int64(acceptanceWindow))
}

// isUnaccepted reports whether the origin demands authentication and has not accepted v's caller.
func (s *callerSet) isUnaccepted(v *middleware.Visit, isRead bool) bool {
	if !s.isReadProtected.Load() && (isRead || !s.isWriteProtected.Load()) {
		return false
	}
	slot, value := s.findSlot(v, s.hashCredentials(v))
	return value-slot.Load() > 1
}

// recordCaller learns from a response whether the origin demands authentication, and accepts the caller.
func (g *Gate) recordCaller(v *middleware.Visit) {
	s, isDenied := g.callers, v.Status() == http.StatusUnauthorized && v.Outcome().ReachedOrigin()
	// A route below the item, or OPTIONS, may be open to callers that the item is not.
	isAccepted := isServed(v) && v.Scope() == middleware.Item && v.Request().Method != http.MethodOptions
	if g.cfg.Public || !isDenied && !isAccepted {
		return
	}
	isProtected := &s.isWriteProtected
	if g.isRead(v) {
		isProtected = &s.isReadProtected
	}
	if isDenied && !isProtected.Load() {
		isProtected.Store(true)
	}
	credentialsHash := s.hashCredentials(v)
	if credentialsHash == 0 && !isProtected.Load() {
		return // most requests to an open API end here
	}
	switch slot, value := s.findSlot(v, credentialsHash); {
	case isDenied && value-slot.Load() <= 1:
		slot.Store(0)
	case isAccepted && slot.Load() != value:
		slot.Store(value)
	}
}

// Package writes is the layer that detects writes: it reads a write's request and response, and
// publishes the changed IDs to the change log before the client receives the response.
//
// sluice.New and the Handler of bloomgate and of negcache already include it.
package writes

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/recorder"
	"github.com/sluice/sluice/middleware"
)

// A larger response to a write is sent as it is produced, and only its header is read.
const maxHeldBody = 4 << 20

// Detector publishes the writes of one resource.
type Detector struct {
	log     *changelog.Log
	warning rate.Sometimes
}

// NewDetector returns the layer that publishes to log.
func NewDetector(log *changelog.Log) *Detector {
	return &Detector{log: log, warning: rate.Sometimes{Interval: time.Minute}}
}

// write is one request that may change the resource.
type write struct {
	*Detector
	visit *middleware.Visit
	hold  recorder.Hold
	// published is set when the handler has called Changed itself, or ChangedAll has been called.
	published atomic.Bool
}

// Serve implements middleware.Layer.
func (d *Detector) Serve(v *middleware.Visit) {
	request := v.Request()
	// A gate and a cache in separate handlers each bring a detector for the same log.
	if !request.IsWrite() || v.Nested() && d.log.IsTracking(request.Context()) {
		v.Next()
		return
	}
	w := &write{Detector: d, visit: v}
	request.SetContext(d.log.TrackPublishes(request.Context(), &w.published))
	w.hold.Start(v.Response(), maxHeldBody, w)
	returned := false
	defer func() {
		w.hold.Discard()
		if !returned { // the handler may have committed before it panicked
			w.publishChanges(true, nil)
		}
	}()
	v.Next()
	returned = true
	if !v.Outcome().Rejects() {
		// A response that was sent early is published twice: the commit may have followed it.
		var body []byte
		if w.hold.IsHeld() {
			body, _ = w.hold.Body()
		}
		w.publishChanges(false, body)
	}
	w.hold.Finish()
}

// ObserveLocation implements middleware.LocationObserver.
func (d *Detector) ObserveLocation(ctx context.Context, ids []string) {
	d.publish(ctx, appendChanges(nil, changelog.Written, ids...))
}

// appendChanges appends a change for each of ids that is not empty.
func appendChanges(changes []changelog.Change, kind changelog.Kind, ids ...string) []changelog.Change {
	for _, id := range ids {
		if id != "" {
			changes = append(changes, changelog.Change{ID: id, Kind: kind})
		}
	}
	return changes
}

func (d *Detector) publish(ctx context.Context, changes []changelog.Change) {
	_ = d.log.Publish(ctx, changes) // it fails only if the log is closed, and the write stands either way
}

// BeforeEarlySend implements recorder.Listener.
func (w *write) BeforeEarlySend(cause recorder.Cause) (allow bool) {
	// A proxy flushes every response of unknown length, so a flush alone does not mean a stream.
	if cause == recorder.Flush && w.mayBodyNameID() && isJSON(w.visit.Response().Header()) {
		return false
	}
	w.publishChanges(false, nil)
	return true
}

func (w *write) publishChanges(panicked bool, body []byte) {
	v, ctx := w.visit, w.visit.Request().Context()
	if v.Status()/100 == 4 && !panicked {
		return
	}
	createdIDs, isComplete := w.findCreatedIDs(body)
	var changes []changelog.Change
	if kind, isChanged := w.classifyChange(panicked); isChanged {
		changes = appendChanges(changes, kind, v.ID(), v.AlternateID())
	}
	createdIDs = slices.DeleteFunc(createdIDs, func(id string) bool { return id == v.ID() || id == v.AlternateID() })
	w.publish(ctx, appendChanges(changes, changelog.Written, createdIDs...))
	if v.Status() == http.StatusCreated && v.Scope() == middleware.Collection && !isComplete && !w.published.Load() {
		w.warning.Do(func() {
			v.Resource().Logger().Warn("sluice: a 201 response did not name the new ID, so a cached 404 for it is not invalidated, and an Authoritative gate verifies IDs until its next scan; " +
				"send a Location header, set CreatedID (created_id in the gateway) to the ID's JSON path, or call Changed with the request's context")
		})
		w.publish(ctx, []changelog.Change{{ID: "*", Kind: changelog.UnidentifiedCreate}})
	}
}

// classifyChange says what the response shows of the request's own ID. Only evidence of success may
// add an ID to a filter: anyone can send a write for an absent ID and get a redirect or an error.
func (w *write) classifyChange(panicked bool) (kind changelog.Kind, isChanged bool) {
	v, status := w.visit, w.visit.Status()
	isDelete := v.Request().Method == http.MethodDelete
	switch {
	case v.ID() == "":
		return 0, false
	case panicked:
	case isDelete && v.Scope() == middleware.Item && v.AlternateID() == "" && (status == http.StatusOK || status == http.StatusNoContent):
		return changelog.Deleted, true
	case !isDelete && status/100 == 2:
		return changelog.Written, true
	case status/100 == 3 && v.Response().Header().Get("Location") != "":
		// A form redirects within the resource once it has saved, and elsewhere to demand a login.
		for location := range v.ResponseLocations() {
			scope, ids := v.Resource().Locate(location)
			if !isDelete && (slices.Contains(ids, v.ID()) || slices.Contains(ids, v.AlternateID())) {
				return changelog.Written, true
			}
			isChanged = isChanged || scope != 0
		}
		return changelog.Touched, isChanged
	}
	return changelog.Touched, true
}

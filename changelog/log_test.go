package changelog_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
)

func TestMalformedIDDoesNotLoseTheOthers(t *testing.T) {
	in := startInstance(t, middleware.Config{}, changelog.Config{})
	err := in.Changed(t.Context(), "1", "two", "3")
	if err == nil || !strings.Contains(err.Error(), `"two"`) || !in.hasReceived("1") || !in.hasReceived("3") {
		t.Errorf("error %v, published %v", err, in.received)
	}
}

func TestBadConfig(t *testing.T) {
	res := startInstance(t, middleware.Config{}, changelog.Config{}).Resource()
	for field, cfg := range map[string]changelog.Config{
		"Resource":  {},
		"Lease":     {Resource: res, Lease: 2},
		"HoldOff":   {Resource: res, HoldOff: time.Hour},
		"WriteOnly": {Resource: res, WriteOnly: true},
	} {
		if _, err := changelog.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
	}
}

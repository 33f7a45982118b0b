package snapshot

import (
	"testing"

	"github.com/sluice/sluice/bloomgate/internal/filter"
)

func TestOnlyValidManifestsAreDecoded(t *testing.T) {
	valid := Manifest{Version: version, Salt: 1<<64 - 1, Shape: filter.Shape{Bits: 640, Hashes: 3}}
	if got := decodeManifest(valid.encode()); got == nil || *got != valid {
		t.Fatalf("got %+v", got)
	}
	for _, m := range []Manifest{
		{Version: version + 1, Shape: valid.Shape},
		{Version: version, Shape: filter.Shape{Hashes: 3}},
		{Version: version, Shape: filter.Shape{Bits: 640}},
	} {
		if decodeManifest(m.encode()) != nil {
			t.Errorf("accepted %+v", m)
		}
	}
}

package simulate

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestHeldOutSettingsShareNoBandWithTraining(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, settings := range []Settings{Training, HeldOut} {
		for range 1000 {
			// With this span a band is a power of two.
			if x := settings.draw(r, span{1, 64}); int(math.Log2(x))%2 != int(settings) {
				t.Fatalf("settings %d drew %v", settings, x)
			}
		}
	}
}

func TestAttacksMissJustWhatTheSiteLacks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 10 {
		site := NewSite(r)
		for kind := range NumKinds {
			clients := Attack(r, site, kind, HeldOut)
			if (len(clients) > 1) != (kind == Spread) {
				t.Fatalf("%v has %d addresses", kind, len(clients))
			}
			for _, e := range clients[0] {
				if e.Missed == site.has(e.Number) || kind == Scraping && e.Missed {
					t.Fatalf("%v: %+v", kind, e)
				}
			}
		}
	}
}

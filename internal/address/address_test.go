package address

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

func TestIPv4AgreesWithNetip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"0", "7", "10", "99", "255", "1", "200", "256", "00", "01", "1000", "", "a", " 1"}
	for range 50_000 {
		octets := make([]string, 3+random.IntN(3))
		for i := range octets {
			octets[i] = parts[random.IntN(len(parts))]
		}
		text := strings.Join(octets, ".")
		want, _ := netip.ParseAddr(text)
		if got, withPort := Parse(text), Parse(text+":80"); got != want || withPort != want {
			t.Fatalf("%q: %v and %v, want %v", text, got, withPort, want)
		}
	}
}

func TestANumberNamesItsClient(t *testing.T) {
	for text, want := range map[string]string{
		"0.0.0.0": "0.0.0.0", "203.0.113.9": "203.0.113.9", "::ffff:255.255.255.255": "255.255.255.255",
		"2001:db8:1:2:3:4:5:6": "2001:db8:1:2::", "::1": "::", "ffff:ffff:ffff:ffff::1": "ffff:ffff:ffff:ffff::",
	} {
		if got := FromNumber(Number(Client(Parse(text)))).String(); got != want {
			t.Errorf("%s came back as %s, want %s", text, got, want)
		}
	}
}

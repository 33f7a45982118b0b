package main

import (
	"strings"
	"testing"
)

func TestParseOptions(t *testing.T) {
	for args, want := range map[string]string{
		"-tables all": "",
		"-tables gateway,loader -workloads uuid,large,writes,traced": "",
		"-tables servehttp -contenders sluice-local-all-no-abuse":    "",
		"-contenders nginx-no-abuse":                                 "no contender",
		"-contenders sluice-no-such":                                 "no contender",
		"-contenders bare,bare":                                      "twice",
		"-tables servehttp -contenders sluice-frozen":                "no network",
		"-tables database -workloads uuid":                           "integer IDs",
		"-tables library -workloads uncached":                        "for the proxies",
		"-tables lookup -workloads writes":                           "no writes",
	} {
		_, err := parseOptions(strings.Fields(args))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

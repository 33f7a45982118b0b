package dial

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/test/testenv"
)

func TestRedisURLs(t *testing.T) {
	for address, want := range map[string]string{
		"redis://:p%40ss@a:1/2":              "a:1 p@ss 2 tls=false",
		"rediss://:p@ss@a":                   "a:6379 p@ss 0 tls=true",
		"unix:///run/redis.sock":             "/run/redis.sock  0 tls=false",
		"rediss+cluster://a:1?addr=b:2":      "cluster [a:1 b:2] tls=true",
		"redis://a:1?addr=b:2":               "cluster [a:1 b:2] tls=false",
		"redis+sentinel://a/3?master_name=m": "FailoverClient  3 tls=false",
		"redis+sentinel://a":                 "error",
		"redis+cluster://a?read_only=true":   "error",
		"redis://a?ssl_ca_certs=ca.pem":      "error",
		"rediss://a?ssl_certfile=none.pem":   "error",
		"a:6379":                             "error",
	} {
		got := "error"
		if client, err := Redis(address, "."); err == nil {
			switch c := client.(type) {
			case *redis.Client:
				o := c.Options()
				got = fmt.Sprintf("%s %s %d tls=%v", o.Addr, o.Password, o.DB, o.TLSConfig != nil)
			case *redis.ClusterClient:
				got = fmt.Sprintf("cluster %v tls=%v", c.Options().Addrs, c.Options().TLSConfig != nil)
			}
			_ = client.Close()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestASilentSentinelIsLeft(t *testing.T) {
	testenv.RequireLong(t)
	s := testenv.StartSentinel(t)
	silent := s.AddSentinel(t)
	rdb, err := Redis("redis+sentinel://"+silent.Addr+"?master_name=main", ".")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rdb.Close() })
	answers := func() bool { return rdb.Ping(t.Context()).Err() == nil }
	testenv.WaitUntil(t, "the primary answers", answers)
	silent.Freeze()
	s.Primary.Do("client", "kill", "type", "normal")
	testenv.WaitUntil(t, "the primary is found through the other sentinel", answers)
}

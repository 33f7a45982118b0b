package accesslog

import (
	"encoding/json/v2"
	"errors"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
)

const (
	stamp     = `[17/May/2015:12:05:03 +0200]`
	envoyLine = `[2015-05-17T10:05:03.000Z] "GET /a HTTP/1.1" 200 - 0 9 2 1 "198.51.100.7,192.0.2.1" "x y" "id" "api.example" "10.0.0.2:80"`
)

var (
	logged = time.Date(2015, 5, 17, 10, 5, 3, 0, time.UTC)

	formats = map[string]Entry{
		`192.0.2.1 - - ` + stamp + ` "GET /a?b=1 HTTP/1.1" 200 5`:                                      {Target: "/a?b=1"},
		`192.0.2.1 - - ` + stamp + ` "GET /a" 200 -`:                                                   {},
		`192.0.2.1 - - ` + stamp + ` "GET /a b HTTP/1.0" 200 -`:                                        {Target: "/a b"},
		`192.0.2.1 - - [2015-05-17T10:05:03+00:00] "GET /a HTTP/2.0" 200 5`:                            {},
		`192.0.2.1 - jo [x] bo ` + stamp + ` "GET /a HTTP/1.1" 200 5`:                                  {User: "jo [x] bo"},
		`192.0.2.1 ident jo ` + stamp + ` "GET /a HTTP/1.1" 200 5`:                                     {User: "jo"},
		`192.0.2.1 - "" ` + stamp + ` "GET /a HTTP/1.1" 200 5`:                                         {},
		`2001:db8::1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5 "-" "-"`:                                {Client: "2001:db8::1"},
		`shop.example:443 192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5 "/r" "curl/8"`:           {Host: "shop.example", Referer: "/r", UserAgent: "curl/8"},
		`192.0.2.9:80 192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5`:                             {Host: "192.0.2.9"},
		`192.0.2.1, 10.0.0.1, 10.0.0.2 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5`:                      {},
		`192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5 "-" "x" "198.51.100.7" rt=0.004`:          {UserAgent: "x", Forwarded: "198.51.100.7"},
		`192.0.2.1 - - ` + stamp + ` "GET /\x22\xC3\xA9\x5C HTTP/1.1" 200 5 "-" "-"`:                   {Target: `/"é\`},
		`192.0.2.1 - - ` + stamp + ` "GET /\" 404 \" HTTP/1.1" 200 5 "a\\" "b\t\q"`:                    {Target: `/" 404 "`, Referer: `a\`, UserAgent: "b\t\\q"},
		`{"time":"2015-05-17T10:05:03Z","client":"192.0.2.1","method":"GET","path":"/a","status":200}`: {},
		`{"path":"/a?\u0026","user":"jo","status":200,"bytes":5,"duration_ms":0.2,"layer":"negcache","reason":"hit","resource":"a","method":"GET","client":"192.0.2.1","time":"2015-05-17T12:05:03.000+02:00"}`: {
			Target: "/a?&", User: "jo", Layer: "negcache", Reason: "hit"},

		// Fields in the position of X-Forwarded-For: Traefik's router, and a request ID.
		`192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5 "-" "x" 17 "api@file" "http://10.0.0.2:80" 3ms`: {UserAgent: "x"},
		`192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 200 5 0.004 "/r" "x" "f81d4fae"`:                      {Referer: "/r", UserAgent: "x"},

		// gin, Envoy, Istio, HAProxy and AWS load balancers.
		`[GIN] 2015/05/17 - 10:05:03 | 200 |     1.2ms |       192.0.2.1 | GET      "/a?b=\u00a0"`:                  {Target: "/a?b=\u00a0"},
		"[GIN] 2015/05/17 - 10:05:03 |\x1b[97;42m 200 \x1b[0m| 1ms | 192.0.2.1 |\x1b[97;44m GET     \x1b[0m \"/a\"": {},
		envoyLine: {UserAgent: "x y", Host: "api.example", Forwarded: "198.51.100.7"},
		`[2015-05-17T10:05:03.000Z] "GET /a HTTP/1.1" 200 - via_upstream - "-" 0 9 2 1 "-" "x" "id" "api:8000" "10.0.0.2:80" inbound|80|| 127.0.0.6:1 10.0.0.2:80 192.0.2.1:5555 - default`: {
			Client: "192.0.2.1:5555", UserAgent: "x", Host: "api"},
		`2001:db8::1:5555 [17/May/2015:10:05:03.000] web~ api/one 0/0/1/2/3 200 90 - - ---- 1/1/0/0/0 0/0 {x y|z} "GET /a HTTP/1.1"`:  {Client: "2001:db8::1"},
		`h2 2015-05-17T10:05:03.000000Z app/a/1 192.0.2.1:5555 - -1 -1 -1 200 - 3 9 "GET https://api.example:443/a HTTP/2.0" "x" - -`: {UserAgent: "x", Host: "api.example"},

		// JSON of nginx, Caddy and Traefik.
		`{"time_local":"17/May/2015:12:05:03 +0200","remote_addr":"192.0.2.1","remote_user":"","request":"GET /a HTTP/1.1","status":"200","http_user_agent":"x"}`: {UserAgent: "x"},
		`{"msec":"1431857103.000","remoteAddr":"192.0.2.1","request_method":"GET","uri":"/a","args":"b=1","status":200,"time":0.2}`:                               {Target: "/a?b=1"},
		`{"ts":1431857103.0,"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"GET","host":"api.example:8443","uri":"/a","headers":{"User-Agent":["x"],"Status":["1"]}},"user_id":"jo","status":200}`: {
			Host: "api.example", UserAgent: "x", User: "jo"},
		`{"ClientHost":"192.0.2.1","ClientUsername":"-","DownstreamStatus":200,"OriginStatus":0,"RequestMethod":"GET","RequestPath":"/a","StartUTC":"2015-05-17T10:05:03Z","time":"2015-05-17T10:05:09Z"}`: {},
		`{"timestamp":1431857103000,"ip":"192.0.2.1","verb":" GET ","request":"/a","response":200.0}`:                                                                                                      {},

		// A header row.
		"Time\tUser\tClient IP\tMethod\tURL\tStatus\tNote\n2015-05-17 10:05:03\t\t192.0.2.1\tGET\t/a\t200\t": {},
		"sep=;\ntime;client;request;status;agent\n;;;;\n1431857103;192.0.2.1;GET /a HTTP/1.1;200;\"x; y\"":   {UserAgent: "x; y"},
		"#Version: 1.0\n#Fields: date time x-edge-location c-ip cs-method cs-uri-stem sc-status cs(User-Agent) cs-uri-query\n2015-05-17\t10:05:03\tAMS1\t192.0.2.1\tGET\t/a%2520b\t200\tx%20y\t-": {
			Target: "/a%20b", UserAgent: "x y"},
		"#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip sc-status\n2015-05-17 10:05:03 GET /a b=1 192.0.2.1 200": {Target: "/a?b=1"},
	}
)

// parseLines returns the result for the last line of text, or the first error.
func parseLines(t *testing.T, format Format, text string) (e Entry, err error) {
	t.Helper()
	compiled, err := format.compile()
	if err != nil {
		return e, err
	}
	p := newParser(compiled)
	for line := range strings.SplitSeq(text, "\n") {
		if err = p.parseLine(line, &e); err != nil && !errors.Is(err, errMetadata) {
			break
		}
	}
	e.Logged = e.Logged.UTC()
	return e, err
}

func TestEnvelopesDoNotChangeTheEntry(t *testing.T) {
	for line := range formats {
		if strings.Contains(line, "\n") {
			continue
		}
		expected, _ := parseLines(t, Format{}, line)
		quoted, _ := json.Marshal(line + "\n")
		for _, wrapped := range []string{
			"2020-01-01T00:00:00.123456789Z stdout F " + line, "2020-01-01T00:00:00.123456789Z " + line, "web-1  | " + line, "[pod/web-0/app] " + line,
			"Jan  1 00:00:00 edge1 proxy[42]: " + line, "2020-01-01T00:00:00+00:00 edge1 proxy: " + line,
			`{"log":` + string(quoted) + `,"stream":"stdout","time":"2020-01-01T00:00:00Z"}`,
		} {
			if got, err := parseLines(t, Format{}, wrapped); err != nil || got != expected {
				t.Errorf("%s\n     got %+v, %v\nexpected %+v", wrapped, got, err, expected)
			}
		}
	}
}

func TestGinLoggerOutput(t *testing.T) {
	var log strings.Builder
	engine := gin.New()
	engine.Use(gin.LoggerWithWriter(&log))
	engine.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "DELETE", "/shops/1?a=b", nil))
	e, err := parseLines(t, Format{}, strings.TrimSpace(log.String()))
	if err != nil || e.Client != "192.0.2.1" || e.Method != "DELETE" || e.Target != "/shops/1?a=b" || e.Status != 404 {
		t.Errorf("%s: got %+v, %v", &log, e, err)
	}
}

func TestCustomFormats(t *testing.T) {
	expected := Entry{Logged: logged, Client: "192.0.2.1", Addr: netip.MustParseAddr("192.0.2.1"), Method: "GET", Target: "/a?b", Status: 200, UserAgent: "x y"}
	for line, format := range map[string]Format{
		`200 17/May/2015:12:05:03 +0200 192.0.2.1 rt=0.1 GET /a?b x y`: {Template: `$status $time_local $remote_addr rt=$request_time $request_method $uri$is_args$args $http_user_agent`},
		"2015-05-17\t12:05:03\t10.0.0.1\t192.0.2.1\tGET /a?b HTTP/1.1\tx y\t200": {
			Template: `$date\t$time\t$remote_addr\t${http_x_real_ip}\t$request\t$http_user_agent\t$status`, Fields: map[string]string{"client": "http_x_real_ip"}, Location: time.FixedZone("", 2*3600)},
		`{"at":1431857103,"ip":"10.0.0.1","peer":{"a":"192.0.2.1"},"request":"id 7","method":"GET","to":"/a?b","status":200,"agent":"x y"}`: {
			Fields: map[string]string{"time": "at", "client": "peer.a", "path": "to"}},
		"time,Caller,request,status,agent\n1431857103,192.0.2.1,GET /a?b,200,x y": {Fields: map[string]string{"client": "caller"}},
	} {
		if got, err := parseLines(t, format, line); err != nil || got != expected {
			t.Errorf("%s\n     got %+v, %v\nexpected %+v", line, got, err, expected)
		}
	}
	for expected, format := range map[string]Format{
		`unknown log field "ip"`:                      {Fields: map[string]string{"ip": "a"}},
		"no field for time, status":                   {Template: `$remote_addr "$request"`},
		"nothing separates $host":                     {Template: `$host$request_uri`},
		"does not match the given format at $request": {Template: `[$time] "$request"|$status|$client`},
	} {
		if _, err := parseLines(t, format, envoyLine); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
	}
}

func TestFormats(t *testing.T) {
	for line, expected := range formats {
		if expected.Client == "" {
			expected.Client = "192.0.2.1"
		}
		if expected.Target == "" {
			expected.Target = "/a"
		}
		expected.Addr, expected.Method, expected.Status, expected.Logged = netip.MustParseAddr(strings.TrimSuffix(expected.Client, ":5555")), "GET", 200, logged
		got, err := parseLines(t, Format{}, line)
		if err != nil || got != expected {
			t.Errorf("%s\n got %+v, %v\nexpected %+v", line, got, err, expected)
		}
	}
}

func TestLinesWithoutARequest(t *testing.T) {
	for line, expected := range map[string]error{
		`192.0.2.1 - - ` + stamp + ` "-" 408 0`:                                                       errNoRequest,
		`192.0.2.1 - - ` + stamp + ` "" 400 0 "-" "-"`:                                                errNoRequest,
		`192.0.2.1 - - ` + stamp + ` "\x16\x03\x01 \x02" 400 0`:                                       errNoRequest,
		`192.0.2.1 - - ` + stamp + ` "GET /a HTTP/1.1" 20`:                                            errStatus,
		`192.0.2.1 - - ` + stamp + ` "GET /a HT`:                                                      errors.New("departs from the common or combined format at $request"),
		`192.0.2.1 - - [05/06/2015:10:05:03] "GET /a" 200 1`:                                          errTime,
		`192.0.2.1 - - [17/May/9015:10:05:03 +0000] "GET /a" 200 1`:                                   errTime,
		`192.0.2.1 - - [] "GET /a" 200 1`:                                                             errTime,
		stamp + ` "GET /a" 200 1`:                                                                     errors.New("departs from the Envoy format"),
		`2015-05-17T10:05:03Z - - ` + stamp + ` "GET /a" 200 1`:                                       errClient,
		`192.0.2 - - ` + stamp + ` "GET /a" 200 1`:                                                    errClient,
		`access.log:192.0.2.1 - - ` + stamp + ` "GET /a" 200 1`:                                       errClient,
		"time,ip,request,status\n01/02/2015 10:05:03,192.0.2.1,GET /a,200":                            errTime,
		"time,ip,request,status\n1431857103,192.0.2.1,GET /a,404,200":                                 errors.New("the row has 5 fields and the header has 4"),
		"time,ip,method,path,status\n1431857103,192.0.2.1,,/a,200":                                    errMethod,
		`[{"time":1431857103}]`:                                                                       errJSONArray,
		"time,ip,request,code":                                                                        errors.New("header: no field for status"),
		"time,ip,request,status,Status":                                                               errors.New("status is given twice"),
		`{"time":1431857103,"ip":"192.0.2.1","request":"GET /a","status":200,"status":404}`:           errors.New("status is given twice"),
		`{"time":12.5,"ip":"192.0.2.1","request":"GET /a","status":200}`:                              errTime,
		strings.ReplaceAll(logOf(1, 2), "\n", "\r"):                                                   errReturn,
		`2015/05/17 10:05:03 [error] 7#7: open() failed`:                                              errUnknownFormat,
		`{"time":"2015-05-17T10:05:03Z","level":"INFO","msg":"ready"}`:                                errors.New("no field for client, method, path, status"),
		`{"time":"2015-05-17T10:05:03Z","client":"192.0.2.1","method":"GET","path":"/a","status":200`: errJSON,
	} {
		if _, err := parseLines(t, Format{}, line); err == nil || !strings.Contains(err.Error(), expected.Error()) {
			t.Errorf("%s: got %v, expected %v", line, err, expected)
		}
	}
}

func TestParseTargetAgreesWithNetURL(t *testing.T) {
	for c := range 256 {
		for _, prefix := range []string{"", "/", "//a/", "/a?"} {
			e := Entry{Target: prefix + string([]byte{byte(c)}) + "41"}
			expected, err := url.ParseRequestURI(e.Target)
			if got, ok := e.ParseTarget(); ok != (err == nil) || ok && got != *expected {
				t.Errorf("%q: got %#v, expected %#v", e.Target, got, expected)
			}
		}
	}
}

func TestHostNamesAreSeparateClients(t *testing.T) {
	var a, b, again Entry
	a.setClient(&record{fieldClient: "a.example"})
	b.setClient(&record{fieldClient: "b.example"})
	again.setClient(&record{fieldClient: "a.example"})
	if network, _ := a.Addr.Prefix(64); a.Addr != again.Addr || network.Contains(b.Addr) || !b.Addr.IsValid() {
		t.Errorf("got %v, %v and %v", a.Addr, b.Addr, again.Addr)
	}
}

func FuzzReader(f *testing.F) {
	for line := range formats {
		f.Add(line + "\n" + line)
	}
	f.Fuzz(func(t *testing.T, log string) {
		r, err := Open(nil, strings.NewReader(log), Format{})
		if err != nil {
			return
		}
		var last time.Time
		var n int64
		for e := r.Next(); e != nil; e = r.Next() {
			if e.Time.Before(last) || e.Method == "" || e.Target == "" || e.Status < 100 {
				t.Fatalf("after %v: %+v", last, e)
			}
			last, n = e.Time, n+1
		}
		if s := r.Stats(); r.Err() == nil && n+s.NoRequest+s.Unreadable != s.Lines {
			t.Fatalf("%d requests and %+v do not add up", n, s)
		}
	})
}

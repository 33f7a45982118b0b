package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/docs"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
)

const sample = `listen: 127.0.0.1:8080
upstream: http://127.0.0.1:9000
redis: redis://127.0.0.1:6379/0
trusted_proxies: [127.0.0.1/32]
explain: true
admin:
  listen: 127.0.0.1:8081
  token: ${SLUICE_ADMIN_TOKEN}      # sent as "Authorization: Bearer …"
rules:
  - {"rule_type": "frequency", "pattern": "product_*", "time_window": 60, "threshold": 100, "action": "cache_null", "ttl": 60}
resources:
  - name: shops
    route: /shops/:id
    except: [search]
    id: {type: int, min: 1}
    public: true
    limit: {per_ip: 100/s, per_user: 600/m}
    fingerprint: {max: 10, window: 5m}
    known: {sql: postgres://db:5432/shop, table: shops, column: id}
    cache: {absent_ttl: 2m, ttl: 30m}
    shed: {max_in_flight: 64}
`

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse("s.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	f.Text, f.lines, f.zeroKeys = nil, nil, nil
	return f
}

func TestSampleHoweverItIsSaved(t *testing.T) {
	t.Setenv("SLUICE_ADMIN_TOKEN", "hush")
	expected := mustParse(t, sample)
	if r := expected.Resources[0]; expected.Admin.Token != "hush" || r.Limits.PerUser != ratelimit.PerMinute(600) ||
		r.Cache.TTL != 30*time.Minute || r.Known.SQL != "postgres://db:5432/shop" || !bytes.Contains(expected.Rules[0], []byte(`"ttl":60`)) {
		t.Fatalf("read as %+v", expected)
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": wide, "markers": "---\n" + sample + "---\n",
	} {
		if got := mustParse(t, text); !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: read as %+v", name, got)
		}
	}
}

func TestVariablesStayValues(t *testing.T) {
	const awkward = "a\"}\nshadow: true # ${OTHER} $1"
	t.Setenv("A", awkward)
	t.Setenv("N", "7\n")
	f := mustParse(t, `# ${UNSET}
admin: {token: ${A}, listen: "${UNSET:-127.0.0.1:1}"}
prefix: $${A}-$N-${N}
proxy: {max_idle: ${N}, timeout: ${UNSET:-}}
rules: [{threshold: ${N}, user: "${N}"}]`)
	if f.Admin != (Admin{"127.0.0.1:1", awkward}) || f.Shadow || f.Prefix != "${A}-$N-7" || f.Proxy != (Proxy{MaxIdle: 7}) ||
		string(f.Rules[0]) != `{"threshold":7,"user":"7"}` {
		t.Errorf("read as %+v", f)
	}
}

func TestAnchorsAndSwitches(t *testing.T) {
	f := mustParse(t, `
x-common: &common {public: true, abuse: true, cache: {ttl: 1d}}
resources:
  - {<<: *common, route: /a/:id}
  - {<<: *common, route: /b/:id, abuse: off, cache: {ttl: 0}, except: [007, no]}`)
	a, b := f.Resources[0], f.Resources[1]
	if !a.Public || a.Abuse == nil || a.Cache.TTL != 24*time.Hour || b.Abuse != nil || b.Cache.TTL != 0 || strings.Join(b.Except, " ") != "007 no" {
		t.Errorf("read as %+v", f.Resources)
	}
}

func TestOnlyTTLMayBeOrigin(t *testing.T) {
	if ttl := mustParse(t, "resources: [{cache: {ttl: origin}}]").Resources[0].Cache.TTL; ttl != negcache.OriginTTL {
		t.Errorf("read as %v", ttl)
	}
	if _, err := Parse("s.yaml", []byte("resources: [{cache: {absent_ttl: origin}}]")); err == nil || !strings.Contains(err.Error(), "absent_ttl") {
		t.Errorf("error %v", err)
	}
}

func TestWrittenZeroIsNotTheDefault(t *testing.T) {
	r := mustParse(t, `resources:
  - hold_off: 0
    known: {headroom: 0, rebuild_every: never, ask_budget: 0, poll_every: off, unsure_budget: 0}
    cache: {absent_ttl: 0, ttl: 0, stale_on_error: off}
    shed: {queue: 0}`).Resources[0]
	k := r.Known
	actual := fmt.Sprint(r.Log.HoldOff, k.Headroom, k.RebuildEvery, k.AskBudget, k.PollEvery, k.UnsureBudget, r.Cache.AbsentTTL, r.Cache.TTL, r.Cache.StaleOnError, r.Shed.Queue)
	if expected := "-1ns -1 -1ns -1 -1ns -1 -1ns 0s 0s -1"; actual != expected {
		t.Errorf("read as %s, expected %s", actual, expected)
	}
}

func TestNamesAndSizesBecomeLibraryValues(t *testing.T) {
	resources := mustParse(t, `resources:
  - {id: {type: UUID}, abuse: {detector: off}, fingerprint: {parts: [client, body]}, cache: {max_body: 2KiB, redis_bytes: 1MB}, absent_when: {equals: ""}}
  - {absent_when: {equals: null}}`).Resources
	if r := resources[0]; r.ID.Kind != middleware.UUID || r.Abuse.Detector != abuse.DetectorOff || r.Fingerprint.Parts != fingerprint.Client|fingerprint.Body ||
		r.Cache.MaxBody != 2048 || r.Cache.Limits.RedisBytes != 1e6 || *r.AbsentWhen.Equals != "" || *resources[1].AbsentWhen.Equals != "null" {
		t.Errorf("read as %+v", resources)
	}
}

func TestErrors(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("SECRET", "hush")
	for text, expected := range map[string]string{
		"# nothing":                          "the file is empty",
		"listen:\u00a0a\nredis: b":           "no-break space",
		"```yaml\nredis: b":                  "Markdown fence",
		"- a":                                `line 1: write "key: value" pairs`,
		"listen: a\n---\nlisten: b":          "line 2: a second document",
		"listen: a\nlisten: b":               "line 2: listen: it is also set on line 1",
		"admin:\n\ttoken: hush":              "line 2: this is not valid YAML",
		"admin: {token: *hush}":              "line 1: this is not valid YAML",
		"\nupstrem: a":                       `line 2: upstrem: unknown key; did you mean "upstream"?`,
		"token: hush":                        "line 1: token: unknown key; check its indentation",
		"admin: {token: a,hush@db/x}":        "line 1: admin: a key here is unknown",
		"redis: ${NOT_SET}":                  "line 1: redis: the environment variable NOT_SET is not set",
		"redis: ${EMPTY}":                    "the environment variable EMPTY is empty",
		"explain: ${SECRET}":                 "line 1: explain: write true or false",
		"redis_budget: 50":                   "line 1: redis_budget: write a duration with its unit",
		"redis_budget: 0":                    "it must be above zero",
		"server: {max_header_size: '1,5MB'}": "write a size",
		"proxy: {max_idle: -1}":              "not negative",
		"trusted_proxies: 10.0.0.1":          "line 1: trusted_proxies: write a list",
		"limit: {per_ip: 100}":               `limit.per_ip: "100" is not a rate`,
		"resources:\n- fingerprint:":         "line 2: resources[0].fingerprint: it is empty",
		"resources:\n- id: {type: integer}":  "line 2: resources[0].id.type: write one of int, uuid, string",
		"rules: [&a [*a]]":                   "line 1",
	} {
		if _, err := Parse("s.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s\n got %v\nwant %s", text, err, expected)
		}
	}
}

func TestPartialLoadsNeedOnlyTheirOwnVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.yaml")
	_ = os.WriteFile(path, []byte("redis: ${NOT_SET}\nadmin: {listen: ':1'}\nresources: [{route: /a/:id, upstream: ${NOT_SET}}]"), 0o600)
	if f, err := LoadOffline(path); err != nil || f.Resources[0].Route != "/a/:id" {
		t.Errorf("LoadOffline: %+v, %v", f, err)
	}
	if admin, err := LoadAdmin(path); err != nil || admin.Listen != ":1" {
		t.Errorf("LoadAdmin: %+v, %v", admin, err)
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(docs.Schema))
	compiler := jsonschema.NewCompiler()
	_ = compiler.AddResource("schema.json", document)
	compiled, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("SLUICE_ADMIN_TOKEN", "1")
	for _, text := range []string{
		sample, Starter, sample + "    abuse: true", sample + "    hold_off: 0", sample + "    lease: 2", sample + "    abuse: {misses: x}",
		sample + "    abuse: {detector: on}", sample + "    abuse:\n      misses: ${SLUICE_ADMIN_TOKEN}", sample + "    nope: 1", sample + "x-a: 1",
	} {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		encoded, _ := json.Marshal(value)
		value, _ = jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		_, readErr := Parse("", []byte(text))
		if err := compiled.Validate(value); (err == nil) != (readErr == nil) {
			t.Errorf("%s\nschema: %v\nreader: %v", strings.TrimPrefix(text, sample), err, readErr)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{sample, Starter, "x-a: &a {<<: *a}\nadmin: *a", "rules: [{a: [1, ~, ${A:-b}]}]", "limit: {per_ip: 1/s burst 2}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := Parse("s.yaml", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "s.yaml: ") {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		for _, rule := range file.Rules {
			if !json.Valid(rule) {
				t.Errorf("a rule became %q", rule)
			}
		}
	})
}

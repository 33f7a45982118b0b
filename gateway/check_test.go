package gateway

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/test/testenv"
)

func validate(t *testing.T, yaml string) error {
	file, err := config.Parse("s.yaml", []byte(yaml))
	if err != nil {
		return err
	}
	return Validate(t.Context(), file)
}

func TestErrorsGiveLineKeyAndFix(t *testing.T) {
	const up = "upstream: http://127.0.0.1:9\n"
	const shop = up + "resources:\n  - route: /shops/:id\n    "
	for yaml, expected := range map[string]string{
		"listen: ':80'":                                                        "s.yaml: upstream: it is missing",
		"upstream: localhost:9000":                                             "line 1: upstream: write a URL with its scheme",
		"upstream: http://u:hush@a":                                            "line 1: upstream: remove the user",
		up + "listen: 8080":                                                    "line 2: listen: write host:port",
		up + "admin: {listen: ':81', token: 'hush '}":                          "line 2: admin: Token must be printable",
		up + "admin: {listen: 'unix:/a'}":                                      "line 2: admin.listen: write host:port",
		up + "redis: redis://:hush/x@a":                                        "line 2: redis: write a URL",
		up + "redis: redis://:12/hush@a":                                       "line 2: redis: write a URL",
		up + "redis: http://:hush@a":                                           "line 2: redis: the scheme is unknown",
		up + "trusted_proxies: [nginx]":                                        "line 2: trusted_proxies: ",
		up + "user: {header: X-User}":                                          "line 2: user.header: it is read only from trusted_proxies",
		up + "user: {jwt: {secret: hush}}":                                     "line 2: user.jwt: the secret can be guessed",
		up + "tls: {cert_file: none.pem}":                                      "line 2: tls.cert_file: open none.pem",
		up + "rules:\n- action: deny\n  user: a\n  address:":                   "address is blank",
		up + "rules:\n- {action: deny, pattern: 'a*'}":                         "matches no valid ID",
		up + "rules:\n- {action: explode}":                                     "line 3: rules[0]: ",
		up + "rules:\n- {action: deny, client: a}":                             `line 3: rules[0]: `,
		up + "resources:\n- name: a":                                           "line 3: resources[0].route: it is missing",
		up + "resources:\n- route: /shops/{id}":                                `line 3: resources[0].route: "/shops/{id}": "{id}" is neither`,
		up + "limit: {per_ip: 1/s, exempt: [x]}\nresources: [{route: /a/:id}]": "line 2: limit.exempt: ",
		shop + "id: {min: 5, max: 2}":                                          "line 4: resources[0].id.min: 5 is above max (2)",
		shop + "id: {type: string, max_len: 9999}":                             "line 4: resources[0].id.max_len: ",
		shop + "name: other":                                                   "line 4: resources[0].name: ",
		shop + "lease: 1ms":                                                    "line 4: resources[0].lease: ",
		shop + "limit: {keys: [{name: a}]}":                                    "line 4: resources[0].limit.keys[0].rate: it is missing",
		shop + "shed: {breaker: {window: 1ms}}":                                "line 4: resources[0].shed.breaker.window: 1ms is out of range; use at least 10ms",
		shop + "cache: {share_authenticated: true}":                            "line 4: resources[0].cache.share_authenticated: it needs public",
		shop + "known: {sql: 'sqlite:a', table: t, columns: {org: org_id}}":    "line 4: resources[0].known.columns: the route /shops/:id has no parameter :org",
		shop + "known: {file: a, methods: [get]}":                              "line 4: resources[0].known.methods: ",
		shop + "name: a\n  - {route: /b/:id, name: a}":                         "line 5: resources[1].name: ",
		up + "shed: true":                                                      "line 2: shed.max_in_flight: ",
		shop + "aliases:\n    - /v2/shops/:id\n    - /v3/shops":                "line 6: resources[0].aliases[1]: ",
		shop + "hosts: ['a:80']":                                               "line 4: resources[0].hosts[0]: ",
		up + "cors:\n  origins: [app.example]":                                 "line 3: cors.origins[0]: ",
		shop + "limit: {}":                                                     "line 4: resources[0].limit: it has no rate",
		shop + "abuse: {max_block: 1ms}":                                       "line 4: resources[0].abuse.max_block: 1ms is out of range; use 1s to 30d",
		shop + "shed: {}":                                                      "line 4: resources[0].shed.max_in_flight: it is not set",
		shop + "known: {file: a, url: b}":                                      "line 4: resources[0].known: give exactly one",
		shop + "known: {url: 'ids?hush'}":                                      "line 4: resources[0].known.url: ",
		shop + "known: {sql: 'postgres://u:hush@a/b'}":                         "line 4: resources[0].known.table: it is missing",
		shop + "known: {sql: 'u:hush@tcp(a)/b', table: t}":                     "line 4: resources[0].known.sql: write postgres://",
		shop + "known: {file: a}\n    id: {type: string}":                      "line 3: resources[0].except: ",
		shop + "absent_when: true":                                             "line 4: resources[0].absent_when: every 200",
		shop + "name: a\n  - route: /Shops/:n":                                 "line 5: resources[1].route: resource \"a\" has the same route",
	} {
		if err := validate(t, yaml); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s\n got %v\nwant %s", yaml, err, expected)
		}
	}
}

func TestConfigsThatWePublishAreValid(t *testing.T) {
	t.Setenv("SLUICE_ADMIN_TOKEN", "token")
	t.Setenv("DATABASE_URL", "mysql://db/shop")
	configs := []string{config.Starter, regexp.MustCompile(`(?m)# ([a-z_]+: \S.*)$`).ReplaceAllString(config.Starter, "$1")}
	for _, page := range []string{"gateway", "config", "deploy"} {
		text, err := os.ReadFile("../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			if strings.Contains("\n"+block[1], "\nupstream:") {
				configs = append(configs, block[1])
			}
		}
	}
	if len(configs) < 5 {
		t.Fatalf("only %d configs were found", len(configs))
	}
	for _, yaml := range configs {
		if err := validate(t, yaml); err != nil {
			t.Errorf("%v in:\n%s", err, yaml)
		}
	}
}

// listFailures returns the failed checks of a config, as "subject: error" lines.
func (r *rig) listFailures(yaml string) (failures string) {
	for result := range CheckDependencies(r.t.Context(), r.parse(yaml), time.Minute) {
		if result.Err != nil {
			failures += fmt.Sprintf("%s: %v\n", result.Subject, result.Err)
		}
	}
	return failures
}

// readDocumentedACL returns the rules of the Redis user in docs/config.md.
func readDocumentedACL(t *testing.T) string {
	page, _ := os.ReadFile("../docs/config.md")
	match := regexp.MustCompile(`ACL SETUSER sluice on >password (.*)`).FindSubmatch(page)
	if match == nil {
		t.Fatal("docs/config.md has no ACL SETUSER line")
	}
	return string(match[1])
}

func TestCheckNamesTheCause(t *testing.T) {
	t.Parallel()
	r, acl := newRig(t, "", says("")), " on >p "+readDocumentedACL(t)
	r.write("empty.txt", "")
	primary := testenv.StartRedis(t, "user full"+acl, "user noscripts"+acl+" -@scripting", "user notime"+acl+" -time", "user nostreams"+acl+" -@stream")
	replica := testenv.StartRedis(t, "replicaof "+strings.Replace(primary.Addr, ":", " ", 1))
	_, busPort, _ := strings.Cut(testenv.FreeAddr(t), ":")
	clusterNode := testenv.StartRedis(t, "cluster-enabled yes", "cluster-port "+busPort)
	for yaml, expected := range map[string]string{
		"access_log: a.log":      "",
		"access_log: stdout":     "",
		"access_log: none/a.log": "access log: ",
		"resources: [{route: /a/:id, known: {file: empty.txt}}]": "source of a: the list contains 0 IDs",
		"redis: redis://full:p@" + primary.Addr:                  "",
		"redis: redis://noscripts:p@" + primary.Addr:             "redis: EVAL failed",
		"prefix: other\nredis: redis://full:p@" + primary.Addr:   "redis: EVAL failed",
		"redis: redis://notime:p@" + primary.Addr:                "redis: the user may not run TIME on",
		"redis: redis://nostreams:p@" + primary.Addr:             "redis: the user may not run XRANGE, XADD on",
		"redis: redis://" + replica.Addr:                         "redis: the server is a replica",
		"redis: redis://" + clusterNode.Addr:                     "redis: the server is a cluster node",
	} {
		if failures := r.listFailures(yaml); !strings.HasPrefix(failures, expected) || (failures == "") != (expected == "") {
			t.Errorf("%s: got %q, expected %q", yaml, failures, expected)
		}
	}
}

func TestDocumentedACLAllowsEveryLayer(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	server := testenv.StartRedis(t, "user sluice on >p "+readDocumentedACL(t))
	r := newRig(t, "redis: redis://sluice:p@"+server.Addr+`
resources:
  - {route: /a/:id, public: true, limit: {per_ip: 99/s, exact: true}, fingerprint: {exact: true}, abuse: true, known: {file: ids.txt}, cache: {ttl: 1m}}`, says(""))
	for _, line := range []string{"GET /a/1", "PUT /a/1", "PUT /a/9", "GET /a/9", "GET /a/8", "DELETE /a/9"} {
		r.send(line)
	}
	r.Close()
	if denials, err := server.Do("acl", "log").Slice(); err != nil || len(denials) > 0 {
		t.Errorf("Redis denied %v (%v)", denials, err)
	}
}

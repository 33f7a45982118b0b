package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/sluice/sluice/test/testenv"
)

func writeFile(t *testing.T, dir, name, content string) (path string) {
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startJSONServer(t *testing.T) (address string) {
	address = testenv.FreeAddr(t)
	ip, port, _ := net.SplitHostPort(address)
	database := writeFile(t, t.TempDir(), "db.json", `{
		"posts": [{"id": 1, "title": "a"}, {"id": 2, "title": "b"}, {"id": 3, "title": "c"}],
		"comments": [{"id": 1, "postId": 1}, {"id": 2, "postId": 2}],
		"packages": [{"id": "vue.js"}, {"id": "vue"}],
		"profile": {"name": "ann"}}`)
	testenv.StartServer(t, address, testenv.Program(t, "json-server"), "--quiet", "--host", ip, "--port", port, database)
	return address
}

func TestJSONServer(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "posts.txt", "1\n2\n3\n")
	writeFile(t, dir, "packages.txt", "vue.js\nvue\n")
	c := &crawler{t: t, referenceAddress: startJSONServer(t), gatewayAddress: startGateway(t, dir, startJSONServer(t), `
x-common: &common {public: true, hold_off: 0, cache: {ttl: 1h}, reject: [{status: 404, body: "{}"}]}
resources:
  - {<<: *common, route: /posts/:id, known: {file: posts.txt}}
  - {<<: *common, route: /comments/:id, aliases: [/posts/:post/comments/:id]}
  - {<<: *common, route: /packages/:id, id: {type: string}, except: [], known: {file: packages.txt, authoritative: true}}`)}
	// Its bodies hold IDs, not links, so these are the routes of its README. Some IDs do not exist yet.
	c.links = []string{
		"/db", "/profile", "/posts?_page=1&_limit=2", "/posts/1", "/posts/2", "/posts/4", "/posts/1/comments", "/posts/1?_embed=comments",
		"/comments/1", "/comments/2?_expand=post", "/comments/3", "/comments/4", "/packages/vue", "/packages/vue.js", "/packages/next.js",
	}
	c.crawlAcrossWrites(
		`POST /posts {"title": "d"}`,
		`POST /posts {"id": 70, "title": "e"}`,
		`POST /comments {"postId": 1}`,
		`POST /posts/1/comments {}`,
		`POST /packages {"id": "next.js"}`,
		`PUT /posts/1 {"title": "replaced"}`,
		`PATCH /packages/vue.js {"version": 3}`,
		`PATCH /profile {"name": "bob"}`,
		`DELETE /packages/vue`,
		`DELETE /posts/2`, // and its comment
		`POST /posts {"id": 2, "title": "restored"}`,
	)
	c.expectLayers("bloomgate")
	c.expectLinks("/script.js", "/posts/70", "/posts?_page=3&_limit=2")
}

func startDjango(t *testing.T, dir string) (address string) {
	const python = "/usr/bin/python3" // the one that has Debian's packages
	if err := exec.CommandContext(t.Context(), python, "-c", "import rest_framework").Run(); err != nil {
		testenv.Skip(t, "this test needs python3-djangorestframework: %v", err)
	}
	address = testenv.FreeAddr(t)
	testenv.StartServer(t, address, python, "-B", "testdata/drf_app.py", filepath.Join(dir, "app.db"), address)
	return address
}

func TestDjangoRESTFramework(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	dir := t.TempDir()
	c := &crawler{t: t, referenceAddress: startDjango(t, t.TempDir())}
	// A user's body holds its group's URL, which a write to the group changes, so users have no ttl.
	c.gatewayAddress = startGateway(t, dir, startDjango(t, dir), fmt.Sprintf(`
resources:
  - route: /users/:id
    except: [newest]
    public: true
    hold_off: 0
    known: {sql: "sqlite:app.db", table: users}
    reject: [{status: 404, body: %q}]
  - route: /groups/:id
    id: {type: string}
    except: []
    public: true
    hold_off: 0
    known: {sql: "sqlite:app.db", table: teams, column: slug}
    cache: {ttl: 1h}
    reject: [{status: 404, body: %q}]`,
		sendRequest(t, c.referenceAddress, "GET /users/99/").body, sendRequest(t, c.referenceAddress, "GET /groups/none/").body))
	c.links = []string{"/.json", "/users/newest/", "/users/newest.json", "/users/1", "/users/4/", "/users/5.json", "/groups/guests/"}
	c.crawlAcrossWrites(
		`POST /users/ {"name": "dee", "group": null}`,
		`POST /groups.json {"slug": "guests"}`,
		`POST /users.json {"name": "eve", "group": "http://app.test/groups/guests/"}`,
		`PUT /users/1.json {"name": "zoe", "group": null}`,
		`PATCH /groups/staff/ {"slug": "admins"}`,
		`DELETE /users/2/`,
		`DELETE /groups/guests.json`, // and its user
	)
	c.expectLayers("bloomgate", "negcache")
	c.expectLinks("/users/1.json", "/users/?page=3", "/users/5/initials.json", "/groups/admins/", "/groups/admins.json")
}

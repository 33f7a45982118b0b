package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	os.Exit(m.Run())
}

func TestAttack(t *testing.T) {
	testenv.RequireLong(t)
	var out bytes.Buffer
	if err := run(t.Context(), options{addr: "127.0.0.1:0", admin: "127.0.0.1:0", attack: true, attackFor: 6 * time.Second}, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	// Whether the flood passes its limit depends on the machine's speed; these do not.
	for _, layer := range []string{"validate", "fingerprint", "bloomgate", "negcache"} {
		if !regexp.MustCompile(`(?m)^` + layer + ` +[1-9]`).Match(out.Bytes()) {
			t.Errorf("%s stopped nothing:\n%s", layer, &out)
		}
	}
}

func TestShopsOnEachDatabase(t *testing.T) {
	for name, db := range map[string]func(*testing.T) string{
		"SQLite":     func(*testing.T) string { return "" },
		"PostgreSQL": func(t *testing.T) string { return testenv.Postgres(t) },
		"MariaDB":    func(t *testing.T) string { return "mysql://test@" + testenv.MariaDB(t) + "/test" },
	} {
		t.Run(name, func(t *testing.T) {
			a := new(app)
			o := options{db: db(t)}
			defer a.close()
			if err := a.open(t.Context(), o); err != nil {
				t.Fatal(err)
			}
			for _, step := range []struct {
				request string
				status  int
				body    string
			}{
				{"GET /shops/100000", 200, "Shop 100000"},
				{"GET /shops/100001", 404, ""},
				{"POST /shops", 201, `"id":100001`},
				{"GET /shops/100001", 200, "New"},
				{"GET /shops/7", 200, "Shop 7"},
				{"GET /shops?ids=7,8,999999", 200, "Shop 7"},
				{"PUT /shops/7", 200, "New"},
				{"GET /shops/7", 200, "New"},
				{"GET /shops?ids=7", 200, "New"},
				{"PUT /shops/100002", 200, "New"},
				{"POST /shops", 201, `"id":100003`},
				{"DELETE /shops/7", 204, ""},
				{"GET /shops/7", 404, ""},
				{"GET /shops?ids=x", 400, ""},
			} {
				method, target, _ := strings.Cut(step.request, " ")
				request, got := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
				if method == http.MethodPost || method == http.MethodPut {
					request = httptest.NewRequest(method, target, strings.NewReader(`{"name": "New"}`))
				}
				if a.api.ServeHTTP(got, request); got.Code != step.status || !strings.Contains(got.Body.String(), step.body) {
					t.Errorf("%s: %d %s", step.request, got.Code, got.Body)
				}
			}
		})
	}
}

func TestFeedReportsWritesThatTheStackCannotSee(t *testing.T) {
	a := new(app)
	defer a.close()
	if err := a.open(t.Context(), options{}); err != nil {
		t.Fatal(err)
	}
	assertResponse := func(method, target string, expectedStatus int) (layer string) {
		t.Helper()
		response := httptest.NewRecorder()
		if a.api.ServeHTTP(response, httptest.NewRequest(method, target, nil)); response.Code != expectedStatus {
			t.Fatalf("%s %s = %d, expected %d", method, target, response.Code, expectedStatus)
		}
		return response.Header().Get("Sluice-Layer")
	}
	waitForChangeCount := func(expected uint64) {
		testenv.WaitUntil(t, "the feed reports the write", func() bool { return a.stack.Gate().Stats().Feed.ChangeCount == expected })
	}
	assertResponse(http.MethodGet, "/shops/987654321", http.StatusNotFound)
	if err := run(t.Context(), options{db: a.database, insertID: 987654321}, nil); err != nil {
		t.Fatal(err)
	}
	waitForChangeCount(1)
	assertResponse(http.MethodGet, "/shops/987654321", http.StatusOK)

	testenv.WaitUntil(t, "shop 1 is cached", func() bool {
		time.Sleep(50 * time.Millisecond) // the fingerprint layer allows ten identical requests
		return assertResponse(http.MethodGet, "/shops/1", http.StatusOK) == "negcache"
	})
	assertResponse(http.MethodDelete, "/shops?ids=1", http.StatusNoContent)
	waitForChangeCount(2)
	assertResponse(http.MethodGet, "/shops/1", http.StatusNotFound)
}

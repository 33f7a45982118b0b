package proxy

import (
	"io"
	"net/http"
	"strings"
	"testing"

	brotli "github.com/molecule-man/go-brrr"
)

func TestAbsent(t *testing.T) {
	notFound := []byte(`{"code":404}`)
	compressed, _ := brotli.Compress(notFound, 4)
	hasCode404 := Absent{JSON: "code", Equals: new("404")}
	runOnPaths(t, []protocols{{"frontend", "http"}}, func(f *fixture) {
		for _, c := range []struct {
			rule           Absent
			body, encoding string
			isAbsent       bool
		}{
			{hasCode404, string(notFound), "", true},
			{hasCode404, string(compressed), "br", true},
			{hasCode404, string(notFound), "unknown", false},
			{hasCode404, `{"code":0}`, "", false},
			{Absent{JSON: "data", Equals: new("null")}, `{"data":null}`, "", true},
			{Absent{JSON: "data", Equals: new("null")}, `<html>`, "", false},
			{Absent{JSON: "data", Equals: new("null")}, `{"other":1}`, "", false},
			{Absent{JSON: "error"}, `{"error":"x"}`, "", true},
			{Absent{JSON: "error"}, `{"error":null}`, "", false},
			{Absent{Equals: new("{}")}, "{}\n", "", true},
			{Absent{Contains: "no such"}, "no such shop", "", true},
			{Absent{Contains: "no such"}, "no such" + strings.Repeat(" ", maxAbsentBody), "", false},
			{Absent{Header: "x-found", Equals: new("no")}, "", "", true},
			{Absent{Status: 204}, "", "", false},
		} {
			f.absent = &c.rule
			f.start(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-Found", "no")
				w.Header().Set("Content-Encoding", c.encoding)
				_, _ = io.WriteString(w, c.body)
			})
			f.expectEqual("body", f.get("/shops/1").text, c.body)
			if outcome := <-f.outcomes; (outcome == "200 origin/absent") != c.isAbsent {
				f.Errorf("%+v on %.20q ended as %s", c.rule, c.body, outcome)
			}
		}
	})
}

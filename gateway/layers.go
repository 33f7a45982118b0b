package gateway

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/gateway/internal/dial"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
)

// buildConfig returns the library's config for e. Most keys were decoded straight into it; this adds
// what depends on the top-level keys, on other files or on a database. The layers validate the values.
func (p *plan) buildConfig(e *entry) (cfg sluice.Config, err error) {
	f := p.file
	cfg = e.Config
	cfg.Environment, cfg.MatchPath, cfg.Shadow = f.Environment, true, e.Shadow || f.Shadow
	if cfg.UserHeader = f.User.Header; cfg.UserHeader == "" {
		cfg.HTTPUser = func(*http.Request) string { return "" } // per_user is valid before the file has a user section
	}
	cfg.ID, cfg.ShadowValidate = e.ID.IDRule, e.ID.Shadow
	cfg.ID.AllowZero, cfg.NoCache = f.HasZero(e.at("id.min")), f.HasZero(e.at("cache"))
	if e.description, err = middleware.Describe(cfg.Config); err != nil {
		return cfg, f.AtResource(e.key, err)
	}
	if cfg.Name = e.description.Name(); cfg.Name == otherPaths && e.key != "" {
		return cfg, f.At(e.at("name"), fmt.Errorf("%q is the name of all other paths; give this resource another", cfg.Name))
	}
	err = cmp.Or(p.addLimits(&cfg, e), p.addModel(&cfg, e), p.addGate(&cfg, e), p.addRejections(&cfg, e))
	return cfg, err
}

func (p *plan) addLimits(cfg *sluice.Config, e *entry) error {
	key := e.at("limit")
	if p.file.Limit != nil && (e.key == "" || !p.file.Has(key)) {
		cfg.Limits, key = *p.file.Limit, "limit"
	}
	if cfg.Limits.IsZero() && p.file.Has(key) && !p.file.HasZero(key) {
		return p.file.At(key, errors.New("it has no rate; give one, such as per_ip: 100/s"))
	}
	return nil
}

// addModel reads the model's file here, so that a change to it causes a reload.
func (p *plan) addModel(cfg *sluice.Config, e *entry) (err error) {
	if e.Abuse != nil {
		cfg.Abuse = new(*e.Abuse)
		cfg.Abuse.ModelFile = ""
		cfg.Abuse.Model, err = p.readFile(e.at("abuse.model_file"), e.Abuse.ModelFile)
	}
	return err
}

func (p *plan) addGate(cfg *sluice.Config, e *entry) (err error) {
	if e.Known == nil {
		return nil
	}
	if cfg.ID.Kind == middleware.String && e.Except == nil && e.Query == "" {
		return p.file.At(e.at("except"), errors.New("string IDs with known need it, or a page such as /search would get 404; list such words, or write except: []"))
	}
	cfg.Gate = e.Known.Config
	cfg.Known, err = p.openSource(e)
	if table, ok := cfg.Known.(bloomgate.SQLSource); ok {
		cfg.KeyParams = table.ListKeyParams(cfg.Config)
	}
	for _, param := range cfg.KeyParams {
		if !strings.Contains(cfg.Route+"/", "/:"+param+"/") {
			return p.file.At(e.at("known.columns"), fmt.Errorf("the route %s has no parameter :%s", cfg.Route, param))
		}
	}
	return err
}

func (p *plan) openSource(e *entry) (bloomgate.Source, error) {
	k := e.Known
	fail := func(key, text string) (bloomgate.Source, error) { return nil, p.file.At(e.at(key), errors.New(text)) }
	switch given := slices.DeleteFunc([]string{k.File, k.URL, k.SQL}, func(s string) bool { return s == "" }); {
	case len(given) != 1:
		return fail("known", "give exactly one of file, url and sql")
	case k.SQL == "" && (k.Table != "" || k.Where != ""):
		return fail("known", "table and where go with sql; remove them")
	case k.SQL == "" && k.FeedMode == feedRequired:
		return fail("known.feed", "a change feed needs sql; remove it")
	case k.SQL == "" && k.Columns != nil:
		return fail("known.columns", "they go with sql; remove them")
	case k.URL == "" && k.Headers != nil:
		return fail("known.headers", "they go with url; remove them")
	case k.File != "":
		return bloomgate.File(p.file.Resolve(k.File)).Column(k.Column), nil
	case k.URL != "":
		if u, err := url.Parse(k.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fail("known.url", "write a URL such as https://example.com/ids.txt")
		}
		source := bloomgate.URL(k.URL).Column(k.Column)
		for name, value := range k.Headers {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return fail("known.headers", "one is not a valid header; write each as Name: value, on one line")
			}
			source = source.Header(name, value)
		}
		return source, nil
	case k.Table == "":
		return fail("known.table", "it is missing; name the table that has the IDs")
	}
	db, err := p.holder.Acquire(pool.NewKey("database", k.SQL),
		func() (*sql.DB, error) { return dial.SQL(k.SQL, p.file.Resolve(".")) }, func(db *sql.DB) { _ = db.Close() })
	return bloomgate.SQL(db, k.Table, cmp.Or(k.Column, "id")).Where(k.Where).Columns(k.Columns), p.file.At(e.at("known.sql"), err)
}

func (p *plan) addRejections(cfg *sluice.Config, e *entry) error {
	type response struct {
		contentType []string
		body        string
	}
	responses := make(map[int]response)
	for i, r := range e.Reject {
		if _, isDuplicate := responses[r.Status]; isDuplicate || !slices.Contains([]int{400, 403, 404, 429, 503}, r.Status) {
			return p.file.At(e.at(fmt.Sprintf("reject[%d].status", i)), errors.New("give one of 400, 403, 404, 429 and 503, each at most once"))
		}
		responses[r.Status] = response{[]string{cmp.Or(r.ContentType, "application/json")}, r.Body}
	}
	if len(responses) > 0 {
		cfg.HTTPReject = func(w http.ResponseWriter, _ *http.Request, r middleware.Rejection) {
			if a, ok := responses[r.Status]; ok {
				w.Header()["Content-Type"] = a.contentType
				_, _ = io.WriteString(w, a.body) // the client may have left
			}
		}
	}
	return nil
}

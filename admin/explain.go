package admin

import (
	"net/http"
	"time"

	"github.com/sluice/sluice"
)

// explanation is what a stack knows of one ID. A part that cannot be asked is nil.
type explanation struct {
	Summary string      `json:"summary"`
	Valid   bool        `json:"valid"`
	ID      string      `json:"id,omitempty"`
	Filter  *filterSays `json:"filter"`
	Cache   *cacheSays  `json:"cache"`
	Source  *sourceSays `json:"source"`
}

type filterSays struct {
	Loaded bool `json:"loaded"`
	Sure   bool `json:"sure"`
	Has    bool `json:"has"`
	Shadow bool `json:"shadow"`
	// Verification and Proof are the evidence for a 404, as in bloomgate.Explanation.
	Verification string `json:"verification,omitempty"`
	Proof        string `json:"proof,omitempty"`
}

type sourceSays struct {
	Has   bool   `json:"has"`
	Error string `json:"error,omitempty"`
}

type cacheSays struct {
	Entries []cacheEntry `json:"entries"`
	Error   string       `json:"error,omitempty"`
}

type cacheEntry struct {
	Level  string    `json:"level"`
	Status int       `json:"status,omitempty"`
	Absent bool      `json:"absent"`
	Shared bool      `json:"shared"`
	Stale  bool      `json:"stale"`
	Until  time.Time `json:"until"`
}

func explain(r *http.Request, s *sluice.Stack) (e explanation, err error) {
	query := r.URL.Query()
	if !s.Resource().HasIDs() {
		return e, lacks(s, "IDs")
	} else if !query.Has("id") {
		return e, refuse(http.StatusBadRequest, "name the ID, as in ?id=42")
	}
	if e.ID, err = s.Resource().Parse(query.Get("id")); err != nil {
		return explanation{Summary: "Not valid: " + err.Error() + "."}, nil
	}
	e.Valid = true
	if gate := s.Gate(); gate != nil {
		g, err := gate.Explain(r.Context(), e.ID)
		if err != nil {
			return e, err
		}
		e.Filter = &filterSays{Loaded: g.Loaded, Sure: g.Sure, Has: g.InFilter, Shadow: gate.Shadow(), Verification: g.Verification, Proof: g.Proof}
		if g.Asked || g.SourceError != "" {
			e.Source = &sourceSays{Has: g.InSource, Error: g.SourceError}
		}
	}
	if cache := s.Cache(); cache != nil {
		e.Cache = &cacheSays{Entries: []cacheEntry{}}
		entries, err := cache.Explain(r.Context(), e.ID)
		for _, entry := range entries {
			e.Cache.Entries = append(e.Cache.Entries, cacheEntry(entry))
		}
		if err != nil {
			e.Cache.Error = "Redis did not answer, so only memory is listed"
		}
	}
	e.Summary = e.conclude()
	return e, nil
}

func (e explanation) conclude() string {
	f, source := e.Filter, e.Source
	switch {
	case f != nil && !f.Loaded:
		return "The filter is still loading, so this ID passes the gate."
	case f != nil && !f.Has:
		return f.describeEvidence(source != nil && source.Has)
	case e.Cache != nil && len(e.Cache.Entries) > 0:
		return "This ID reaches the cache, which holds an answer for it."
	case source != nil && !source.Has && source.Error == "":
		return "This ID reaches the origin though the source lacks it: it was deleted, or is a false positive."
	}
	return "This ID reaches the origin."
}

// describeEvidence says what the gate does with an ID that its filter lacks.
func (f *filterSays) describeEvidence(isInSource bool) (summary string) {
	switch {
	case isInSource && f.Proof != "":
		summary = "The source has this ID and the filter does not, despite the proof (" + f.Proof + "), so it can get a false 404. Publish it, or rebuild the filter."
	case isInSource && f.Verification != "":
		summary = "The source has this ID and the filter does not yet. The first request verifies it and adds it."
	case f.Proof != "":
		summary = "The gate answers 404: the filter does not have this ID, and is proven current (" + f.Proof + ")."
	case f.Verification == "lookup":
		summary = "The gate answers 404 after a lookup in the source, and 429 or 503 past the client's share or its own budget."
	case f.Verification == "origin":
		summary = "The filter does not have this ID, so the gate lets the origin answer, and answers 429 or 503 past the client's share or its own budget."
	default:
		summary = "The gate answers 503: the filter does not have this ID, there is no proof, and the budget for verification is zero."
	}
	if f.Shadow {
		summary += " It is in shadow mode, so the request passes."
	}
	return summary
}

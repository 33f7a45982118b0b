package accesslog

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	errJSON      = errors.New("not a whole JSON object")
	errJSONArray = errors.New("a JSON array: put one object on each line, as jq -c '.[]' does")
)

func (p *parser) parseJSON(line string, e *Entry, depth int) error {
	if !gjson.Valid(line) {
		return errJSON
	}
	var (
		r     record
		ranks fieldRanks
	)
	p.keyIndex = 0
	if err := p.collectFields(gjson.Parse(line), 0, &r, &ranks); err != nil {
		return err
	}
	if ranks.listMissing() == nil {
		return p.convertRecord(&r, e)
	}
	// Docker's json-file driver and other collectors put the original line in one field.
	if message := r[fieldMessage]; message != "" && depth < maxEnvelopeDepth && ranks[fieldStatus] == 0 {
		return p.parseMessage(message, e, depth+1)
	}
	return ranks.checkRequired()
}

// collectFields stores the members of object that are fields. p.keyPath[:prefixLength] is the
// object's own path.
func (p *parser) collectFields(object gjson.Result, prefixLength int, r *record, ranks *fieldRanks) (err error) {
	object.ForEach(func(key, value gjson.Result) bool {
		p.keyPath = append(p.keyPath[:prefixLength], key.Str...)
		b := p.lookupKey()
		if b.field == fieldNone && !b.isParent {
			return true
		}
		if value.Type == gjson.JSON && value.IsObject() {
			if b.isParent {
				p.keyPath = append(p.keyPath, '.')
				err = p.collectFields(value, len(p.keyPath), r, ranks)
			}
			return err == nil
		}
		if value.Type == gjson.JSON { // the values of a header
			value = value.Get("0")
		}
		var isPreferred bool
		if isPreferred, err = ranks.accept(b); isPreferred {
			if r[b.field] = strings.TrimSpace(value.Str); value.Type == gjson.Number {
				r[b.field] = value.Raw
			}
		}
		return err == nil
	})
	return err
}

// cachedKey is a JSON key path and its binding.
type cachedKey struct {
	path string
	binding
}

// lookupKey returns the binding of p.keyPath. Consecutive lines nearly always have the same keys in
// the same order, so it caches the binding by the key's index in the line.
func (p *parser) lookupKey() binding {
	cached := &p.keyCache[p.keyIndex%len(p.keyCache)]
	if p.keyIndex++; cached.path != string(p.keyPath) {
		cached.path = string(p.keyPath)
		cached.binding = p.format.names[normalizeName(cached.path)]
	}
	return cached.binding
}

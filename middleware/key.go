package middleware

import (
	"cmp"
	"slices"
	"strings"
)

// A composite key is the values of Config.KeyParams and then the ID, joined with slashes, as in
// "acme/7". A slash or percent sign inside one of the leading parts is escaped as in a URL.
var (
	keyPartEscaper   = strings.NewReplacer("%", "%25", "/", "%2F")
	keyPartUnescaper = strings.NewReplacer("%25", "%", "%2F", "/")
)

// KeyParams returns the names of the route's parameters that make up a composite key, in the key's
// order and ending in the ID's own. It returns nil if the ID alone is the key.
func (r *Resource) KeyParams() []string {
	if r.ids.prefixCount == 0 {
		return nil
	}
	return append(slices.Clone(r.routes[0].keyParams), cmp.Or(r.cfg.Query, r.routes[0].parameter))
}

// JoinKey returns the key with the given parts, in the order of KeyParams. Canonical accepts it.
func (r *Resource) JoinKey(parts ...string) string {
	var key strings.Builder
	for _, part := range parts[:len(parts)-1] {
		key.WriteString(keyPartEscaper.Replace(part) + "/")
	}
	return key.String() + parts[len(parts)-1]
}

// SplitKey returns the parts of a canonical key. It is the inverse of JoinKey.
func (r *Resource) SplitKey(key string) []string {
	parts := strings.SplitN(key, "/", r.ids.prefixCount+1)
	for i := range len(parts) - 1 {
		parts[i] = keyPartUnescaper.Replace(parts[i])
	}
	return parts
}

// IDKind returns the form of the resource's canonical IDs, which is String for a composite key.
func (r *Resource) IDKind() IDKind {
	if r.ids.prefixCount > 0 {
		return String
	}
	return r.ids.Kind
}

// ItemKind returns IDRule.Kind: the form of the ID, or of the last part of a composite key.
func (r *Resource) ItemKind() IDKind { return r.ids.Kind }

// parseKey parses an ID or a composite key. applyRule says whether the whole IDRule applies.
func (p *idParser) parseKey(raw string, applyRule bool) parsedID {
	prefix := ""
	for range p.prefixCount {
		part, rest, found := strings.Cut(raw, "/")
		if part, ok := canonicalizeKeyPart(keyPartUnescaper.Replace(part), p.IgnoreCase); ok && found {
			prefix, raw = prefix+part+"/", rest
		} else {
			return parsedID{fault: IDMalformed}
		}
	}
	if applyRule {
		return p.parse(raw).withPrefix(prefix)
	}
	return p.canonical(raw).withPrefix(prefix)
}

func (id parsedID) withPrefix(prefix string) parsedID {
	if prefix != "" && id.text != "" {
		id.text = prefix + id.text
	}
	return id
}

// canonicalizeKeyPart returns a leading part of a composite key in canonical, escaped form. Its kind is
// not declared, so whatever looks like an integer or a UUID is treated as one.
func canonicalizeKeyPart(raw string, ignoreCase bool) (part string, ok bool) {
	switch number := canonicalInt(raw); {
	case raw == "" || len(raw) > maxIDLen || !isPrintable(raw):
		return "", false
	case number.fault == undecided:
		return number.text, true
	case ignoreCase || isUUID(raw):
		raw = strings.ToLower(raw)
	}
	return keyPartEscaper.Replace(raw), true
}

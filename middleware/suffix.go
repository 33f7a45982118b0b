package middleware

import "cmp"

const maxSuffixLen = 16

// trimFormatSuffix returns segment without a format suffix such as ".json": a dot, a letter, and then
// letters, digits and underscores. So 7.5 has none.
func trimFormatSuffix(segment string) (stem string, found bool) {
	for i := len(segment) - 1; i > 0 && len(segment)-i <= maxSuffixLen; i-- {
		c := segment[i]
		switch isLetter := (c|0x20)-'a' < 26; {
		case isLetter && segment[i-1] == '.' && i > 1:
			return segment[:i-1], true
		case !isLetter && c-'0' > 9 && c != '_':
			return segment, false
		}
	}
	return segment, false
}

// parseSegment parses the last segment of an item's path. A String that ends in a format suffix has two
// readings, since the dot may belong to the ID: alternate is the one without the suffix. idLength is the
// number of bytes of raw that id stands for.
func (p *idParser) parseSegment(raw string, parse func(*idParser, string) parsedID) (id parsedID, alternate string, idLength int) {
	id = parse(p, raw)
	if p.NoSuffix || p.Kind != String && id.fault == undecided {
		return id, "", len(raw)
	}
	stem, found := trimFormatSuffix(raw)
	if !found {
		return id, "", len(raw)
	}
	switch stemID := parse(p, stem); {
	case id.fault != undecided:
		return stemID, "", len(stem)
	case stemID.fault == undecided:
		return id, stemID.text, len(raw)
	}
	return id, "", len(raw)
}

// AlternateID returns the other reading of a String ID that ends in a format suffix: "flask" when ID is
// "flask.json". It returns "" if there is only one reading.
func (v *Visit) AlternateID() string { return v.match.alternateID }

// CacheTag returns the ID under which the response is cached. A change to either reading of an ID
// invalidates that tag: see Resource.FindCacheTag.
func (v *Visit) CacheTag() string { return cmp.Or(v.match.alternateID, v.match.id.text) }

// FindCacheTag returns the tag, if it is not id itself, under which responses for the canonical id may be
// cached.
func (r *Resource) FindCacheTag(id string) (tag string, found bool) {
	if r.ids.Kind != String || r.ids.NoSuffix || r.cfg.Query != "" {
		return "", false
	}
	tag, found = trimFormatSuffix(id)
	return tag, found && r.ids.parseKey(tag, false).fault == undecided
}

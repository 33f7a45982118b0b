package changelog

import "strings"

// Kind is the type of a change. Every kind invalidates the cached responses of the ID.
type Kind byte

// The value of each Kind is the byte that a stream entry stores.
const (
	Written Kind = '+' // the ID may exist now
	Deleted Kind = '-' // the ID no longer exists
	Touched Kind = '~' // the item may have been modified, but was not created

	// UnidentifiedCreate is a create whose ID is unknown. It suspends an Authoritative gate's proof until
	// the next scan. Its Change has the placeholder ID "*".
	UnidentifiedCreate Kind = '?'
)

// Change is one published write, with its ID in canonical form.
type Change struct {
	ID   string
	Kind Kind
}

// appendChange encodes c as one line: its Kind, then its ID. No canonical ID contains a newline.
func appendChange(dst []byte, c Change) []byte {
	return append(append(append(dst, byte(c.Kind)), c.ID...), '\n')
}

// decodeChanges parses the lines that appendChange wrote to each entry.
func decodeChanges(entries []string) []Change {
	var changes []Change
	for _, entry := range entries {
		for line := range strings.Lines(entry) {
			if len(line) > 2 {
				changes = append(changes, Change{ID: line[1 : len(line)-1], Kind: Kind(line[0])})
			}
		}
	}
	return changes
}

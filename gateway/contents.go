package gateway

import (
	"crypto/sha256"
	"maps"
	"os"
)

// contents holds a digest of each file that a generation was built from.
type contents map[string][sha256.Size]byte

func (c contents) note(path string, content []byte) { c[path] = sha256.Sum256(content) }

// now returns the same files' present digests. Reading by path each time follows renames and
// Kubernetes' symlink swaps, and works on file systems that send no events.
func (c contents) now() contents {
	current := maps.Clone(c)
	for path := range c {
		// A pipe cannot be read twice, and a file that is missing is being replaced.
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if content, err := os.ReadFile(path); err == nil {
			current.note(path, content)
		}
	}
	return current
}

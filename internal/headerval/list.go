package headerval

import (
	"iter"
	"strings"
)

// Elements yields the members of a comma-separated header.
func Elements(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for element := range strings.SplitSeq(line, ",") {
				if element = strings.TrimSpace(element); element != "" && !yield(element) {
					return
				}
			}
		}
	}
}

// Has reports whether a comma-separated header has a member, in any letter case.
func Has(lines []string, member string) bool {
	for element := range Elements(lines) {
		if strings.EqualFold(element, member) {
			return true
		}
	}
	return false
}

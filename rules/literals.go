package rules

import "github.com/sluice/sluice/rules/internal/multimatch"

// maxLiteralBytes bounds the size of a matcher. A longer literal is indexed by its start.
const maxLiteralBytes = 64

// literal is a part of a pattern, which every text that matches the pattern must contain.
type literal struct {
	text     string
	isPrefix bool
}

func (p pattern) getLiteral(index int) literal {
	if p == nil {
		return literal{isPrefix: true}
	}
	return literal{text: p[index][:min(len(p[index]), maxLiteralBytes)], isPrefix: index == 0}
}

// isSubstringTest reports whether p has the form *text*, so that finding its literal proves a match.
func (p pattern) isSubstringTest() bool {
	return len(p) == 3 && p[0] == "" && p[2] == "" && len(p[1]) <= maxLiteralBytes
}

// indexedPattern is a pattern of a rule.
type indexedPattern struct {
	pattern pattern
	rule    *compiled
}

// newPatternMatcher indexes each rule by one literal of its pattern: the one that the fewest other
// patterns have, so that "Mozilla*bot1*" to "Mozilla*bot9999*" are not all candidates for every
// browser. Among those it prefers a prefix, which needs no scan, and then the longest.
func newPatternMatcher(patterns []indexedPattern) *multimatch.Matcher[*compiled] {
	useCounts := make(map[literal]int, len(patterns))
	for _, p := range patterns {
		for i := range p.pattern {
			useCounts[p.pattern.getLiteral(i)]++
		}
	}
	literals := make([]multimatch.Literal[*compiled], 0, len(patterns))
	for _, p := range patterns {
		best := p.pattern.getLiteral(0)
		for i := 1; i < len(p.pattern); i++ {
			next := p.pattern.getLiteral(i)
			isLonger := !best.isPrefix && len(next.text) > len(best.text)
			if next.text != "" && (best.text == "" || useCounts[next] < useCounts[best] || useCounts[next] == useCounts[best] && isLonger) {
				best = next
			}
		}
		literals = append(literals, multimatch.Literal[*compiled]{Text: best.text, IsPrefix: best.isPrefix, Value: p.rule})
	}
	return multimatch.New(literals)
}

package infer

import (
	"maps"
	"slices"
	"strings"
)

// node is a position in a path. Its children are the segments that may follow.
type node struct {
	// words holds the fixed segments.
	words map[string]*node
	// parameter is the child for every segment that is an ID, and id is the type of those.
	parameter *node
	id        idType

	// isIDPosition is set if the parameter identifies an item, rather than a version or a page.
	isIDPosition bool
	// hasMergedWords is set if parameter also stands for words that a log had here.
	hasMergedWords bool
	// hasUnknownWords is set if some segments here were not recorded, and hasInvalidIDs if some are
	// valid under no ID rule.
	hasUnknownWords, hasInvalidIDs bool
	// wasServedAfterAbsent is set if a path through here was served soon after it was a 404.
	wasServedAfterAbsent bool
	// schema names the OpenAPI schema of the item that a GET of this path returns.
	schema string
	// sampleIDs holds the hashes of the first minDistinctIDs IDs in a log.
	sampleIDs []uint64
}

func (n *node) addWord(word string) *node {
	if n.words[word] == nil {
		if n.words == nil {
			n.words = make(map[string]*node)
		}
		n.words[strings.Clone(word)] = new(node)
	}
	return n.words[word]
}

func (n *node) addParameter(id idType) *node {
	if n.id = n.id.union(id); n.parameter == nil {
		n.parameter = new(node)
	}
	return n.parameter
}

func (n *node) listWords() []string { return slices.Sorted(maps.Keys(n.words)) }

// anySegment stands for a parameter in a list of segments. No fixed segment is empty.
const anySegment = ""

// walk calls visit for n and every node below it, in a fixed order, parents first.
func (n *node) walk(segments []string, visit func(n *node, segments []string)) {
	visit(n, segments)
	for _, word := range n.listWords() {
		n.words[word].walk(append(slices.Clip(segments), word), visit)
	}
	if n.parameter != nil {
		n.parameter.walk(append(slices.Clip(segments), anySegment), visit)
	}
}

// findMatches returns the nodes whose paths the gateway would match with a route that starts with
// segments: a parameter matches words too, and words match in any letter case. isComplete is false
// if unrecorded paths could match as well.
func (n *node) findMatches(segments []string) (matches []*node, isComplete bool) {
	matches, isComplete = []*node{n}, true
	for _, segment := range segments {
		var children []*node
		for _, match := range matches {
			isComplete = isComplete && !match.hasUnknownWords
			for word, child := range match.words {
				if segment == anySegment || strings.EqualFold(segment, word) {
					children = append(children, child)
				}
			}
			if match.parameter != nil && (segment == anySegment || match.hasMergedWords) {
				children = append(children, match.parameter)
			}
		}
		matches = children
	}
	return matches, isComplete
}

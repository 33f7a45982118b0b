package middleware

import "strings"

// routeNode is a node of a trie over the segments of the resources' collections. The trie only
// selects candidates, in any letter case; route.match decides.
type routeNode struct {
	fixed     map[string]*routeNode
	parameter *routeNode
	indexes   []int // in Router.entries, of the routes whose collection ends here
}

func (n *routeNode) insert(segments []string, index int) {
	for _, segment := range segments {
		if segment == anyParameter {
			if n.parameter == nil {
				n.parameter = new(routeNode)
			}
			n = n.parameter
			continue
		}
		key := strings.ToLower(segment)
		if n.fixed == nil {
			n.fixed = make(map[string]*routeNode)
		}
		if n.fixed[key] == nil {
			n.fixed[key] = new(routeNode)
		}
		n = n.fixed[key]
	}
	n.indexes = append(n.indexes, index)
}

// collect appends the resources whose collection is a prefix of path.
func (n *routeNode) collect(path string, isEscaped bool, indexes []int) []int {
	indexes = append(indexes, n.indexes...)
	if n.fixed == nil && n.parameter == nil {
		return indexes
	}
	segment, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if segment == "" {
		return indexes
	}
	key := strings.ToLower(decodeSegment(segment, isEscaped))
	if child := n.fixed[key]; child != nil {
		indexes = child.collect(rest, isEscaped, indexes)
	}
	if stem, found := trimFormatSuffix(key); found && n.fixed[stem] != nil {
		indexes = append(indexes, n.fixed[stem].indexes...)
	}
	if n.parameter != nil {
		indexes = n.parameter.collect(rest, isEscaped, indexes)
	}
	return indexes
}

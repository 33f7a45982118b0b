package infer

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"uuid"

	"github.com/cespare/xxhash/v2"
)

const (
	// These bound the tree. Segments past maxDepth are ignored, since no route is made that long.
	maxNodes     = 200_000
	maxWords     = 1000 // in one node
	maxWordBytes = 64
	maxDepth     = 12

	// minDistinctIDs tells integer IDs from a fixed number, such as an API version.
	minDistinctIDs = 3
	// Words at one position are string IDs from this many, or from minGeneratedIDs if they have digits.
	minStringIDs    = 20
	minGeneratedIDs = 5
)

// formatSuffix is the suffix that the gateway removes from an item's ID, as in /shops/7.json.
var formatSuffix = regexp.MustCompile(`^\.[A-Za-z]\w{0,14}$`)

// pathCollector builds the tree of the paths that the origin served. Integers and UUIDs go to a
// node's parameter at once. Any other segment is a word, until markIDPositions finds that there
// are too many to be fixed.
type pathCollector struct {
	root      node
	nodeCount int
}

func (c *pathCollector) addURL(target *url.URL, wasAbsent bool) {
	c.addPath(target.Path, false, wasAbsent)
	if target.RawPath != "" { // the gateway tries this reading too, in which %2F does not end a segment
		c.addPath(target.RawPath, true, wasAbsent)
	}
}

func (c *pathCollector) addPath(rest string, isEscaped, wasAbsent bool) {
	rest = strings.TrimPrefix(path.Clean(rest), "/")
	for n, depth := &c.root, 0; rest != "" && n != nil && depth < maxDepth; depth++ {
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		if decoded, err := url.PathUnescape(segment); isEscaped && err == nil {
			segment = decoded
		}
		if n = c.addSegment(n, segment, rest == ""); n != nil && wasAbsent {
			n.wasServedAfterAbsent = true
		}
	}
}

// addSegment returns the child of n for segment, or nil if the tree is full.
func (c *pathCollector) addSegment(n *node, segment string, isLast bool) *node {
	if child := n.words[segment]; child != nil {
		return child
	}
	stem := segment
	if extension := path.Ext(segment); isLast && extension != "" && formatSuffix.MatchString(extension) {
		stem = strings.TrimSuffix(segment, extension)
	}
	id, isFull := classifyID(stem), c.nodeCount >= maxNodes
	if !id.isSet {
		n.hasInvalidIDs = n.hasInvalidIDs || len(segment) > highestMaxLength || !utf8.ValidString(segment) || strings.ContainsFunc(segment, unicode.IsControl)
		if len(segment) <= maxWordBytes && len(n.words) < maxWords && !isFull {
			c.nodeCount++
			return n.addWord(segment)
		}
		n.hasMergedWords = true
		if id = newStringType(0); len(segment) > defaultMaxLength {
			id.maxLength = highestMaxLength
		}
	}
	if n.parameter == nil {
		if isFull {
			n.hasUnknownWords = true
			return nil
		}
		c.nodeCount++
	}
	n.addSampleID(xxhash.Sum64String(stem))
	return n.addParameter(id)
}

func (n *node) addSampleID(hash uint64) {
	if len(n.sampleIDs) < minDistinctIDs && !slices.Contains(n.sampleIDs, hash) {
		n.sampleIDs = append(n.sampleIDs, hash)
	}
}

// classifyID returns the type of an integer or a UUID, and otherwise the zero idType.
func classifyID(segment string) idType {
	if digits := strings.TrimPrefix(segment, "-"); len(segment) <= 20 && strings.Trim(digits, "0123456789") == "" {
		if number, err := strconv.ParseInt(segment, 10, 64); err == nil {
			return newIntType(min(number, 1))
		}
	}
	if len(segment) == 36 {
		if _, err := uuid.Parse(segment); err == nil {
			return uuidType
		}
	}
	return idType{}
}

// markIDPositions decides which positions hold IDs, and merges the words that are string IDs.
func (c *pathCollector) markIDPositions(d *Draft) {
	var uncertainRoutes []string
	c.root.walk(nil, func(n *node, segments []string) {
		if isStaticDirectory(n) {
			return
		}
		if len(segments) > 0 && areWordsIDs(n) {
			for word, child := range n.words {
				n.addParameter(newStringType(0)).merge(child)
				n.addSampleID(xxhash.Sum64String(word))
			}
			n.words, n.hasMergedWords = nil, true
		}
		n.isIDPosition = len(n.sampleIDs) >= minDistinctIDs || n.id == uuidType
		if !n.isIDPosition && n.parameter != nil {
			uncertainRoutes = append(uncertainRoutes, strconv.Quote(formatRoute(segments)))
		}
	})
	if len(uncertainRoutes) > 0 {
		d.addDoubt("Left out, with fewer than %d distinct IDs: %s.", minDistinctIDs, abbreviateList(uncertainRoutes))
	}
	if c.nodeCount >= maxNodes {
		d.addDoubt("The log has more than %d distinct paths apart from their IDs. Routes that first appear after those are missing.", maxNodes)
	}
}

var staticFile = regexp.MustCompile(`(?i)\.(css|m?js|map|png|jpe?g|gif|svg|webp|avif|ico|woff2?|ttf|eot|pdf|mp[34]|webm|zip|gz)$`)

func isStaticDirectory(n *node) bool {
	return 2*countWords(n, func(word string, _ *node) bool { return staticFile.MatchString(word) }) > len(n.words)
}

// areWordsIDs tells slugs and generated keys from the names of collections, which have IDs below them.
func areWordsIDs(n *node) bool {
	collectionCount := countWords(n, func(_ string, child *node) bool { return child.parameter != nil })
	generatedCount := countWords(n, func(word string, _ *node) bool { return len(word) >= 6 && strings.ContainsAny(word, "0123456789") })
	return len(n.words) >= maxWords || generatedCount >= minGeneratedIDs && 2*generatedCount > len(n.words) ||
		len(n.words) >= minStringIDs && 4*collectionCount < len(n.words)
}

func countWords(n *node, isCounted func(word string, child *node) bool) (count int) {
	for word, child := range n.words {
		if isCounted(word, child) {
			count++
		}
	}
	return count
}

// merge adds the paths below other to n.
func (n *node) merge(other *node) {
	n.hasUnknownWords = n.hasUnknownWords || other.hasUnknownWords
	n.hasMergedWords = n.hasMergedWords || other.hasMergedWords
	n.hasInvalidIDs = n.hasInvalidIDs || other.hasInvalidIDs
	n.wasServedAfterAbsent = n.wasServedAfterAbsent || other.wasServedAfterAbsent
	for _, hash := range other.sampleIDs {
		n.addSampleID(hash)
	}
	for word, child := range other.words {
		n.addWord(word).merge(child)
	}
	if other.parameter != nil {
		n.addParameter(other.id).merge(other.parameter)
	}
}

package train

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/address"
)

const maxListed = 2_000_000

// MarkBad reads a list of known-bad clients and returns how many of the traffic's clients are on
// it. A line holds one address or CIDR range, and may go on with notes or further columns. Empty
// lines, comments after # and one header line are passed over.
func (t *Traffic) MarkBad(list io.Reader) (int, error) {
	listed, err := readRanges(list)
	if err != nil {
		return 0, err
	}
	var bad []*client
	for i := range t.clients {
		if c := &t.clients[i]; listed.holds(c.addr) {
			bad = append(bad, c)
		}
	}
	if len(bad) < 2 {
		return 0, fmt.Errorf("%d of the logs' clients are on the list: it takes one to learn from and one to test on, and dozens to do either well", len(bad))
	}
	// Dealt out in turn, since a short list could otherwise fall all on one side.
	slices.SortFunc(bad, func(a, b *client) int { return cmp.Compare(lot(a.addr), lot(b.addr)) })
	for i, c := range bad {
		c.bad, c.heldOut = true, i%2 == 1
	}
	return len(bad), nil
}

type ranges map[netip.Prefix]bool

func (r ranges) holds(addr netip.Addr) bool {
	for bits := range addr.BitLen() + 1 {
		if prefix, _ := addr.Prefix(bits); r[prefix] {
			return true
		}
	}
	return false
}

func readRanges(list io.Reader) (ranges, error) {
	listed, headed := make(ranges), false
	lines := bufio.NewScanner(transform.NewReader(list, textunicode.BOMOverride(textunicode.UTF8.NewDecoder())))
	for number := 1; lines.Scan(); number++ {
		line, _, _ := strings.Cut(lines.Text(), "#")
		fields := strings.FieldsFunc(line, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`,;|"'`, c) })
		if len(fields) == 0 {
			continue
		}
		prefix, err := address.ParseRange(fields[0])
		switch {
		case strings.Contains(strings.TrimRight(lines.Text(), "\r"), "\r"):
			return nil, fmt.Errorf("line %d has a carriage return inside it: save the list with LF or CRLF line ends", number)
		case err != nil && len(listed) == 0 && !headed && !strings.ContainsAny(line, "0123456789.:"):
			headed = true
			continue
		case err != nil:
			return nil, fmt.Errorf("line %d: %.200w; start each line with one, or with # for a comment", number, err)
		case slices.ContainsFunc(fields[1:], isRange):
			return nil, fmt.Errorf("line %d has more than one address: put each on its own line, and a note after #", number)
		case len(listed) == maxListed:
			return nil, fmt.Errorf("the list has more than %d entries: merge them into ranges", maxListed)
		}
		if prefix.Addr().Is6() && prefix.Bits() > 64 {
			prefix = netip.PrefixFrom(address.Client(prefix.Addr()), 64)
		}
		listed[prefix] = true
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("reading the list: %w", err)
	}
	if len(listed) == 0 {
		return nil, errors.New("the list holds no address")
	}
	return listed, nil
}

func isRange(text string) bool {
	_, err := address.ParseRange(text)
	return err == nil
}

// Package accesslog streams the requests in web server access logs, in time order.
//
// A line is split into fields by a template, as JSON or by a header row, and the fields are then
// converted to an Entry in one way for all formats. formats.go lists the built-in ones.
package accesslog

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/address"
)

// Entry is one request. Its strings share the memory of the whole line: clone those that you keep.
// What the line does not say is zero.
type Entry struct {
	// Time never goes back from one entry to the next. It is Logged, unless the line was further
	// out of order than the reader's window.
	Time   time.Time
	Logged time.Time
	// Client is the address or host name as logged.
	Client string
	// Addr is the client's address. A host name gets a made-up one, in a /64 of its own.
	Addr netip.Addr
	User string
	// Target is the path and query as the client sent them.
	Method, Target string
	Status         int
	// Host is the requested host, without its port.
	Host               string
	Referer, UserAgent string
	// Forwarded is the X-Forwarded-For header.
	Forwarded string
	// Layer and Reason are where the gateway ended the request.
	Layer, Reason string
}

// ParseTarget returns what url.ParseRequestURI does, and whether Target is valid. It does not
// allocate for a path with no special characters.
func (e *Entry) ParseTarget() (target url.URL, ok bool) {
	isPlain := strings.HasPrefix(e.Target, "/")
	for i := 0; isPlain && i < len(e.Target); i++ {
		c := e.Target[i]
		isPlain = (c|0x20)-'a' < 26 || c >= '-' && c <= '9' || c == '_' // the second range is -./ and digits
	}
	if isPlain {
		return url.URL{Path: e.Target}, true
	}
	parsed, err := url.ParseRequestURI(e.Target)
	if err != nil {
		return target, false
	}
	return *parsed, true
}

var (
	errNoRequest = errors.New("the client sent no request")
	errMethod    = errors.New("the method is missing or is not a token such as GET")
	errStatus    = errors.New("the status is not a number from 100 to 999")
	errClient    = errors.New("the client is not an address or a host name")
)

// record holds the text of each field of one line.
type record [fieldCount]string

// get returns "" for the dash that logs write for a missing value.
func (r *record) get(f field) string {
	if r[f] == "-" {
		return ""
	}
	return r[f]
}

// convertRecord validates r and overwrites e with it.
func (p *parser) convertRecord(r *record, e *Entry) error {
	*e = Entry{
		User: r.get(fieldUser), Host: trimPort(r.get(fieldHost)), Referer: r.get(fieldReferer), UserAgent: r.get(fieldUserAgent),
		Layer: r[fieldLayer], Reason: r[fieldReason],
	}
	if e.User == `""` { // Apache's empty user name
		e.User = ""
	}
	timestamp := r[fieldTime]
	if date := r[fieldDate]; date != "" && (timestamp == "" || strings.IndexByte(timestamp, ':') == len("15")) {
		timestamp = strings.TrimSpace(date + " " + timestamp)
	}
	var ok bool
	if e.Logged, ok = p.times.parse(timestamp); !ok {
		return errTime
	}
	if !e.setClient(r) {
		return errClient
	}
	if e.setRequest(r); e.Target == "" || !httpguts.ValidHeaderFieldName(e.Method) { // a method is a token too
		if r.get(fieldPath) != "" {
			return errMethod
		}
		return errNoRequest
	}
	// Data frame libraries write "200.0" in a column that has gaps.
	if e.Status, _ = strconv.Atoi(strings.TrimSuffix(r[fieldStatus], ".0")); e.Status < 100 || e.Status > 999 {
		return errStatus
	}
	return nil
}

func (e *Entry) setRequest(r *record) {
	e.Method, e.Target = r.get(fieldMethod), r.get(fieldPath)
	if method, target, ok := strings.Cut(r[fieldRequest], " "); ok {
		e.Method, e.Target = method, target
		if target, protocol, _ := strings.CutLast(target, " "); strings.HasPrefix(protocol, "HTTP/") {
			e.Target = target
		}
	} else if e.Target == "" {
		e.Target = r.get(fieldRequest) // Logstash's name for the path
	}
	if query := strings.TrimPrefix(r.get(fieldQuery), "?"); query != "" && e.Target != "" && !strings.Contains(e.Target, "?") {
		e.Target += "?" + query
	}
	// Load balancers log an absolute URL.
	if strings.HasPrefix(e.Target, "http://") || strings.HasPrefix(e.Target, "https://") {
		_, rest, _ := strings.Cut(e.Target, "://")
		if slash := strings.IndexByte(rest, '/'); slash >= 0 {
			e.Host, e.Target = trimPort(rest[:slash]), rest[slash:]
		}
	}
}

// setClient sets Client, Addr and Forwarded, and reports whether the client field is valid.
func (e *Entry) setClient(r *record) bool {
	client := r[fieldClient]
	if withPort := r[fieldClientAndPort]; withPort != "" {
		var hasPort bool
		if client, _, hasPort = strings.CutLast(withPort, ":"); !hasPort {
			return false
		}
	}
	// A field in the position of X-Forwarded-For may hold something else, such as a request ID.
	if forwarded := r.get(fieldForwarded); forwarded != "" {
		earlierHops, lastHop, isList := strings.CutLast(forwarded, ",")
		if !isList {
			earlierHops, lastHop = "", forwarded
		}
		lastHop = strings.TrimSpace(lastHop)
		switch lastAddr := address.Parse(lastHop); {
		case !lastAddr.IsValid():
		case client == "" || address.Parse(client) == lastAddr: // the proxy appended its peer
			client, e.Forwarded = lastHop, earlierHops
		default:
			e.Forwarded = forwarded
		}
	}
	if strings.IndexByte(client, ',') >= 0 {
		// X-Forwarded-For was logged as the client, and the proxies follow the client's address.
		for hop := range strings.SplitSeq(client, ",") {
			if hop = strings.TrimSpace(hop); address.Parse(hop).IsValid() {
				client = hop
				break
			}
		}
	}
	e.Client, e.Addr = client, address.Parse(client)
	switch {
	case e.Addr.IsValid(), client == "", client == "-", client == "unix:", client == "unix":
		return true
	case !isHostName(client):
		return false
	}
	var bytes [16]byte
	binary.BigEndian.PutUint64(bytes[:], xxhash.Sum64String(client))
	bytes[0] = 0xfd // unique local, RFC 4193
	e.Addr = netip.AddrFrom16(bytes)
	return true
}

// isHostName requires a letter in the last label, which excludes dates, numbers and partial addresses.
func isHostName(text string) bool {
	hasLetter := false
	for _, c := range []byte(strings.TrimSuffix(text, ".")) {
		switch {
		case c == '.':
			hasLetter = false
		case c|0x20 >= 'a' && c|0x20 <= 'z', c == '_':
			hasLetter = true
		case c != '-' && (c < '0' || c > '9'):
			return false
		}
	}
	return hasLetter
}

func trimPort(host string) string {
	if name, port, ok := strings.CutLast(host, ":"); ok && port != "" && !strings.HasSuffix(port, "]") {
		return name
	}
	return host
}

func isHostAndPort(text string) bool {
	return text == "-" || isHostName(trimPort(text)) || address.Parse(text).IsValid()
}

package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The first entry of each list is the usual spelling.
var (
	requestLines = []string{
		"POST /a HTTP/1.1", "GET /a HTTP/1.1", "POST /a HTTP/1.0", "POST /a HTTP/1.2", "POST /a HTTP/2.0", "POST /a http/1.1", "POST  /a HTTP/1.1",
		"POST /a  HTTP/1.1", "POST\t/a HTTP/1.1", "POST /a HTTP/1.1 ", "POST /a", "POST /a b HTTP/1.1", "post /a HTTP/1.1", "\r\nPOST /a HTTP/1.1",
		"POST http://b.example/a HTTP/1.1", "POST http://b.example HTTP/1.1", "POST http://b.example?q HTTP/1.1", "POST http://u:p@b.example/a HTTP/1.1",
		"POST http:///a HTTP/1.1", "POST http:/a HTTP/1.1", "POST //b.example/a HTTP/1.1", "POST /a#b HTTP/1.1", "POST /a%2F..%2fb?c%zz HTTP/1.1",
		"POST /a%zz HTTP/1.1", "POST /a\\b;c HTTP/1.1", "POST /a\x00 HTTP/1.1", "POST /a\rb HTTP/1.1", "POST a HTTP/1.1", "POST ?a HTTP/1.1", "POST * HTTP/1.1",
	}
	hostFields = []string{
		"Host: a.example", "host:a.example\t", "X-No-Host: 1", "Host:", "Host: a.example\r\nHost: b.example", "Host: a.example b", "Host : a.example",
		" Host: a.example", "Host: a.example\r\n b", "Host: u@a.example", "Host: a.example/b",
	}
	lengthFields = []string{
		"Content-Length: %d", "content-length:%d ", "Content-Length: 0%d", "Content-Length: +%d", "Content-Length: -%d", "Content-Length: 0x%d",
		"Content-Length: %[1]d, %[1]d", "Content-Length: %[1]d\r\nContent-Length: %[1]d", "Content-Length: %d\r\nContent-Length: 0", "Content-Length : %d",
		"Content-Length:\r\n %d", "Content_Length: %d", "Content-Length: %d\x0b", "Content-Length: 1844674407370955161%d", "X-Pad: 1\r\n Content-Length: %d",
		"X-Pad: 1\rContent-Length: %d", "X-Pad: 1\nContent-Length: %d", "Content-Length: %d\r\nConnection: content-length", "Content-Length:\r\nX-Pad: %d",
	}
	encodingFields = []string{
		"Transfer-Encoding: chunked", "transfer-encoding:\tChunked", "Transfer-Encoding: identity", "Transfer-Encoding: gzip, chunked", "Transfer-Encoding: chunked, identity",
		"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", "Transfer-Encoding : chunked", "Transfer-Encoding:\r\n chunked", "Transfer_Encoding: chunked",
		"Transfer-Encoding: \"chunked\"", "Transfer-Encoding: chunked\x0c", "Transfer-Encoding:", "Transfer -Encoding: chunked", "X-Pad: 1\nTransfer-Encoding: chunked",
		"Transfer-Encoding: chunked\r\nConnection: transfer-encoding", "Transfer-Encoding: chun\u212aed",
	}
	chunkFormats = []string{
		"%x\r\n%s\r\n", "0%X\r\n%s\r\n", "%x;a=b\r\n%s\r\n", "%x \r\n%s\r\n", " %x\r\n%s\r\n", "%x\n%s\r\n", "%x\r\n%s\n", "%x\r\n%s", "%x\r\n%sXX", "%x\r%s\r\n",
		"%x;a\nb\r\n%s\r\n", "0x%x\r\n%s\r\n", "-%x\r\n%s\r\n", "1000000000000000%x\r\n%s\r\n",
	}
	lastChunks = []string{"0\r\n\r\n", "00\r\n\r\n", "0\r\n\n", "0\n\n", "0\r\n", "0\r\nX-Sum: 1\r\n\r\n", "0\r\nX-Sum: 1\n\n", "0\r\nContent-Length: 9\r\n\r\n", "0\r\nX-Sum\r\n\r\n"}
	lineEnds   = []string{"\r\n", "\n", "\r", "\r\r\n", "\n\r"}
)

// generateRequests returns the bytes of a few pipelined requests with some unusual spellings. Each
// body is itself a request, which a parser that disagrees on the framing would execute.
func generateRequests(random *rand.Rand) string {
	choose := func(spellings []string) string {
		if random.IntN(40) < min(len(spellings), 10) {
			return spellings[random.IntN(len(spellings))]
		}
		return spellings[0]
	}
	const payload = "GET /embedded HTTP/1.1\r\nHost: a.example\r\n\r\n"
	filler := strings.Repeat("\x00\r\n\r\n", 200) // ends any open body or line, so that the server never waits
	var text strings.Builder
	for range 1 + random.IntN(2) {
		lines, body := []string{choose(requestLines), choose(hostFields)}, payload
		framing := random.IntN(9)
		if framing < 5 {
			lines, body = append(lines, choose(encodingFields)), fmt.Sprintf(choose(chunkFormats), len(payload), payload)+choose(lastChunks)
		}
		if framing >= 4 {
			lines = slices.Insert(lines, 1+random.IntN(len(lines)), fmt.Sprintf(choose(lengthFields), len(body)))
		}
		for _, line := range append(lines, "") {
			text.WriteString(line + choose(lineEnds))
		}
		text.WriteString(body)
	}
	return text.String() + "GET /last HTTP/1.1\r\nHost: a.example\r\n\r\n" + filler
}

// describeRequest returns false if the body is not valid.
func describeRequest(r *http.Request, target string) (description string, isValid bool) {
	body, err := io.ReadAll(r.Body)
	return fmt.Sprintf("%s %s %s %q", r.Method, r.Host, target, body), err == nil
}

// parseWithNetHTTP returns the requests that net/http finds in text.
func parseWithNetHTTP(text string) (descriptions []string) {
	for reader := bufio.NewReader(strings.NewReader(text)); ; {
		for next, _ := reader.Peek(1); string(next) == "\r" || string(next) == "\n"; next, _ = reader.Peek(1) {
			_, _ = reader.Discard(1) // RFC 9112, section 2.2
		}
		request, err := http.ReadRequest(reader)
		if err != nil {
			return descriptions
		}
		description, isValid := describeRequest(request, FormatTarget(request.URL))
		if !isValid {
			return descriptions
		}
		descriptions = append(descriptions, description)
	}
}

// The origin must receive what net/http would read from the same bytes, up to a refusal that ends
// the connection, and must receive no request for which the client gets no response of its own.
func TestFramingAgreesWithNetHTTP(t *testing.T) {
	runOnPaths(t, []protocols{{"frontend", "http"}}, func(f *fixture) {
		var mu sync.Mutex
		var received []string
		f.start(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Forwarded-Host") == "" {
				r.Host = "" // the proxy has filled it in
			}
			description, isValid := describeRequest(r, r.RequestURI)
			if !isValid {
				panic(http.ErrAbortHandler)
			}
			mu.Lock()
			defer mu.Unlock()
			received = append(received, description)
			_, _ = io.WriteString(w, description)
		})
		var acceptedCount, refusedCount int
		for seed := range uint64(1500) {
			text := generateRequests(rand.New(rand.NewPCG(seed, 1)))
			answered, isRefused := f.exchangeRaw(text)
			expected := parseWithNetHTTP(text)
			mu.Lock()
			if len(answered) > len(expected) || !slices.Equal(answered, expected[:len(answered)]) || !slices.Equal(answered, received) {
				f.Errorf("seed %d: %.600q\nnet/http read %q\nthe origin read %q\nthe client got %q", seed, text, expected, received, answered)
			}
			received = nil
			mu.Unlock()
			if acceptedCount += len(answered); isRefused {
				refusedCount++
			}
		}
		if acceptedCount < 500 || refusedCount < 500 {
			f.Errorf("%d requests were accepted and %d refused, expected at least 500 of each", acceptedCount, refusedCount)
		}
	})
}

// exchangeRaw sends text, and returns the bodies of the 200 responses up to that for /last or a close.
func (f *fixture) exchangeRaw(text string) (bodies []string, isRefused bool) {
	conn := f.dial(text)
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	for reader := bufio.NewReader(conn); ; {
		r := readResult(http.ReadResponse(reader, nil)) //nolint:bodyclose // readResult closes it
		if errors.Is(r.err, os.ErrDeadlineExceeded) {
			f.Fatalf("no response to %.600q", text)
		}
		if r.err != nil || r.StatusCode != http.StatusOK {
			return bodies, true
		}
		if bodies = append(bodies, r.text); r.Close || strings.Contains(r.text, " /last \"") {
			return bodies, false
		}
	}
}

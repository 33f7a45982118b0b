package load

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

type response struct {
	status int
	// start is the body, or its first chunk.
	start []byte
	size  int
}

var errPartial = errors.New("the response is not all here")

// parse reads the one response in data. It knows only the spellings of net/http and the proxies, which
// makes it several times cheaper than http.ReadResponse.
func parse(data []byte) (response, error) {
	head, body, found := bytes.Cut(data, []byte("\r\n\r\n"))
	if !found {
		return response{}, errPartial
	}
	if len(head) < 12 || !bytes.HasPrefix(head, []byte("HTTP/1.1 ")) {
		return response{}, fmt.Errorf("not a response: %.40q", head)
	}
	status, err := strconv.Atoi(string(head[9:12]))
	if err != nil || status == http.StatusNoContent {
		return response{status: status}, err
	}
	_, rest, found := bytes.Cut(head, []byte("\nContent-Length: "))
	if !found {
		_, rest, found = bytes.Cut(head, []byte("\ncontent-length: ")) // HAProxy
	}
	if !found {
		return parseChunks(status, body)
	}
	digits, _, _ := bytes.Cut(rest, []byte("\r"))
	size, err := strconv.Atoi(string(digits))
	switch {
	case err != nil:
		return response{}, err
	case len(body) < size:
		return response{}, errPartial
	case len(body) > size:
		return response{}, errors.New("more bytes than Content-Length")
	}
	return response{status, body, size}, nil
}

func parseChunks(status int, body []byte) (response, error) {
	r := response{status: status}
	for {
		line, rest, found := bytes.Cut(body, []byte("\r\n"))
		if !found {
			return r, errPartial
		}
		size, err := strconv.ParseUint(string(line), 16, 31)
		switch {
		case err != nil:
			return r, err
		case len(rest) < int(size)+2:
			return r, errPartial
		case size == 0:
			return r, nil
		case r.start == nil:
			r.start = rest[:size]
		}
		r.size += int(size)
		body = rest[size+2:]
	}
}

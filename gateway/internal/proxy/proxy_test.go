package proxy

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/test/testenv"
)

func discardBody(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func TestTruncatedBodyIsAnError(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		hasBegun := make(chan struct{})
		f.start(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "half")
			flush(w)
			<-hasBegun
			panic(http.ErrAbortHandler)
		})
		expectError := func(response *http.Response, err error) {
			hasBegun <- struct{}{}
			if r := readResult(response, err); r.StatusCode != http.StatusOK || r.err == nil {
				f.Errorf("got status %d, body %q and error %v, expected a 200 that ends in an error", r.StatusCode, r.text, r.err)
			}
			f.expectOutcome("200 origin/error")
		}
		expectError(f.httpClient.Get("http://" + f.address + "/shops/1")) //nolint:bodyclose // readResult closes it
		if f.client != "h2c" {
			expectError(http.ReadResponse(bufio.NewReader(f.dial("GET /shops/1 HTTP/1.0\r\n\r\n")), nil)) //nolint:bodyclose // readResult closes it
		}
	})
}

func TestUpstreamFailures(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		expectProblem := func(r result, status int) {
			if r.StatusCode != status || r.Header.Get("Content-Type") != "application/problem+json" || strings.Contains(r.text, "127.0.0.1") {
				f.Errorf("got %+v, expected a problem with status %d", r, status)
			}
			f.expectOutcome(fmt.Sprint(status, " origin/error"))
		}
		f.startProxy(f.origin + "://" + testenv.FreeAddr(f.T))
		expectProblem(f.get("/shops/1"), http.StatusBadGateway)

		f.upstreamConfig.Timeout = 80 * time.Millisecond
		f.start(func(w http.ResponseWriter, r *http.Request) {
			if discardBody(w, r); r.URL.Path == "/body" {
				flush(w)
			}
			<-r.Context().Done()
		})
		expectProblem(f.get("/shops/1"), http.StatusGatewayTimeout)
		expectProblem(f.send(f.newRequest(http.MethodPost, "/shops", io.MultiReader(strings.NewReader("chunked")))), http.StatusGatewayTimeout)
		if r := f.get("/body"); r.err == nil && r.StatusCode != http.StatusGatewayTimeout {
			f.Errorf("a stalled body gave %+v", r)
		}
	})
}

func TestDisconnectCancelsAReadAndIsNoOriginFailure(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		hasArrived := make(chan struct{}, 1)
		f.start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/events" {
				w.Header().Set("Content-Type", "text/event-stream")
				flush(w)
			}
			hasArrived <- struct{}{}
			<-r.Context().Done()
		})
		ctx, disconnect := context.WithCancel(f.Context())
		go func() { <-hasArrived; disconnect() }()
		f.send(f.newRequest(http.MethodGet, "/shops/1", nil).WithContext(ctx))
		f.expectOutcome("499 origin/found")

		events, err := f.httpClient.Get("http://" + f.address + "/events")
		f.requireNoError(err)
		_ = events.Body.Close()
		f.expectOutcome("200 origin/found")
	})
}

func TestHalfClosedReadGetsNoInventedStatus(t *testing.T) {
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.start(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		conn := f.dial("GET /shops/1 HTTP/1.1\r\nHost: a\r\n\r\n")
		f.requireNoError(conn.CloseWrite())
		received, _ := io.ReadAll(conn)
		f.expectEqual("response", string(received), "")
	})
}

func TestWriteOutlivesItsClient(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		ctx, disconnect := context.WithCancel(f.Context())
		f.start(func(w http.ResponseWriter, r *http.Request) {
			discardBody(w, r)
			disconnect()
			select {
			case <-r.Context().Done():
			case <-time.After(200 * time.Millisecond):
				w.WriteHeader(http.StatusCreated)
			}
		})
		f.send(f.newRequest(http.MethodPost, "/shops", strings.NewReader("{}")).WithContext(ctx))
		f.expectOutcome("201 origin/found")
	})
}

func TestBadUploadsAreTheClientsFault(t *testing.T) {
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.start(discardBody)
		f.dial("POST /shops HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n")
		f.expectOutcome("400 origin/found")

		f.stallTimeout = 30 * time.Millisecond
		f.start(discardBody)
		r := f.sendRaw("POST /shops", "Content-Length: 10")
		f.expectEqual("status and Connection: close", fmt.Sprint(r.StatusCode, r.Close), "408 true")
		f.expectOutcome("408 origin/found")
	})
}

func TestResponseToAnUnreadUploadArrives(t *testing.T) {
	upload := make([]byte, 4<<20)
	runOnPaths(t, []protocols{{"frontend", "http"}, {"frontend", "h2c"}, {"h2c", "http"}}, func(f *fixture) {
		f.start(func(w http.ResponseWriter, _ *http.Request) {
			if f.origin == "h2c" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			// Unlike net/http, many servers close at once, which resets the connection.
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
			_ = conn.Close()
		})
		for range 10 {
			r := f.send(f.newRequest(http.MethodPost, "/shops", bytes.NewReader(upload)))
			f.expectEqual("status and error", fmt.Sprint(r.StatusCode, r.err), "401 <nil>")
		}
	})
}

func TestExpectContinue(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/denied" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		for path, expected := range map[string]string{"/echo": "200 body", "/denied": "403 "} {
			request := f.newRequest(http.MethodPut, path, strings.NewReader("body"))
			request.Header.Set("Expect", "100-continue")
			r := f.send(request)
			f.expectEqual(path, fmt.Sprint(r.StatusCode, " ", r.text), expected)
		}
	})
}

func TestLargeBodiesPassIntact(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789abcdefg"), 20_000)
	runOnPaths(t, allPaths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.ContentLength >= 0 {
				w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			}
			_, _ = w.Write(body)
		})
		for _, size := range []int{0, 1, 4096, 4097, 65_536, len(content)} {
			expected := string(content[:size])
			f.expectEqual("with a length", f.send(f.newRequest(http.MethodPost, "/", strings.NewReader(expected))).text, expected)
			f.expectEqual("chunked", f.send(f.newRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(expected)))).text, expected)
		}
	})
}

func TestBodiesAndTrailersStreamBothWays(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header().Set("Trailer", "X-Sum")
			for lines := bufio.NewScanner(r.Body); lines.Scan(); flush(w) {
				_, _ = fmt.Fprintln(w, lines.Text())
			}
			w.Header().Set("X-Sum", "3")
			w.Header().Set(http.TrailerPrefix+"X-Received", fmt.Sprint(r.Trailer))
		})
		body, input := io.Pipe()
		go func() { _, _ = io.WriteString(input, "0\n") }()
		request := f.newRequest(http.MethodPost, "/echo", body)
		request.Trailer = http.Header{"X-Checksum": {"7"}, "X-User": {"forged"}}
		response, err := f.httpClient.Do(request)
		f.requireNoError(err)
		defer func() { _ = response.Body.Close() }()
		lines := bufio.NewScanner(response.Body)
		for i := range 3 {
			if !lines.Scan() || lines.Text() != fmt.Sprint(i) {
				f.Fatalf("line %d came back as %q (error: %v)", i, lines.Text(), lines.Err())
			}
			_, _ = fmt.Fprintln(input, i+1)
		}
		_ = input.Close()
		for lines.Scan() {
		}
		f.expectEqual("trailer", fmt.Sprint(response.Trailer), "map[X-Received:[map[X-Checksum:[7]]] X-Sum:[3]]")
	})
}

func TestUpgradeRelaysBothWaysAndHalfCloses(t *testing.T) {
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, r *http.Request) {
			conn, buffers, _ := http.NewResponseController(w).Hijack()
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello ")
			if r.Header.Get("Upgrade") != "" {
				received, _ := io.ReadAll(buffers)
				_, _ = conn.Write(received)
			}
		})
		conn := f.dial("GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, upgrade\r\nUpgrade: websocket\r\n\r\nearly ")
		reader := bufio.NewReader(conn)
		f.expectEqual("status", readResult(http.ReadResponse(reader, nil)).StatusCode, http.StatusSwitchingProtocols) //nolint:bodyclose // readResult closes it
		_, _ = io.WriteString(conn, "late")
		f.requireNoError(conn.CloseWrite())
		received, _ := io.ReadAll(reader)
		f.expectEqual("tunnel", string(received), "hello early late")
		f.expectOutcome("101 origin/found")
		f.expectEqual("101 without an offer", f.get("/").StatusCode, http.StatusBadGateway)
	})
}

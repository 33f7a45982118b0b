package e2e

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Every request names this host, so that both copies of an application emit the same links.
const host = "app.test"

var linkPattern = regexp.MustCompile(`http://` + regexp.QuoteMeta(host) + `(/[^"<>\s]*)|(?:href|src)="([\w./]+)"`)

// crawler sends each request to the reference copy of an application and to the gateway.
type crawler struct {
	t                                *testing.T
	referenceAddress, gatewayAddress string
	// links holds every target seen so far, including those of deleted items.
	links []string
	// layerCounts counts the gateway's responses by their Sluice-Layer header.
	layerCounts map[string]int
}

// startGateway serves yaml, whose relative paths start at dir, and returns its address.
func startGateway(t *testing.T, dir, upstreamAddress, yaml string) string {
	address := testenv.FreeAddr(t)
	file, err := config.Parse(filepath.Join(dir, "sluice.yaml"),
		fmt.Appendf(nil, "listen: %s\nupstream: http://%s\nadmin: {listen: off}\nexplain: true\n%s", address, upstreamAddress, yaml))
	if err != nil {
		t.Fatal(err)
	}
	g, err := gateway.New(t.Context(), gateway.Config{File: file, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))})
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- g.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
		g.Close()
	})
	testenv.WaitUntil(t, "the gateway is ready", func() bool {
		return testenv.IsListening(address) && testenv.Get(g.Admin(), "http://localhost/readyz").Code == http.StatusOK
	})
	return address
}

type response struct {
	status int
	header http.Header
	body   string
}

// sendRequest takes a line such as `POST /users {"name": "ann"}`. It follows no redirect.
func sendRequest(t *testing.T, address, line string) response {
	t.Helper()
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequestWithContext(context.Background(), parts[0], "http://"+address+parts[1], strings.NewReader(parts[2]))
	if err != nil {
		t.Fatal(err)
	}
	if request.Host, request.Close = host, true; parts[2] != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	received, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = received.Body.Close() }()
	body, err := io.ReadAll(received.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response{received.StatusCode, received.Header, string(body)}
}

// compareResponses sends one request to both, collects the links in the response and returns its status.
func (c *crawler) compareResponses(line, lastWrite string) int {
	expected, actual := sendRequest(c.t, c.referenceAddress, line), sendRequest(c.t, c.gatewayAddress, line)
	layer := actual.header.Get("Sluice-Layer")
	c.layerCounts[layer]++
	format := func(r response) string {
		return fmt.Sprintf("%d %s %s %s", r.status, r.header.Get("Location"), r.header.Get("Link"), r.body)
	}
	if format(actual) != format(expected) {
		c.t.Errorf("%s, after %s:\n%s gave %.300s\nexpected %.300s", line, lastWrite, layer, format(actual), format(expected))
	}
	base, _ := url.Parse(strings.Fields(line)[1])
	for _, match := range linkPattern.FindAllStringSubmatch(format(expected), -1) {
		if link, err := base.Parse(match[1] + match[2]); err == nil && !slices.Contains(c.links, link.RequestURI()) {
			c.links = append(c.links, link.RequestURI())
		}
	}
	return expected.status
}

// crawlAcrossWrites follows every link at the start and after each write. Each pass fills the caches
// that the next write must invalidate.
func (c *crawler) crawlAcrossWrites(writes ...string) {
	c.layerCounts = make(map[string]int)
	for _, write := range append([]string{"GET /"}, writes...) {
		if status := c.compareResponses(write, "a crawl"); status >= http.StatusMultipleChoices {
			c.t.Fatalf("%s: the application responds %d", write, status)
		}
		for i := 0; i < len(c.links); i++ { // the list grows meanwhile
			c.compareResponses("GET "+c.links[i], write)
		}
	}
	c.t.Logf("%d links; responses by layer: %v", len(c.links), c.layerCounts)
}

// expectLayers fails unless each layer gave a response: a gateway that only proxied would pass the crawl.
func (c *crawler) expectLayers(layers ...string) {
	for _, layer := range layers {
		if c.layerCounts[layer] == 0 {
			c.t.Errorf("%s gave no response: %v", layer, c.layerCounts)
		}
	}
}

func (c *crawler) expectLinks(links ...string) {
	for _, link := range links {
		if !slices.Contains(c.links, link) {
			c.t.Errorf("the crawl did not find %s in %q", link, c.links)
		}
	}
}

package infer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/goccy/go-yaml"

	"github.com/sluice/sluice/internal/textfile"
)

const maxSpecBytes = 128 << 20

// remoteRef matches the key of a reference to another host, in JSON or YAML.
var remoteRef = regexp.MustCompile(`\$ref(["']?\s*:\s*["']?(?:https?:)?\\?/\\?/)`)

// loadSpec reads a document and the local files that it refers to.
func loadSpec(path string) (document *openapi3.T, remoteRefCount int, err error) {
	loader := openapi3.NewLoader()
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, location *url.URL) ([]byte, error) {
		if location.Host != "" || location.Scheme != "" {
			return nil, fmt.Errorf("reference %s is not a relative file path, and is not fetched", location.Redacted())
		}
		text, err := readSpecFile(filepath.FromSlash(location.Path))
		// Remote references are mostly to shared response schemas, which are not needed here. Turning
		// them into extensions lets the rest of the document load.
		remoteRefCount += len(remoteRef.FindAllIndex(text, -1))
		return remoteRef.ReplaceAll(text, []byte("x-remote-ref$1")), err
	}
	location := &url.URL{Path: filepath.ToSlash(path)}
	text, err := loader.ReadFromURIFunc(loader, location)
	if err != nil {
		return nil, 0, err
	}
	asJSON := text
	if !json.Valid(text) {
		if asJSON, err = yaml.YAMLToJSON(text); err != nil {
			return nil, 0, fmt.Errorf("not valid JSON or YAML: %s", yaml.FormatError(err, false, false))
		}
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(asJSON, &members) != nil || members["openapi"] == nil && members["swagger"] == nil {
		return nil, 0, errors.New(`not an OpenAPI document: it has no top-level "openapi" or "swagger" key`)
	}
	isSwagger := members["openapi"] == nil
	// These are not needed, and often have a number where the library requires a string.
	delete(members, "info")
	delete(members, "swagger")
	delete(members, "securityDefinitions")
	if text, err = json.Marshal(members); err != nil {
		return nil, 0, err
	}
	if !isSwagger {
		document, err = loader.LoadFromDataWithPath(text, location)
		return document, remoteRefCount, err
	}
	var swagger openapi2.T
	if err = json.Unmarshal(text, &swagger); err == nil {
		document, err = openapi2conv.ToV3WithLoader(&swagger, loader, location)
	}
	return document, remoteRefCount, err
}

func readSpecFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	decoded, err := textfile.NewReader(file)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(decoded, maxSpecBytes+1))
	if len(text) > maxSpecBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxSpecBytes>>20)
	}
	return text, err
}

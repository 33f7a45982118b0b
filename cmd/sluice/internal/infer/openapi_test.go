package infer_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sluice/sluice/cmd/sluice/internal/infer"
)

// inferFromSpec writes spec, and a file common.yaml beside it.
func inferFromSpec(t *testing.T, spec string) (*infer.Draft, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"spec": spec, "common.yaml": "OrderID: {type: string, format: uuid}"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return infer.FromOpenAPI(filepath.Join(dir, "spec"))
}

const openAPI30 = `
openapi: 3.0.3
info: {title: Shops, version: 1.0}
servers: [{url: "https://api.example/{base}", variables: {base: {default: api}}}]
components:
  parameters:
    ShopID: {name: shop, in: path, required: true, schema: {type: integer, format: int32, minimum: 0, exclusiveMinimum: true}}
  schemas:
    Shop: {type: object}
  responses:
    Shop: {description: ok, content: {application/json: {schema: {$ref: "#/components/schemas/Shop"}}}}
paths:
  /shops/search: {get: {responses: {200: {description: ok}}}}
  /shops/{shop}:
    parameters: [{$ref: "#/components/parameters/ShopID"}]
    get: {responses: {200: {$ref: "#/components/responses/Shop"}}}
  /owners/{name}/shops/{shop}:
    get:
      parameters:
        - {$ref: "#/components/parameters/ShopID"}
        - {name: name, in: path, schema: {type: string, pattern: "^[a-z]+$", maxLength: 20}}
      responses: {200: {$ref: "#/components/responses/Shop"}}
  /drafts/shops/{shop}:
    parameters: [{$ref: "#/components/parameters/ShopID"}]
    get: {responses: {200: {$ref: "#/components/responses/Shop"}}}
  /orders/{id}.json:
    get: {parameters: [{name: id, in: path, schema: {$ref: "common.yaml#/OrderID"}}]}
  /reports/{period}:
    get: {parameters: [{name: period, in: path, schema: {type: string, enum: [day, week]}}]}
  /tags/{tag}:
    get: {parameters: [{name: tag, in: path, schema: {type: string, pattern: "^(?!x)"}}]}
`

const openAPI31 = `
openapi: 3.1.0
paths:
  /pages/{id}:
    get: {parameters: [{name: id, in: path, schema: {type: [integer, "null"], exclusiveMinimum: -1, exclusiveMaximum: 1000}}]}
  /keys/{id}:
    get: {parameters: [{name: id, in: path, schema: {anyOf: [{type: integer, minimum: 1}, {type: string, format: uuid}]}}]}
  /codes/{id}:
    get: {parameters: [{name: id, in: path, schema: {type: string, pattern: '\d'}}]}
  /jobs/{id}:
    get: {parameters: [{name: id, in: path, schema: {type: integer, minimum: 1}}]}
  /jobs/{id}:cancel: {post: {}}
  /other/{id}: {get: {}}
  /{tenant}: {get: {}}
`

const swagger2 = `
swagger: 2.0
basePath: /v2
paths:
  /pets/findByTag: {get: {responses: {200: {description: ok}}}}
  /pets/{petId}/photo:
    post:
      parameters: [{name: petId, in: path, type: integer, maximum: 500}]
      responses: {200: {description: ok}}
`

func TestFromOpenAPI(t *testing.T) {
	t.Parallel()
	for spec, expected := range map[string][]string{
		openAPI30: {`:
  /api/drafts/shops/:id: int IDs (max: 2147483647)
  /api/orders/:id: uuid IDs
  /api/owners/:id: string IDs (max_len: 80, pattern: "^[a-z]+$")
  /api/shops/:id: int IDs (max: 2147483647); not IDs: search; also at /api/owners/:owners_id/shops/:id
  /api/tags/:id: string IDs
  limit`, `start with "/api"`, `were left out: "/api/tags/{tag}"`},
		openAPI31: {`:
  /codes/:id: string IDs (pattern: ".*(?:\\d).*")
  /jobs/:id: string IDs
  /keys/:id: string IDs
  /other/:id: string IDs
  /pages/:id: int IDs (min: 0, max: 999)
  limit`, "/:id is left out", `taken as strings: "/other/{id}"`},
		swagger2: {"/v2/pets/:id: int IDs (max: 500); not IDs: findByTag\n", `start at 1: "/v2/pets/{petId}"`},
	} {
		asJSON, err := yaml.YAMLToJSON([]byte(spec))
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{spec, "\ufeff" + string(asJSON)} {
			draft, err := inferFromSpec(t, text)
			if err != nil {
				t.Fatal(err)
			}
			expectLines(t, draft.FormatSummary(), expected...)
			buildConfigs(t, draft)
		}
	}
}

func TestRemoteReferencesAreNotFetched(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer server.Close()
	spec := strings.Replace(openAPI30, "common.yaml", server.URL+"/common.yaml", 1)
	draft, err := inferFromSpec(t, spec)
	if err != nil {
		t.Fatal(err)
	}
	expectLines(t, draft.FormatSummary(), "/api/orders/:id: string IDs", "Remote references were not fetched: 1.")

	// An escape hides the reference from the text replacement, but not from the loader's check.
	if _, err := inferFromSpec(t, strings.Replace(spec, "http://", `\x68ttp://`, 1)); err == nil || !strings.Contains(err.Error(), "is not fetched") {
		t.Errorf("got %v", err)
	}
}

func TestOtherFilesAreNotSpecs(t *testing.T) {
	t.Parallel()
	for text, expected := range map[string]string{
		"":                    "not an OpenAPI document",
		"<html></html>":       "not an OpenAPI document",
		"upstream: x":         "not an OpenAPI document",
		"a: b\n c: [":         "not valid JSON or YAML",
		`{"openapi":"3.0.0"}`: "has no paths",
	} {
		if _, err := inferFromSpec(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", text, err, expected)
		}
	}
}

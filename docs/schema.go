// Package docs embeds the generated files that the sluice command prints.
package docs

import _ "embed" // for Schema

// Schema is the JSON Schema of the gateway's config file.
//
//go:embed sluice.schema.json
var Schema []byte

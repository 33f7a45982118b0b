// Command generate writes the JSON Schema and the tables of the config reference from the config
// structs. Its argument is the docs directory. Run it with "go generate ./gateway/config".
package main

import (
	"log"
	"os"
	"path/filepath"
)

func main() {
	files, err := generateFiles(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generateFiles returns the expected content of each generated file, by its path.
func generateFiles(docsDirectory string) (map[string][]byte, error) {
	comments, err := readFieldComments(filepath.Join(docsDirectory, ".."))
	if err != nil {
		return nil, err
	}
	referencePath := filepath.Join(docsDirectory, "config.md")
	page, err := os.ReadFile(referencePath)
	if err != nil {
		return nil, err
	}
	page, err = comments.updateReference(page)
	return map[string][]byte{referencePath: page, filepath.Join(docsDirectory, "sluice.schema.json"): comments.formatSchema()}, err
}

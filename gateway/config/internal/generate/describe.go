package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/setting"
)

const modulePath = "github.com/sluice/sluice"

// fieldComments holds the comment of each struct field, by "import/path.Type.Field".
type fieldComments map[string]string

func readFieldComments(moduleDirectory string) (fieldComments, error) {
	comments := make(fieldComments)
	return comments, filepath.WalkDir(moduleDirectory, func(filePath string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(filePath, ".go") || strings.HasSuffix(filePath, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filePath, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		directory, err := filepath.Rel(moduleDirectory, filepath.Dir(filePath))
		var prefix string
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				prefix = path.Join(modulePath, filepath.ToSlash(directory)) + "." + spec.Name.Name + "."
			} else if field, ok := node.(*ast.Field); ok && field.Tag != nil && len(field.Names) == 1 {
				comments[prefix+field.Names[0].Name] = field.Doc.Text()
			}
		}
		return err
	})
}

var (
	defaultPhrase = regexp.MustCompile(`\b(Zero|Empty|Nil|False) means( that)?`)
	// An acronym, such as ID or URL, is more often a word than the name of a field.
	capitalizedWord = regexp.MustCompile(`\b[A-Z]\w*[a-z]\w*`)
)

// describeKey returns the doc tag of key, or else the first paragraph of its comment in YAML terms:
// "Queue is how many may wait. Zero means MaxInFlight." becomes "How many may wait. Default: `max_in_flight`."
func (c fieldComments) describeKey(key setting.Key) string {
	text, _, _ := strings.Cut(c[key.Owner.PkgPath()+"."+key.Owner.Name()+"."+key.Name], "\n\n")
	if doc := key.Tag.Get("doc"); doc != "" || text == "" {
		return doc
	}
	text = regexp.MustCompile(`^`+key.Name+` (is |are )?`).ReplaceAllString(strings.Join(strings.Fields(text), " "), "")
	text = capitalizedWord.ReplaceAllStringFunc(text, func(word string) string {
		if other := setting.FindKey(key.Owner, word); other != "" {
			return "`" + other + "`"
		}
		return word
	})
	text = strings.NewReplacer("negative means", "0 means", "-1 means", "0 means").Replace(defaultPhrase.ReplaceAllString(text, "Default:"))
	return strings.ToUpper(text[:1]) + text[1:]
}

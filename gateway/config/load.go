// Package config reads the gateway's YAML file. It is strict, and each error gives the line, the
// key and the fix.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFile   = 16 << 20
	maxErrors = 20
)

// Load reads the file at path, with variables from the environment. It checks each key and the form
// of its value; the gateway checks whether they make sense together.
func Load(path string) (*File, error) { return load(path, nil) }

// LoadOffline is Load for a program that serves nothing, such as a replay. It leaves out the keys
// that only a running gateway needs, so their variables need not be set.
func LoadOffline(path string) (*File, error) {
	return load(path, func(key string) bool {
		return slices.Contains([]string{"listen", "forward_auth", "tls", "upstream", "proxy", "redis", "admin", "access_log", "state_dir"}, key) ||
			key == "user.jwt" || strings.HasSuffix(key, "].upstream")
	})
}

// LoadAdmin reads only the admin section, for a client of the admin API.
func LoadAdmin(path string) (Admin, error) {
	f, err := load(path, func(key string) bool { return !strings.HasPrefix(key, "admin") })
	if err != nil {
		return Admin{}, err
	}
	return f.Admin, nil
}

func load(path string, skip func(key string) bool) (*File, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }()
	text, err := io.ReadAll(io.LimitReader(source, maxFile+1))
	if err != nil {
		return nil, err
	}
	return parse(path, text, skip)
}

// Parse is Load for a file's content. path names it in errors, and anchors relative paths.
func Parse(path string, text []byte) (*File, error) { return parse(path, text, nil) }

func parse(path string, text []byte, skip func(key string) bool) (*File, error) {
	f := &File{Path: path, Text: text, lines: make(map[string]int), zeroKeys: make(map[string]bool)}
	root, err := f.parseDocument()
	if err != nil {
		return nil, err
	}
	d := &decoder{file: f, skip: skip}
	d.decodeValue(root, "", reflect.ValueOf(f).Elem(), "")
	if len(d.errs) > 0 {
		return nil, errors.Join(d.errs[:min(len(d.errs), maxErrors)]...)
	}
	return f, nil
}

func (f *File) parseDocument() (*yaml.Node, error) {
	if len(f.Text) > maxFile {
		return nil, f.At("", fmt.Errorf("the file is larger than %d MiB", maxFile>>20))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), f.Text)
	if err != nil {
		return nil, f.At("", err)
	}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(maskReferences(text))); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch syntax, placed := errors.AsType[*yaml.LoadError](err); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, f.At("", errors.New(`the file is empty; "sluice init" writes one to start from`))
		case errors.Is(err, io.EOF):
			return root, nil
		case placed:
			return nil, f.syntaxError(text, syntax)
		case err != nil:
			return nil, f.At("", err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, &Error{File: f.Path, Line: document.Line, Err: errors.New(`a second document starts here; remove the "---"`)}
		default:
			root = document.Content[0]
		}
	}
}

func (f *File) syntaxError(text []byte, syntax *yaml.LoadError) error {
	line, message := syntax.Mark.Line, syntax.Message
	hint := "check the indentation, and put quotes around a value that holds any of : , # [ ] { } * &"
	lines := strings.Split(string(text), "\n")
	// The parser may notice a fault only on the line after it.
	switch near := strings.Join(lines[min(max(line-2, 0), len(lines)):min(line, len(lines))], "\n"); {
	case strings.Contains(near, "\u00a0"):
		hint = "a no-break space on this line or the one before must become an ordinary space"
	case strings.Contains(near, "```"):
		hint = "remove the Markdown fence"
	case strings.Contains(near, "\t"):
		hint = "indent with spaces, not tabs"
	}
	if strings.Contains(message, "unknown anchor") {
		message = "unknown anchor" // its name may be a password that starts with a star
	}
	if start := syntax.ContextMark.Line; start > 0 && start != line {
		message += fmt.Sprintf(" (in what starts on line %d)", start)
	}
	return &Error{File: f.Path, Line: line, Err: fmt.Errorf("this is not valid YAML: %s; %s", message, hint)}
}

// Resolve returns where a path in the config points: a relative one starts at the file's directory.
func (f *File) Resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(f.Path), path)
}

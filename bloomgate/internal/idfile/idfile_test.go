package idfile_test

import (
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/bloomgate/internal/idfile"
)

func integer(raw string) (string, error) {
	n, err := strconv.ParseInt(raw, 10, 64)
	return strconv.FormatInt(n, 10), err
}

func text(raw string) (string, error) {
	if raw == "" || !utf8.ValidString(raw) || strings.ContainsFunc(raw, unicode.IsControl) {
		return "", errors.New("malformed")
	}
	return raw, nil
}

func read(r io.Reader, f idfile.Format) (ids []string, err error) {
	err = idfile.Read(r, f, func(id string) bool {
		ids = append(ids, id)
		return true
	})
	return ids, err
}

func TestRead(t *testing.T) {
	plain, slugs := idfile.Format{Canonical: integer}, idfile.Format{Canonical: text}
	column := func(name string) idfile.Format { return idfile.Format{Column: name, Canonical: integer} }
	for _, c := range []struct {
		format         idfile.Format
		file, expected string // expected is the IDs, or "!" and part of the error
	}{
		{plain, "", ""},
		{plain, "1\n2", "1|2"},
		{plain, "\ufeff001\r\n\r\n 2\t\r\n", "1|2"},
		{plain, "1\r2\r", "1|2"},
		{plain, "\xff\xfe1\x00\r\x00\n\x002\x00", "1|2"},
		{plain, "# 2 shops, as of today\nShop ID\n\"1\";\n2,\n,,\n", "1|2"},
		{plain, "name;ID\na;1\nb;2\n", "1|2"},
		{plain, "1\r\n\r\nx\r\n", `!line 3: "x"`},
		{plain, "sep=,\nShops\n\nid\n1\n", "1"},
		{plain, "red\nblue\n", `!line 1: "red"`},
		{plain, "1O\n2\n", `!line 1: "1O"`},
		{plain, "1\n1.23E+15\n", "!line 2"},
		{plain, "1\n1,234\n", "!line 2"},
		{plain, "1\nname,id\na,2\n", "!line 2"},
		{plain, "1\n\"2\n3\n", "!line 2"},
		{plain, "1\n" + strings.Repeat("2", 2<<20), "!line 2 is longer"},
		{slugs, "a b\n\"c,d\"\n#e\n", "a b|c,d|#e"},
		{slugs, "slug,name\na,b\n", "!name the ID column"},
		{slugs, "a,b\nname,id\nc,d\n", "!name the ID column"},
		{slugs, "caf\xe9\n", "!line 1"},
		{column("id"), "", ""},
		{column("id"), "id\n", ""},
		{column("id"), "id\n1\n2\n", "1|2"},
		{column("shop id"), "sep=;\nExport\n\nname; Shop ID\n\"a;\n\"\"b\"\"\"; \"1\"\n;;\nc;2;\n", "1|2"},
		{column("id"), "Year,this\nname,id\na,1\nname,id\nb,2\n", "1|2"},
		{column("id"), "name\tid\n\t1\n", "1"},
		{column("2"), "a,1\nb,2\n", "1|2"},
		{column("2"), "name,key\na,1\n", "1"},
		{column("id"), "name,key\na,1\n", `!no column is headed "id"`},
		{column("id"), "a,1\nname,id\nb,2\n", `!no column is headed`},
		{column("id"), "id,ID\n1,2\n", "!two columns"},
		{column("id"), "Export\nname,id\n\"a\nb\",1\nc,\n", "!line 5"},
		{column("id"), "price,id\n1,5,7\n", "!line 2 has 3 fields"},
		{column("id"), "id,name\n1,\"a\n2,b\n", "!line 2"},

		// Quotes inside another column.
		{plain, "size,id\n\"a\nb\",1\n3\" bolt,2\n\n4\" x 2\",3\n", "1|2|3"},
		{column("2"), "3\" bolt,1\nnut,2", "1|2"},
		{column("id"), "id,size,note\n1,3\" bolt,\"open\n2,b,c\n", "!line 2"},
		{column("id"), "id,name\n1,\"a\n2,\"b\"\n3,c\n", "!line 2"},

		// Output of SQL clients.
		{plain, " id \n----\n  7\n 80\n(2 rows)\n\n", "7|80"},
		{plain, " id \n----\n(0 rows)\n", ""},
		{slugs, " slug \n------\n a|b\n ---\n(2 rows)\n", "a|b|---"},
		{slugs, " name | id\n------+----\n      | a\n x, y | b\n(2 rows)\n", "a|b"},
		{plain, " name | id\n------+----\n a|3  | 1\n", "!line 3 has 3 cells"},
		{slugs, " slug | town\n------+-----\n a    | b\n", `!line 1: no column is headed "id"`},
		{column("2"), "+---+---+\n| a | n |\n+---+---+\n| x | 5 |\n+---+---+\n1 row in set (0.00 sec)\n", "5"},
		{slugs, "| slug |\n| --- |\n| a |\n", "a"},
		{plain, "id|name\n1|a\n(1 row)\n", "1"},
		{slugs, "a\nb\n(2 rows)\n", "a|b"},
		{slugs, "a\n---\nb\n", "a|---|b"},
		{idfile.Format{Column: "1", Canonical: text}, "a|York\nb|Bath\n", "a|b"},

		// String IDs with other text on the line.
		{slugs, "a\nb|York\n", `!line 2: "b|York" has fields separated by |`},
		{slugs, "a   York\n", "!aligned with spaces"},
		{slugs, "# slugs\na # York\n", `!line 2: "a # York" ends in a comment`},
		{slugs, "- a\n- b\n", "!list marker"},
		{slugs, "1) \"a\"\n", "!list marker"},
		{slugs, "'a'\n", "!quotes"},
		{slugs, "“a”\n", "!quotes"},
		{slugs, "a\n{\"id\":\"b\"}\n", "!line 2"},
		{slugs, "\"auth0|1\"\nC#\n{0a-1b}\n[draft]\nforbidden\n<3\n", "auth0|1|C#|{0a-1b}|[draft]|forbidden|<3"},
		{idfile.Format{Canonical: text, MatchesPattern: func(raw string) bool { return strings.HasPrefix(raw, "auth0|") }}, "auth0|1\n", "auth0|1"},

		{plain, compress("1\n2\n"), "1|2"},
		{plain, compress("1\n2\n")[:20], "!unexpected EOF"},
		{plain, "Shop ID\n", ""},
		{plain, "Come back later\n", `!line 1: "Come back later"`},
	} {
		ids, err := read(iotest.HalfReader(strings.NewReader(c.file)), c.format)
		if part, fails := strings.CutPrefix(c.expected, "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) ||
			!fails && (err != nil || strings.Join(ids, "|") != c.expected) {
			t.Errorf("%.60q: got %q, %v; expected %s", c.file, ids, err, c.expected)
		}
	}
}

func compress(content string) string {
	var compressed strings.Builder
	w := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return compressed.String()
}

func TestOtherDocumentsAreErrors(t *testing.T) {
	for content, expected := range map[string]string{
		"\n<!doctype html>\n<title>Log in</title>\n":  `line 2: "<!doctype html>" is HTML`,
		"<html>" + strings.Repeat("x", 2<<20):         "is HTML",
		"<?xml version=\"1.0\"?>\n<Error/>\n":         "is XML",
		"<Error><Code>AccessDenied</Code></Error>":    "is XML",
		"{\"id\":\"a\"}\n{\"id\":\"b\"}\n":            "is JSON",
		"[\n  1,\n  2\n]\n":                           "is JSON",
		"[1,2]":                                       "is JSON",
		"[]":                                          "is JSON",
		"Unauthorized\n":                              `"Unauthorized" is an error message`,
		"404 page not found\n":                        "is an error message",
		"RBAC: access denied":                         "is an error message",
		"ERROR:  relation \"shops\" does not exist\n": "is an error message",
		"PK\x03\x04\x14\x00":                          "is binary data",
	} {
		for _, format := range []idfile.Format{{Canonical: integer}, {Canonical: text}, {Column: "1", Canonical: text}} {
			if ids, err := read(strings.NewReader(content), format); len(ids) > 0 || err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("%.40q: got %q, %v; expected %s", content, ids, err, expected)
			}
		}
	}
}

func TestBrokenStreamIsAnError(t *testing.T) {
	for _, column := range []string{"", "id", "other"} {
		broken := io.MultiReader(strings.NewReader("id\n1\n2"), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := read(broken, idfile.Format{Column: column, Canonical: integer}); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("column %q: %v", column, err)
		}
	}
}

// FuzzRead checks that a line which is an ID and nothing else is never silently left out.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{"id\n1\n2\n", "a;id\r\nb;1\r\n", "\"1\",\n#x\n3", "sep=;\n7\nid;x\n1;2"} {
		f.Add(seed, "")
		f.Add(seed, "id")
		f.Add(seed, "1")
	}
	f.Fuzz(func(t *testing.T, file, column string) {
		_, _ = read(strings.NewReader(file), idfile.Format{Column: column, Canonical: text})
		ids, err := read(strings.NewReader(file), idfile.Format{Column: column, Canonical: integer})
		if err != nil || strings.Contains(file, `"`) || !utf8.ValidString(file) {
			return
		}
		for line := range strings.SplitSeq(file, "\n") {
			if id, err := integer(line); err == nil && line != strings.TrimSpace(column) && !slices.Contains(ids, id) {
				t.Fatalf("%s is missing from %q", id, ids)
			}
		}
	})
}

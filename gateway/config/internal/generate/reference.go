package main

import (
	"fmt"
	"reflect"
	"regexp"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/internal/setting"
)

// updateReference rewrites the table after each marker in page. A marker names the struct of one
// section, as in "<!-- keys of shed.Config -->", and every section needs one.
func (c fieldComments) updateReference(page []byte) ([]byte, error) {
	sections := []reflect.Type{reflect.TypeFor[config.File]()}
	for i := 0; i < len(sections); i++ {
		marker := fmt.Sprintf("<!-- keys of %v -->\n", sections[i])
		table := marker + "| Key | Meaning |\n| --- | --- |\n"
		for _, key := range setting.ListKeys(sections[i]) {
			description := c.describeKey(key)
			if description == "" {
				return nil, fmt.Errorf("%v.%s has neither a comment nor a doc tag", key.Owner, key.Name)
			}
			table += fmt.Sprintf("| `%s` | %s |\n", key.Key, description)
			inner := key.Type
			if inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct && len(setting.ListKeys(inner)) > 0 {
				sections = append(sections, inner)
			}
		}
		oldTable := regexp.MustCompile(regexp.QuoteMeta(marker) + `(\|.*\n)*`)
		if !oldTable.Match(page) {
			return nil, fmt.Errorf("config.md needs this line where the section's table belongs: %s", marker)
		}
		page = oldTable.ReplaceAllLiteral(page, []byte(table))
	}
	return page, nil
}

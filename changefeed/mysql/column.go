package mysql

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"uuid"

	"golang.org/x/text/encoding/charmap"
)

// column is a row of information_schema.COLUMNS.
type column struct {
	name, dataType, charset  string
	index, byteLength        int
	isUnsigned, isPrimaryKey bool
}

var (
	integerBits       = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
	supportedCharsets = []string{"utf8mb4", "utf8mb3", "utf8", "ascii", "latin1"}
)

func (c column) isText() bool {
	return strings.HasSuffix(c.dataType, "char") || strings.HasSuffix(c.dataType, "text")
}

func (c column) isBinary() bool {
	return strings.HasSuffix(c.dataType, "binary") || strings.HasSuffix(c.dataType, "blob")
}

func (c column) isSupported() bool {
	return integerBits[c.dataType] > 0 || c.dataType == "decimal" || c.dataType == "uuid" || c.isBinary() ||
		c.isText() && slices.Contains(supportedCharsets, c.charset)
}

// convertValue returns what a SELECT gives for a value from the binary log. The log may lack an
// integer's signedness, has text in the column's character set, and omits the padding of BINARY(n).
func (c column) convertValue(value any) (any, error) {
	var data []byte
	switch v := value.(type) {
	case nil:
		return nil, nil
	case string:
		data = []byte(v)
	case []byte:
		data = v
	default:
		return c.convertInteger(reflect.ValueOf(v))
	}
	switch {
	case c.dataType == "uuid": // MariaDB
		var id uuid.UUID
		copy(id[:], data)
		return id.String(), nil
	case c.dataType == "binary":
		return slices.Concat(data, make([]byte, max(c.byteLength-len(data), 0))), nil
	case c.charset == "latin1": // MySQL's name for Windows-1252
		return charmap.Windows1252.NewDecoder().Bytes(data)
	case integerBits[c.dataType] > 0:
		return nil, fmt.Errorf("column %q is an integer in the catalog, but not in the binary log", c.name)
	}
	return data, nil
}

func (c column) convertInteger(value reflect.Value) (any, error) {
	switch bits := integerBits[c.dataType]; {
	case bits > 0 && value.CanUint():
		return value.Uint(), nil
	case bits > 0 && value.CanInt() && c.isUnsigned:
		return uint64(value.Int()) & (1<<bits - 1), nil
	case bits > 0 && value.CanInt():
		return value.Int(), nil
	}
	return nil, fmt.Errorf("column %q is %s in the catalog, but %s in the binary log", c.name, c.dataType, value.Type())
}

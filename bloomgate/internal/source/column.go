package source

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"uuid"

	"github.com/sluice/sluice/middleware"
)

// storage is how a column holds its values.
type storage uint8

const (
	asUnknown storage = iota // SQLite, for a column declared with no type
	asText
	asInteger
	asDecimal
	asBytes
	asUUID
)

var (
	integerType = regexp.MustCompile(`^(UNSIGNED )?(TINY|SMALL|MEDIUM|BIG)?INT(EGER|\d)?\b`)
	decimalType = regexp.MustCompile(`^(UNSIGNED )?(NUMERIC|DECIMAL)\b`)
	decimalText = regexp.MustCompile(`^-?\d{1,45}(\.\d{1,20})?$`)
	bytesType   = regexp.MustCompile(`BINARY|BLOB|BYTEA`)
)

func classifyStorage(typeName string) storage {
	switch typeName = strings.ToUpper(typeName); {
	case typeName == "":
		return asUnknown
	case typeName == "UUID":
		return asUUID
	case integerType.MatchString(typeName):
		return asInteger
	case decimalType.MatchString(typeName):
		return asDecimal
	case bytesType.MatchString(typeName):
		return asBytes
	}
	return asText
}

func (s storage) isNumeric() bool { return s == asInteger || s == asDecimal }

// keyColumn converts between IDs and a column's values.
type keyColumn struct {
	rawName, typeName string
	name              string // quoted
	kind              middleware.IDKind
	dialect           dialect
	storage           storage

	// MySQL only.
	paddedLength  int    // n of BINARY(n), which pads values with zero bytes
	charsetClause string // completes a CONVERT expression if the column's character set is not utf8mb4
}

func isBinaryUUID(kind middleware.IDKind, value any) bool {
	raw, ok := value.([]byte)
	return ok && len(raw) == len(uuid.UUID{}) && kind == middleware.UUID
}

// FormatKey returns the text of a key value, as database/sql scans it into an any.
func FormatKey(kind middleware.IDKind, value any) string {
	var text string
	switch v := value.(type) {
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case string:
		text = v
	case []byte:
		if isBinaryUUID(kind, value) {
			return uuid.UUID(v).String()
		}
		text = strings.TrimRight(string(v), "\x00") // the padding of BINARY(n)
	default:
		text = fmt.Sprint(v)
	}
	if kind == middleware.String {
		return text
	}
	text = strings.TrimSpace(text)
	if kind == middleware.UUID && len(text) != 36 {
		if id, err := uuid.Parse(text); err == nil { // without dashes, or in braces
			return id.String()
		}
	}
	return text
}

// toCursor turns a value into an argument that compares the way ORDER BY sorted it. Drivers return
// text and decimals as bytes; sent back so, MySQL may compare them bytewise or as floats, and a
// page would skip rows.
func (c keyColumn) toCursor(value any) any {
	raw, ok := value.([]byte)
	if !ok || c.dialect == sqlite || c.storage == asBytes {
		return value
	}
	if number, ok := c.parseNumber(string(raw)); ok && c.storage.isNumeric() {
		return number
	}
	return string(raw)
}

// parseNumber returns the argument that compares exactly with a numeric column, if it can hold text.
func (c keyColumn) parseNumber(text string) (number any, ok bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil && c.dialect == mysql {
		return n, true
	}
	return text, c.dialect == sqlite || c.storage == asDecimal && decimalText.MatchString(text)
}

// maxPaddedDigits is the widest zero-padded integer text that a lookup tries.
const maxPaddedDigits = 20

// appendEncodings appends the values that the column may hold for id: none if its type rules id out.
func (c keyColumn) appendEncodings(values []any, id string) []any {
	if c.storage.isNumeric() {
		if number, ok := c.parseNumber(id); ok {
			values = append(values, number)
		}
		return values
	}
	parsed, err := uuid.Parse(id)
	isUntyped := c.dialect == sqlite // any SQLite column can hold any type
	if c.storage == asUUID && !isUntyped {
		if err == nil {
			values = append(values, parsed.String())
		}
		return values
	}
	texts := []string{id}
	switch c.kind {
	case middleware.UUID:
		dashless := hex.EncodeToString(parsed[:])
		texts = append(texts, strings.ToUpper(id), dashless, strings.ToUpper(dashless))
		if c.storage == asBytes || isUntyped {
			values = append(values, c.padBytes(string(parsed[:])))
		}
	case middleware.Int:
		for padded := "0" + id; len(padded) <= maxPaddedDigits && id[0] != '-'; padded = "0" + padded {
			texts = append(texts, padded)
		}
	}
	for _, text := range texts {
		if c.storage == asBytes && !isUntyped {
			values = append(values, c.padBytes(text))
		} else {
			values = append(values, text)
		}
	}
	if isUntyped {
		number, _ := c.parseNumber(id)
		values = append(values, []byte(id), number)
	}
	return values
}

func (c keyColumn) padBytes(text string) []byte {
	return append([]byte(text), make([]byte, max(c.paddedLength-len(text), 0))...)
}

// formatInList returns the SQLite or MySQL predicate that the column is one of values.
func (c keyColumn) formatInList(values []any) string {
	placeholders := make([]string, len(values))
	for i, value := range values {
		switch _, isText := value.(string); {
		case isText && c.dialect == mysql && c.storage == asDecimal:
			placeholders[i] = "CAST(? AS DECIMAL(65,20))" // or it would be compared as a float
		case isText && c.charsetClause != "":
			// A character outside the column's set would fail the whole batch. MySQL converts a parameter
			// strictly, and an expression with a warning.
			placeholders[i] = "CONVERT(CONVERT(? USING utf8mb4)" + c.charsetClause
		default:
			placeholders[i] = "?"
		}
	}
	return c.name + " IN (" + strings.Join(placeholders, ",") + ")"
}

// uuidLayout detects binary UUIDs whose fields were reordered. Read as they are, all of them
// would be other IDs than those that clients ask for.
type uuidLayout struct {
	rowCount, otherVariants int
	// The values seen in the high half of bytes 0, 6 and 7, as sets. The version is the one that
	// never varies: byte 6 normally, 0 after MySQL's swap, and 7 in a Microsoft GUID.
	first, standard, seventh uint16
}

func (l *uuidLayout) recordValue(value any) {
	raw, _ := value.([]byte)
	if l.rowCount++; raw[8]>>6 != 0b10 {
		l.otherVariants++
	}
	l.first |= 1 << (raw[0] >> 4)
	l.standard |= 1 << (raw[6] >> 4)
	l.seventh |= 1 << (raw[7] >> 4)
}

func (l *uuidLayout) checkOrder() error {
	const versions = 0b1_1111_1110
	isSingleVersion := func(set uint16) bool { return bits.OnesCount16(set) == 1 && set&versions != 0 }
	if l.rowCount > 3 && l.otherVariants == 0 && l.standard&^versions != 0 && (isSingleVersion(l.first) || isSingleVersion(l.seventh)) {
		return errors.New("the binary UUIDs have their fields reordered, as by UUID_TO_BIN(id, 1): list them as text, through a view or Func")
	}
	return nil
}

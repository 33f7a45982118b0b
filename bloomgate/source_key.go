package bloomgate

import (
	"fmt"

	"github.com/sluice/sluice/internal/pool"
)

// NewSourceKey returns a comparable copy of src's settings, by which a reload knows that it can keep
// the filter.
func NewSourceKey(src Source) any {
	switch s := src.(type) {
	case SQLSource:
		return pool.NewKey[any](s.config.DB, s.config.Table, s.config.Column, s.config.Condition, fmt.Sprintf("%#v %q", s.config.Args, s.config.Columns))
	case URLSource: // a RoundTripper need not be comparable
		return pool.NewKey(s.config.URL, s.config.Column, fmt.Sprintf("%q %T %[2]p", s.config.Header, s.config.Transport))
	}
	return src
}
